"""Each layer as a pipeline stage: the ways that it can fold, and the blocks for each."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...model.graph import Graph
from ...model.ops import Add, Lookup, Pool, Requantize, Slide
from ...model.tensor import Ints, Tensor, divisors
from ...rtl.block import Block, Format
from ...rtl.convert import converters
from ...rtl.devices import Family
from ...rtl.elementwise import Join, LookUp, Search
from ...rtl.memory import Store
from ...rtl.multipliers import Array
from ...rtl.reduce import Reduce
from ...rtl.rescale import Rescale
from ...rtl.window import Walk, Window

# A table with one entry a code is used up to this many input bits, and a search beyond.
DIRECT_TABLE_BITS = 10


@dataclass(frozen=True)
class Target:
    """What a graph is planned for."""

    family: Family
    endless: bool = False


@dataclass(frozen=True)
class Folding:
    """What a stage does at once: `filters` output channels, from `lanes` input channels at each of
    `row_taps` x `column_taps` kernel taps, in each of `groups` groups.
    """

    filters: int = 1
    lanes: int = 1
    row_taps: int = 1
    column_taps: int = 1
    groups: int = 1


@dataclass(frozen=True)
class Sketch:
    """A stage's rough cost, with every multiplier and memory in logic."""

    lut: float
    stores: tuple[Store, ...] = ()
    array: Array | None = None

    @classmethod
    def of(cls, blocks: list[Block]) -> "Sketch":
        stores = tuple(store for block in blocks for store in block.stores)
        return cls(sum(block.logic.lut for block in blocks) + sum(store.cost.lut for store in stores), stores)


class Stage(ABC):
    """Makes the graph's tensor `output` from its tensors `inputs`."""

    #: About how many cycles a value takes to pass through.
    delay = 2

    def __init__(self, graph: Graph, node: int, target: Target) -> None:
        self.name = graph.producer_name(node + 1)
        self.inputs = graph.nodes[node].inputs if node >= 0 else ()
        self.output = node + 1
        self.x = graph.tensors[self.inputs[0] if self.inputs else 0]
        self.y = graph.tensors[self.output]
        self.target, self.family = target, target.family

    @property
    @abstractmethod
    def kind(self) -> str: ...

    @property
    def walk(self) -> Walk | None:
        """Its window, if it has one."""
        return None

    def foldings(self) -> list[Folding]:
        return [Folding()]

    def cycles(self, folding: Folding) -> int:
        """The cycles that it spends on an input; none if it keeps up with whatever feeds it."""
        return 0

    def buffers(self, folding: Folding) -> bool:
        """Whether it waits for a whole window before it starts on it."""
        return True

    def sketch(self, folding: Folding) -> Sketch:
        return Sketch.of(self.blocks(Format.of(self.x, 1), folding, 0, 1 << 60))

    @abstractmethod
    def blocks(self, i: Format, folding: Folding, dsps: int, interval: int) -> list[Block]:
        """Its chain of blocks, in a design that takes `interval` cycles an input."""

    def _whole_pixels(self, i: Format) -> list[Block]:
        """Whatever keeps beats from straddling pixels, as they may after a reshape."""
        return converters(i, math.gcd(i.lanes, self.x.channels), self.x.channels, self.family)


def last_format(blocks: list[Block], otherwise: Format) -> Format:
    return blocks[-1].o if blocks else otherwise


class InputStage(Stage):
    """The core's input port, which folds from one value a cycle to one pixel a cycle."""

    kind = "input"
    delay = 0

    def __init__(self, graph: Graph, target: Target, channels: int) -> None:
        super().__init__(graph, -1, target)
        self._channels = channels

    def foldings(self) -> list[Folding]:
        return [Folding(lanes=lanes) for lanes in divisors(self._channels)]

    def cycles(self, folding: Folding) -> int:
        return self.x.size // folding.lanes

    def sketch(self, folding: Folding) -> Sketch:
        return Sketch(folding.lanes * self.x.bits)

    def blocks(self, i: Format, folding: Folding, dsps: int, interval: int) -> list[Block]:
        return []


class WireStage(Stage):
    kind = "reshape"
    delay = 0

    def blocks(self, i: Format, folding: Folding, dsps: int, interval: int) -> list[Block]:
        return []


