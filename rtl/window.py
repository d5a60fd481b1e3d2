"""The window generator: a ring buffer of a few rows, and the counters that walk a kernel over it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import product

import numpy as np
from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import stream

from ..model.ops import Slide
from ..model.tensor import Ints, bits_for
from .block import Block, Firings, Format, offer
from .counter import Counter, at_least, counter_cells
from .devices import Family, Resources
from .memory import Store
from .products import plus
from .signals import register, wire

# `ready` is registered, so it falls two beats before the ring is full.
LEAST_AHEAD = 2
POINT = Slide()


@dataclass(frozen=True)
class Walk:
    """A window's path over an image. With `endless`, rows go on for ever and `height` only sizes sums."""

    height: int
    width: int
    rows: Slide = POINT
    columns: Slide = POINT
    endless: bool = False

    def needs(self, images: int = 1) -> Ints:
        """For each window, how many pixels must have come before it can be read."""
        if self.endless:
            return self.without_end(self.height * images).needs()
        last_rows, last_columns, repeats = _last_taps(self)
        columns = np.where(repeats[:, None], last_columns[-1], last_columns)
        one = (last_rows[:, None] * self.width + columns + 1).ravel()
        return (np.arange(images)[:, None] * self.height * self.width + one).ravel()

    def without_end(self, height: int) -> "Walk":
        """The windows that the first `height` rows of an endless image complete."""
        return Walk(height, self.width, replace(self.rows, after=0), self.columns)

    @property
    def counted(self) -> "Walk":
        """The rows that the hardware counts: for an endless image, those until every row is like the next."""
        rows = self.rows
        return self.without_end(rows.extent + 3 * rows.stride) if self.endless else self


@lru_cache(maxsize=256)
def _last_taps(walk: Walk) -> tuple[Ints, Ints, Ints]:
    """The last row and column that each window reads, and the window rows that need nothing new."""
    rows = np.clip(walk.rows.starts(walk.height) + walk.rows.extent - 1, 0, walk.height - 1)
    columns = np.clip(walk.columns.starts(walk.width) + walk.columns.extent - 1, 0, walk.width - 1)
    return rows, columns, np.concatenate([[False], rows[1:] == rows[:-1]])


@lru_cache(maxsize=4096)
def _span(walk: Walk, row_tap: int, column_tap: int) -> int:
    """The most pixels between the oldest that a tap will still read and the newest that its window needs."""
    last_rows, last_columns, repeats = _last_taps(walk)
    rows = (last_rows - walk.rows.starts(walk.height) - row_tap * walk.rows.dilation) * walk.width
    oldest = np.minimum(walk.columns.starts(walk.width) + column_tap * walk.columns.dilation, walk.width)
    columns = np.where(repeats, last_columns[-1] - oldest[0], (last_columns - oldest).max())
    return max(int((rows + columns).max()) + 1, 0)


