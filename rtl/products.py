"""Multiplying by table constants in logic, and adding many terms in a pipelined tree.

A constant is recoded when the design is built, into radix-4 digits from -2 to 2. A digit times an
unsigned value is then one LUT4 a bit. A negative digit takes the value's complement, so every partial
product is unsigned and too large by a known amount, which the layer's bias takes back for free.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce
from operator import or_
from typing import Any

import numpy as np
from amaranth.hdl import Cat, Const, Module, Mux, Shape, Value
from numpy.typing import NDArray

from ..model.tensor import Ints, bits_for
from .counter import choose
from .devices import Family
from .signals import register, wire
from .table import Field


def digit_count(low: int, high: int) -> int:
    """How many digits the constants from `low` to `high` need. All but the top one are from -2 to 1."""
    count = 1
    while low < -2 or high > 2:
        low, high, count = (low + 2) >> 2, (high + 2) >> 2, count + 1
    return count


@lru_cache(maxsize=1024)
def has_fifth_value(low: int, high: int) -> bool:
    """Whether the top digit of these constants runs all the way from -2 to 2."""
    return bool(np.ptp(recode(np.array([low, high]), digit_count(low, high))[:, -1]) == 4)


def recode(constants: NDArray[Any], count: int) -> Ints:
    """The digits, lowest first, along a new last axis."""
    digits = []
    for _ in range(count - 1):
        digits.append(((constants + 2) & 3) - 2)
        constants = (constants + 2) >> 2
    return np.stack([*digits, constants], axis=-1).astype(np.int64)


@dataclass(frozen=True)
class Term:
    """(value + carry) * 2**shift, which is there `time` cycles after the operands."""

    value: Value
    low: int
    high: int
    shift: int = 0
    time: int = 1
    carry: Value | None = None


@dataclass(frozen=True)
class Digit:
    """A factor that is one of `choices`, each zero or plus or minus a power of two."""

    choices: tuple[int, ...]

    @staticmethod
    @lru_cache(maxsize=1024)
    def among(factors: frozenset[int]) -> "Digit":
        # Zero goes last, so that as a fifth choice it has a code bit to itself.
        return Digit(tuple(sorted(factors, key=lambda factor: (factor == 0, factor))))

    @classmethod
    def of(cls, factors: Ints) -> "Digit":
        return cls.among(frozenset(factors.ravel().tolist()))

    @cached_property
    def _column(self) -> Ints:
        return np.array(self.choices)[:, None]

    def field(self, factors: Ints) -> Field:
        return (factors == self._column).argmax(axis=0), (len(self.choices) - 1).bit_length()

    @staticmethod
    def excess(factors: Ints, bits: int) -> NDArray[Any]:
        """By how much the partial product exceeds the true one, for an operand of `bits` bits."""
        excess: NDArray[Any] = np.maximum(-factors, 0).astype(object) * ((1 << bits) - 1)
        return excess

    def times(self, m: Module, enable: Value, x: Value, code: Value, shift: int, family: Family) -> Term:
        """The registered partial product."""
        high = max(map(abs, self.choices)) * ((1 << len(x)) - 1)
        multiples = [
            (x if factor > 0 else ~x).shift_left(abs(factor).bit_length() - 1) if factor else Const(0)
            for factor in self.choices
        ]
        if len(multiples) == 1:
            return Term(multiples[0], 0, high, shift, time=0)
        bits = high.bit_length()
        if len(multiples) == 5 and not self.choices[4] and resets_to_zero(family, len(x)):
            # Four choices fill a LUT4, and the flip-flop's own reset gives the fifth. The end bits need none.
            chosen, zero = wire(m, _select(m, code[:2], multiples[:4]), "multiple"), code[2]
            product = Cat(chosen[0] & ~zero, Mux(zero, 0, chosen[1:-1])[: bits - 2], chosen[-1] & ~zero)
        else:
            product = _select(m, code, multiples)
        with m.If(enable):
            return Term(register(m, product, "partial", bits), 0, high, shift)

    @property
    def time(self) -> int:
        return int(len(self.choices) > 1)


def resets_to_zero(family: Family, bits: int) -> bool:
    """Whether a partial product is worth a reset of its own: on an iCE40, once it about fills a tile."""
    return family.is_ice40 and bits >= 7


def _select(m: Module, code: Value, values: Sequence[Value]) -> Value:
    """values[code] as gates. Synthesis would make a reset of a multiplexer's zero, and split a tile."""
    chosen = wire(m, Cat(code == n for n in range(len(values))), "chosen")
    return reduce(or_, (value & chosen[n].replicate(len(value)) for n, value in enumerate(values)))


