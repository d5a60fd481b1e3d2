"""The cheapest `Requantize` that gives the codes which real arithmetic would."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..boundary import round_real
from ..golden import apply
from ..ops import Requantize, Rounding
from ..tensor import Ints, Reals, Tensor
from .network import Quantize

# A float32 has no more, so a longer multiplier would come no closer to the source.
MULTIPLIER_BITS = 24
# Past this many output codes, checking each one's threshold takes too long.
_MAX_CHECKED_CODES = 1 << 12
_MAX_PRODUCT = 2.0**60


def fraction_bits(values: Reals, limit: int = 40) -> Ints:
    """The binary places that each value needs, or `limit` + 1. Float64's own rounding is forgiven."""
    scaled = np.multiply.outer(values, 2.0 ** np.arange(limit + 1))
    whole = (np.abs(scaled - np.rint(scaled)) <= np.abs(scaled) * 2.0**-48) & (np.abs(scaled) < 2.0**40)
    whole[..., 0] |= np.abs(values) >= 2.0**40
    return np.where(whole.any(axis=-1), whole.argmax(axis=-1), limit + 1)


def is_short(values: Reals, bits: int = 16) -> bool:
    """Whether all are fixed-point numbers of a few significant bits, rather than arbitrary floats."""
    return bool((fraction_bits(np.frexp(values)[0], bits) <= bits).all())


@dataclass(frozen=True, eq=False)
class Target:
    """clip(round(leak(code * gain + offset) + zero point), low, high), for the codes of `x`.

    `gain`, `offset` and `slope` have an entry for each channel, in steps of the output. With a slope,
    the zero point must not move ties.
    """

    x: Tensor
    gain: Reals
    offset: Reals
    slope: Reals | None
    output: Quantize
    max_bits: int = MULTIPLIER_BITS

    @cached_property
    def lines(self) -> list[tuple[Reals, Reals]]:
        """Without a leak the zero point goes in the offset, as it must if it is to move a tie."""
        if self.slope is None:
            return [(self.gain, self.offset + self.output.zero_point - self.zero_point)]
        return [(self.gain, self.offset), (self.gain * self.slope, self.offset * self.slope)]

    @property
    def zero_point(self) -> int:
        """The part of the zero point that is added after rounding."""
        return 0 if self.output.zero_point_moves_ties else self.output.zero_point

    def codes(self, inputs: Ints) -> Ints:
        values = [inputs * gain + offset for gain, offset in self.lines]
        real = np.where(values[0] < 0, values[-1], values[0])
        # 3 * (1 / 6) is a tie, whatever float64 makes of it.
        rounded = round_real(np.rint(real * 2.0**32) / 2.0**32, self.output.rounding)
        return np.clip(rounded + self.zero_point, self.output.low, self.output.high).astype(np.int64)

    @cached_property
    def probes(self) -> Ints | None:
        """For each channel, the input codes on both sides of every step in the output, and the ends."""
        low, high = self.output.low - self.zero_point, self.output.high - self.zero_point
        if self.x.high - self.x.low < _MAX_CHECKED_CODES:
            return np.arange(self.x.low, self.x.high + 1)[:, None].repeat(len(self.gain), axis=1)
        if high - low > _MAX_CHECKED_CODES:
            return None
        edges = np.arange(low, high + 2) - (0.0 if self.output.rounding is Rounding.FLOOR else 0.5)
        near = [np.full((1, len(self.gain)), float(end)) for end in (self.x.low, self.x.high)]
        for gain, offset in self.lines:
            crossing = np.rint((np.append(edges, 0)[:, None] - offset) / np.where(gain == 0, 1, gain))
            near += [crossing - 1, crossing, crossing + 1]
        return np.asarray(np.clip(np.concatenate(near), self.x.low, self.x.high), dtype=np.int64)

    def reach(self) -> Reals:
        """For each channel, the largest input code that does not saturate the output."""
        span = max(abs(self.output.low - self.zero_point), abs(self.output.high - self.zero_point)) + 1
        with np.errstate(divide="ignore"):
            each = [(span + np.abs(offset)) / np.abs(gain) for gain, offset in self.lines]
        reach: Reals = np.minimum(np.max(each, axis=0), self.x.magnitude)
        return reach


