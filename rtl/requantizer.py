"""The three blocks of a requantizer: add a constant, multiply by one, and round and clip.

Their tables are (sides, rows, lanes). Rows take turns, each for `hold` beats. With two sides, the top
bit of the input says which applies.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream
from numpy.typing import NDArray

from ..model.tensor import Ints
from .block import Block, Firings, Format, delay_valid, offer, one_stage
from .counter import Counter, at_least, counter_cells
from .devices import Family, Resources
from .memory import Store
from .products import Digit, add_up, digit_count, plus, recode, tree_cells, tree_time
from .signals import register, wire
from .table import Table

# Up to this many different powers of two make a smaller multiplexer than their digits make adders.
MOST_SHIFTS = 8


def _by_side(x: Value, fields: Sequence[Value]) -> Value:
    return fields[0] if len(fields) == 1 else Mux(x[-1], fields[1], fields[0])


@dataclass(frozen=True, eq=False)
class Offset(Block):
    """(x << shift) + constant, modulo 2**bits, a cycle later. A side bit is no part of x."""

    i: Format
    family: Family
    result: Format
    constants: NDArray[Any]
    shift: int = 0
    hold: int = 1
    eager: bool = True

    @property
    def o(self) -> Format:
        return self.result

    @cached_property
    def _table(self) -> Table:
        sides, rows, lanes = self.constants.shape
        fields = [
            (self.constants[side, :, lane], self.o.bits) for lane in range(lanes) for side in range(sides)
        ]
        return Table(fields, rows, self.family)

    @property
    def stores(self) -> tuple[Store, ...]:
        return (self._table.store,)

    @property
    def logic(self) -> Resources:
        low = min(self.shift, self.o.bits) * self.o.lanes
        muxes = self.o.width * 0.7 * (len(self.constants) - 1)
        own = self.family.cost(cells=self.o.width - low + 1, gates=muxes + 2, flops=low, chains=self.o.lanes)
        return own + self._table.cycle_logic(self.hold)

    def firings(self, beats: int) -> Firings:
        return Firings(period=1 if self.eager else 2)

    def elaborate(
        self, m: Module, inputs: Sequence[stream.Interface], o: stream.Interface, stores: Sequence[Store]
    ) -> None:
        (i,) = inputs
        sides, upper = len(self.constants), self.o.bits - self.shift
        fields = self._table.cycle(m, stores[0], one_stage(m, i, o, eager=self.eager), self.hold)
        for lane, x in enumerate(i.payload):
            constant = _by_side(x, fields[lane * sides : (lane + 1) * sides])
            if upper > 0:
                total = plus(x[:-1] if sides == 2 else x, constant[self.shift :], None, upper)
                constant = Cat(constant[: self.shift], total)
            with m.If(i.ready):
                held = register(m, constant, "offset")
            m.d.comb += o.payload[lane].eq(held)


def factor_digits(factors: NDArray[Any]) -> int:
    """How many partial products a Scale needs for these factors."""
    distinct = set(factors.ravel().tolist())
    if len(distinct) <= MOST_SHIFTS and all(abs(factor).bit_count() <= 1 for factor in distinct):
        return 1
    return digit_count(min(distinct), max(distinct))


@dataclass(frozen=True, eq=False)
class Scale(Block):
    """An unsigned x times a constant, plus `excess`, modulo 2**bits, with the side bit passed on above it.

    It spends `period` cycles on a beat, on a share of the constant's digits in each, lowest first.
    """

    i: Format
    family: Family
    bits: int
    factors: NDArray[Any]
    period: int = 1
    hold: int = 1

    def __post_init__(self) -> None:
        if self.i.signed or (self.period > 1 and self.hold > 1):
            raise ValueError("a Scale needs an unsigned input, and cannot both hold rows and be serial")

    @property
    def _sides(self) -> int:
        return len(self.factors)

    @property
    def o(self) -> Format:
        return Format(self.i.lanes, self.bits + self._sides - 1)

    @cached_property
    def _digits(self) -> Ints:
        """(sides, rows, lanes, period, digits in a cycle)."""
        count = factor_digits(self.factors)
        digits = recode(self.factors, count)
        digits = np.pad(digits, [(0, 0)] * 3 + [(0, -count % self.period)])
        return digits.reshape(*self.factors.shape, self.period, -1)

    @cached_property
    def excess(self) -> NDArray[Any]:
        excess = Digit.excess(self._digits.reshape(*self.factors.shape, -1), self.i.bits)
        total: NDArray[Any] = (excess * np.array([4**k for k in range(excess.shape[-1])], object)).sum(
            axis=-1
        )
        return total

    @cached_property
    def _partials(self) -> list[tuple[int, int, Digit]]:
        used = np.argwhere(self._digits.any(axis=(0, 1, 3))).tolist()
        return [(lane, k, Digit.of(self._digits[:, :, lane, :, k])) for lane, k in used]

    @cached_property
    def _table(self) -> Table:
        fields = [
            digit.field(side[:, lane, :, k].ravel())
            for lane, k, digit in self._partials
            for side in self._digits
        ]
        return Table(fields, self.factors.shape[1] * self.period, self.family)

    @cached_property
    def _tree_time(self) -> int:
        lanes = range(self.i.lanes)
        return max(
            tree_time([digit.time for n, _, digit in self._partials if n == lane], self.family)
            for lane in lanes
        )

    @property
    def stores(self) -> tuple[Store, ...]:
        return (self._table.store,)

    @property
    def logic(self) -> Resources:
        bits, lanes, per_cycle = self.i.bits, self.i.lanes, self._digits.shape[-1]
        choices = [len(digit.choices) for _, _, digit in self._partials]
        cells = sum((bits + 1) * (1 if n <= 5 and per_cycle > 1 else n / 2.5) for n in choices if n > 1)
        cells += lanes * tree_cells(1, bits, max(round(len(choices) / lanes), 1)) * 1.15
        gates = counter_cells(self.period) * 2 + 4
        flops = self._tree_time + 1 + lanes * self.bits
        if self.period > 1:
            cells += lanes * (bits + 2 * per_cycle + 1) * (1 if self.family.is_xilinx else 2)
            flops -= lanes * min(bits, self.bits)
        return self.family.cost(
            cells=cells, gates=gates, flops=flops, chains=len(choices)
        ) + self._table.cycle_logic(self.hold)

    def firings(self, beats: int) -> Firings:
        return Firings(period=self.period, delay=self._tree_time + self.period)

    def elaborate(
        self, m: Module, inputs: Sequence[stream.Interface], o: stream.Interface, stores: Sequence[Store]
    ) -> None:
        (i,) = inputs
        advance, issue, accumulate = Signal(), Signal(), Signal()
        m.submodules.step_in = step_in = Counter(self.period, issue)
        m.submodules.step_out = step_out = Counter(self.period, accumulate)
        fields = iter(self._table.cycle(m, stores[0], issue, self.hold))
        stride = 2 * self._digits.shape[-1]
        terms: list[list[Any]] = [[] for _ in range(self.i.lanes)]
        summed = delay_valid(m, i.valid, self._tree_time, advance)
        offer(m, o, summed & step_out.last)
        for lane, k, digit in self._partials:
            x = i.payload[lane]
            code = _by_side(x, [next(fields) for _ in range(self._sides)])
            terms[lane].append(digit.times(m, advance, x, code, 2 * k, self.family))
        totals = [add_up(m, advance, own, self.bits, self._tree_time, self.family) for own in terms]
        with m.If(advance):
            sides = [Cat(x[-1] for x in i.payload)]
            for _ in range(self._tree_time):
                sides.append(register(m, sides[-1], "side"))
        m.d.comb += [advance.eq(o.ready | ~o.valid), i.ready.eq(advance & step_in.last)]
        m.d.comb += [issue.eq(i.valid & advance), accumulate.eq(summed & advance)]

        finished = stride * (self.period - 1)
        for lane, total in enumerate(totals):
            value = total.value.shift_left(total.shift)
            running = max(len(value) + (self.period > 1), stride)
            product = Signal(finished + running, reset_less=True)
            with m.If(accumulate):
                if self.period > 1:
                    carried = Mux(step_out.at(0), 0, product[finished + stride :])
                    value = Cat(product[stride:][:finished], plus(value, carried, None, running))
                m.d.sync += product.eq(value)
                side = register(m, sides[-1][lane], "side")
            m.d.comb += o.payload[lane][: self.bits].eq(product)
            if self._sides == 2:
                m.d.comb += o.payload[lane][-1].eq(side)


@dataclass(frozen=True, eq=False)
class RoundClip(Block):
    """x >> shift, clipped from `low` to `high`, a cycle later. The rounding constant is already in x.

    `tie_masks` is (rows, lanes). Where x's masked bits are all zero, the result is a tie and its lowest
    bit is cleared; with `odd`, where they are all one, and the bit is set. An empty mask means no ties.
    """

    i: Format
    family: Family
    result: Format
    shift: int
    low: int
    high: int
    tie_masks: NDArray[Any]
    odd: bool = False

    @property
    def o(self) -> Format:
        return self.result

    @cached_property
    def _table(self) -> Table:
        return Table([(masks, self.shift) for masks in self.tie_masks.T], len(self.tie_masks), self.family)

    @property
    def stores(self) -> tuple[Store, ...]:
        return (self._table.store,)

    @property
    def logic(self) -> Resources:
        tests = (
            max(self.i.bits - self.shift - self.o.bits, 0) / 2
            + self.shift / 3 * bool(self.tie_masks.any())
            + 1
        )
        own = self.family.cost(cells=self.o.width + 1, gates=self.i.lanes * tests + 1)
        return own + self._table.cycle_logic()

    def firings(self, beats: int) -> Firings:
        return Firings()

    def elaborate(
        self, m: Module, inputs: Sequence[stream.Interface], o: stream.Interface, stores: Sequence[Store]
    ) -> None:
        (i,) = inputs
        masks = self._table.cycle(m, stores[0], one_stage(m, i, o))
        ties, bits = bool(self.tie_masks.any()), self.o.bits
        # Clipping looks at the value before the tie rule, so a bound that the rule could cross is inclusive.
        lowest = self.low + (ties and not self.odd and self.low % 2)
        highest = self.high - (ties and self.odd and not self.high % 2)
        for result, x, mask in zip(o.payload, i.payload, masks, strict=True):
            whole = Signal(range(-(1 << self.i.bits), 1 << self.i.bits) if self.i.signed else self.i.bits + 1)
            m.d.comb += whole.eq(x.shift_right(self.shift))
            tie = mask.any() & ~((~x if self.odd else x) & mask).any()
            rounded = whole | tie if self.odd else Cat(whole[0] & ~tie, whole[1:]).as_signed()
            under = wire(m, ~at_least(whole, lowest), "under").replicate(bits)
            over = wire(m, at_least(whole, highest + 1), "over").replicate(bits)
            clipped = rounded & ~(under | over) | under & self.low | over & self.high
            with m.If(i.ready):
                held = register(m, clipped, "clipped", bits)
            m.d.comb += result.eq(held)
