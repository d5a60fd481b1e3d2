"""What each TFLite operator computes, as the interpreter's reference kernels do."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import tflite

from ...boundary import round_real, sigmoid
from ...ops import Add, Conv, Lookup, Pool, Requantize, Rounding, Slide
from ...real.builder import padded_by
from ...real.network import reals
from ...tensor import Ints
from ..registry import Registry
from .arithmetic import rescale, round_once, split_multiplier
from .flatbuffer import Operand, Operator, names_of
from .values import Value, Values

_BOUNDS = {"NONE": (-math.inf, math.inf), "RELU": (0, math.inf), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1)}
# The inputs of an addition gain this many bits before they are brought to one scale.
_ADD_SHIFT = 20
_UNCLIPPED = 1 << 31

OPERATORS: Registry[Callable[[Values, Operator], int | Value]] = Registry()


@OPERATORS.reads("RESHAPE", "SQUEEZE", "EXPAND_DIMS")
def _reshape(values: Values, op: Operator) -> Value:
    return values.known[op.input()]


@OPERATORS.reads("PAD")
def _pad(values: Values, op: Operator) -> Value:
    x, widths = op.input(), op.input(1).constant
    if len(widths) not in (3, 4) or widths[0].any() or widths[-1].any():
        raise ValueError("only the rows and columns can be padded")
    slides = [Slide(before=before, after=after) for before, after in widths[1:-1]]
    rows, columns = slides[0], slides[1] if len(slides) == 2 else Slide()
    shape = x.shape[1], math.prod(x.shape[2:-1]), x.shape[-1]
    tensor, earlier = values.unpadded(op.name, x, shape)
    return Value(tensor, (padded_by(rows, earlier[0]), padded_by(columns, earlier[1])))


@OPERATORS.reads("CONV_2D", "DEPTHWISE_CONV_2D")
def _convolution(values: Values, op: Operator) -> int:
    x, options, codes = op.input(), op.options, _weights(op.input(1))
    codes = codes.transpose(1, 2, 3, 0) if op.kind == "CONV_2D" else codes[0, :, :, None]
    dilations = op.dilations or (options.DilationHFactor(), options.DilationWFactor())
    shape, slides, swapped = _window(op, codes.shape[:2], dilations)
    codes = codes.swapaxes(0, 1) if swapped else codes
    tensor, padding = values.unpadded(op.name, x, shape)
    slides = list(map(padded_by, slides, padding))
    sums, scales = _sums(values, op, tensor, codes, slides, x.shape[-1] // codes.shape[2])
    return values.emit(rescale(_fused(op), split_multiplier(scales / op.output.scale)), sums)


@OPERATORS.reads("FULLY_CONNECTED")
def _dense(values: Values, op: Operator) -> int:
    x, codes = op.input(), _weights(op.input(1)).T[None, None]
    if op.options.WeightsFormat():
        raise ValueError("its weights are shuffled; convert the model without that option")
    # The recorded shape is wrong where it depends on the batch.
    tensor = values.tensor(op.name, x)
    pixels = values.graph.tensors[tensor].size // codes.shape[2]
    rows = math.gcd(values.graph.tensors[tensor].shape[0], pixels)
    tensor = values.reshaped(op.name, tensor, (rows, pixels // rows, codes.shape[2]))
    sums, scales = _sums(values, op, tensor, codes, [Slide(), Slide()], 1)
    # This reference kernel alone rescales in double precision.
    once = round_once(_fused(op), values.graph.tensors[sums], scales / op.output.scale, op.output.zero_point)
    return values.graph.add(once, sums)


def _sums(
    values: Values, op: Operator, tensor: int, codes: Ints, slides: list[Slide], groups: int
) -> tuple[int, Any]:
    x, given = op.input(), op.inputs[2] if len(op.inputs) > 2 else None
    bias = (0 if given is None else given.constant.astype(np.int64)) - x.zero_point * codes.sum((0, 1, 2))
    scales = x.scale * op.input(1).scales
    conv = Conv(op.name, codes, bias, tuple(scales), slides[0], slides[1], groups, x.zero_point)
    return values.graph.add(conv, tensor), scales


@OPERATORS.reads("MAX_POOL_2D", "AVERAGE_POOL_2D")
def _pool(values: Values, op: Operator) -> int:
    shape, slides, _ = _window(op, (op.options.FilterHeight(), op.options.FilterWidth()), (1, 1))
    pool = Pool(op.name, "max" if op.kind == "MAX_POOL_2D" else "mean", *slides)
    tensor, output = values.tensor(op.name, op.input(), shape), _fused(op)
    divisor = 1 if pool.kind == "max" else pool.divisor(values.graph.tensors[tensor])
    tensor = values.graph.add(pool, tensor)
    pooled = values.graph.tensors[tensor]
    if divisor == 1 and output.low <= pooled.low and pooled.high <= output.high:
        return tensor
    # The codes are averaged as they are, zero point and all.
    return values.graph.add(round_once(output, pooled, 1 / divisor, 0), tensor)


@OPERATORS.reads("MEAN", "REDUCE_MAX")
def _reduce(values: Values, op: Operator) -> int:
    x = op.input()
    axes = set((op.input(1).constant.ravel() % len(x.shape)).tolist())
    if len(x.shape) not in (3, 4) or not axes <= set(range(1, len(x.shape) - 1)):
        raise ValueError("it must reduce over rows or columns, not over the batch or the channels")
    shape = (x.shape[1], math.prod(x.shape[2:-1]), x.shape[-1])
    rows, columns = (Slide(n, n) if axis in axes else Slide() for axis, n in zip((1, 2), shape, strict=False))
    pool = Pool(op.name, "mean" if op.kind == "MEAN" else "max", rows, columns)
    tensor = values.graph.add(pool, values.tensor(op.name, x, shape))
    if pool.kind == "max":
        return tensor
    count = rows.size * columns.size
    multiplier, exponent = split_multiplier(x.scale / op.output.scale)
    shift = np.minimum(count.bit_length() - 1, 31 + exponent)
    split = (multiplier << shift) // count, exponent - shift
    return values.emit(rescale(format_of(op.name, op.output), split, x.zero_point * count), tensor)


@OPERATORS.reads("ADD", "SUB")
def _add(values: Values, op: Operator) -> int:
    operands, signs = (op.input(), op.input(1)), (1, 1 if op.kind == "ADD" else -1)
    common = 2 * max(x.scale for x in operands)
    wide = replace(format_of(op.name, op.output), low=-_UNCLIPPED, high=_UNCLIPPED, zero_point=0)
    wide = replace(wide, scale=(common / 2**_ADD_SHIFT,))
    tensors: list[int] = []
    constant = np.zeros(1, dtype=np.int64)
    for x, sign in zip(operands, signs, strict=True):
        widen = rescale(wide, split_multiplier(x.scale / common), x.zero_point, 1 << _ADD_SHIFT)
        if x.data is not None:
            constant = sign * widen.finish(_per_channel(op, x) * widen.multiplier + widen.offset)
            continue
        if x.shape != op.output.shape:
            raise ValueError(f"it adds shape {x.shape} to {op.output.shape}; the shapes must be equal")
        tensor = values.channels(op, x)
        if tensors:
            tensor = values.reshaped(op.name, tensor, values.graph.tensors[tensors[0]].shape)
        if sign < 0 or widen.guard:
            codes = np.arange(x.limits[0], x.limits[1] + 1)
            table = sign * widen.finish(codes * widen.multiplier + widen.offset)
            tensors.append(values.graph.add(Lookup(op.name, table, codes[0], wide.scale), tensor))
        else:
            tensors.append(values.graph.add(widen, tensor))
    total = values.graph.add(Add(op.name), *tensors) if len(tensors) == 2 else tensors[0]
    split = split_multiplier(wide.scale[0] / op.output.scale)
    return values.emit(rescale(_fused(op), split, -constant), total)


@OPERATORS.reads("MUL")
def _multiply(values: Values, op: Operator) -> int:
    x, factor = sorted((op.input(), op.input(1)), key=lambda operand: operand.data is not None)
    if factor.data is None:
        raise ValueError("a product of two feature maps is not supported; multiply by constants only")
    split = split_multiplier(np.float32(x.scale) * np.float32(factor.scale) / np.float32(op.output.scale))
    times = _per_channel(op, factor) - factor.zero_point
    return values.emit(rescale(_fused(op), split, x.zero_point, times), values.channels(op, x))


@OPERATORS.reads("QUANTIZE", "RELU", "RELU6", "RELU_N1_TO_1")
def _requantize(values: Values, op: Operator) -> int:
    x = op.input()
    output = format_of(op.name, op.output, "NONE" if op.kind == "QUANTIZE" else op.kind)
    ratio = x.scale / op.output.scale
    split = split_multiplier(ratio if op.kind == "QUANTIZE" else np.float32(ratio))
    return values.emit(rescale(output, split, x.zero_point), values.tensor(op.name, x))


@OPERATORS.reads("LEAKY_RELU")
def _leaky_relu(values: Values, op: Operator) -> int:
    x, y = op.input(), op.output

    def line(codes: Ints, slope: float) -> Ints:
        ratio = np.float32(x.scale) * np.float32(slope) / np.float32(y.scale)
        step = rescale(format_of(op.name, y), split_multiplier(ratio), x.zero_point)
        return step.finish(codes * step.multiplier + step.offset)

    return _look_up(values, op, lambda c: np.where(c < x.zero_point, line(c, op.options.Alpha()), line(c, 1)))


@OPERATORS.reads("LOGISTIC", "TANH")
def _table(values: Values, op: Operator) -> int:
    x, y, curve = op.input(), op.output, sigmoid if op.kind == "LOGISTIC" else np.tanh

    def table(codes: Ints) -> Ints:
        real = curve(reals(np.float32((codes - x.zero_point) * x.scale))).astype(np.float32)
        steps = round_real(real * np.float32(1 / y.scale), Rounding.HALF_AWAY)
        return np.clip(steps + y.zero_point, *y.limits).astype(np.int64)

    return _look_up(values, op, table)


def _look_up(values: Values, op: Operator, function: Callable[[Ints], Ints]) -> int:
    low, high = op.input().limits
    lookup = Lookup(
        op.name, function(np.arange(low, high + 1)), low, (op.output.scale,), op.output.zero_point
    )
    return values.graph.add(lookup, values.tensor(op.name, op.input()))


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
    return format_of(op.name, op.output, names_of(tflite.ActivationFunctionType)[code])


def format_of(name: str, y: Operand, activation: str = "NONE") -> Requantize:
    """A requantize that does nothing yet but clip to `y`'s codes."""
    if activation not in _BOUNDS:
        raise ValueError(f"its fused activation {activation} is not supported; make it a layer of its own")
    ends = round_real(np.array(_BOUNDS[activation], np.float32) / np.float32(y.scale), Rounding.HALF_AWAY)
    low, high = np.clip(ends + y.zero_point, *y.limits)
    one = np.ones(1, dtype=np.int64)
    return Requantize(name, one, one * 0, one * 0, Rounding.FLOOR, low, high, (y.scale,), y.zero_point)