def _levels(family: Family) -> int:
    """Adders between registers. A lone iCE40 flip-flop takes a whole cell, and its clock is slow."""
    return 2 if family.is_ice40 else 1


def tree_time(times: Sequence[int], family: Family) -> int:
    """When `add_up` can have the sum of terms that come at these times."""
    time, waiting = 0, times.count(0)
    while waiting > 1 or time < max(times, default=0):
        time += 1
        waiting = -(-waiting >> _levels(family)) + times.count(time)
    return time


def add_up(m: Module, enable: Value, terms: Sequence[Term], bits: int, time: int, family: Family) -> Term:
    """The sum modulo 2**bits at `time`, from a pipelined tree.

    Terms of the same weight meet first, where the adders are narrowest.
    """
    terms = [term for term in terms if term.shift < bits]
    if not terms:
        return Term(Const(0, 1), 0, 0, time=time)
    waiting = [term for term in terms if term.time == 0]
    for now in range(1, time + 1):
        for level in range(_levels(family)):
            waiting.sort(key=lambda term: (term.high - term.low << term.shift, term.shift))
            chained = level + 1 < _levels(family)
            # An odd term out is the largest if it can still join in, or else the cheapest to delay.
            odd = [waiting.pop(-1 if chained else 0)] if len(waiting) % 2 else []
            pairs = zip(waiting[::2], waiting[1::2], strict=True)
            waiting = odd + [_add(m, a, b, bits, chained) for a, b in pairs]
        with m.If(enable):
            waiting = [_delay(m, term) for term in waiting] + [term for term in terms if term.time == now]
    (total,) = waiting
    return total


def plus(a: Value, b: Value, carry: Value | None, bits: int) -> Value:
    """a + b + carry modulo 2**bits, in one carry chain."""
    a, b = (_resize(operand, bits) for operand in (a, b))
    return (a + b)[:bits] if carry is None else (Cat(1, a) + Cat(carry, b))[1 : bits + 1]


def _resize(value: Value, bits: int) -> Value:
    if len(value) >= bits:
        return value[:bits]
    return (value | Const(0, Shape(bits, value.shape().signed)))[:bits]


def _delay(m: Module, term: Term) -> Term:
    carry = None if term.carry is None else register(m, term.carry, "carry")
    return replace(term, value=register(m, term.value, "sum"), carry=carry)


def _add(m: Module, a: Term, b: Term, bits: int, chained: bool) -> Term:
    if a.shift > b.shift:
        a, b = b, a
    gap = b.shift - a.shift
    # Only unshifted terms have carries. One goes into this adder, and the other into a later one.
    carry, later = (a.carry, b.carry) if a.carry is not None else (b.carry, None)
    low, high = a.low + (b.low << gap), a.high + (b.high << gap) + (carry is not None)
    width = min(bits_for(low, high), bits - a.shift)
    if carry is None and gap < width:
        lower = _resize(a.value, width)
        total = Cat(lower[:gap], plus(lower[gap:], b.value, None, width - gap))
    else:
        total = plus(a.value, b.value.shift_left(gap), carry, width)
    if chained:
        # Yosys would merge two adders in a row into a larger compressor tree. This no-op keeps them apart.
        total = wire(m, total, "added")
        total = wire(m, Cat(choose(total[-1], total[0], total[0]), total[1:]), "pair")
    return Term(total.as_signed() if low < 0 else total, low, high, a.shift, carry=later)


def tree_cells(operands: float, bits: int, digits: int) -> float:
    """The adder bits that sum the partial products of `operands` values of `bits` bits."""
    return digits * max(operands - 1, 0) * (bits + 2.8) + (digits - 1) * (
        bits + 4.5 + math.log2(max(operands, 1))
    )
