"""From a microphone's pins to 16-bit samples at 16 kHz with no DC."""

import math

from amaranth import Cat, Module, Shape, Signal, Value, unsigned
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ...model.frontend import microphone as twin
from ...model.frontend.filters import PCM_BITS, PCM_HIGH, PCM_LOW, SAMPLE_RATE
from ..devices import Family
from .filters import PCM, Chain, DotProduct, HighPass
from .framer import Framer
from .parts import clip, count

CLOCK_HZ = 12_000_000
SAMPLE_CYCLES = CLOCK_HZ // SAMPLE_RATE
FILTER_DEPTH = 256
I2S_SLOTS = 64


class Receiver(wiring.Component):
    """A microphone cannot wait. `overrun` rises for good when a value comes before the last was taken."""

    def __init__(self, shape: Shape) -> None:
        pins = {"clock": Out(1), "select": Out(1), "data": In(1)}
        super().__init__({**pins, "o": Out(stream.Signature(shape)), "overrun": Out(1)})

    def _offer(self, m: Module, overwriting: Value, complete: Value) -> None:
        waiting = self.o.valid & ~self.o.ready
        m.d.sync += [
            self.o.valid.eq(complete | waiting),
            self.overrun.eq(self.overrun | overwriting & waiting),
        ]


class PdmReceiver(Receiver):
    """Clocks a PDM microphone at 2 MHz, and takes the bit that it holds as the clock rises."""

    def __init__(self) -> None:
        super().__init__(unsigned(1))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        period = CLOCK_HZ // twin.PDM_RATE
        phase = Signal(range(period // 2))
        toggle = count(m, phase, period // 2)
        rising = toggle & ~self.clock
        m.d.sync += self.clock.eq(self.clock ^ toggle)
        with m.If(rising):
            m.d.sync += self.o.payload.eq(self.data)
        self._offer(m, rising, rising)
        return m


class I2sReceiver(Receiver):
    """Clocks an I2S microphone with 64 bits a frame, and takes the top 16 of the left channel.

    1.024 MHz does not divide the clock, so each half of a bit lasts five or six cycles.
    """

    def __init__(self) -> None:
        super().__init__(PCM)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        common = math.gcd(2 * I2S_SLOTS, SAMPLE_CYCLES)
        step, period = 2 * I2S_SLOTS // common, SAMPLE_CYCLES // common
        phase, halves = Signal(range(period)), Signal(range(2 * I2S_SLOTS))
        toggle = phase >= period - step
        m.d.sync += [phase.eq(phase + step), halves.eq(halves + toggle)]
        with m.If(toggle):
            m.d.sync += phase.eq(phase + step - period)
        m.d.comb += [self.clock.eq(halves[0]), self.select.eq(halves[-1])]
        # The top bit comes one slot after the select line falls.
        slot = halves[1:]
        taking = toggle & ~self.clock & (slot >= 1) & (slot <= PCM_BITS)
        with m.If(taking):
            m.d.sync += self.o.payload.eq(Cat(self.data, self.o.payload))
        self._offer(m, taking, taking & (slot == PCM_BITS))
        return m


def pdm_decimator(family: Family) -> Chain:
    """Bits to samples. A coarse sum takes 124 of its 150 cycles, and a fine one 244 of 750."""
    return Chain(
        bits=Framer(unsigned(1), twin.COARSE_TAPS, twin.COARSE_FACTOR, FILTER_DEPTH),
        coarse=DotProduct(family, unsigned(1), twin.coarse_filter()),
        samples=Framer(PCM, twin.FINE_TAPS, twin.FINE_FACTOR, FILTER_DEPTH),
        fine=DotProduct(family, PCM, twin.fine_filter()),
    )


class Conditioner(wiring.Component):
    """Removes DC, saturates to 16 bits, and drops the first `settle` samples."""

    def __init__(self, settle: int = twin.SETTLE_SAMPLES) -> None:
        self._settle = settle
        super().__init__({"i": In(stream.Signature(PCM)), "o": Out(stream.Signature(PCM))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.high_pass = high_pass = HighPass(PCM, twin.DC_POLE, PCM_BITS + 1)
        wiring.connect(m, wiring.flipped(self.i), high_pass.i)
        dropped = Signal(range(self._settle + 1))
        settled = dropped & self._settle == self._settle
        with m.If(high_pass.o.valid & ~settled):
            m.d.sync += dropped.eq(dropped + 1)
        m.d.comb += [
            self.o.payload.eq(clip(high_pass.o.payload, PCM_LOW, PCM_HIGH)),
            self.o.valid.eq(high_pass.o.valid & settled),
            high_pass.o.ready.eq(self.o.ready | ~settled),
        ]
        return m
