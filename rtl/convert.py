"""Width converters, and the register slice.

A pixel of `channels` values takes ceil(channels / lanes) beats. Where `lanes` does not divide
`channels`, the last beat's upper lanes hold no defined value.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from amaranth.hdl import Array, Cat, Module, Mux, Signal
from amaranth.lib import stream

from .block import Block, Firings, Format, offer, one_stage
from .counter import Counter, choose, counter_cells
from .devices import Family, Resources
from .memory import Store


def _parts(m: Module, ratio: int, beats: int, enable: Signal) -> tuple[Counter, Signal]:
    """Counts the narrow beats in a wide one, and says which is the last. A pixel has `beats` narrow ones."""
    ends = Signal()
    if beats % ratio:
        m.submodules.beat = beat = Counter(beats, enable)
        part = Counter(ratio, enable, restart=beat.last)
        m.d.comb += ends.eq(part.last | beat.last)
    else:
        part = Counter(ratio, enable)
        m.d.comb += ends.eq(part.last)
    m.submodules.part = part
    return part, ends


def _parts_cells(ratio: int, beats: int) -> float:
    return counter_cells(ratio) + (counter_cells(beats) + 2 if beats % ratio else 0) + 3


@dataclass(frozen=True, eq=False)
class Gather(Block):
    """Joins `ratio` beats into one, which leaves a cycle after the last of them."""

    i: Format
    family: Family
    ratio: int
    channels: int

    @property
    def o(self) -> Format:
        return replace(self.i, lanes=self.i.lanes * self.ratio)

    @property
    def _beats(self) -> int:
        return -(-self.channels // self.i.lanes)

    @property
    def logic(self) -> Resources:
        decode = 2 * self.ratio if self._beats % self.ratio else 0
        return self.family.cost(gates=_parts_cells(self.ratio, self._beats) + decode, flops=self.o.width)

    def firings(self, beats: int) -> Firings:
        ends = np.minimum(np.arange(self.ratio, self._beats + self.ratio, self.ratio), self._beats) - 1
        return Firings((np.arange(0, beats, self._beats)[:, None] + ends).ravel())

    def elaborate(
        self, m: Module, inputs: Sequence[stream.Interface], o: stream.Interface, stores: Sequence[Store]
    ) -> None:
        (i,) = inputs
        accept, held = Signal(), Signal(self.o.width, reset_less=True)
        part, ends = _parts(m, self.ratio, self._beats, accept)
        m.d.comb += [accept.eq(one_stage(m, i, o, ends)), o.payload.eq(held)]
        with m.If(accept):
            if self._beats % self.ratio:
                for n in range(self.ratio):
                    with m.If(part.value == n):
                        m.d.sync += held.word_select(n, self.i.width).eq(i.payload)
            else:
                m.d.sync += held.eq(Cat(held[self.i.width :], i.payload))


@dataclass(frozen=True, eq=False)
class Split(Block):
    """Sends each beat as `ratio` narrower ones.

    Unless `eager`, it takes a beat only when it is empty, which costs a cycle and makes `ready` a
    register. `pace` is how many cycles the next block spends on a beat; it only informs `firings`.
    """

    i: Format
    family: Family
    ratio: int
    channels: int
    eager: bool = True
    pace: int = 1

    def __post_init__(self) -> None:
        if self.i.lanes % self.ratio:
            raise ValueError(f"{self.i.lanes} lanes cannot be split {self.ratio} ways")

    @property
    def o(self) -> Format:
        return replace(self.i, lanes=self.i.lanes // self.ratio)

    @property
    def _beats(self) -> int:
        return -(-self.channels // self.o.lanes)

    @property
    def logic(self) -> Resources:
        gates = _parts_cells(self.ratio, self._beats)
        cells = self.o.width * (-(-(self.ratio - 1) // 3) if self._selects else self.ratio - 1)
        return self.family.cost(cells=cells, gates=gates, flops=self.i.width - cells)

    @property
    def _selects(self) -> bool:
        """A LUT6 picks one of four, where a shift register spends a LUT on every bit."""
        return self.family.lut_inputs == 6 and 2 < self.ratio <= 16

    def firings(self, beats: int) -> Firings:
        sent = np.minimum(self._beats - np.arange(0, self._beats, self.ratio), self.ratio)
        counts = np.resize(sent, beats) if self._beats % self.ratio else self.ratio
        period = counts * self.pace + (self.pace == 1 and not self.eager)
        return Firings(None, period, counts, gap=self.pace)

    def elaborate(
        self, m: Module, inputs: Sequence[stream.Interface], o: stream.Interface, stores: Sequence[Store]
    ) -> None:
        (i,) = inputs
        send, held = Signal(), Signal(self.i.width, reset_less=True)
        part, ends = _parts(m, self.ratio, self._beats, send)
        loads = ~o.valid | ends if self.eager else ~o.valid
        m.d.comb += [send.eq(o.valid & o.ready), i.ready.eq(loads & (o.ready | ~o.valid))]
        offer(m, o, choose(loads, i.valid, ~ends))
        wide, width = i.payload.as_value(), self.o.width
        if self._selects:
            m.d.comb += o.payload.eq(Array(held.word_select(n, width) for n in range(self.ratio))[part.value])
            with m.If(i.ready):
                m.d.sync += held.eq(wide)
        else:
            m.d.comb += o.payload.eq(held)
            with m.If(o.ready | ~o.valid):
                m.d.sync += held.eq(Mux(loads, wide, Cat(held[width:], wide[-width:])))


@dataclass(frozen=True, eq=False)
class Slice(Block):
    """A register on `valid`, the data and `ready`, at full rate."""

    i: Format
    family: Family

    @property
    def logic(self) -> Resources:
        return self.family.cost(cells=self.i.width + 2, gates=2, flops=self.i.width)

    def firings(self, beats: int) -> Firings:
        return Firings()

    def elaborate(
        self, m: Module, inputs: Sequence[stream.Interface], o: stream.Interface, stores: Sequence[Store]
    ) -> None:
        (i,) = inputs
        full, spare, held = (
            Signal(),
            *(Signal(self.i.width, name=n, reset_less=True) for n in ("spare", "held")),
        )
        m.d.comb += [i.ready.eq(~full), o.payload.eq(held)]
        with m.If(~full):
            m.d.sync += spare.eq(i.payload)
        with m.If(o.ready | ~o.valid):
            m.d.sync += held.eq(Mux(full, spare, i.payload))
        offer(m, o, full | i.valid)
        m.d.sync += full.eq((full | i.valid) & o.valid & ~o.ready)


def converters(i: Format, lanes: int, channels: int, family: Family) -> list[Block]:
    """The blocks that turn an unpadded stream into one of `lanes` lanes."""
    blocks: list[Block] = []
    if channels % i.lanes:
        # After a reshape, beats may straddle pixels.
        blocks.append(Split(i, family, i.lanes // math.gcd(i.lanes, channels), i.lanes))
        i = blocks[-1].o
    wide = math.lcm(i.lanes, lanes)
    if wide > i.lanes:
        blocks.append(Gather(i, family, wide // i.lanes, channels))
    if wide > lanes:
        blocks.append(Split(replace(i, lanes=wide), family, wide // lanes, channels))
    return blocks
