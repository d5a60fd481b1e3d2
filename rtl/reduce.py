"""Pooling along one axis of a stream."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import stream

from .block import Block, Firings, Format, one_stage
from .counter import Counter, counter_cells
from .devices import Family, Resources
from .memory import Store
from .signals import wire


@dataclass(frozen=True, eq=False)
class Reduce(Block):
    """The maximum or sum of windows that do not overlap, along an axis whose steps are `inner` beats apart.

    It holds one partial result for each of those beats and nothing more. Positions between windows and
    after the last whole one are dropped. A result leaves a cycle after its last beat.
    """

    i: Format
    family: Family
    result: Format
    takes_max: bool
    size: int
    stride: int
    length: int
    inner: int = 1

    def __post_init__(self) -> None:
        if not 1 <= self.size <= min(self.stride, self.length):
            raise ValueError(f"windows of {self.size}, {self.stride} apart, do not tile {self.length}")

    @property
    def o(self) -> Format:
        return self.result

    @property
    def stores(self) -> tuple[Store, ...]:
        return (
            (Store("delay", self.inner - 1, self.o.width, self.family),)
            if min(self.inner, self.size) > 1
            else ()
        )

    @property
    def logic(self) -> Resources:
        gates = counter_cells(self.inner) + counter_cells(self.stride, 2) + 4
        gates += counter_cells(self.length) if self.length % self.stride else 0
        compare = self.o.width * (1.6 if self.family.is_ice40 else 1) if self.takes_max else 0
        return self.family.cost(
            cells=self.o.width, gates=gates + compare, chains=self.o.lanes + (self.inner > 8)
        )

    def firings(self, beats: int) -> Firings:
        steps = np.arange(beats // self.inner)
        ends = steps[steps % self.length % self.stride == self.size - 1]
        return Firings((ends[:, None] * self.inner + np.arange(self.inner)).ravel())

    def elaborate(
        self, m: Module, inputs: Sequence[stream.Interface], o: stream.Interface, stores: Sequence[Store]
    ) -> None:
        (i,) = inputs
        accept, restart = Signal(), None
        m.submodules.beat = beat = Counter(self.inner, accept)
        if self.length % self.stride:
            m.submodules.position = position = Counter(self.length, accept, beat.last)
            restart = position.last
        m.submodules.phase = phase = Counter(self.stride, accept, beat.last, restart)
        newest = Signal(o.payload.shape(), reset_less=True)
        m.d.comb += [accept.eq(one_stage(m, i, o, phase.at(self.size - 1))), o.payload.eq(newest)]
        oldest = stores[0].delay(m, newest.as_value(), accept) if stores else newest.as_value()
        partial = newest.shape()(wire(m, oldest, "partial"))
        first = phase.at(0) if self.size > 1 else 1
        with m.If(accept):
            for result, old, new in zip(newest, partial, i.payload, strict=True):
                if self.takes_max:
                    m.d.sync += result.eq(Mux(first | (new > old), new, old))
                else:
                    m.d.sync += result.eq(Mux(first, new, old + new))
