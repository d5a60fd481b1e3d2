"""The general blocks that the decimator, the meter and the front end are made of."""

from itertools import pairwise

from amaranth import Module, Mux, Shape, Signal, signed, unsigned
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ...model.frontend import filters as twin
from ..devices import Family
from .parts import Mac, clip, count, emit_state, rom, shape_for

PCM = signed(twin.PCM_BITS)
GAIN_BITS = 5


def scaled(shape: Shape) -> stream.Signature:
    """A stream of values that have been doubled `gain` times, or of their powers."""
    return stream.Signature(data.StructLayout({"value": shape, "gain": GAIN_BITS}))


class Chain(wiring.Component):
    """Blocks in series, each under its keyword's name."""

    def __init__(self, **blocks: wiring.Component) -> None:
        self.blocks = blocks
        first, last = (list(blocks.values())[end] for end in (0, -1))
        super().__init__({"i": first.signature.members["i"], "o": last.signature.members["o"]})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        for name, block in self.blocks.items():
            m.submodules[name] = block
        blocks = list(self.blocks.values())
        wiring.connect(m, wiring.flipped(self.i), blocks[0].i)
        for source, sink in pairwise(blocks):
            wiring.connect(m, source.o, sink.i)
        wiring.connect(m, blocks[-1].o, wiring.flipped(self.o))
        return m


class DotProduct(wiring.Component):
    """One result for each window of inputs, with the rows of weights in turn. Takes `length + 3` cycles.

    It uses one DSP, or just an adder when the inputs are single bits.
    """

    def __init__(self, family: Family, shape: Shape, spec: twin.DotProduct) -> None:
        high = (1 << shape.width - shape.signed) - 1
        self._total = shape_for(*spec.total_range(-high - 1 if shape.signed else 0, high))
        if self._total.width > 32:
            raise ValueError(f"the sum needs {self._total.width} bits, and the accumulator has 32")
        self._family, self._spec = family, spec
        result = stream.Signature(shape_for(spec.low, spec.high))
        super().__init__({"i": In(stream.Signature(shape)), "o": Out(result)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        i, o, spec = self.i, self.o, self._spec
        rows, length = spec.weights.shape
        address, following = Signal(range(rows * length)), Signal(range(rows * length))
        position = Signal(range(length)) if rows > 1 else address
        total, load, add = Signal(self._total, init=spec.start), Signal(), i.valid & i.ready
        m.d.comb += following.eq(Mux(add & (address == rows * length - 1), 0, address + add))
        m.d.sync += address.eq(following)
        weight = rom(m, "weights", spec.weights.ravel(), following)

        if len(i.payload) == 1:
            with m.If(load):
                m.d.sync += total.eq(spec.start)
            with m.Elif(add & i.payload):
                m.d.sync += total.eq(total + weight)
        else:
            m.submodules.mac = mac = Mac(self._family)
            m.d.comb += [mac.a.eq(i.payload), mac.b.eq(weight), mac.add.eq(add)]
            m.d.comb += [mac.start.eq(spec.start), mac.load.eq(load), total.eq(mac.total)]
        m.d.comb += o.payload.eq(clip(total.shift_right(spec.shift), spec.low, spec.high))

        with m.FSM():
            with m.State("load"):
                m.d.comb += load.eq(1)
                m.next = "sum"
            with m.State("sum"):
                m.d.comb += i.ready.eq(1)
                with m.If(i.valid):
                    with m.If(count(m, position, length) if rows > 1 else address == length - 1):
                        m.next = "settle"
            with m.State("settle"):
                m.next = "emit"
            emit_state(m, o, then="load")
        return m


class HighPass(wiring.Component):
    """An inverting first-order high-pass filter with `width`-bit results. Takes two cycles a sample."""

    def __init__(self, shape: Shape, pole: twin.Pole, width: int) -> None:
        self._pole = pole
        super().__init__({"i": In(stream.Signature(shape)), "o": Out(stream.Signature(signed(width)))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        i, o, gain, shift = self.i, self.o, self._pole.gain, self._pole.shift
        # Holding the complement of the twin's total turns both subtractions into additions.
        total = Signal(signed(len(i.payload) + shift), init=-1)
        m.d.comb += i.ready.eq(~o.valid)
        with m.If(~o.valid):
            m.d.sync += [o.valid.eq(i.valid), o.payload.eq(~(i.payload + total.shift_right(shift)))]
        with m.Elif(o.ready):
            terms = [o.payload.shift_left(place) for place in range(gain.bit_length()) if gain >> place & 1]
            m.d.sync += [o.valid.eq(0), total.eq(sum(terms, total))]
        return m


class Logarithm(wiring.Component):
    """The level of a scaled power. Takes at most `width + 2 * gain + 3` cycles."""

    def __init__(self, spec: twin.Logarithm) -> None:
        self._spec = spec
        level = stream.Signature(shape_for(spec.low, spec.high))
        super().__init__({"i": In(scaled(unsigned(spec.width))), "o": Out(level)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        i, o, spec = self.i, self.o, self._spec
        power, halvings = Signal(spec.width), Signal(GAIN_BITS + 1)
        lowest = spec.start - spec.step * (spec.width + (2 << GAIN_BITS))
        # The last cycle of shifting takes off a step too, which the start makes up for. Resetting to that
        # same value gives all bits one reset net, without which an iCE40 breaks up the carry chain.
        total = Signal(shape_for(lowest, spec.start + 2 * spec.step), init=spec.start + spec.step)
        mantissa = rom(m, "table", spec.table, power[-1 - twin.MANTISSA_BITS : -1])
        m.d.comb += o.payload.eq(clip(total.shift_right(spec.fraction), spec.low, spec.high))

        with m.FSM() as fsm:
            with m.State("idle"):
                m.d.comb += i.ready.eq(1)
                m.d.sync += [power.eq(i.payload.value | 1), halvings.eq(i.payload.gain << 1)]
                with m.If(i.valid):
                    m.next = "shift"
            with m.State("shift"):
                with m.If(~power[-1]):
                    m.d.sync += power.eq(power << 1)
                with m.Elif(halvings.any()):
                    m.d.sync += halvings.eq(halvings - 1)
                with m.Else():
                    m.next = "look up"
            with m.State("look up"):
                m.next = "emit"
            emit_state(m, o, then="idle")

        with m.If(i.ready):
            m.d.sync += total.eq(total.init)
        with m.Elif(~o.valid):
            m.d.sync += total.eq(total + Mux(fsm.ongoing("shift"), -spec.step, mantissa << spec.table_shift))
        return m
