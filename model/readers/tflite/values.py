"""Where each TFLite tensor is in the graph. Reshapes and padding wait until a layer needs them."""

from dataclasses import dataclass

import numpy as np

from ...graph import GraphBuilder
from ...ops import Conv, Requantize, Reshape, Slide
from ...real.requantize import shortened
from ...tensor import Tensor
from .flatbuffer import Operand, Operator


@dataclass(frozen=True)
class Value:
    """A tensor of the graph, and the padding that a convolution may yet take over."""

    tensor: int
    padding: tuple[Slide, Slide] | None = None


class Values:
    def __init__(self, source: Operand, shape: tuple[int, ...]) -> None:
        self.graph = GraphBuilder(Tensor(shape, *source.limits, (source.scale,), source.zero_point))
        self.known = {source: Value(0)}

    def tensor(self, name: str, x: Operand, shape: tuple[int, ...] | None = None) -> int:
        """An operand's codes, with any padding applied."""
        value = self.known[x]
        tensor = value.tensor
        if value.padding:
            channels = self.graph.tensors[tensor].channels
            ones, bias = np.ones((1, 1, 1, channels), dtype=np.int64), np.zeros(channels, dtype=np.int64)
            copy = Conv(name, ones, bias, (x.scale,), *value.padding, channels, x.zero_point)
            tensor = self.graph.add(copy, tensor)
            self.known[x] = Value(tensor)
        return tensor if shape is None else self.reshaped(name, tensor, shape)

    def reshaped(self, name: str, tensor: int, shape: tuple[int, ...]) -> int:
        same = self.graph.tensors[tensor].shape == shape
        return tensor if same else self.graph.add(Reshape(name, shape), tensor)

    def channels(self, op: Operator, x: Operand) -> int:
        """The operand's codes, in any shape that has its channels last."""
        tensor = self.tensor(op.name, x)
        same = self.graph.tensors[tensor].channels == x.shape[-1]
        return tensor if same else self.reshaped(op.name, tensor, x.shape[1:] or x.shape)

    def emit(self, op: Requantize, tensor: int) -> int:
        return self.graph.add(shortened(op, self.graph.tensors[tensor]), tensor)

    def unpadded(self, name: str, x: Operand, shape: tuple[int, ...]) -> tuple[int, tuple[Slide, Slide]]:
        """Codes, and the padding that they still need to have `shape`."""
        value = self.known[x]
        inner = self.graph.tensors[value.tensor].shape
        if value.padding and shape == (*map(Slide.count, value.padding, inner), inner[-1]):
            return value.tensor, value.padding
        return self.tensor(name, x, shape), (Slide(), Slide())
