"""The multiplier array: dot products of a stream with a table of weights, in DSPs and in logic."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from amaranth.hdl import Cat, Const, Module, Mux, ResetSignal, Signal, Value
from amaranth.lib import stream
from numpy.typing import NDArray

from ..model.tensor import Ints, bits_for
from .block import Block, Firings, Format, delay_valid, every, offer
from .counter import Counter, counter_cells
from .devices import Family, Resources
from .dsp import DSP_TIME, Dsp, dsp_for
from .memory import Store
from .products import (
    Digit,
    Term,
    add_up,
    digit_count,
    has_fifth_value,
    plus,
    recode,
    resets_to_zero,
    tree_cells,
    tree_time,
)
from .signals import register
from .table import Table

# A multiplier, as the sum that it feeds and its place among that sum's operands.
Slot = tuple[int, int]


@dataclass(frozen=True)
class Array:
    """The size of a multiplier array, which is enough to predict its cost.

    Each of `sums` accumulators adds `operands` products a cycle for `steps` cycles, and the weights
    repeat after `folds` results. The sums fall into `groups`, each with operands of its own.
    """

    family: Family
    sums: int
    operands: int
    steps: int
    folds: int
    groups: int
    operand_bits: int
    weight_range: tuple[int, int]
    sum_bits: int
    portable: bool = False

    @property
    def multipliers(self) -> int:
        return self.sums * self.operands

    @property
    def depth(self) -> int:
        return self.steps * self.folds

    @cached_property
    def dsp(self) -> Dsp | None:
        # Weights that never change are a few adders each, and synthesis would take the DSP away.
        if self.depth == 1:
            return None
        return dsp_for(self.family, self.operand_bits, *self.weight_range, self.portable)

    @cached_property
    def dsp_fill(self) -> list[tuple[int, int]]:
        """(how many DSPs, the multipliers in each), fullest first."""
        if self.dsp is None:
            return []
        sharing = self.sums // self.groups if self.dsp.shares_operand else self.multipliers
        whole, rest = divmod(sharing, self.dsp.products)
        times = self.multipliers // sharing
        return [fill for fill in ((times * whole, self.dsp.products), (times, rest)) if min(fill)]

    def dsp_slots(self) -> list[list[Slot]]:
        """The multipliers of each DSP, in the order that DSPs are put to use."""
        if self.dsp is None:
            return []
        size = self.sums // self.groups
        runs = [
            [(group * size + n, operand) for n in range(size)]
            for operand in range(self.operands)
            for group in range(self.groups)
        ]
        if not self.dsp.shares_operand:
            runs = [[slot for run in runs for slot in run]]
        step = self.dsp.products
        return sorted(
            (run[n : n + step] for run in runs for n in range(0, len(run), step)), key=len, reverse=True
        )

    def in_dsps(self, dsps: int) -> int:
        """How many multipliers the first `dsps` DSPs hold."""
        held = 0
        for count, products in self.dsp_fill:
            held += min(dsps, count) * products
            dsps = max(dsps - count, 0)
        return held

    def rough_store(self) -> Store:
        """About what the weight table will be, without building it."""
        width = round(self.multipliers * (bits_for(*self.weight_range) + 0.5)) if self.depth > 1 else 0
        return Store("rom", self.depth, min(width, 1 << min(self.depth, 24)), self.family)

    def logic(self, dsps: int, partials: float | None = None) -> Resources:
        """`partials` is how many partial products the logic multipliers have, where that is known."""
        hard = self.in_dsps(dsps)
        soft, bits = self.multipliers - hard, self.operand_bits
        digits = digit_count(*self.weight_range)
        if partials is None:
            partials = soft * digits * (0.72 if self.depth == 1 else 1)
        product_bits = bits + bits_for(*self.weight_range)
        cells = partials * (bits + 1) * (self.depth > 1)
        if (
            has_fifth_value(*self.weight_range)
            and self.family.lut_inputs == 4
            and not resets_to_zero(self.family, bits)
        ):
            # A top digit with five values takes a second LUT4, if enough weights pass through to have them.
            cells += soft * bits * (1 - 0.9 ** (self.depth - 1))
        if partials:
            trees = min(self.sums, max(soft, 1))
            cells += trees * tree_cells(partials / digits / trees, bits, digits)
        cells += max(hard - (0 if soft >= self.sums else self.sums - soft), 0) * (product_bits + 1.8)
        cells += self.sums * self.sum_bits * (self.steps > 1)
        flops = self.sums * self.sum_bits * (self.steps == 1 or not self.family.is_ice40)
        flops += round(self.sums * product_bits * 0.7 * (self.operands > 1))
        # These registers are the DSP's own on an iCE40. Elsewhere Yosys leaves them in the fabric.
        flops += 0 if self.family.is_ice40 else round(hard * product_bits * 1.7)
        flops += self.operands * self.groups * bits + self.multipliers.bit_length() + 3
        gates = counter_cells(self.depth) + counter_cells(self.steps) + 5
        chains = partials + hard - self.sums * (self.steps == 1) + (self.depth > 8) + (self.steps > 8)
        return self.family.cost(cells=cells, gates=gates, flops=flops, chains=max(chains, 0)) + Resources(
            dsp=dsps
        )


@dataclass(frozen=True, eq=False)
class Multipliers(Block):
    """Takes a beat every cycle, and after each `steps` of them sends one sum in every lane.

    `weights` is (folds, steps, sums, operands). A sum is too large by `excess`, modulo 2**sum_bits.
    The input's lanes go to the groups in turn, `run` at a time. All stalls while a result waits.
    """

    i: Format
    array: Array
    weights: Ints
    dsps: int = 0
    run: int = 1

    def __post_init__(self) -> None:
        array = self.array
        if self.weights.shape != (array.folds, array.steps, array.sums, array.operands):
            raise ValueError(f"weights of shape {self.weights.shape} do not fit {array}")
        if (self.i.lanes, self.i.bits) != (array.operands * array.groups, array.operand_bits):
            raise ValueError(f"an input of {self.i} does not fit {array}")

    @property
    def o(self) -> Format:
        return Format(self.array.sums, self.array.sum_bits)

    @cached_property
    def _rows(self) -> Ints:
        return self.weights.reshape(self.array.depth, self.array.sums, self.array.operands)

    @cached_property
    def _hard(self) -> list[list[Slot]]:
        if not self.dsps:
            return []
        varies = np.ptp(self._rows, axis=0) > 0
        return [slots for slots in self.array.dsp_slots()[: self.dsps] if any(varies[slot] for slot in slots)]

    @cached_property
    def _digits(self) -> Ints:
        """The recoded weights, with zeros where a DSP multiplies."""
        digits = recode(self._rows, digit_count(*self.array.weight_range))
        for slots in self._hard:
            for n, operand in slots:
                digits[:, n, operand] = 0
        return digits

    @cached_property
    def _partials(self) -> list[tuple[int, int, int, Digit]]:
        """(sum, operand, digit position, digit) for each partial product in logic."""
        used = self._digits.any(axis=0)
        places, columns = np.argwhere(used).tolist(), self._digits[:, used].T.tolist()
        return [(n, x, k, Digit.among(frozenset(c))) for (n, x, k), c in zip(places, columns, strict=True)]

    @cached_property
    def excess(self) -> NDArray[Any]:
        """By how much each sum exceeds the dot product, of shape (folds, sums)."""
        array = self.array
        negative = np.minimum(self._digits, 0).reshape(
            array.folds, array.steps, array.sums, array.operands, -1
        )
        excess = Digit.excess(negative.sum(axis=(1, 3)), array.operand_bits)
        total: NDArray[Any] = (excess * [4**k for k in range(excess.shape[-1])]).sum(axis=-1)
        if self.i.signed:
            total += self.weights.sum(axis=(1, 3)).astype(object) << self.i.bits - 1
        return total

    @cached_property
    def _table(self) -> Table:
        fields = [digit.field(self._digits[:, n, operand, k]) for n, operand, k, digit in self._partials]
        if dsp := self.array.dsp:
            fields += [
                dsp.field(np.stack([self._rows[:, n, k] for n, k in slots], axis=1)) for slots in self._hard
            ]
        return Table(fields, self.array.depth, self.array.family)

    @cached_property
    def _tree_time(self) -> int:
        times = defaultdict(list)
        for n, _, _, digit in self._partials:
            times[n].append(digit.time)
        for slots in self._hard:
            for n, _ in slots:
                times[n].append(DSP_TIME)
        return max((tree_time(own, self.array.family) for own in times.values()), default=0)

    def portable(self) -> "Multipliers":
        return replace(self, array=replace(self.array, portable=True))

    @property
    def stores(self) -> tuple[Store, ...]:
        return (self._table.store,)

    @property
    def logic(self) -> Resources:
        return self.array.logic(len(self._hard), len(self._partials))

    def firings(self, beats: int) -> Firings:
        return Firings(every(self.array.steps, beats), delay=self._tree_time + 2)

    def elaborate(
        self, m: Module, inputs: Sequence[stream.Interface], o: stream.Interface, stores: Sequence[Store]
    ) -> None:
        (i,) = inputs
        array, advance, accept, accumulate = self.array, Signal(), Signal(), Signal()
        m.submodules.row = row = Counter(array.depth, accept)
        m.submodules.step = step = Counter(array.steps, accumulate)
        summed = delay_valid(m, i.valid, self._tree_time + 1, advance)
        offer(m, o, summed & step.last)
        m.d.comb += [advance.eq(o.ready | ~o.valid), i.ready.eq(advance)]
        m.d.comb += [accept.eq(i.valid & advance), accumulate.eq(summed & advance)]

        fields = iter(self._table.read(m, stores[0], row.value, advance, accept))
        terms: list[list[Term]] = [[] for _ in range(array.sums)]
        with m.If(advance):
            # Flipping the sign bit makes every operand unsigned; `excess` accounts for it.
            unsigned = [Cat(x[:-1], ~x[-1]) if self.i.signed else x for x in i.payload]
            lanes = [register(m, x, f"operand_{n}") for n, x in enumerate(unsigned)]
        groups: list[list[Value]] = [[] for _ in range(array.groups)]
        for n, x in enumerate(lanes):
            groups[n // self.run % array.groups].append(x)
        operands = [groups[n * array.groups // array.sums] for n in range(array.sums)]
        for n, operand, k, digit in self._partials:
            terms[n].append(digit.times(m, advance, operands[n][operand], next(fields), 2 * k, array.family))
        for slots in self._hard:
            assert array.dsp is not None
            products = array.dsp.multiply(m, advance, [operands[n][k] for n, k in slots], next(fields))
            for (n, _), product in zip(slots, products, strict=True):
                terms[n].append(product)
        totals = (add_up(m, advance, own, array.sum_bits, self._tree_time, array.family) for own in terms)
        m.d.comb += o.payload.eq(Cat([self._accumulate(m, total, step, accumulate) for total in totals]))

    def _accumulate(self, m: Module, total: Term, step: Counter, enable: Value) -> Value:
        bits, value = self.array.sum_bits, total.value.shift_left(total.shift)
        with m.If(enable):
            if self.array.steps == 1:
                return register(m, plus(value, Const(0, 1), total.carry, bits), "result")
            running = Signal(bits, reset_less=True)
            updated = plus(running, value, total.carry, bits)
            if self.array.family.is_ice40:
                # The multiplexer shares the adder's LUT, and a second register would take cells of its own.
                m.d.sync += running.eq(Mux(step.at(0), value, updated))
                return running
            m.d.sync += running.eq(updated)
            result = register(m, updated, "result")
        # Elsewhere flip-flops are plentiful, and their reset clears the sum for nothing.
        with m.If(enable & step.last | ResetSignal()):
            m.d.sync += running.eq(0)
        return result
