"""The host's side of a graph: real arrays in the source model's layout, to and from integer codes."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .errors import SedgenError
from .tensor import Ints, Reals, Tensor


@dataclass(frozen=True)
class Encoding:
    """How a real input becomes codes: rounded half to even, and saturated.

    `shape` is the source model's, without the batch axis. `axes` transposes it to channels-last.
    """

    shape: tuple[int, ...]
    axes: tuple[int, ...] | None = None

    def encode(self, values: NDArray[Any], tensor: Tensor) -> Ints:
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
        return quantize(values.reshape(-1, *tensor.shape), tensor)


def quantize(values: NDArray[Any], tensor: Tensor) -> Ints:
    """The codes of `tensor` nearest to `values`."""
    codes = np.rint(values / np.array(tensor.scale)) + tensor.zero_point
    return np.clip(codes, tensor.low, tensor.high).astype(np.int64)


@dataclass(frozen=True)
class Decoding:
    """How output codes become the source model's output.

    `axes` transposes the graph's output tensor, which is then reshaped to the source's `shape`.
    `activation` is a last, unquantized one, which stays off the core.
    """

    shape: tuple[int, ...]
    axes: tuple[int, ...] | None = None
    activation: Literal["sigmoid", "softmax"] | None = None

    def decode(self, codes: Ints, tensor: Tensor) -> Reals:
        values = tensor.real(codes)
        if self.axes is not None:
            values = values.transpose(0, *(axis + 1 for axis in self.axes))
        values = values.reshape(-1, *self.shape)
        if self.activation == "sigmoid":
            values = np.exp(-np.logaddexp(0, -values))
        elif self.activation == "softmax":
            values = np.exp(values - values.max(axis=-1, keepdims=True))
            values /= values.sum(axis=-1, keepdims=True)
        return values


def check_boundary(side: Encoding | Decoding, tensor: Tensor) -> None:
    if math.prod(side.shape) != tensor.size:
        raise SedgenError(f"the model's shape {side.shape} does not match its tensor's {tensor.shape}")
