"""A Requantize, restated as hardware computes it: floor((x * factor + constant) / 2**shift), clipped.

Every rounding rule and the zero point become part of the constant. A leaky slope or rounding away
from zero gives each channel two lines, with a threshold on x between them.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..model.errors import LayerError
from ..model.ops import Requantize, Rounding
from ..model.tensor import Tensor, bits_for
from .block import Block, Format
from .devices import Family
from .requantizer import Offset, RoundClip, Scale, factor_digits

# Python's own integers, since products here may pass 64 bits.
Exact = NDArray[Any]


def _exact(values: ArrayLike, channels: int) -> Exact:
    return np.broadcast_to(np.array(values).astype(object), channels).copy()


@dataclass(frozen=True, eq=False)
class Rescale:
    """`factors` and `constants` are (sides, channels); side 1 applies where x >= `thresholds`."""

    lows: Exact
    highs: Exact
    factors: Exact
    constants: Exact
    thresholds: Exact
    shift: int
    tie_masks: Exact
    odd: bool
    clip: tuple[int, int]
    result: Format

    @classmethod
    def of(cls, op: Requantize, lows: ArrayLike, highs: ArrayLike, output: Tensor) -> "Rescale":
        """For inputs from `lows` to `highs`, which may differ by channel."""
        channels = output.channels
        lows, highs, shifts = (_exact(values, channels) for values in (lows, highs, op.shift))
        lines = [(_exact(factor, channels), _exact(constant, channels)) for factor, constant in op.lines]
        factor, constant = lines[0]
        away = op.rounding is Rounding.HALF_AWAY and shifts.any()
        if away and len(lines) == 1 and output.low < op.zero_point:
            lines *= 2
        if not op.guard:
            lines = [(f << shifts.max() - shifts, c << shifts.max() - shifts) for f, c in lines]
            shifts = _exact(shifts.max(), channels)
        factors, constants = (np.stack(parts) for parts in zip(*lines, strict=True))

        # The first x on the upper side of the sign change. That side is negative if the factor is.
        rising = factor >= 0
        step = np.where(factor == 0, 1, factor)
        crossing = np.where(rising, -(constant // step), constant // -step + 1)
        crossing = np.where(factor == 0, np.where(constant < 0, highs + 1, lows), crossing)
        thresholds = np.minimum(np.maximum(crossing, lows), highs + 1)

        unit, rounds = 1 << op.guard, shifts > 0
        if away and len(lines) == 2:
            first, last = np.where(rising, lows, thresholds), np.where(rising, thresholds - 1, highs)
            ends = np.stack([first, last]) * factors[1] + constants[1]
            below, above = (first <= last) & (ends < 0).any(axis=0), (ends > 0).any(axis=0)
            if (below & above).any():
                raise LayerError(op.name, "its negative slope changes sign; round half to even instead")
            constants[1] -= (below & rounds).astype(object) * unit
        constants += (unit >> 1) + (op.zero_point * unit << shifts)
        if op.rounding is not Rounding.FLOOR:
            constants += (1 << shifts >> 1) * unit
        even, odd = op.rounding is Rounding.HALF_EVEN, op.zero_point % 2 == 1
        if even and odd:
            constants -= rounds.astype(object) * unit
        spare = shifts.max() - shifts
        factors, constants, shift = factors << spare, constants << spare, op.guard + shifts.max()
        masks = ((1 << shifts) - 1 << op.guard + spare) * even
        if len(lines) == 2:
            factors, constants = (np.where(rising, both[::-1], both) for both in (factors, constants))

        clip = output.low, output.high
        return cls(
            lows,
            highs,
            factors,
            constants,
            thresholds,
            shift,
            masks,
            even and odd,
            clip,
            Format.of(output, 1),
        )

    @classmethod
    def multiplying(cls, factors: ArrayLike, low: int, high: int) -> "Rescale":
        """x * factor and nothing else, with one factor a row."""
        exact = np.array(factors).astype(object)[None]
        zeros = np.zeros_like(exact[0])
        ends = [int(end * factor) for end in (low, high) for factor in (exact.min(), exact.max())]
        clip = min(ends), max(ends)
        return cls(
            zeros + low, zeros + high, exact, exact * 0, zeros, 0, zeros, False, clip, Format.holding(*clip)
        )

    @cached_property
    def _scaled_range(self) -> tuple[int, int]:
        ends = np.stack([self.lows, self.highs])[:, None] * self.factors + self.constants
        return ends.min(), ends.max()

    @cached_property
    def _left_shift(self) -> int | None:
        """Where every channel is multiplied by the same power of two, which."""
        factor = int(self.factors[0, 0])
        plain = len(self.factors) == 1 and factor > 0 and factor.bit_count() == 1
        return factor.bit_length() - 1 if plain and (self.factors == factor).all() else None

    @cached_property
    def input_bits(self) -> int:
        """How many of x's low bits matter, and so how wide an accumulator must be."""
        if self._left_shift is not None:
            return max(bits_for(*self._scaled_range) - self._left_shift, 1)
        if len(self.factors) == 2:
            return bits_for(
                min((self.lows - self.thresholds).min(), -1), (self.highs - self.thresholds).max()
            )
        return bits_for(0, (self.highs - self.lows).max())

    @cached_property
    def digits(self) -> int:
        """The most cycles that the multiplication can be spread over."""
        return 1 if self._left_shift is not None else factor_digits(self.factors)

    def period_within(self, cycles: int) -> int:
        """The period for a beat that may take this many cycles: the one with fewest digits in each."""
        per_cycle = -(-self.digits // max(cycles, 1))
        return -(-self.digits // per_cycle)

    def blocks(
        self,
        i: Format,
        family: Family,
        *,
        period: int = 1,
        excess: Exact | int = 0,
        hold: int = 0,
        eager: bool = True,
    ) -> list[Block]:
        """The blocks, for a stream that carries x + `excess`.

        With `hold`, each entry serves all lanes for that many beats, where otherwise it is a channel's.
        Unless `eager`, a beat takes one cycle more than `period`, and `ready` comes from a register.
        """
        lanes, low, high = i.lanes, *self._scaled_range

        def table(values: Exact) -> Exact:
            if hold:
                return values[..., None].repeat(lanes, axis=-1)
            # The fewest rows that repeat, so that a constant needs no table whatever the lanes.
            whole = np.tile(values, lanes // np.gcd(lanes, values.shape[-1]))
            return whole.reshape(*values.shape[:-1], -1, lanes)

        scaled, turns = Format.holding(low, high, lanes), max(hold, 1)
        blocks: list[Block]
        if self._left_shift is not None:
            constants = table(self.constants - excess * self.factors)
            blocks = [Offset(i, family, scaled, constants, self._left_shift, turns, eager)]
        else:
            bits = self.input_bits
            origins = self.thresholds - (1 << bits - 1) if len(self.factors) == 2 else self.lows
            centre = Offset(i, family, Format(lanes, bits), table((-origins - excess)[None]), 0, turns, eager)
            scale = Scale(centre.o, family, scaled.bits, table(self.factors), period, turns)
            constants = table(self.constants + origins * self.factors) - scale.excess
            blocks = [centre, scale, Offset(scale.o, family, scaled, constants, 0, turns)]
        result = replace(self.result, lanes=lanes)
        if self.shift or (low, high) != self.clip:
            blocks.append(
                RoundClip(scaled, family, result, self.shift, *self.clip, table(self.tie_masks), self.odd)
            )
        return blocks
