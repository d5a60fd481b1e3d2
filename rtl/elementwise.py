"""Blocks that treat each value on its own: tables, and the sum of two streams."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from amaranth.hdl import Cat, Module, Signal, Value
from amaranth.lib import stream

from ..model.tensor import Ints
from .block import Block, Firings, Format, delay_valid, offer, one_stage
from .devices import Family, Resources
from .memory import Store
from .signals import register
from .table import Table


@dataclass(frozen=True, eq=False)
class LookUp(Block):
    """values[code - first] in every lane, a cycle later."""

    i: Format
    family: Family
    result: Format
    values: Ints
    first: int

    @property
    def o(self) -> Format:
        return self.result

    @cached_property
    def _table(self) -> Table:
        # The code's own bits are the address, so negative codes wrap to the upper half.
        codes = np.arange(1 << self.i.bits)
        if self.i.signed:
            codes[len(codes) // 2 :] -= len(codes)
        values = self.values[np.clip(codes - self.first, 0, len(self.values) - 1)]
        return Table([(values, self.o.bits)], len(values), self.family)

    @property
    def stores(self) -> tuple[Store, ...]:
        return (self._table.store,) * self.i.lanes

    @property
    def logic(self) -> Resources:
        return self.family.cost(cells=1, gates=1)

    def firings(self, beats: int) -> Firings:
        return Firings()

    def elaborate(
        self, m: Module, inputs: Sequence[stream.Interface], o: stream.Interface, stores: Sequence[Store]
    ) -> None:
        (i,) = inputs
        one_stage(m, i, o)
        for result, code, store in zip(o.payload, i.payload, stores, strict=True):
            m.d.comb += result.eq(self._table.read(m, store, code.as_unsigned(), i.ready)[0])


@dataclass(frozen=True, eq=False)
class Search(Block):
    """How many of the rising `edges` are at most the code, by a binary search with one stage a bit."""

    i: Format
    family: Family
    edges: Ints

    @property
    def o(self) -> Format:
        return Format(self.i.lanes, len(self.edges).bit_length())

    @cached_property
    def _tables(self) -> list[Table]:
        # Repeats of the last edge fill the tree, so a code past it counts them too.
        edges = np.pad(self.edges, (0, (1 << self.o.bits) - 1 - len(self.edges)), mode="edge")
        levels = (edges[(1 << bit) - 1 :: 2 << bit] for bit in reversed(range(self.o.bits)))
        return [Table([(level, self.i.bits)], len(level), self.family) for level in levels]

    @property
    def stores(self) -> tuple[Store, ...]:
        return tuple(table.store for table in self._tables) * self.i.lanes

    @property
    def logic(self) -> Resources:
        levels, bits = self.o.bits, self.i.bits
        compare = bits * (1.3 if self.family.lut_inputs == 4 else 0.6)
        return self.family.cost(cells=levels * compare, flops=levels * (2 * bits + levels + 2)) * self.i.lanes

    def firings(self, beats: int) -> Firings:
        return Firings(delay=2 * self.o.bits)

    def elaborate(
        self, m: Module, inputs: Sequence[stream.Interface], o: stream.Interface, stores: Sequence[Store]
    ) -> None:
        (i,) = inputs
        m.d.comb += i.ready.eq(o.ready | ~o.valid)
        offer(m, o, delay_valid(m, i.valid, 2 * self.o.bits - 1, i.ready))
        remaining = iter(stores)
        for result, code in zip(o.payload, i.payload, strict=True):
            found: Value = Cat()
            for table in self._tables:
                (edge,) = table.read(m, next(remaining), found, i.ready)
                with m.If(i.ready):
                    code, found = register(m, code, "code"), register(m, found, "found")
                    past = code >= (edge.as_signed() if self.i.signed else edge)
                    code, found = register(m, code, "code"), register(m, Cat(past, found), "found")
            m.d.comb += result.eq(found)


@dataclass(frozen=True, eq=False)
class Join(Block):
    """Adds two streams beat by beat, a cycle later."""

    i: Format
    other: Format
    family: Family
    result: Format

    @property
    def o(self) -> Format:
        return self.result

    @property
    def inputs(self) -> tuple[Format, ...]:
        return self.i, self.other

    @property
    def logic(self) -> Resources:
        return self.family.cost(cells=self.o.width + 1, gates=3, chains=self.o.lanes)

    def firings(self, beats: int) -> Firings:
        return Firings()

    def elaborate(
        self, m: Module, inputs: Sequence[stream.Interface], o: stream.Interface, stores: Sequence[Store]
    ) -> None:
        a, b = inputs
        both = stream.Signature(0).create()
        m.d.comb += both.valid.eq(a.valid & b.valid)
        accept = one_stage(m, both, o)
        m.d.comb += [a.ready.eq(accept), b.ready.eq(accept)]
        with m.If(both.ready):
            sums = [
                register(m, x + y, "sum", self.o.shape) for x, y in zip(a.payload, b.payload, strict=True)
            ]
        m.d.comb += [result.eq(total) for result, total in zip(o.payload, sums, strict=True)]


def fork(m: Module, source: stream.Interface, sinks: Sequence[stream.Interface]) -> None:
    """Offer each beat to every sink, and move on once all have taken it."""
    if len(sinks) == 1:
        (sink,) = sinks
        m.d.comb += [
            sink.valid.eq(source.valid),
            sink.payload.eq(source.payload),
            source.ready.eq(sink.ready),
        ]
        return
    taken, done = Signal(len(sinks)), Signal(len(sinks))
    for n, sink in enumerate(sinks):
        m.d.comb += [sink.valid.eq(source.valid & ~taken[n]), sink.payload.eq(source.payload)]
        m.d.comb += done[n].eq(taken[n] | sink.ready)
    m.d.comb += source.ready.eq(done.all())
    m.d.sync += taken.eq(done & (source.valid & ~source.ready).replicate(len(sinks)))
