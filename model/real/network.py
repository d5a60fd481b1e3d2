"""A network on real values: what a reader understood, before any choice of integers.

Layouts are the graph's: no batch axis, channels last. Arrays of parameters hold one value, or one
for each channel. `Pool`, `Add` and `Reshape` are the graph's own, here on real values.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..boundary import Decoding, Encoding, round_real
from ..graph import Approximation
from ..ops import Add, Pool, Reshape, Rounding, Slide
from ..tensor import Reals


@dataclass(frozen=True, eq=False)
class Weights:
    """Real weights. If they are quantized, each is a whole number of its entry in `steps`."""

    values: Reals
    steps: Reals | None = None

    @classmethod
    def of(cls, codes: NDArray[Any], step: Any) -> "Weights":
        values = codes.astype(np.float64) * np.asarray(step, dtype=np.float64)
        return cls(values, np.broadcast_to(np.abs(np.asarray(step, dtype=np.float64)), values.shape))

    def arranged(self, arrange: Callable[[Reals], Reals]) -> "Weights":
        """After a transpose, a reshape or another rearrangement."""
        return Weights(arrange(self.values), None if self.steps is None else arrange(self.steps))


@dataclass(frozen=True, eq=False)
class Convolve:
    """As the graph's `Conv`, padded with zeros."""

    name: str
    kernel: Weights
    bias: Reals
    rows: Slide
    columns: Slide
    groups: int


@dataclass(frozen=True, eq=False)
class Scale:
    name: str
    gain: Reals
    offset: Reals

    def apply(self, x: Reals) -> Reals:
        return x * self.gain + self.offset


@dataclass(frozen=True, eq=False)
class Leak:
    """Multiplies negative values by `slope`."""

    name: str
    slope: Reals

    def apply(self, x: Reals) -> Reals:
        return np.where(x < 0, x * self.slope, x)


@dataclass(frozen=True, eq=False)
class Clip:
    name: str
    low: float = -math.inf
    high: float = math.inf

    def apply(self, x: Reals) -> Reals:
        return np.clip(x, self.low, self.high)


@dataclass(frozen=True, eq=False)
class Curve:
    """Any other function of one value."""

    name: str
    apply: Callable[[Reals], Reals]


@dataclass(frozen=True, eq=False)
class Quantize:
    """(clip(round(x / step + zero_point), low, high) - zero_point) * step * gain."""

    name: str
    step: Reals
    low: int
    high: int
    rounding: Rounding = Rounding.HALF_EVEN
    zero_point: int = 0
    gain: float = 1.0

    @property
    def scale(self) -> Reals:
        return self.step * self.gain

    @property
    def zero_point_moves_ties(self) -> bool:
        """Whether it matters that the zero point is added ahead of the rounding."""
        if self.rounding is Rounding.HALF_EVEN:
            return self.zero_point % 2 == 1
        return self.rounding is Rounding.HALF_AWAY and self.zero_point != 0

    def codes(self, x: Reals) -> Reals:
        return np.clip(round_real(x / self.step + self.zero_point, self.rounding), self.low, self.high)

    def apply(self, x: Reals) -> Reals:
        return (self.codes(x) - self.zero_point) * self.scale


Elementwise = Scale | Leak | Clip | Curve | Quantize
Step = Convolve | Elementwise | Pool | Add | Reshape


@dataclass(frozen=True, eq=False)
class Layer:
    """A step, the values that it reads (0 is the input, n + 1 comes from layer n), and its output's shape."""

    step: Step
    inputs: tuple[int, ...]
    shape: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Network:
    input_shape: tuple[int, ...]
    layers: tuple[Layer, ...]
    encoding: Encoding
    decoding: Decoding
    approximations: tuple[Approximation, ...] = ()

    def consumers(self) -> list[list[int]]:
        """For each value, the indices of the layers that read it."""
        found: list[list[int]] = [[] for _ in range(len(self.layers) + 1)]
        for n, layer in enumerate(self.layers):
            for index in layer.inputs:
                found[index].append(n)
        return found


def reals(values: Any) -> Reals:
    return np.array(values, dtype=np.float64, ndmin=1)


def sign_steps(name: str, negative: Any, positive: Any) -> list[Elementwise]:
    """One value below zero, and another from zero up."""
    levels = Scale(name, reals(positive) - reals(negative), reals(positive))
    return [Quantize(name, reals(1), -1, 0, Rounding.FLOOR), levels]