class RescaleStage(Stage):
    """A Requantize that follows no convolution."""

    kind = "requantize"

    def __init__(self, graph: Graph, node: int, target: Target, op: Requantize) -> None:
        super().__init__(graph, node, target)
        self._rescale = Rescale.of(op, self.x.low, self.x.high, self.y)

    def blocks(self, i: Format, folding: Folding, dsps: int, interval: int) -> list[Block]:
        # Its input comes in bursts, so it goes serial only where that stays a small part of the interval.
        period = self._rescale.period_within(interval * i.lanes // (16 * self.x.size))
        return self._rescale.blocks(i, self.family, period=period)


class TableStage(Stage):
    kind = "table"

    def __init__(self, graph: Graph, node: int, target: Target, op: Lookup) -> None:
        super().__init__(graph, node, target)
        self._op = op

    def _values(self, codes: Ints) -> Ints:
        return self._op.table[self._op.index(codes)]

    def blocks(self, i: Format, folding: Folding, dsps: int, interval: int) -> list[Block]:
        op, x, result = self._op, self.x, Format.of(self.y, i.lanes)
        if x.bits > DIRECT_TABLE_BITS:
            steps = np.flatnonzero(np.diff(op.table)) + 1
            edges = np.unique(steps if op.edges is None else op.edges[steps - 1]) + op.first
            edges = np.append(edges[(edges > x.low) & (edges < x.high)], x.high)
            if len(edges) < 1 << x.bits - 2:
                search = Search(i, self.family, edges)
                return [
                    search,
                    LookUp(search.o, self.family, result, self._values(np.append(x.low, edges)), 0),
                ]
        return [LookUp(i, self.family, result, self._values(np.arange(x.low, x.high + 1)), x.low)]


class AddStage(Stage):
    kind = "add"
    delay = 3

    def __init__(self, graph: Graph, node: int, target: Target, op: Add) -> None:
        super().__init__(graph, node, target)
        self._other = graph.tensors[self.inputs[1]]

    def blocks(self, i: Format, folding: Folding, dsps: int, interval: int) -> list[Block]:
        return [Join(i, Format.of(self._other, i.lanes), self.family, Format.of(self.y, i.lanes))]


class PoolStage(Stage):
    """Windows that tile are pooled as they stream past. Others go through a window generator."""

    def __init__(self, graph: Graph, node: int, target: Target, op: Pool) -> None:
        super().__init__(graph, node, target)
        self._op = op
        self._tiles = all(map(_tiles, (op.rows, op.columns), self.x.shape[:2], (target.endless, False)))

    @property
    def kind(self) -> str:
        return f"{self._op.kind} pool {self._op.rows.size}x{self._op.columns.size}"

    @cached_property
    def walk(self) -> Walk:
        return Walk(self.x.shape[0], self.x.shape[1], self._op.rows, self._op.columns, self.target.endless)

    def foldings(self) -> list[Folding]:
        return [Folding(lanes=lanes) for lanes in ([1] if self._tiles else divisors(self.x.channels))]

    def cycles(self, folding: Folding) -> int:
        if self._tiles:
            return 0
        return max(self.y.size * self._op.rows.size * self._op.columns.size, self.x.size) // folding.lanes

    def blocks(self, i: Format, folding: Folding, dsps: int, interval: int) -> list[Block]:
        op, x, family, takes_max = self._op, self.x, self.family, self._op.kind == "max"
        blocks = self._whole_pixels(i) if self._tiles else converters(i, folding.lanes, x.channels, family)
        lanes = last_format(blocks, i).lanes
        beats, low, high = x.channels // lanes, x.low, x.high
        if self._tiles:
            axes = [(op.columns, x.shape[1], beats), (op.rows, x.shape[0], beats * self.y.shape[1])]
        else:
            pad = x.low if takes_max else 0
            blocks.append(Window(last_format(blocks, i), family, self.walk, slices=beats, pad_value=pad))
            taps = op.rows.size * op.columns.size
            axes = [(Slide(taps, taps), taps, 1)]
            if op.rows.padded or op.columns.padded:
                low, high = min(low, pad), max(high, pad)
        for axis, (slide, length, inner) in enumerate(axes):
            if not takes_max:
                low, high = low * slide.size, high * slide.size
            stride = max(slide.stride, slide.size)
            if axis == 1 and self.target.endless:
                length = stride
            elif slide.count(length) == 1:
                stride = length
            if stride > 1:
                result = Format.holding(low, high, lanes)
                blocks.append(
                    Reduce(
                        last_format(blocks, i), family, result, takes_max, slide.size, stride, length, inner
                    )
                )
        if not takes_max:
            for factors, hold in zip(op.factors(x), (beats * self.y.shape[1], beats), strict=True):
                if factors.max() > 1:
                    rescale = Rescale.multiplying(factors, low, high)
                    blocks += rescale.blocks(last_format(blocks, i), family, hold=hold)
                    low, high = rescale.clip
        if blocks and last_format(blocks, i) != Format.of(self.y, lanes):
            # The bound above is loose for padded means, so the top bits are spare.
            blocks[-1] = replace(blocks[-1], result=Format.of(self.y, lanes))  # type: ignore[type-var]
        return blocks


def _tiles(slide: Slide, length: int, endless: bool) -> bool:
    apart = slide.size <= slide.stride or (slide.count(length) == 1 and not endless)
    return apart and not slide.padded and slide.extent == slide.size


def pixels(tensor: Tensor) -> int:
    return tensor.size // tensor.channels