def choose_requantize(target: Target) -> tuple[Requantize, float]:
    """The operation, and a bound in output steps on its error ahead of rounding: 0 if no code differs."""
    exact = _exact(target)
    if exact and max(_odd_bits(multiplier) for multiplier, _ in exact.lines) <= 8:
        return exact, 0.0
    if target.probes is not None:
        wanted = target.codes(target.probes)
        if target.slope is None and (fitted := _fit_line(target, target.probes, wanted)):
            return fitted, 0.0
        if exact:
            return exact, 0.0
        # Guard bits keep the ties of a gain such as 1/6.
        for bits in range(8, MULTIPLIER_BITS + 9, 2):
            shift = np.full(1, _shift_for(target, bits).min())
            for kept in (62, 3, 6, 9, 12, 15) if bits <= MULTIPLIER_BITS else (9, 12, 15):
                op = _nearest(target, shift, guard=max(int(shift[0]) - kept, 0))
                if all(np.array_equal(apply(op, target.x, target.probes[::n]), wanted[::n]) for n in (31, 1)):
                    return op, 0.0
    if exact:
        return exact, 0.0
    shift = _shift_for(target, target.max_bits)
    op = _nearest(target, shift)
    errors = [
        np.abs(multiplier / 2.0**shift - gain) * target.reach() + np.abs(added / 2.0**shift - offset)
        for (multiplier, added), (gain, offset) in zip(op.lines, target.lines, strict=True)
    ]
    return op, float(np.max(errors))


def shortened(op: Requantize, x: Tensor) -> Requantize:
    """A shorter multiplier and a plain shift that give the same code for every input, if there are any."""
    unit = np.broadcast_to(np.ldexp(1.0, -op.shift - op.guard), x.channels)
    output = Quantize(op.name, np.array(op.scale), op.low - op.zero_point, op.high - op.zero_point)
    target = Target(x, op.multiplier * unit, op.offset * unit, None, output)
    if _odd_bits(op.multiplier) <= 8 or target.probes is None:
        return op
    # A second rounding moves each step by a code or two. The fit is proved only if no step escapes.
    probes = np.concatenate([target.probes - 2, target.probes, target.probes + 2])
    probes = np.sort(probes.clip(x.low, x.high), axis=0)
    wanted = apply(op, x, probes) - op.zero_point
    if np.diff(wanted, axis=0)[np.diff(probes, axis=0) > 1].any():
        return op
    fitted = _fit_line(target, probes, wanted)
    return op if fitted is None else replace(fitted, low=op.low, high=op.high, zero_point=op.zero_point)


