"""The general steps that the decimator, the meter and the front end are made of."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..tensor import Ints

SAMPLE_RATE = 16_000
MANTISSA_BITS = 8
PCM_BITS = 16
PCM_LOW, PCM_HIGH = -(1 << PCM_BITS - 1), (1 << PCM_BITS - 1) - 1

_LANE, _STEP, _FEWEST_LANES = 4096, 128, 32


class Framer:
    """Cuts a stream into windows of `length` values, `hop` apart, after `lead` zeros."""

    def __init__(self, length: int, hop: int, lead: int = 0) -> None:
        self._length, self._hop = length, hop
        self._held = np.zeros(lead, np.int64)

    def push(self, values: Ints) -> Ints:
        """The windows that these values complete, as (windows, length)."""
        held = np.concatenate([self._held, values])
        if len(held) < self._length:
            windows = np.empty((0, self._length), np.int64)
        else:
            windows = sliding_window_view(held, self._length)[:: self._hop]
        self._held = held[len(windows) * self._hop :].copy()
        return windows


@dataclass(frozen=True, eq=False)
class DotProduct:
    """`clip((start + window · row) >> shift, low, high)` for each row of `weights`."""

    weights: Ints
    start: int
    shift: int
    low: int = PCM_LOW
    high: int = PCM_HIGH

    def __call__(self, windows: Ints) -> Ints:
        totals: Ints = (self.start + windows @ self.weights.T) >> self.shift
        return np.clip(totals, self.low, self.high)

    def total_range(self, low: int, high: int) -> tuple[int, int]:
        """The extremes of the sum before its shift, for inputs from `low` to `high`."""
        ends = np.stack([self.weights * low, self.weights * high])
        return self.start + int(ends.min(0).sum(1).min()), self.start + int(ends.max(0).sum(1).max())


@dataclass(frozen=True)
class Pole:
    """A first-order high-pass filter whose pole is at `1 - gain / 2 ** shift`."""

    gain: int
    shift: int


class HighPass:
    """`y = (total >> shift) - x`, then `total -= gain * y`. A constant input decays to exactly zero.

    It inverts, which nothing after it can tell, and which spares the gateware a row of inverters.
    """

    def __init__(self, pole: Pole) -> None:
        self._pole = pole
        self._total = 0

    def push(self, samples: Ints) -> Ints:
        gain, shift = self._pole.gain, self._pole.shift
        totals, guessed = self._guess(samples)
        start, total = 0, self._total
        while start < len(samples):
            if start < guessed and totals[start] == total:
                # From a right total, the rest of the lane is right too.
                start += _LANE - start % _LANE
                total = int(totals[start - 1] + gain * (samples[start - 1] - (totals[start - 1] >> shift)))
            else:
                some = samples[start : start + _STEP].tolist()
                *run, total = accumulate(some, lambda t, x: t + gain * (x - (t >> shift)), initial=total)
                totals[start : start + _STEP] = run
                start += _STEP
        self._total = total
        return (totals >> shift) - samples

    def _guess(self, samples: Ints) -> tuple[Ints, int]:
        """The totals before each sample, and how many of them have been guessed.

        The rounding rules out a linear filter, and Python is slow. But runs from nearby totals soon meet,
        so long audio is cut into lanes that run side by side, each from the linear filter's estimate.
        """
        gain, shift = self._pole.gain, self._pole.shift
        totals, lanes = np.empty(len(samples), np.int64), len(samples) // _LANE
        if lanes < _FEWEST_LANES:
            return totals, 0
        columns = samples[: lanes * _LANE].reshape(lanes, _LANE).T.copy()
        memory = (1 - gain / 2**shift) ** np.arange(_LANE)[::-1]
        rows = np.empty_like(columns)
        rows[0, 0] = self._total
        rows[0, 1:] = gain * np.rint(np.einsum("n,nl", memory, columns[:, :-1] + 0.5))
        for total, column, following in zip(rows, columns, rows[1:], strict=False):
            change = column - (total >> shift)
            np.add(total, change if gain == 1 else gain * change, out=following)
        totals[: rows.size] = rows.T.ravel()
        return totals, rows.size


@dataclass(frozen=True)
class Logarithm:
    """`octave * log2(power / 4 ** gain) + offset`, rounded and clipped, for a power of `width` bits.

    The power is shifted left until its top bit is set, each shift takes `step` off, and a table of
    the next eight bits adds the rest. Its lowest bit is always set, so zero needs no special case.
    """

    width: int
    octave: float
    offset: float
    low: int
    high: int

    @property
    def fraction(self) -> int:
        """The fraction bits that give `step` at least 14 bits."""
        return max(0, 13 - math.floor(math.log2(self.octave)))

    @property
    def step(self) -> int:
        return round(self.octave * (1 << self.fraction))

    @property
    def start(self) -> int:
        """The result for a power of only the top bit, with the half that rounds it."""
        return round((self.octave * (self.width - 1) + self.offset + 0.5) * (1 << self.fraction))

    @property
    def table_shift(self) -> int:
        return self.step.bit_length() - 8

    @cached_property
    def table(self) -> Ints:
        size = 1 << MANTISSA_BITS
        mantissas = 1 + (np.arange(size) + 0.5) / size
        entries: Ints = np.rint(np.log2(mantissas) * self.step / 2**self.table_shift).astype(np.int64)
        return entries

    def fine(self, power: Ints, gain: Ints | int = 0) -> Ints:
        """The result before its `fraction` bits are dropped and it is clipped."""
        mantissa, length = np.frexp(power | 1)  # exact, as no power has more than 53 bits
        index = ((mantissa - 0.5) * (2 << MANTISSA_BITS)).astype(np.int64)
        steps = self.width - length.astype(np.int64) + 2 * gain
        result: Ints = self.start - self.step * steps + (self.table[index] << self.table_shift)
        return result

    def __call__(self, power: Ints, gain: Ints | int = 0) -> Ints:
        return (self.fine(power, gain) >> self.fraction).clip(self.low, self.high)
