"""Counters whose comparisons are registered, and comparisons with constants."""

from collections import Counter as Tally
from collections.abc import Sequence
from itertools import groupby

from amaranth.hdl import Cat, Const, Elaboratable, Module, Mux, Signal, Value

from .signals import wire


def at_least(value: Value, bound: int) -> Value:
    """value >= bound, as gates: synthesis spends a carry chain on `>=` even against a constant."""
    bits = list(value)
    if value.shape().signed:
        bits[-1], bound = ~bits[-1], bound + (1 << len(bits) - 1)
    if not 0 < bound < 1 << len(bits):
        return Const(bound <= 0, 1)
    result = Const(1, 1)
    for is_one, run in groupby(range(len(bits)), lambda n: bound >> n & 1):
        group = Cat(bits[n] for n in run)
        result = result & group.all() if is_one else result | group.any()
    return result


def choose(select: Value, when_set: Value, when_clear: Value) -> Value:
    """A one-bit multiplexer that synthesis will not turn into a clock enable."""
    return select & when_set | ~select & when_clear


class Counter(Elaboratable):
    """Counts from 0 to `count` - 1 and wraps, in cycles where `enable` and `step` are both high.

    An iCE40 tile has one clock enable for its eight cells, and many enables make a design hard to place.
    So `enable` becomes one only for a counter that fills a tile, or for `nested` ones, which share it.
    `restart` wraps the counter early.
    """

    def __init__(
        self,
        count: int,
        enable: Value,
        step: Value | None = None,
        restart: Value | None = None,
        nested: bool = False,
    ) -> None:
        if count < 1:
            raise ValueError(f"a counter needs a positive count, not {count}")
        self.count = count
        self.value = Signal(range(count))
        self._enable = enable
        self._step = Const(1, 1) if step is None else step
        if not nested and len(self.value) < 6:
            self._enable, self._step = Const(1, 1), self._step & enable
        self._restart = restart
        self._flags: dict[tuple[int, int], Signal] = {}

    def within(self, start: int, stop: int) -> Value:
        """start <= value < stop, straight from a register."""
        start, stop = max(start, 0), min(stop, self.count)
        if start >= stop or stop - start == self.count:
            return Const(start < stop, 1)
        if start == 0:
            return ~self.within(stop, self.count)
        if self.count == 2:
            return self.value
        if (start, stop) not in self._flags:
            self._flags[start, stop] = Signal(name=f"from_{start}_to_{stop - 1}")
        return self._flags[start, stop]

    def at(self, value: int) -> Value:
        return self.within(value, value + 1)

    @property
    def last(self) -> Value:
        return self.at(self.count - 1)

    def where(self, truths: Sequence[bool]) -> Value:
        """truths[value], with one flag for each run."""
        flags, start = [], 0
        for truth, run in groupby(truths):
            stop = start + len(list(run))
            if truth:
                flags.append(self.within(start, stop))
            start = stop
        return Cat(flags).any() if flags else Const(0, 1)

    def pick(self, table: Sequence[int], bits: int) -> Value:
        """table[value] modulo 2**bits, for a table whose entries are mostly the same."""
        usual = Tally(table).most_common(1)[0][0]
        result = Const(usual % (1 << bits), bits)
        for entry in sorted(set(table) - {usual}):
            flag = self.where([other == entry for other in table])
            result ^= Mux(flag, (entry ^ usual) % (1 << bits), 0)
        return result

    def elaborate(self, platform: object) -> Module:
        m = Module()
        if self.count == 1:
            return m
        value, step = self.value, wire(m, self._step, "step")
        wraps = Const(0, 1) if self.count == 1 << len(value) else self.last
        restart = Const(0, 1) if self._restart is None else self._restart
        if len(value) <= 3:
            raised = Cat(bit ^ (step & value[:n].all()) for n, bit in enumerate(value))
        else:
            raised = (value + step)[: len(value)]
        clears = wire(m, step & (wraps | restart), "clears")
        with m.If(self._enable):
            m.d.sync += value.eq(raised & ~clears.replicate(len(value)))
            for (start, stop), flag in self._flags.items():
                stays = flag & ~self._equals(stop - 1) if stop - start > 1 else 0
                m.d.sync += flag.eq(choose(step, (self._equals(start - 1) | stays) & ~restart, flag))
        return m

    def _equals(self, value: int) -> Value:
        return self._flags.get((value, value + 1), self.value == value)


def counter_cells(count: int, flags: int = 1) -> float:
    """The LUT4 cells of a counter with this many flags."""
    bits = (count - 1).bit_length()
    return bits if count <= 2 else bits + 1 + flags * (1 + bits // 3)
