"""TFLite's operators as the integer graph. They are in integers already, so nothing is lowered."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tflite

from ...boundary import Decoding, Encoding, HostActivation, round_real, sigmoid
from ...errors import LayerError, SedgenError
from ...graph import Graph, GraphBuilder
from ...ops import Add, Conv, Lookup, Pool, Requantize, Reshape, Rounding, Slide
from ...real.builder import padded_by
from ...real.network import reals
from ...real.requantize import shortened
from ...tensor import Ints, Tensor
from .arithmetic import rescale, round_once, split_multiplier
from .dilation import with_dilations
from .flatbuffer import Operand, Operator, names_of, parse

_BOUNDS = {"NONE": (-math.inf, math.inf), "RELU": (0, math.inf), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1)}
# The inputs of an addition gain this many bits before they are brought to one scale.
_ADD_SHIFT = 20
_UNCLIPPED = 1 << 31
_SHAPE_ARITHMETIC = ("SHAPE", "STRIDED_SLICE", "PACK", "GATHER", "REDUCE_PROD", "CONCATENATION")


@dataclass(frozen=True)
class _Value:
    """A tensor of the graph, and the padding that a convolution may yet take over."""

    tensor: int
    padding: tuple[Slide, Slide] | None = None


def read_tflite(data: bytes) -> Graph:
    source, operators, result = parse(data)
    operators = with_dilations(operators)
    encoding = Encoding(source.shape[1:] or source.shape)
    if len(source.shape) > 1 and source.shape[0] != 1:
        raise SedgenError(f"the model's input has shape {source.shape}; convert it with a batch of 1")
    first = next((op for op in operators if source in op.inputs and op.kind != "SHAPE"), None)
    if first and first.kind == "QUANTIZE" and source.type == "FLOAT32":
        operators.remove(first)
        source, encoding = first.output, replace(encoding, rounding=Rounding.HALF_AWAY)
    name = first.name if first else source.name
    try:
        reader = _Reader(source, encoding.shape)
        for op in operators:
            name = op.name
            reader.read(op)
        return reader.finish(name, result, encoding)
    except ValueError as error:
        raise LayerError(name, str(error)) from None


class _Reader:
    def __init__(self, source: Operand, shape: tuple[int, ...]) -> None:
        self.graph = GraphBuilder(Tensor(shape, *source.limits, (source.scale,), source.zero_point))
        self.values = {source: _Value(0)}
        # What the host finishes: the logits, and their activation.
        self.endings: dict[Operand, tuple[Operand, HostActivation | None]] = {}
        self.readers: dict[str, Callable[[Operator], int | _Value]] = {
            "FULLY_CONNECTED": self._dense,
            "PAD": self._pad,
            "MUL": self._multiply,
            "LEAKY_RELU": self._leaky_relu,
            **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D"), self._convolution),
            **dict.fromkeys(("MAX_POOL_2D", "AVERAGE_POOL_2D"), self._pool),
            **dict.fromkeys(("MEAN", "REDUCE_MAX"), self._reduce),
            **dict.fromkeys(("ADD", "SUB"), self._add),
            **dict.fromkeys(("QUANTIZE", "RELU", "RELU6", "RELU_N1_TO_1"), self._requantize),
            **dict.fromkeys(("LOGISTIC", "TANH"), self._table),
            **dict.fromkeys(("RESHAPE", "SQUEEZE", "EXPAND_DIMS"), lambda op: self.values[op.input()]),
        }

    def read(self, op: Operator) -> None:
        # Arithmetic on shapes is of no use, since every shape is recorded.
        if op.kind in _SHAPE_ARITHMETIC and op.output.type == "INT32":
            return
        if op.kind in ("SOFTMAX", "DEQUANTIZE") or op.input() in self.endings:
            self._end(op)
        elif op.kind in self.readers:
            for operand in (op.input(), op.output):
                _ = operand.limits
            value = self.readers[op.kind](op)
            self.values[op.output] = value if isinstance(value, _Value) else _Value(value)
        else:
            raise ValueError(f"{op.kind} is not supported; replace it with layers from docs/models.md")

    def _end(self, op: Operator) -> None:
        logits, activation = self.endings.get(op.input(), (op.input(), None))
        if op.kind == "SOFTMAX" and activation is None and op.options.Beta() == 1:
            activation = "softmax"
        elif op.kind not in ("QUANTIZE", "DEQUANTIZE", "RESHAPE") or op.output.shape[-1] != logits.shape[-1]:
            raise ValueError(
                f"{op.kind} here cannot run in integers; a softmax must be last, and all else in int8"
            )
        self.endings[op.output] = logits, activation

    def finish(self, name: str, result: Operand, encoding: Encoding) -> Graph:
        logits, activation = self.endings.get(result, (result, None))
        shape = result.shape[1:] if result.shape[0] == 1 and len(result.shape) > 1 else result.shape
        tensor = self._tensor(name, logits)
        found = self.graph.tensors[tensor]
        if (found.scale, found.zero_point) != ((logits.scale,), logits.zero_point):
            same = _format(name, logits)
            tensor = self.graph.add(replace(same, offset=same.offset - logits.zero_point), tensor)
        self._reshaped(name, tensor, shape)
        return self.graph.finish(encoding, Decoding(shape, None, activation))

    def _tensor(self, name: str, x: Operand, shape: tuple[int, ...] | None = None) -> int:
        """An operand's codes, with any padding applied."""
        value = self.values[x]
        tensor = value.tensor
        if value.padding:
            channels = self.graph.tensors[tensor].channels
            ones, bias = np.ones((1, 1, 1, channels), dtype=np.int64), np.zeros(channels, dtype=np.int64)
            copy = Conv(name, ones, bias, (x.scale,), *value.padding, channels, x.zero_point)
            tensor = self.graph.add(copy, tensor)
            self.values[x] = _Value(tensor)
        return tensor if shape is None else self._reshaped(name, tensor, shape)

    def _reshaped(self, name: str, tensor: int, shape: tuple[int, ...]) -> int:
        same = self.graph.tensors[tensor].shape == shape
        return tensor if same else self.graph.add(Reshape(name, shape), tensor)

    def _channels(self, op: Operator, x: Operand) -> int:
        """The operand's codes, in any shape that has its channels last."""
        tensor = self._tensor(op.name, x)
        same = self.graph.tensors[tensor].channels == x.shape[-1]
        return tensor if same else self._reshaped(op.name, tensor, x.shape[1:] or x.shape)

    def _emit(self, op: Requantize, tensor: int) -> int:
        return self.graph.add(shortened(op, self.graph.tensors[tensor]), tensor)

    def _pad(self, op: Operator) -> _Value:
        x, widths = op.input(), op.input(1).constant
        if len(widths) not in (3, 4) or widths[0].any() or widths[-1].any():
            raise ValueError("only the rows and columns can be padded")
        slides = [Slide(before=before, after=after) for before, after in widths[1:-1]]
        rows, columns = slides[0], slides[1] if len(slides) == 2 else Slide()
        shape = x.shape[1], math.prod(x.shape[2:-1]), x.shape[-1]
        tensor, earlier = self._unpadded(op.name, x, shape)
        return _Value(tensor, (padded_by(rows, earlier[0]), padded_by(columns, earlier[1])))

    def _unpadded(self, name: str, x: Operand, shape: tuple[int, ...]) -> tuple[int, tuple[Slide, Slide]]:
        """Codes, and the padding that they still need to have `shape`."""
        value = self.values[x]
        inner = self.graph.tensors[value.tensor].shape
        if value.padding and shape == (*map(Slide.count, value.padding, inner), inner[-1]):
            return value.tensor, value.padding
        return self._tensor(name, x, shape), (Slide(), Slide())

    def _convolution(self, op: Operator) -> int:
        x, options, codes = op.input(), op.options, _weights(op.input(1))
        codes = codes.transpose(1, 2, 3, 0) if op.kind == "CONV_2D" else codes[0, :, :, None]
        dilations = op.dilations or (options.DilationHFactor(), options.DilationWFactor())
        shape, slides, swapped = _window(op, codes.shape[:2], dilations)
        codes = codes.swapaxes(0, 1) if swapped else codes
        tensor, padding = self._unpadded(op.name, x, shape)
        slides = list(map(padded_by, slides, padding))
        sums, scales = self._sums(op, tensor, codes, slides, x.shape[-1] // codes.shape[2])
        return self._emit(rescale(_fused(op), split_multiplier(scales / op.output.scale)), sums)

    def _dense(self, op: Operator) -> int:
        x, codes = op.input(), _weights(op.input(1)).T[None, None]
        if op.options.WeightsFormat():
            raise ValueError("its weights are shuffled; convert the model without that option")
        # The recorded shape is wrong where it depends on the batch.
        tensor = self._tensor(op.name, x)
        pixels = self.graph.tensors[tensor].size // codes.shape[2]
        rows = math.gcd(self.graph.tensors[tensor].shape[0], pixels)
        tensor = self._reshaped(op.name, tensor, (rows, pixels // rows, codes.shape[2]))
        sums, scales = self._sums(op, tensor, codes, [Slide(), Slide()], 1)
        # This reference kernel alone rescales in double precision.
        once = round_once(
            _fused(op), self.graph.tensors[sums], scales / op.output.scale, op.output.zero_point
        )
        return self.graph.add(once, sums)

    def _sums(
        self, op: Operator, tensor: int, codes: Ints, slides: list[Slide], groups: int
    ) -> tuple[int, Any]:
        x, given = op.input(), op.inputs[2] if len(op.inputs) > 2 else None
        bias = (0 if given is None else given.constant.astype(np.int64)) - x.zero_point * codes.sum((0, 1, 2))
        scales = x.scale * op.input(1).scales
        conv = Conv(op.name, codes, bias, tuple(scales), slides[0], slides[1], groups, x.zero_point)
        return self.graph.add(conv, tensor), scales

    def _pool(self, op: Operator) -> int:
        shape, slides, _ = _window(op, (op.options.FilterHeight(), op.options.FilterWidth()), (1, 1))
        pool = Pool(op.name, "max" if op.kind == "MAX_POOL_2D" else "mean", *slides)
        tensor, output = self._tensor(op.name, op.input(), shape), _fused(op)
        divisor = 1 if pool.kind == "max" else pool.divisor(self.graph.tensors[tensor])
        tensor = self.graph.add(pool, tensor)
        pooled = self.graph.tensors[tensor]
        if divisor == 1 and output.low <= pooled.low and pooled.high <= output.high:
            return tensor
        # The codes are averaged as they are, zero point and all.
        return self.graph.add(round_once(output, pooled, 1 / divisor, 0), tensor)

    def _reduce(self, op: Operator) -> int:
        x = op.input()
        axes = set((op.input(1).constant.ravel() % len(x.shape)).tolist())
        if len(x.shape) not in (3, 4) or not axes <= set(range(1, len(x.shape) - 1)):
            raise ValueError("it must reduce over rows or columns, not over the batch or the channels")
        shape = (x.shape[1], math.prod(x.shape[2:-1]), x.shape[-1])
        rows, columns = (
            Slide(n, n) if axis in axes else Slide() for axis, n in zip((1, 2), shape, strict=False)
        )
        pool = Pool(op.name, "mean" if op.kind == "MEAN" else "max", rows, columns)
        tensor = self.graph.add(pool, self._tensor(op.name, x, shape))
        if pool.kind == "max":
            return tensor
        count = rows.size * columns.size
        multiplier, exponent = split_multiplier(x.scale / op.output.scale)
        shift = np.minimum(count.bit_length() - 1, 31 + exponent)
        split = (multiplier << shift) // count, exponent - shift
        return self._emit(rescale(_format(op.name, op.output), split, x.zero_point * count), tensor)

    def _add(self, op: Operator) -> int:
        operands, signs = (op.input(), op.input(1)), (1, 1 if op.kind == "ADD" else -1)
        common = 2 * max(x.scale for x in operands)
        wide = replace(_format(op.name, op.output), low=-_UNCLIPPED, high=_UNCLIPPED, zero_point=0)
        wide = replace(wide, scale=(common / 2**_ADD_SHIFT,))
        tensors, constant = [], np.zeros(1, dtype=np.int64)
        for x, sign in zip(operands, signs, strict=True):
            widen = rescale(wide, split_multiplier(x.scale / common), x.zero_point, 1 << _ADD_SHIFT)
            if x.data is not None:
                constant = sign * widen.finish(_per_channel(op, x) * widen.multiplier + widen.offset)
                continue
            if x.shape != op.output.shape:
                raise ValueError(f"it adds shape {x.shape} to {op.output.shape}; the shapes must be equal")
            tensor = self._channels(op, x)
            if tensors:
                tensor = self._reshaped(op.name, tensor, self.graph.tensors[tensors[0]].shape)
            if sign < 0 or widen.guard:
                codes = np.arange(x.limits[0], x.limits[1] + 1)
                table = sign * widen.finish(codes * widen.multiplier + widen.offset)
                tensors.append(self.graph.add(Lookup(op.name, table, codes[0], wide.scale), tensor))
            else:
                tensors.append(self.graph.add(widen, tensor))
        total = self.graph.add(Add(op.name), *tensors) if len(tensors) == 2 else tensors[0]
        split = split_multiplier(wide.scale[0] / op.output.scale)
        return self._emit(rescale(_fused(op), split, -constant), total)

    def _multiply(self, op: Operator) -> int:
        x, factor = sorted((op.input(), op.input(1)), key=lambda operand: operand.data is not None)
        if factor.data is None:
            raise ValueError("a product of two feature maps is not supported; multiply by constants only")
        split = split_multiplier(np.float32(x.scale) * np.float32(factor.scale) / np.float32(op.output.scale))
        times = _per_channel(op, factor) - factor.zero_point
        return self._emit(rescale(_fused(op), split, x.zero_point, times), self._channels(op, x))

    def _requantize(self, op: Operator) -> int:
        x = op.input()
        output = _format(op.name, op.output, "NONE" if op.kind == "QUANTIZE" else op.kind)
        ratio = x.scale / op.output.scale
        split = split_multiplier(ratio if op.kind == "QUANTIZE" else np.float32(ratio))
        return self._emit(rescale(output, split, x.zero_point), self._tensor(op.name, x))

    def _leaky_relu(self, op: Operator) -> int:
        x, y = op.input(), op.output

        def line(codes: Ints, slope: float) -> Ints:
            ratio = np.float32(x.scale) * np.float32(slope) / np.float32(y.scale)
            step = rescale(_format(op.name, y), split_multiplier(ratio), x.zero_point)
            return step.finish(codes * step.multiplier + step.offset)

        return self._look_up(
            op, lambda c: np.where(c < x.zero_point, line(c, op.options.Alpha()), line(c, 1))
        )

    def _table(self, op: Operator) -> int:
        x, y, curve = op.input(), op.output, sigmoid if op.kind == "LOGISTIC" else np.tanh

        def table(codes: Ints) -> Ints:
            values = curve(reals(np.float32((codes - x.zero_point) * x.scale))).astype(np.float32)
            steps = round_real(values * np.float32(1 / y.scale), Rounding.HALF_AWAY)
            return np.clip(steps + y.zero_point, *y.limits).astype(np.int64)

        return self._look_up(op, table)

    def _look_up(self, op: Operator, function: Callable[[Ints], Ints]) -> int:
        low, high = op.input().limits
        lookup = Lookup(
            op.name, function(np.arange(low, high + 1)), low, (op.output.scale,), op.output.zero_point
        )
        return self.graph.add(lookup, self._tensor(op.name, op.input()))


def _weights(kernel: Operand) -> Ints:
    if kernel.type != "INT8" or kernel.zero_points.any():
        raise ValueError(f"its weights are {kernel.type.lower()}; convert the model to symmetric int8")
    return kernel.constant.astype(np.int64)


def _per_channel(op: Operator, x: Operand) -> Ints:
    if x.constant.size not in (1, op.output.shape[-1]) or x.constant.size != math.prod(x.shape[-1:]):
        raise ValueError(f"its constant of shape {x.shape} must have one value, or one for each channel")
    return x.constant.ravel().astype(np.int64)


def _window(op: Operator, sizes: Any, dilations: Any) -> tuple[tuple[int, ...], list[Slide], bool]:
    """The input's shape and the slides. A 1-D layer has one row, and is turned so that time comes first."""
    _, height, width, channels = op.input().shape
    slides = list(map(Slide, sizes, (op.options.StrideH(), op.options.StrideW()), dilations))
    if op.options.Padding() == tflite.Padding.SAME:
        slides = list(map(Slide.same, slides, (height, width)))
    if height == 1 < width and not slides[0].padded:
        return (width, height, channels), slides[::-1], True
    return (height, width, channels), slides, False


def _fused(op: Operator) -> Requantize:
    code = op.options.FusedActivationFunction() if op.options else 0
    return _format(op.name, op.output, names_of(tflite.ActivationFunctionType)[code])


def _format(name: str, y: Operand, activation: str = "NONE") -> Requantize:
    """A requantize that does nothing yet but clip to `y`'s codes."""
    if activation not in _BOUNDS:
        raise ValueError(f"its fused activation {activation} is not supported; make it a layer of its own")
    ends = round_real(np.float32(_BOUNDS[activation]) / np.float32(y.scale), Rounding.HALF_AWAY)
    low, high = np.clip(ends + y.zero_point, *y.limits)
    one = np.ones(1, dtype=np.int64)
    return Requantize(name, one, one * 0, one * 0, Rounding.FLOOR, low, high, (y.scale,), y.zero_point)
