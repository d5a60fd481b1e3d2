"""A ring buffer that cuts a stream into overlapping windows."""

from amaranth import Module, Mux, Shape, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..counter import at_least
from ..devices import Family
from .parts import SinglePortRam, count, ram


class Framer(wiring.Component):
    """Emits each window of `length` values `passes` times, oldest first, then moves on by `hop`.

    The stream starts with `lead` zeros. Input is taken while fewer than `depth` values are held, which
    `fill` counts. With windows of one value it is a FIFO. It emits a value a cycle from block RAM, or,
    given the family for a `single_port` RAM, one in three cycles, with a cycle more for each input.
    """

    def __init__(
        self,
        shape: Shape,
        length: int,
        hop: int,
        depth: int,
        *,
        lead: int = 0,
        passes: int = 1,
        single_port: Family | None = None,
    ) -> None:
        if depth & depth - 1 or not 1 <= hop <= length <= depth or not 0 <= lead < length:
            raise ValueError(f"windows of {length}, {hop} apart, after {lead} do not suit a ring of {depth}")
        self._shape, self._length, self._hop, self._depth = shape, length, hop, depth
        self._lead, self._passes, self._single_port = lead, passes, single_port
        values = stream.Signature(shape)
        super().__init__({"i": In(values), "o": Out(values), "fill": Out(range(depth + 1))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        i, o, fill = self.i, self.o, self.fill
        write_at, read_at = Signal(range(self._depth)), Signal(range(self._depth))
        position, pass_ = Signal(range(self._length)), Signal(range(self._passes))
        write, read, release = Signal(), Signal(), Signal()

        leading = Signal(init=self._lead > 0)
        with m.If(fill[: self._lead.bit_length()] == self._lead - 1):
            m.d.sync += leading.eq(0)
        incoming = Mux(leading, 0, i.payload) if self._lead else i.payload
        m.d.comb += [i.ready.eq(~fill[-1] & ~leading), write.eq(i.valid & i.ready | leading)]
        with m.If(write):
            m.d.sync += write_at.eq(write_at + 1)

        whole = at_least(fill, self._length)
        stride = Signal.like(read_at)
        m.d.comb += stride.eq(1)
        with m.If(read):
            m.d.sync += read_at.eq(read_at + stride)
            with m.If(count(m, position, self._length)):
                m.d.comb += release.eq(count(m, pass_, self._passes))
                m.d.comb += stride.eq(Mux(release, self._hop, 0) + 1 - self._length)
        m.d.sync += fill.eq(fill + Mux(release, Mux(write, 1 - self._hop, -self._hop), write))

        if self._single_port:
            m.submodules.ring = ring = SinglePortRam(self._single_port, self._depth, self._shape.width)
            arriving = Signal()
            m.d.comb += [ring.address.eq(Mux(write, write_at, read_at)), ring.write.eq(write)]
            m.d.comb += [ring.d.eq(incoming), read.eq(whole & ~write & ~arriving & ~o.valid)]
            m.d.sync += [arriving.eq(read), o.valid.eq(arriving | o.valid & ~o.ready)]
            with m.If(arriving):
                m.d.sync += o.payload.eq(ring.q)
        else:
            m.submodules.ring = memory = ram(self._shape, self._depth)
            writer, reader = memory.write_port(), memory.read_port()
            m.d.comb += [writer.addr.eq(write_at), writer.data.eq(incoming), writer.en.eq(write)]
            m.d.comb += [reader.addr.eq(read_at), reader.en.eq(read), o.payload.eq(reader.data)]
            m.d.comb += read.eq(whole & (o.ready | ~o.valid))
            m.d.sync += o.valid.eq(read | o.valid & ~o.ready)
        return m
