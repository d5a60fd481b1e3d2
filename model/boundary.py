"""The host's side of a graph: real arrays in the source model's layout, to and from integer codes."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .errors import SedgenError
from .ops import Rounding
from .tensor import Ints, Reals, Tensor

HostActivation = Literal["sigmoid", "softmax", "log_softmax", "tanh"]


def round_real(values: NDArray[Any], rounding: Rounding) -> Reals:
    real: Reals = np.asarray(values, dtype=np.float64)
    match rounding:
        case Rounding.FLOOR:
            return np.floor(real)
        case Rounding.HALF_UP:
            return np.floor(real + 0.5)
        case Rounding.HALF_EVEN:
            return np.rint(real)
        case Rounding.HALF_AWAY:
            return np.copysign(np.floor(np.abs(real) + 0.5), real)


def sigmoid(values: Reals) -> Reals:
    return np.exp(-np.logaddexp(0, -values))


@dataclass(frozen=True)
class Encoding:
    """How a real input becomes codes: divided by the scale, rounded and saturated.

    `shape` is the source model's, without the batch axis. `axes` transposes it to channels-last.
    `zero` is for a model that adds its zero point, which may be a fraction, before it rounds.
    """

    shape: tuple[int, ...]
    axes: tuple[int, ...] | None = None
    rounding: Rounding = Rounding.HALF_EVEN
    zero: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "rounding", Rounding(self.rounding))

    def encode(self, values: NDArray[Any], tensor: Tensor) -> Ints:
        """The codes for a batch in the source's layout."""
        return self.quantize(self.arrange(values).reshape(-1, *tensor.shape), tensor)

    def quantize(self, values: NDArray[Any], tensor: Tensor) -> Ints:
        """The codes for values of any shape, channels last."""
        scale = np.array(tensor.scale)
        with np.errstate(over="ignore"):
            # The source works in float32, which decides the values near a tie.
            if tensor.bits <= 24 and (scale.astype(np.float32) == scale).all():
                values, scale = values.astype(np.float32), scale.astype(np.float32)
            steps = values / scale
        if self.zero is None:
            codes = round_real(steps, self.rounding) + tensor.zero_point
        else:
            codes = round_real(steps + self.zero, self.rounding)
        return np.clip(codes, tensor.low, tensor.high).astype(np.int64)

    def arrange(self, values: NDArray[Any]) -> NDArray[Any]:
        """A checked batch, channels last."""
        values = np.asarray(values)
        if values.dtype.kind not in "fiub":
            raise SedgenError(f"the input holds {values.dtype} values, where real numbers are needed")
        if values.shape == self.shape:
            values = values[None]
        if values.shape[1:] != self.shape or len(values) == 0:
            wanted = ", ".join(map(str, self.shape))
            raise SedgenError(f"the input has shape {values.shape}, but the model takes (batch, {wanted})")
        if not np.isfinite(values).all():
            where = tuple(np.argwhere(~np.isfinite(values))[0].tolist())
            raise SedgenError(
                f"the input holds {values[where]} at index {where}; NaN and infinity have no code"
            )
        if self.axes is not None:
            values = values.transpose(0, *(axis + 1 for axis in self.axes))
        return values


@dataclass(frozen=True)
class Decoding:
    """How output codes become the source model's output.

    `axes` transposes the graph's output tensor, which is then reshaped to the source's `shape`.
    `activation` is a last, unquantized one, which stays off the core.
    """

    shape: tuple[int, ...]
    axes: tuple[int, ...] | None = None
    activation: HostActivation | None = None

    def decode(self, codes: Ints, tensor: Tensor) -> Reals:
        return self.finish(tensor.real(codes))

    def finish(self, values: Reals) -> Reals:
        """The source's output, from the real values of the graph's."""
        if self.axes is not None:
            values = values.transpose(0, *(axis + 1 for axis in self.axes))
        values = values.reshape(-1, *self.shape)
        match self.activation:
            case None:
                return values
            case "sigmoid":
                return sigmoid(values)
            case "tanh":
                return np.tanh(values)
        logs = values - np.logaddexp.reduce(values, axis=-1, keepdims=True)
        return logs if self.activation == "log_softmax" else np.exp(logs)


def check_boundary(side: Encoding | Decoding, tensor: Tensor) -> None:
    if math.prod(side.shape) != tensor.size:
        raise SedgenError(f"the model's shape {side.shape} does not match its tensor's {tensor.shape}")
