"""The sound level meter."""

from amaranth import Module, Mux, Signal, signed, unsigned
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ...model.frontend import meter as twin
from ...model.frontend.filters import SAMPLE_RATE
from ..counter import at_least
from .filters import PCM, Chain, HighPass, Logarithm, scaled
from .parts import count

WEIGHTED = signed(twin.WEIGHTED_BITS)


class AWeighting(wiring.Component):
    """Four high-pass filters and a two-tap low-pass, in shifts and adds. Takes two cycles a sample."""

    def __init__(self) -> None:
        super().__init__({"i": In(stream.Signature(PCM)), "o": Out(stream.Signature(WEIGHTED))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        shapes = [signed(PCM.width + twin.EXTRA_BITS), *[WEIGHTED] * (len(twin.A_POLES) - 1)]
        stages = [
            HighPass(shape, pole, WEIGHTED.width) for shape, pole in zip(shapes, twin.A_POLES, strict=True)
        ]
        m.submodules.poles = poles = Chain(**{f"pole{n}": stage for n, stage in enumerate(stages)})
        previous = Signal(signed(WEIGHTED.width - twin.ECHO_SHIFT))
        with m.If(self.o.valid & self.o.ready):
            m.d.sync += previous.eq(poles.o.payload >> twin.ECHO_SHIFT)
        m.d.comb += [
            poles.i.payload.eq(self.i.payload << twin.EXTRA_BITS),
            poles.i.valid.eq(self.i.valid),
            self.i.ready.eq(poles.i.ready),
            self.o.payload.eq(poles.o.payload + previous),
            self.o.valid.eq(poles.o.valid),
            poles.o.ready.eq(self.o.ready),
        ]
        return m


class Energy(wiring.Component):
    """The sum of the squares of each `length` values. A square is bit-serial, in 50 cycles."""

    def __init__(self, length: int = SAMPLE_RATE) -> None:
        self._length = length
        super().__init__({"i": In(stream.Signature(WEIGHTED)), "o": Out(scaled(unsigned(twin.ENERGY_BITS)))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        i, o, energy = self.i, self.o, self.o.payload.value
        addend, step = Signal(twin.ENERGY_BITS), Signal(range(twin.ENERGY_BITS))
        summed = Signal(range(self._length))
        # Both factors are sign-extended to the sum's width, where signed and unsigned products agree.
        bit = Mux(at_least(step, WEIGHTED.width), i.payload[-1], i.payload.bit_select(step[:5], 1))
        with m.FSM():
            with m.State("wait"):
                m.d.sync += addend.eq(i.payload)
                with m.If(i.valid):
                    m.next = "square"
            with m.State("square"):
                m.d.sync += addend.eq(addend << 1)
                with m.If(bit):
                    m.d.sync += energy.eq(energy + addend)
                with m.If(count(m, step, twin.ENERGY_BITS)):
                    m.d.comb += i.ready.eq(1)
                    m.next = "wait"
                    with m.If(count(m, summed, self._length)):
                        m.next = "emit"
            with m.State("emit"):
                m.d.comb += o.valid.eq(1)
                with m.If(o.ready):
                    m.d.sync += energy.eq(0)
                    m.next = "wait"
        return m


def meter(sensitivity: float) -> Chain:
    """Samples to the level of each second. It keeps going while one level waits to be taken."""
    return Chain(weighting=AWeighting(), energy=Energy(), log=Logarithm(twin.level_logarithm(sensitivity)))
