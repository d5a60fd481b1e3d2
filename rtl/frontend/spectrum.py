"""The window, the FFT and the power of its bins."""

from amaranth import C, Cat, Module, Mux, Signal, Value, signed, unsigned
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ...model.frontend import spectrum as twin
from ..counter import at_least
from ..devices import Family
from .filters import PCM, scaled
from .parts import Mac, SinglePortRam, emit_state, rom


class Taper(wiring.Component):
    """Takes each frame twice: to find its peak, and then to multiply it by the boosted window.

    The multiplier is bit-serial, so the second pass takes `19 + boost` cycles a sample.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        super().__init__({"i": In(stream.Signature(PCM)), "o": Out(scaled(PCM))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        i, o = self.i, self.o
        position = Signal(range(2 * self._size))
        offset, quadrant, second_pass = position[:-3], position[-3:-1], position[-1]
        with m.If(i.valid & i.ready):
            m.d.sync += position.eq(position + 1)

        peak, boost = Signal(twin.MOST_BOOST), Signal(range(twin.MOST_BOOST + 1), init=twin.MOST_BOOST)
        magnitude = i.payload[-1 - len(peak) : -1] ^ i.payload[-1].replicate(len(peak))
        for place, bit in enumerate(peak):
            with m.If(bit):
                m.d.comb += boost.eq(len(peak) - 1 - place)

        step, product = Signal(range(twin.TAPER_BITS + twin.MOST_BOOST + 1)), Signal(signed(32))
        entry = rom(m, "taper", twin.quarter_taper(self._size), Mux(quadrant[0], -offset, offset))
        stored = Signal(twin.TAPER_BITS)
        m.d.comb += stored.eq(entry)
        midway = quadrant[0] & (offset == 0)
        weight_bit = Mux(midway, step == 0, stored[::-1].bit_select(step[:4], 1) ^ quadrant.xor())
        # The weight's bit is found a cycle ahead of its use, so the first step adds nothing.
        adding = Signal()
        m.d.comb += [o.payload.value.eq(product.shift_right(twin.TAPER_BITS + 1)), o.payload.gain.eq(boost)]

        with m.FSM():
            with m.State("wait"):
                m.d.sync += [step.eq(0), product.eq(0), adding.eq(0)]
                m.d.comb += i.ready.eq(~second_pass)
                with m.If(i.valid & second_pass):
                    m.next = "multiply"
                with m.Elif(i.valid):
                    m.d.sync += peak.eq(peak | magnitude)
            with m.State("multiply"):
                m.d.sync += [step.eq(step + 1), adding.eq(weight_bit & ~step[4])]
                m.d.sync += product.eq((product << 1) + Mux(adding, i.payload, 0))
                with m.If(step == Cat(boost, 0, 1)):
                    m.d.comb += i.ready.eq(1)
                    m.next = "emit"
            with m.State("emit"):
                m.d.comb += o.valid.eq(1)
                with m.If(o.ready):
                    m.next = "wait"
                    with m.If(~second_pass):
                        m.d.sync += peak.eq(0)
        return m


class Fft(wiring.Component):
    """Takes a frame of real values, and emits the real and then the imaginary part of each of `bins`.

    Every stage has the same geometry: it reads points `2j` and `2j + 1` from one half of a single-port
    RAM, and writes points `j` and `j + size / 2` to the other. Each part of each point takes four
    slots: three reads, which go straight into one DSP as `even ± cos·odd ± sin·odd'`, and the write of
    the part before. So no operand is ever held in logic, and a stage takes `8 * size + 4` cycles.
    """

    def __init__(self, family: Family, size: int, bins: range) -> None:
        self._family, self._size, self._bins = family, size, bins
        super().__init__({"i": In(scaled(PCM)), "o": Out(scaled(PCM))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        i, o = self.i, self.o
        m.submodules.ram = ram = SinglePortRam(self._family, 4 * self._size)
        m.submodules.mac = mac = Mac(self._family)

        slot, position = Signal(2), Signal(range(2 * self._size))
        part, lower, pair = position[0], position[1], position[2:]
        # `loading` and the stages end with four slots of `draining`, for the last write.
        loading, draining, emitting = Signal(init=1), Signal(), Signal()
        bank, halve, large = Signal(), Signal(), Signal()
        angle_mask = Signal.like(pair)
        result, write_at, pending = Signal(PCM), Signal.like(ram.address), Signal()

        writing = slot == 3
        operand = Mux(emitting, position[:2], Cat(Mux(slot == 0, part, slot[1]), slot != 0))
        m.d.comb += [
            ram.address.eq(Mux(writing, write_at, Cat(operand, pair, bank))),
            ram.write.eq(writing & pending),
            ram.d.eq(result),
            mac.a.eq(ram.q),
            mac.b.eq(self._coefficient(m, slot, part, lower, pair & angle_mask)),
            mac.add.eq(slot != 0),
            mac.load.eq(slot == 1),
            mac.start.eq(Mux(halve, 2, 1) << twin.TWIDDLE_BITS - 1),
            o.payload.value.eq(ram.q),
            i.ready.eq(loading & (slot == 1) & part),
        ]
        with m.If(slot == 1):
            transformed = Mux(halve, mac.total[twin.TWIDDLE_BITS + 1 :], mac.total[twin.TWIDDLE_BITS :])
            m.d.sync += result.eq(Mux(loading, Mux(part, i.payload.value, 0), transformed))
        with m.If(i.ready):
            m.d.sync += o.payload.gain.eq(i.payload.gain)
        with m.If(~emitting & (i.valid | ~i.ready)):
            m.d.sync += slot.eq(slot + 1)

        is_large = at_least(result, twin.HALVING_LEVEL) | ~at_least(result, -twin.HALVING_LEVEL)
        with m.If((slot == 2) & pending & is_large):
            m.d.sync += large.eq(1)

        with m.If(writing & ~draining):
            point = Mux(loading, position[1:][::-1], Cat(pair, lower))
            m.d.sync += [write_at.eq(Cat(part, point, ~bank)), pending.eq(1)]
            m.d.sync += Cat(position, draining).eq(position + 1)
        with m.Elif(writing):
            m.d.sync += [pending.eq(0), draining.eq(0), loading.eq(0), bank.eq(~bank)]
            m.d.sync += [halve.eq(large), large.eq(0), angle_mask.eq(Cat(angle_mask[1:], ~loading))]
            with m.If(angle_mask[0]):
                m.d.sync += [emitting.eq(1), position.eq(2 * self._bins.start), angle_mask.eq(0)]
            with m.Else():
                m.d.sync += o.payload.gain.eq(o.payload.gain + ~large)
        with m.Elif(emitting):
            m.d.sync += o.valid.eq(~(o.valid & o.ready))
            with m.If(o.valid & o.ready):
                m.d.sync += position.eq(position + 1)
                with m.If(position == 2 * self._bins.stop - 1):
                    m.d.sync += [emitting.eq(0), loading.eq(1), position.eq(0)]
        return m

    def _coefficient(self, m: Module, slot: Value, part: Value, lower: Value, angle: Value) -> Value:
        """What multiplies the word that was read in the slot before."""
        offset, obtuse = angle[:-1], angle[-1]
        sine = slot[1] ^ part
        mirrored = obtuse ^ ~sine
        entry = rom(m, "sines", twin.quarter_sine(self._size), Mux(mirrored, -offset, offset))
        one, negative = Signal(), Signal()
        m.d.sync += [
            one.eq((slot == 0) | mirrored & (offset == 0)),
            negative.eq((slot != 0) & (lower ^ Mux(sine, part, obtuse))),
        ]
        magnitude = Mux(one, C(1 << twin.TWIDDLE_BITS, 16), entry)
        return (magnitude ^ negative.replicate(16)) + negative


class Power(wiring.Component):
    """The sum of the squares of each pair of values, on one DSP. Takes five cycles."""

    def __init__(self, family: Family) -> None:
        self._family = family
        super().__init__({"i": In(scaled(PCM)), "o": Out(scaled(unsigned(twin.POWER_BITS)))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        i, o = self.i, self.o
        m.submodules.mac = mac = Mac(self._family)
        m.d.comb += [mac.a.eq(i.payload.value), mac.b.eq(i.payload.value), mac.add.eq(i.valid & i.ready)]
        m.d.comb += o.payload.value.eq(mac.total)
        with m.FSM():
            with m.State("load"):
                m.d.comb += mac.load.eq(1)
                m.next = "real"
            for state, following in ("real", "imaginary"), ("imaginary", "settle"):
                with m.State(state):
                    m.d.comb += i.ready.eq(1)
                    m.d.sync += o.payload.gain.eq(i.payload.gain)
                    with m.If(i.valid):
                        m.next = following
            with m.State("settle"):
                m.next = "emit"
            emit_state(m, o, then="load")
        return m
