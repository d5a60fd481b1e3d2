"""The whole node, from the microphone's pins to the alarm and the UART."""

from amaranth import Module, Value, unsigned
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ...model.frontend.filters import MANTISSA_BITS
from ...model.frontend.node import NodeSpec
from ..devices import Family, Resources
from .decision import Decider
from .features import front_end
from .filters import Chain
from .framer import Framer
from .meter import meter
from .microphone import FILTER_DEPTH, Conditioner, I2sReceiver, PdmReceiver, pdm_decimator
from .parts import SPRAM_WORDS
from .reporter import Reporter, Transmitter

MODULE = "sedgen_node"
BUFFER_DEPTHS = {"bits": FILTER_DEPTH, "coarse": FILTER_DEPTH, "samples": SPRAM_WORDS, "text": SPRAM_WORDS}


class Node(wiring.Component):
    """`network` takes and gives beats of one lane.

    `overrun` and the `fill_` outputs, which count what each buffer holds, are for a bench to watch.
    """

    def __init__(self, family: Family, spec: NodeSpec, network: wiring.Component) -> None:
        self._family, self._spec, self._network = family, spec, network
        pins = {"mic_clock": Out(1), "mic_select": Out(1), "mic_data": In(1), "uart": Out(1), "alarm": Out(1)}
        fills = {f"fill_{name}": Out(range(depth + 1)) for name, depth in BUFFER_DEPTHS.items()}
        super().__init__({**pins, "overrun": Out(1), **fills})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        family, spec, logits = self._family, self._spec, self._spec.detector.graph.output
        m.submodules.receiver = receiver = PdmReceiver() if spec.microphone == "pdm" else I2sReceiver()
        m.submodules.conditioner = conditioner = Conditioner(spec.settle)
        m.submodules.meter = levels = meter(spec.sensitivity)
        m.submodules.front_end = features = front_end(family, spec.front_end)
        m.submodules.network = network = self._network
        m.submodules.decider = decider = Decider(spec.detector.rules, logits.low, logits.high)
        level = levels.o.payload.shape()
        m.submodules.reporter = reporter = Reporter(
            family, spec.info, spec.samples_needed(0), decider.score, level
        )
        m.submodules.text = text = Framer(unsigned(8), 1, 1, SPRAM_WORDS, single_port=family)
        m.submodules.transmitter = transmitter = Transmitter()

        if spec.microphone == "pdm":
            m.submodules.decimator = decimator = pdm_decimator(family)
            wiring.connect(m, receiver.o, decimator.i)
            wiring.connect(m, decimator.o, conditioner.i)
            m.d.comb += [
                self.fill_bits.eq(_fill(decimator, "bits")),
                self.fill_coarse.eq(_fill(decimator, "samples")),
            ]
        else:
            wiring.connect(m, receiver.o, conditioner.i)

        # Each sample goes to both at once. Neither one's `ready` depends on its `valid`.
        samples = conditioner.o
        m.d.comb += samples.ready.eq(levels.i.ready & features.i.ready)
        for sink in levels.i, features.i:
            m.d.comb += [sink.payload.eq(samples.payload), sink.valid.eq(samples.valid & samples.ready)]

        m.d.comb += [network.i.payload[0].eq(features.o.payload), decider.i.payload.eq(network.o.payload[0])]
        for source, sink in (features.o, network.i), (network.o, decider.i):
            m.d.comb += [sink.valid.eq(source.valid), source.ready.eq(sink.ready)]
        wiring.connect(m, decider.o, reporter.i)
        wiring.connect(m, levels.o, reporter.level)
        wiring.connect(m, reporter.o, text.i)
        wiring.connect(m, text.o, transmitter.i)
        m.d.comb += [
            self.mic_clock.eq(receiver.clock),
            self.mic_select.eq(receiver.select),
            receiver.data.eq(self.mic_data),
            self.uart.eq(transmitter.pin),
            self.alarm.eq(decider.alarm),
            self.overrun.eq(receiver.overrun),
            reporter.overrun.eq(receiver.overrun),
            self.fill_samples.eq(_fill(features, "ring")),
            self.fill_text.eq(text.fill),
        ]
        return m


def _fill(chain: Chain, name: str) -> Value:
    return chain.blocks[name].fill


def cost_around_network(family: Family, spec: NodeSpec) -> Resources:
    """A prediction for all of a node but its network. The logic is fitted to packed iCE40 designs."""
    settings, classes, dct = spec.front_end.settings, len(spec.info.classes), spec.front_end.dct
    pdm = spec.microphone == "pdm"
    memories = (
        [(settings.window // 4, 16)] * 2 + [(1 << MANTISSA_BITS, 8)] * 2 + [(FILTER_DEPTH, 16)] * 4 * pdm
    )
    memories += [(len(spec.front_end.mel.bins), 14), (len(spec.info.line()) + 90, 8)]
    if dct:
        memories += [(dct.weights.size, 12), (2 << (settings.bands - 1).bit_length(), 13)]
    if not family.is_ice40:
        memories += [(SPRAM_WORDS, 16), (SPRAM_WORDS, 8), (4 * settings.window, 16)]
    bram = sum(
        min(-(-depth // d) * -(-width // w) for d, w in family.ram_shapes) for depth, width in memories
    )
    logic = 1900 + 250 * pdm + 130 * bool(dct) + (6 + 4 * classes) * 4 * spec.peak_digits
    return Resources(logic, logic, 2 + pdm + bool(dct), bram)