def _odd_bits(multipliers: Ints) -> int:
    sizes = np.abs(multipliers[multipliers != 0])
    return int((sizes // (sizes & -sizes)).max(initial=0)).bit_length()


def _room(target: Target) -> Ints:
    """The largest shift at which each channel's products stay within int64."""
    size = np.max([np.abs(g) * max(target.x.magnitude, 1) + np.abs(o) for g, o in target.lines], axis=0)
    return np.asarray(np.floor(np.log2(_MAX_PRODUCT / np.maximum(size, 1))), dtype=np.int64)


def _shift_for(target: Target, bits: int) -> Ints:
    """The shift that gives each channel a multiplier of `bits`."""
    largest = np.max([np.abs(gain) for gain, _ in target.lines], axis=0)
    return np.asarray(np.maximum(np.minimum(bits - np.frexp(largest)[1], _room(target)), 0))


def _exact(target: Target) -> Requantize | None:
    """The arithmetic as it stands, if it is in fixed point."""
    gains = np.array([gain for gain, _ in target.lines])
    if not is_short(gains, MULTIPLIER_BITS):
        return None
    plain = fraction_bits(gains).max(axis=0)
    if target.slope is None and target.zero_point == target.output.zero_point and plain.max() <= 40:
        # Products and rounding thresholds lie on one grid, so all offsets between two of its lines act alike.
        grid = 2.0 ** np.maximum(plain, 1)
        offset = target.offset * grid
        between = fraction_bits(offset, 0) > 0
        target = replace(target, offset=np.where(between, np.floor(offset) + 0.5, offset) / grid)
    offsets = fraction_bits(np.array([offset for _, offset in target.lines])).max(axis=0)
    # The same extra bits on every channel keep a uniform multiplier uniform.
    extra = np.where(gains.any(axis=0), offsets - plain, 0).max(initial=0)
    shift = np.maximum(plain + extra, offsets)
    return None if (shift > np.minimum(_room(target), 40)).any() or extra > 24 else _nearest(target, shift)


def _nearest(target: Target, shift: Ints, guard: int = 0) -> Requantize:
    if (_room(target) < 0).any():
        raise ValueError("its values need more than 62 bits; quantize its input")
    lines = [(np.rint(gain * 2.0**shift), np.rint(offset * 2.0**shift)) for gain, offset in target.lines]
    return _operation(target, lines, shift - guard, target.output.rounding, guard)


def _fit_line(target: Target, probes: Ints, wanted: Ints) -> Requantize | None:
    """For each channel, the shortest multiplier with which some offset puts every step in its place."""
    gain, room = target.lines[0][0], _room(target)
    level = wanted - target.zero_point
    above, below = wanted > target.output.low, wanted < target.output.high
    multiplier, offset, shift = (np.zeros(len(gain), dtype=np.int64) for _ in range(3))
    fitted = np.zeros(len(gain), dtype=bool)
    for bits in range(-1, target.max_bits + 1):
        # The first try, with no multiplier at all, serves channels that are constant.
        trial = _shift_for(target, bits) if bits >= 0 else np.zeros_like(room)
        times = np.rint(gain * 2.0**trial * (bits >= 0)).astype(np.int64)
        hopeful = np.flatnonzero(~fitted & (room >= 0))
        # A few of the probes rule most channels out.
        for stride in (31, 5, 1):
            some = np.s_[::stride, hopeful]
            least = (level[some] << trial[hopeful]) - probes[some] * times[hopeful]
            first = np.where(above[some], least, -(1 << 62)).max(axis=0)
            last = np.where(below[some], least + (1 << trial[hopeful]) - 1, 1 << 62).min(axis=0)
            hopeful, chosen = hopeful[first <= last], np.clip(0, first, last)[first <= last]
        multiplier[hopeful], offset[hopeful], shift[hopeful] = times[hopeful], chosen, trial[hopeful]
        fitted[hopeful] = True
        if fitted.all():
            break
    else:
        return None
    # One shift for all channels saves a barrel shifter, which is worth a few bits of multiplier.
    lift = shift.max() - shift
    widest = np.abs(multiplier * 2.0**lift).max()
    if widest <= min(8 * np.abs(multiplier).max(), 2**MULTIPLIER_BITS - 1) and shift.max() <= room.min():
        multiplier, offset, shift = multiplier << lift, offset << lift, shift + lift
    return _operation(target, [(multiplier, offset)], shift, Rounding.FLOOR)


def _operation(
    target: Target,
    lines: list[tuple[Reals, Reals]] | list[tuple[Ints, Ints]],
    shift: Ints,
    rounding: Rounding,
    guard: int = 0,
) -> Requantize:
    def compact(values: Reals | Ints) -> Ints:
        return (values[:1] if (values == values[0]).all() else values).astype(np.int64)

    output = target.output
    multiplier, offset, *negative = (compact(part) for line in lines for part in line)
    if not math.isfinite(output.scale.max()) or output.scale.min() <= 0:
        raise ValueError("its quantizer's scale must be positive")
    return Requantize(
        output.name,
        multiplier,
        offset,
        compact(shift),
        rounding,
        output.low,
        output.high,
        tuple(output.scale),
        target.zero_point,
        guard,
        *negative,
    )