@dataclass(frozen=True, eq=False)
class Window(Block):
    """Sends each window of a stream of pixels, with padding put in, as many times as it is needed.

    A pixel is `slices` * `words` input beats. The order of the output, outermost first, is: window,
    slice, repeat, kernel row, kernel column, word. `row_taps` * `column_taps` taps come side by side in
    a beat, each from a ring of its own. Up to `ahead` beats are taken beyond those that the current
    window needs. A window starts two cycles after its last pixel, and the next follows with no gap,
    across rows and images. With the defaults it is a FIFO.
    """

    i: Format
    family: Family
    walk: Walk = Walk(1, 1)
    words: int = 1
    slices: int = 1
    repeats: int = 1
    row_taps: int = 1
    column_taps: int = 1
    pad_value: int = 0
    ahead: int = LEAST_AHEAD

    def __post_init__(self) -> None:
        if self.walk.rows.size % self.row_taps or self.walk.columns.size % self.column_taps:
            raise ValueError(
                f"{self.row_taps}x{self.column_taps} taps do not divide the kernel of {self.walk}"
            )
        if self.ahead < LEAST_AHEAD:
            raise ValueError(f"a window must take at least {LEAST_AHEAD} beats ahead, not {self.ahead}")

    @property
    def o(self) -> Format:
        lanes = self.i.lanes * self.row_taps * self.column_taps
        if not (self.walk.rows.padded or self.walk.columns.padded):
            return replace(self.i, lanes=lanes)
        low = -(1 << self.i.bits - 1) if self.i.signed else 0
        return Format.holding(
            min(low, self.pad_value), max(low + (1 << self.i.bits) - 1, self.pad_value), lanes
        )

    @property
    def pixel_beats(self) -> int:
        return self.words * self.slices

    @property
    def _kernel_steps(self) -> tuple[int, int]:
        return self.walk.rows.size // self.row_taps, self.walk.columns.size // self.column_taps

    @property
    def _taps(self) -> list[tuple[int, int]]:
        return list(product(range(self.row_taps), range(self.column_taps)))

    @cached_property
    def _spans(self) -> list[int]:
        return [_span(self.walk.counted, *tap) * self.pixel_beats for tap in self._taps]

    @cached_property
    def stores(self) -> tuple[Store, ...]:
        depths = (1 << (span + self.ahead - 1).bit_length() for span in self._spans)
        return tuple(Store("ram", depth, self.i.width, self.family) for depth in depths)

    @property
    def logic(self) -> Resources:
        walk = self.walk.counted
        rows, columns = walk.rows, walk.columns
        addresses = [(store.depth - 1).bit_length() for store in self.stores]
        loops = [self.words, *self._kernel_steps, self.repeats, self.slices]
        counters = sum(map(counter_cells, loops))
        counters += counter_cells(rows.count(walk.height), 1 + 2 * rows.before + 2 * rows.after)
        counters += counter_cells(columns.count(walk.width), 1 + columns.before + columns.after)
        levels = sum(count > 1 for count in loops)
        slack = max(addresses) + 1
        # Where every window needs the same number of new beats, the count takes no multiplexer.
        jumps = slack * (rows.extent > 1 or columns.extent > 1 or rows.stride > 1) * 0.6
        masks = len(addresses) * (3 if rows.padded or columns.padded else 0)
        return self.family.cost(
            cells=sum(addresses) + max(addresses) + slack + 2,
            gates=counters + masks + jumps + 2.5 * levels + 5,
            chains=len(addresses) + 3,
        )

    def firings(self, beats: int) -> Firings:
        walk, pixels = self.walk, beats // self.pixel_beats
        period = self.pixel_beats * self.repeats * math.prod(self._kernel_steps)
        if walk.endless:
            needs = walk.without_end(pixels // walk.width).needs()
        else:
            needs = walk.needs(pixels // (walk.height * walk.width))
        return Firings(needs * self.pixel_beats - 1, period, period, delay=2)

    def elaborate(
        self, m: Module, inputs: Sequence[stream.Interface], o: stream.Interface, stores: Sequence[Store]
    ) -> None:
        (i,) = inputs
        walk, pixel = self.walk.counted, self.pixel_beats
        rows, columns, line = walk.rows, walk.columns, walk.width * pixel
        advance, available, read, write = Signal(), Signal(), Signal(), Signal()
        m.d.comb += [
            advance.eq(o.ready | ~o.valid),
            read.eq(advance & available),
            write.eq(i.valid & i.ready),
        ]
        offer(m, o, available)

        # Each loop is a name, a count and the distance in the ring of one step, innermost first.
        loops = [
            ("word", self.words, 1),
            ("kernel_column", self._kernel_steps[1], self.column_taps * columns.dilation * pixel),
            ("kernel_row", self._kernel_steps[0], self.row_taps * rows.dilation * line),
            ("repeat", self.repeats, 0),
            ("slice", self.slices, self.words),
            ("column", columns.count(walk.width), columns.stride * pixel),
            ("row", rows.count(walk.height), rows.stride * line),
        ]
        depth = max(store.depth for store in stores)
        counters: dict[str, Counter] = {}
        carries: dict[str, Value] = {}
        carry, travelled = Const(1, 1), 0
        move = Const(1, range(depth))
        for name, count, distance in loops:
            carries[name] = carry
            if count > 1 or name == "row":
                move = Mux(carry, (distance - travelled) % depth, move)
            step, stops = Signal(name=f"{name}_step"), name == "row" and self.walk.endless
            counters[name] = m.submodules[name] = counter = Counter(count, read, step, nested=True)
            m.d.comb += step.eq(carry & ~counter.last if stops else carry)
            carry = wire(m, carry & counter.last, f"{name}_ends")
            travelled += (count - 1) * distance
        if not self.walk.endless:
            move = Mux(carry, (walk.height * line - travelled) % depth, move)
        move = wire(m, move, "move")
        self._keep_count(
            m, i, write, read & carries["column"], available, counters["row"], counters["column"]
        )

        write_at = Signal(range(depth))
        with m.If(write):
            m.d.sync += write_at.eq(write_at + 1)
        for n, ((row_tap, column_tap), store) in enumerate(zip(self._taps, stores, strict=True)):
            first = (row_tap * rows.dilation - rows.before) * line
            first += (column_tap * columns.dilation - columns.before) * pixel
            read_at = Signal(range(store.depth), init=first % store.depth, name=f"read_at_{n}")
            with m.If(read):
                m.d.sync += read_at.eq(read_at + move)
            word = store.ram(m, read_at, advance, (write_at[: len(read_at)], i.payload.as_value(), write))
            outside = _outside(rows, walk.height, row_tap, counters["row"], counters["kernel_row"])
            outside |= _outside(
                columns, walk.width, column_tap, counters["column"], counters["kernel_column"]
            )
            with m.If(advance):
                padding = register(m, outside, f"padding_{n}") if rows.padded or columns.padded else 0
            for lane, value in enumerate(i.payload.shape()(word)):
                m.d.comb += o.payload[n * self.i.lanes + lane].eq(Mux(padding, self.pad_value, value))

    def _keep_count(
        self,
        m: Module,
        i: stream.Interface,
        write: Value,
        done: Value,
        available: Value,
        row: Counter,
        column: Counter,
    ) -> None:
        """One counter serves both ends: the beats written, less those that the current window needs."""
        walk, pixel = self.walk.counted, self.pixel_beats
        last_rows, last_columns, repeats = _last_taps(walk)
        ends = (last_rows * walk.width + last_columns[-1] + 1) * pixel
        starts = np.where(repeats, ends, (last_rows * walk.width + last_columns[0] + 1) * pixel)
        row_jumps = (np.append(starts[1:], starts[0] + walk.height * walk.width * pixel) - ends).tolist()
        if self.walk.endless:
            row_jumps[-1] = row_jumps[-2]
        column_jumps = (np.diff(last_columns) * pixel).tolist()
        column_jumps.append(column_jumps[-1] if column_jumps else 0)

        room = min(store.depth - span for store, span in zip(self.stores, self._spans, strict=True))
        # A power of two makes the cheapest comparison.
        limit = min(1 << (self.ahead - 2).bit_length(), room - 1)
        bits = bits_for(-max(int(starts[0]), *row_jumps, *column_jumps), limit + 1)
        slack = Signal(signed(bits), init=-int(starts[0]))
        along = Mux(row.where(repeats.tolist()), 0, column.pick([-jump for jump in column_jumps], bits))
        jump = Mux(column.last, row.pick([-jump for jump in row_jumps], bits), along)
        m.d.sync += slack.eq(plus(slack, Mux(done, jump, 0), write, bits))
        m.d.sync += i.ready.eq(~at_least(slack, limit))
        m.d.comb += available.eq(~slack[-1])


def _outside(slide: Slide, length: int, tap: int, position: Counter, step: Counter) -> Value:
    """Whether a tap falls on padding along one axis."""
    padded = ~slide.inside(length)[:, tap :: slide.size // step.count]
    cases = [
        step.at(n) & position.where(padded[:, n].tolist()) for n in range(step.count) if padded[:, n].any()
    ]
    return Cat(cases).any() if cases else Const(0, 1)
