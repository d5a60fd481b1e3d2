"""Mel bands, and the whole front end from samples to a network's input."""

import numpy as np
from amaranth import Module, Signal, unsigned
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ...model.frontend import features as twin
from ...model.frontend.spectrum import MOST_BOOST, POWER_BITS, TAPER_BITS
from ..devices import Family
from .filters import PCM, Chain, DotProduct, Logarithm, scaled
from .framer import Framer
from .parts import SPRAM_WORDS, count, rom
from .spectrum import Fft, Power, Taper


class MelBands(wiring.Component):
    """Takes the powers of a frame's bins and emits its bands. A bin takes 14 cycles, and a band one more.

    Only two bands are open at a time. For each bit of a bin's weight, the shifted power goes to the
    rising band if the bit is set, and to the falling band if not.
    """

    def __init__(self, spec: twin.MelBands) -> None:
        self._spec = spec
        super().__init__({"i": In(scaled(unsigned(POWER_BITS))), "o": Out(scaled(unsigned(spec.width)))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        i, o, spec, bits = self.i, self.o, self._spec, twin.MEL_WEIGHT_BITS
        # Segments are counted round, from the last of one frame into the first of the next.
        crossings = np.diff(spec.segments, append=spec.segments[0] + spec.count + 1)
        index, segment = (
            Signal(range(len(spec.bins))),
            Signal(range(spec.count + 1), init=int(spec.segments[0])),
        )
        entry = rom(m, "weights", crossings << bits | spec.weights, index)
        step, to_cross = Signal(range(bits)), Signal(range(int(crossings.max()) + 1))
        power, rising, falling = Signal(POWER_BITS + bits - 1), Signal(spec.width), o.payload.value

        with m.FSM():
            with m.State("take"):
                m.d.comb += i.ready.eq(1)
                m.d.sync += [power.eq(i.payload.value << bits - 1), o.payload.gain.eq(i.payload.gain)]
                with m.If(i.valid):
                    m.next = "weigh"
            with m.State("weigh"):
                m.d.sync += [power.eq(power >> 1), to_cross.eq(entry[bits:])]
                with m.If(entry[:bits][::-1].bit_select(step, 1)):
                    m.d.sync += rising.eq(rising + power)
                with m.Else():
                    m.d.sync += falling.eq(falling + power)
                with m.If(count(m, step, bits)):
                    count(m, index, len(spec.bins))
                    m.next = "cross"
            with m.State("cross"):
                # What falls in the first segment belongs to no band.
                m.d.comb += o.valid.eq(to_cross.any() & segment.any())
                with m.If(to_cross == 0):
                    m.next = "take"
                with m.Elif(o.ready | ~o.valid):
                    m.d.sync += [falling.eq(rising), rising.eq(0), to_cross.eq(to_cross - 1)]
                    count(m, segment, spec.count + 1)
        return m


def front_end(family: Family, spec: twin.IntegerFrontEnd) -> Chain:
    """Samples to input codes. Its ring holds a second of audio, so the network may take its time."""
    window, hop = spec.settings.window, spec.settings.hop
    blocks: dict[str, wiring.Component] = {
        "ring": Framer(PCM, window, hop, SPRAM_WORDS, lead=window - hop, passes=2, single_port=family),
        "taper": Taper(window),
        "fft": Fft(family, window, spec.mel.bins),
        "power": Power(family),
        "mel": MelBands(spec.mel),
        "log": Logarithm(spec.logarithm),
    }
    if spec.dct:
        level, (rows, bands) = blocks["log"].o.payload.shape(), spec.dct.weights.shape
        blocks["bands"] = Framer(level, bands, bands, 2 << (bands - 1).bit_length(), passes=rows)
        blocks["dct"] = DotProduct(family, level, spec.dct)
    return Chain(**blocks)


def front_end_cycles(spec: twin.IntegerFrontEnd) -> int:
    """The most cycles from a frame's last sample to its last code, when nothing holds the codes up."""
    window, bands = spec.settings.window, spec.settings.bands
    stages = window.bit_length() - 1
    # Each pass waits for the ring, and a sample that arrives meanwhile takes the ring's port for a cycle.
    tapering = window * (3 + TAPER_BITS + MOST_BOOST + 4) * 101 // 100
    transforming = stages * (8 * window + 4)
    logarithm = spec.mel.width + 2 * (stages + MOST_BOOST) + 4
    banding = len(spec.mel.bins) * (twin.MEL_WEIGHT_BITS + 2) + (bands + 1) * logarithm
    return tapering + transforming + banding + spec.settings.mfccs * (bands + 3) + 32
