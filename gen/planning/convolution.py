"""A convolution and its requantizer as one stage: window, multipliers, serialiser, requantizer."""

import math
from dataclasses import replace
from functools import cache, cached_property
from itertools import product

import numpy as np

from ...model.graph import Graph
from ...model.ops import Conv, Requantize, Rounding, Slide
from ...model.tensor import Ints, divisors
from ...rtl.block import Block, Format
from ...rtl.convert import Slice, Split, converters
from ...rtl.multipliers import Array, Multipliers
from ...rtl.rescale import Rescale
from ...rtl.window import Walk, Window
from .stages import Folding, Sketch, Stage, Target, last_format, pixels

# Wider stages than this fit no device, and would only slow the search.
MOST_MULTIPLIERS = 1 << 16


def _shares(n: int) -> list[int]:
    """For each number of passes over `n` things, the fewest at a time that will do. Not all divide `n`."""
    root = math.isqrt(n) + 1
    shares = {-(-n // passes) for passes in range(1, root + 1)} | {
        -(-n // -(-n // k)) for k in range(1, root + 1)
    }
    # Among the many shares of a wide layer, a divisor or every few per cent is choice enough.
    spaced = {round(math.log(k) * 8): k for k in sorted(shares)}
    return sorted({*spaced.values(), *divisors(n)})


class ConvStage(Stage):
    delay = 10

    def __init__(self, graph: Graph, node: int, target: Target, op: Conv) -> None:
        super().__init__(graph, node, target)
        self.op, self.macs = op, graph.macs(node)
        readers = graph.consumers(self.output)
        requantize = graph.nodes[readers[0]].op if len(readers) == 1 else None
        if isinstance(requantize, Requantize):
            self.output = readers[0] + 1
            self.y = graph.tensors[self.output]
        else:
            one, zero = np.ones(1, np.int64), np.zeros(1, np.int64)
            requantize = Requantize(op.name, one, zero, zero, Rounding.FLOOR, self.y.low, self.y.high, (1.0,))
        self._rescale = Rescale.of(requantize, *op.channel_ranges(self.x), self.y)
        self._group_inputs, self._group_filters = int(op.weights.shape[2]), op.filters // op.groups
        self._weight_range = int(op.weights.min()), int(op.weights.max())
        self._tail_sketch = cache(self._sketch_tail)
        self._head_sketch = cache(self._sketch_head)

    @property
    def kind(self) -> str:
        op = self.op
        if op.rows == op.columns == Slide() and op.groups == 1:
            return "dense"
        family = "conv" if op.groups == 1 else "depthwise" if self._group_inputs == 1 else "grouped"
        return f"{family} {op.rows.size}x{op.columns.size}"

    @cached_property
    def walk(self) -> Walk:
        return Walk(self.x.shape[0], self.x.shape[1], self.op.rows, self.op.columns, self.target.endless)

    def foldings(self) -> list[Folding]:
        op = self.op
        shares = _shares if op.groups == 1 else divisors
        channels = [(f, n, 1) for f in shares(self._group_filters) for n in shares(self._group_inputs)]
        channels += [(self._group_filters, self._group_inputs, groups) for groups in divisors(op.groups)[1:]]
        taps = product(divisors(op.rows.size), divisors(op.columns.size))
        every = (Folding(f, n, *tap, groups) for tap, (f, n, groups) in product(taps, channels))
        return [f for f in every if self.multipliers(f) <= MOST_MULTIPLIERS and self._output_lanes(f)]

    def multipliers(self, f: Folding) -> int:
        return f.filters * f.lanes * f.row_taps * f.column_taps * f.groups

    def _words(self, f: Folding) -> int:
        return -(-self._group_inputs // f.lanes)

    def _steps(self, f: Folding) -> int:
        return self._words(f) * (self.op.rows.size // f.row_taps) * (self.op.columns.size // f.column_taps)

    def _repeats(self, f: Folding) -> int:
        return -(-self._group_filters // f.filters)

    def _folds(self, f: Folding) -> int:
        return self._repeats(f) * self.op.groups // f.groups

    def cycles(self, folding: Folding) -> int:
        writing = pixels(self.x) * self._words(folding) * self.op.groups // folding.groups
        return max(pixels(self.y) * self._steps(folding) * self._folds(folding), writing)

    def buffers(self, folding: Folding) -> bool:
        return not (self.op.rows == self.op.columns == Slide() and self._repeats(folding) == 1)

    def _output_lanes(self, f: Folding) -> int | None:
        """The fewest that get one round of sums out while the next is added up."""
        sums, steps = f.filters * f.groups, self._steps(f)
        return next((n for n in divisors(math.gcd(sums, self.op.filters)) if sums <= n * steps), None)

    def _head(self, i: Format, f: Folding) -> list[Block]:
        blocks = converters(i, f.lanes * f.groups, self.x.channels, self.family)
        i = last_format(blocks, i)
        if not self.buffers(f):
            return [*blocks, Slice(i, self.family)]
        words, slices = self._words(f), self.op.groups // f.groups
        taps = f.row_taps, f.column_taps
        # A likely depth, until the schedule gives the real one.
        ahead = 2 + words * slices * min(2, pixels(self.x))
        return [
            *blocks,
            Window(
                i, self.family, self.walk, words, slices, self._repeats(f), *taps, self.op.pad_value, ahead
            ),
        ]

    def _array(self, f: Folding, operand_bits: int) -> Array:
        return Array(
            self.family,
            f.filters * f.groups,
            f.lanes * f.row_taps * f.column_taps,
            self._steps(f),
            self._folds(f),
            f.groups,
            operand_bits,
            self._weight_range,
            self._rescale.input_bits,
        )

    def _serialise(self, sums: Format, lanes: int, steps: int) -> tuple[list[Block], int, bool]:
        """The blocks that narrow a round of sums to `lanes`; the requantizer's period; whether it is eager.

        A cycle to spare goes first to a registered `ready`, which enables every multiplier's registers.
        """
        beats = sums.lanes // lanes
        eager = steps < 2 * beats
        period = self._rescale.period_within(steps // beats - 1)
        split = Split(sums, self.family, beats, self.op.filters, beats == steps, pace=period + (not eager))
        return [split] if beats > 1 else [], period, eager

    def _weights(self, f: Folding) -> Ints:
        """The weights in the order of use, with zeros where the folding overhangs the channels."""
        op, words, repeats = self.op, self._words(f), self._repeats(f)
        weights = op.weights.reshape(*op.weights.shape[:3], op.groups, -1)
        overhang = words * f.lanes - self._group_inputs, 0, repeats * f.filters - self._group_filters
        weights = np.pad(weights, [(0, 0), (0, 0), *((0, n) for n in overhang)])
        rows, columns = op.rows.size // f.row_taps, op.columns.size // f.column_taps
        weights = weights.reshape(
            rows, f.row_taps, columns, f.column_taps, words, f.lanes, -1, f.groups, repeats, f.filters
        )
        ordered = weights.transpose(6, 8, 0, 2, 4, 7, 9, 1, 3, 5)
        return ordered.reshape(self._folds(f), self._steps(f), f.groups * f.filters, -1)

    def blocks(self, i: Format, folding: Folding, dsps: int, interval: int) -> list[Block]:
        head = self._head(i, folding)
        array = self._array(folding, head[-1].o.bits)
        multipliers = Multipliers(head[-1].o, array, self._weights(folding), dsps, folding.lanes)
        serialiser, period, eager = self._serialise(
            multipliers.o, self._output_lanes(folding) or 1, array.steps
        )
        excess = multipliers.excess.ravel()[: self.op.filters] - self.op.bias.astype(object)
        sums = last_format(serialiser, multipliers.o)
        return [
            *head,
            multipliers,
            *serialiser,
            *self._rescale.blocks(sums, self.family, period=period, excess=excess, eager=eager),
        ]

    def sketch(self, folding: Folding) -> Sketch:
        head, operand_bits = self._head_sketch(
            replace(folding, filters=1 if self._repeats(folding) > 1 else self._group_filters)
        )
        array, lanes = self._array(folding, operand_bits), self._output_lanes(folding) or 1
        serialiser, period, _ = self._serialise(Format(array.sums, array.sum_bits), lanes, array.steps)
        tail, table = self._tail_sketch(lanes, period), array.rough_store()
        lut = head.lut + array.logic(0).lut + table.cost.lut + Sketch.of(serialiser).lut + tail.lut
        # Every lane also widens whatever follows.
        return Sketch(lut + 2 * lanes * self.y.bits, (*head.stores, table, *tail.stores), array)

    def _sketch_head(self, f: Folding) -> tuple[Sketch, int]:
        head = self._head(Format.of(self.x, 1), f)
        return Sketch.of(head), head[-1].o.bits

    def _sketch_tail(self, lanes: int, period: int) -> Sketch:
        sums = Format(lanes, self._rescale.input_bits)
        # The real excess makes every bit of the offsets differ from channel to channel.
        excess = (
            np.random.default_rng(0).integers(1 << min(sums.bits, 62), size=self.op.filters).astype(object)
        )
        return Sketch.of(self._rescale.blocks(sums, self.family, period=period, excess=excess))
