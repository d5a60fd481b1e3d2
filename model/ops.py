"""The operations of the integer graph: their parameters, and the tensor that each produces.

`name` is the source layer's, so several operations may share one. `infer` raises ValueError for what
cannot be represented, and the graph adds the name. The golden model says what each computes.
"""

import math
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .tensor import MAX_MAGNITUDE, Ints, Tensor


def _freeze(op: object, field: str, values: ArrayLike, ndim: int) -> None:
    array = np.array(values, ndmin=1)
    if array.dtype.kind == "O":
        if max(abs(v) for v in array.flat) >= MAX_MAGNITUDE:
            raise ValueError(f"its {field} needs more than 62 bits")
    elif array.dtype.kind not in "iu":
        raise ValueError(f"its {field} must be integers, not {array.dtype}")
    if array.ndim != ndim or array.size == 0:
        raise ValueError(f"its {field} must have {ndim} axes and some values, not shape {array.shape}")
    array = array.astype(np.int64)
    array.flags.writeable = False
    object.__setattr__(op, field, array)


@dataclass(frozen=True)
class Slide:
    """How a window moves along one axis. `before` and `after` are the padding."""

    size: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    def __post_init__(self) -> None:
        for field in ("size", "stride", "dilation", "before", "after"):
            object.__setattr__(self, field, int(getattr(self, field)))
        if min(self.size, self.stride, self.dilation) < 1 or min(self.before, self.after) < 0:
            raise ValueError(f"{self} needs a positive size, stride and dilation, and no negative padding")

    @property
    def extent(self) -> int:
        return (self.size - 1) * self.dilation + 1

    @property
    def padded(self) -> bool:
        return self.before + self.after > 0

    def count(self, length: int) -> int:
        """How many windows fit along an axis of `length`."""
        return max((length + self.before + self.after - self.extent) // self.stride + 1, 0)

    def starts(self, length: int) -> Ints:
        """Where each window begins; negative in the padding."""
        return np.arange(self.count(length), dtype=np.int64) * self.stride - self.before

    def inside(self, length: int) -> NDArray[np.bool_]:
        """For each window and tap, whether it falls on a value and not on padding."""
        taps = self.starts(length)[:, None] + np.arange(self.size) * self.dilation
        return (taps >= 0) & (taps < length)

    def same(self, length: int) -> "Slide":
        """With TensorFlow's "same" padding, whose odd value goes at the end."""
        total = max((-(-length // self.stride) - 1) * self.stride + self.extent - length, 0)
        return replace(self, before=total // 2, after=total - total // 2)


def _slid_shape(x: Tensor, rows: Slide, columns: Slide) -> tuple[int, int]:
    if len(x.shape) != 3:
        raise ValueError(f"it needs rows, columns and channels, not shape {x.shape}")
    shape = rows.count(x.shape[0]), columns.count(x.shape[1])
    if 0 in shape:
        raise ValueError(f"its {rows.extent}x{columns.extent} window does not fit an input of {x.shape[:2]}")
    return shape


@dataclass(frozen=True, eq=False)
class Conv:
    """sum(code * weight) + bias over a window of a (rows, columns, channels) tensor.

    `weights` is (kernel rows, kernel columns, input channels in a group, output channels). A 1-D layer
    has one column, and a dense layer a 1x1 kernel. The codes are used as they are: a reader folds the
    input's zero point into `bias` and pads with it. `scale` is that of the sums.
    """

    name: str
    weights: Ints
    bias: Ints
    scale: tuple[float, ...]
    rows: Slide = Slide()
    columns: Slide = Slide()
    groups: int = 1
    pad_value: int = 0

    def __post_init__(self) -> None:
        _freeze(self, "weights", self.weights, 4)
        _freeze(self, "bias", self.bias, 1)
        if self.weights.shape[:2] != (self.rows.size, self.columns.size):
            raise ValueError(f"weights of shape {self.weights.shape} do not match the window")
        if self.groups < 1 or self.filters % self.groups or self.bias.shape != (self.filters,):
            raise ValueError(f"{self.filters} filters do not match {self.groups} groups or the bias")

    @property
    def filters(self) -> int:
        return int(self.weights.shape[3])

    def operand_range(self, x: Tensor) -> tuple[int, int]:
        """The range of what meets the weights, padding included."""
        if self.rows.padded or self.columns.padded:
            return min(x.low, self.pad_value), max(x.high, self.pad_value)
        return x.low, x.high

    def channel_ranges(self, x: Tensor) -> tuple[Ints, Ints]:
        """The least and the greatest sum of each output channel."""
        low, high = self.operand_range(x)
        reach = np.abs(self.weights).sum(axis=(0, 1, 2), dtype=np.float64) * max(-low, high)
        if (reach + np.abs(self.bias)).max() >= MAX_MAGNITUDE:
            raise ValueError("its sums need more than 62 bits; quantize its input or narrow its weights")
        positive = np.maximum(self.weights, 0).sum(axis=(0, 1, 2))
        negative = np.minimum(self.weights, 0).sum(axis=(0, 1, 2))
        return positive * low + negative * high + self.bias, positive * high + negative * low + self.bias

    def infer(self, x: Tensor) -> Tensor:
        shape = _slid_shape(x, self.rows, self.columns)
        if self.weights.shape[2] * self.groups != x.channels:
            raise ValueError(
                f"its weights take {self.weights.shape[2] * self.groups} channels, not {x.channels}"
            )
        low, high = self.channel_ranges(x)
        return Tensor((*shape, self.filters), int(low.min()), int(high.max()), self.scale)


class Rounding(StrEnum):
    FLOOR = "floor"
    HALF_UP = "half_up"
    HALF_EVEN = "half_even"
    HALF_AWAY = "half_away"


def round_shift(values: Ints, shift: Ints | int, rounding: Rounding) -> Ints:
    """values / 2**shift, rounded to integers."""
    half: Ints = np.left_shift(1, shift) >> 1
    rounds = np.greater(shift, 0)
    nudge: Ints
    match rounding:
        case Rounding.FLOOR:
            return values >> shift
        case Rounding.HALF_UP:
            nudge = half
        case Rounding.HALF_EVEN:
            nudge = half - rounds + (values >> shift & rounds)
        case Rounding.HALF_AWAY:
            nudge = half - ((values < 0) & rounds)
    return values + nudge >> shift


@dataclass(frozen=True, eq=False)
class Requantize:
    """clip(round((code * multiplier + offset) / 2**(guard + shift)) + zero_point, low, high).

    The arrays hold one value, or one for each channel. Where code * multiplier + offset is negative,
    `negative_multiplier` and `negative_offset` stand in, if given. The `guard` bits are dropped first,
    rounding half up, and `rounding` applies to the `shift` bits. TFLite's double rounding is a guard
    of 31 with HALF_AWAY. A guard also absorbs the error of a multiplier that stands for 1/3, say, so
    that exact ties stay ties.
    """

    name: str
    multiplier: Ints
    offset: Ints
    shift: Ints
    rounding: Rounding
    low: int
    high: int
    scale: tuple[float, ...]
    zero_point: int = 0
    guard: int = 0
    negative_multiplier: Ints | None = None
    negative_offset: Ints | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "rounding", Rounding(self.rounding))
        for field in ("low", "high", "zero_point", "guard"):
            object.__setattr__(self, field, int(getattr(self, field)))
        if (self.negative_multiplier is None) != (self.negative_offset is None):
            raise ValueError("its negative multiplier and offset must come together")
        for field in ("multiplier", "offset", "shift", "negative_multiplier", "negative_offset"):
            if getattr(self, field) is not None:
                _freeze(self, field, getattr(self, field), 1)
        if min(self.shift.min(), self.guard) < 0 or self.shift.max() + self.guard > 62:
            raise ValueError(f"it shifts by {self.shift.max() + self.guard} bits, outside 0 to 62")
        if self.low > self.high:
            raise ValueError(f"it clips to the empty range {self.low} to {self.high}")

    @property
    def lines(self) -> list[tuple[Ints, Ints]]:
        """The (multiplier, offset) pair, then the one for negative values if there is one."""
        if self.negative_multiplier is None or self.negative_offset is None:
            return [(self.multiplier, self.offset)]
        return [(self.multiplier, self.offset), (self.negative_multiplier, self.negative_offset)]

    def finish(self, scaled: Ints) -> Ints:
        """Round and clip values that are already multiplied and offset."""
        if self.guard:
            scaled = round_shift(scaled, self.guard, Rounding.HALF_UP)
        rounded = round_shift(scaled, self.shift, self.rounding)
        return np.clip(rounded + self.zero_point if self.zero_point else rounded, self.low, self.high)

    def infer(self, x: Tensor) -> Tensor:
        ends: list[int] = []
        for multiplier, offset in self.lines:
            if not {len(multiplier), len(offset), len(self.shift)} <= {1, x.channels}:
                raise ValueError(f"its parameters do not match {x.channels} channels")
            if (np.abs(multiplier) * float(x.magnitude) + np.abs(offset)).max() >= MAX_MAGNITUDE:
                raise ValueError("its products need more than 62 bits; use a shorter multiplier")
            ends += self.finish(np.array([[x.low], [x.high]]) * multiplier + offset).ravel().tolist()
        return Tensor(x.shape, min(ends), max(ends), self.scale, self.zero_point)


@dataclass(frozen=True, eq=False)
class Pool:
    """The maximum or the mean of the values that a window covers; padding takes no part.

    A mean is exact: it is the sum times `divisor(x)` / the number covered, at a scale that is
    `divisor(x)` times finer. A Requantize after it does any rounding.
    """

    name: str
    kind: Literal["max", "mean"]
    rows: Slide
    columns: Slide

    def __post_init__(self) -> None:
        if self.kind not in ("max", "mean"):
            raise ValueError(f"'{self.kind}' is no kind of pool")

    def factors(self, x: Tensor) -> tuple[Ints, Ints]:
        """What a mean's sum is multiplied by, for each output row and for each output column."""
        rows, columns = self._covered(x)
        return math.lcm(*set(rows.tolist())) // rows, math.lcm(*set(columns.tolist())) // columns

    def divisor(self, x: Tensor) -> int:
        return math.prod(math.lcm(*set(covered.tolist())) for covered in self._covered(x))

    def _covered(self, x: Tensor) -> tuple[Ints, Ints]:
        return self.rows.inside(x.shape[0]).sum(axis=1), self.columns.inside(x.shape[1]).sum(axis=1)

    def infer(self, x: Tensor) -> Tensor:
        shape = (*_slid_shape(x, self.rows, self.columns), x.channels)
        if not all(covered.all() for covered in self._covered(x)):
            raise ValueError("some of its windows cover only padding")
        if self.kind == "max":
            return replace(x, shape=shape)
        n = self.divisor(x)
        return Tensor(shape, x.low * n, x.high * n, tuple(s / n for s in x.scale), x.zero_point * n)


@dataclass(frozen=True, eq=False)
class Lookup:
    """table[code - first], or with `edges`, table[how many edges are at most code - first].

    Edges make a staircase, which serves an input too wide for one entry a code.
    """

    name: str
    table: Ints
    first: int
    scale: tuple[float, ...]
    zero_point: int = 0
    edges: Ints | None = None

    def __post_init__(self) -> None:
        _freeze(self, "table", self.table, 1)
        object.__setattr__(self, "first", int(self.first))
        if self.edges is not None:
            _freeze(self, "edges", self.edges, 1)
            if len(self.edges) != len(self.table) - 1 or (np.diff(self.edges) < 0).any():
                raise ValueError("its edges must rise, with one between each two entries")

    def index(self, codes: Ints) -> Ints:
        if self.edges is None:
            return codes - self.first
        return np.searchsorted(self.edges, codes - self.first, side="right")

    def infer(self, x: Tensor) -> Tensor:
        first, last = self.index(np.array([x.low, x.high]))
        if first < 0 or last >= len(self.table):
            raise ValueError(f"its table does not cover the codes {x.low} to {x.high}")
        used = self.table[first : last + 1]
        return Tensor(x.shape, int(used.min()), int(used.max()), self.scale, self.zero_point)


@dataclass(frozen=True, eq=False)
class Add:
    """The sum of two tensors' codes. A reader brings them to one scale first."""

    name: str

    def infer(self, a: Tensor, b: Tensor) -> Tensor:
        if a.shape != b.shape:
            raise ValueError(f"it adds shapes {a.shape} and {b.shape}, which differ")
        if len(a.scale) != len(b.scale) or not np.allclose(a.scale, b.scale, rtol=1e-9, atol=0):
            raise ValueError("it adds tensors of different scales")
        return Tensor(a.shape, a.low + b.low, a.high + b.high, a.scale, a.zero_point + b.zero_point)


@dataclass(frozen=True, eq=False)
class Reshape:
    """The same values in the same row-major order. It costs no hardware."""

    name: str
    shape: tuple[int, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(int(n) for n in self.shape))

    def infer(self, x: Tensor) -> Tensor:
        if math.prod(self.shape) != x.size:
            raise ValueError(f"it cannot reshape {x.shape} to {self.shape}")
        channels, period = self.shape[-1], len(x.scale)
        scales = np.resize(x.scale, math.lcm(channels, period)).reshape(-1, channels)
        if (scales != scales[0]).any():
            raise ValueError("it mixes channels of different scales; quantize its input first")
        return replace(x, shape=self.shape, scale=tuple(scales[0]))


Op = Conv | Requantize | Pool | Lookup | Add | Reshape
