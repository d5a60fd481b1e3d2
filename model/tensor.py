"""What is known about the integers on one edge of the graph."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Reals = NDArray[np.float64]

# Leaves int64 room for a rounding constant on top of any value.
MAX_MAGNITUDE = 1 << 62


def bits_for(low: int, high: int) -> int:
    """The width of the narrowest integer that holds `low` to `high`; it is signed if `low` < 0."""
    if low >= 0:
        return max(high.bit_length(), 1)
    return 1 + max((~low).bit_length(), max(high, 0).bit_length())


def divisors(n: int) -> list[int]:
    small = [d for d in range(1, math.isqrt(n) + 1) if n % d == 0]
    return sorted({*small, *(n // d for d in small)})


@dataclass(frozen=True)
class Tensor:
    """Integer codes from `low` to `high`, whose real values are (code - zero_point) * scale.

    The shape has no batch axis. Its first axis is time and its last is the channel. `scale` has one
    entry, or one for each channel.
    """

    shape: tuple[int, ...]
    low: int
    high: int
    scale: tuple[float, ...] = (1.0,)
    zero_point: int = 0

    def __post_init__(self) -> None:
        scale = tuple(float(s) for s in self.scale)
        object.__setattr__(self, "scale", scale[:1] if len(set(scale)) == 1 else scale)
        object.__setattr__(self, "shape", tuple(int(n) for n in self.shape))
        for field in ("low", "high", "zero_point"):
            object.__setattr__(self, field, int(getattr(self, field)))
        if not self.shape or min(self.shape) < 1:
            raise ValueError(f"a tensor of shape {self.shape} holds no values")
        if self.low > self.high:
            raise ValueError(f"the range {self.low} to {self.high} is empty")
        if self.magnitude >= MAX_MAGNITUDE:
            raise ValueError(f"its values need {self.bits} bits, and the limit is 62; use narrower types")
        if len(self.scale) not in (1, self.channels):
            raise ValueError(f"{len(self.scale)} scales do not match {self.channels} channels")
        if not all(0 < s < math.inf for s in self.scale):
            raise ValueError(f"scales must be positive and finite, not {self.scale}")

    @property
    def channels(self) -> int:
        return self.shape[-1]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def signed(self) -> bool:
        return self.low < 0

    @property
    def bits(self) -> int:
        return bits_for(self.low, self.high)

    @property
    def magnitude(self) -> int:
        return max(-self.low, self.high)

    def real(self, codes: Ints) -> Reals:
        values: Reals = (codes - self.zero_point) * np.array(self.scale)
        return values
