"""What each ONNX operator means, on feature maps and on the constants that exporters leave unfolded."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from ...graph import MAX_TENSOR_VALUES
from ...ops import Slide
from ...real.builder import OrderError, Signal
from ...real.network import Clip, Curve, Leak, Scale, Weights, reals
from ..curves import CURVES, elu
from ..registry import Registry
from .node import Ending, Node, Operand
from .quantizers import bipolar_quant, quant, trunc

OPERATORS: Registry[Callable[[Node], Operand | Ending]] = Registry(
    Quant=quant, IntQuant=quant, BipolarQuant=bipolar_quant, Trunc=trunc
)

_ARITHMETIC: dict[str, Any] = {
    **{"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide},
    **{"Pow": np.power, "Sqrt": np.sqrt, "Reciprocal": np.reciprocal, "Neg": np.negative},
}
_CURVES = {"Sigmoid": "sigmoid", "Tanh": "tanh", "HardSwish": "hard_swish", "Softplus": "softplus"}


def _shape(x: Operand) -> tuple[int, ...]:
    return x.values.shape if isinstance(x, Weights) else x.shape


def _arranged(x: Operand, arrange: Callable[[NDArray[Any]], NDArray[Any]]) -> Operand:
    if isinstance(x, Signal):
        return Signal(x.value, arrange(x.places))
    return x.arranged(arrange) if isinstance(x, Weights) else arrange(x)


def _check_count(shape: Any) -> None:
    if math.prod(map(int, shape)) > MAX_TENSOR_VALUES:
        raise ValueError(f"its output of shape {tuple(shape)} has more than {MAX_TENSOR_VALUES:,} values")


@OPERATORS.reads("Constant")
def _constant(node: Node) -> Operand:
    (key,) = node.attributes
    value = node.attribute(key)
    if isinstance(value, TensorProto):
        return np.asarray(numpy_helper.to_array(value))
    return np.array(value, dtype=np.int64 if "int" in key else np.float32)


@OPERATORS.reads("ConstantOfShape")
def _constant_of_shape(node: Node) -> Operand:
    _check_count(node.constant(0))
    value = node.attribute("value")
    return np.full(node.constant(0), np.float32(0) if value is None else numpy_helper.to_array(value).flat[0])


@OPERATORS.reads("Shape")
def _shape_of(node: Node) -> Operand:
    return np.array(
        _shape(node.operand())[node.attribute("start", 0) : node.attribute("end")], dtype=np.int64
    )


@OPERATORS.reads("Gather")
def _gather(node: Node) -> Operand:
    values, indices, axis = node.constant(0), node.constant(1), node.attribute("axis", 0)
    _check_count([values.size // values.shape[axis], indices.size])
    return np.asarray(np.take(values, indices, axis))


@OPERATORS.reads("Concat")
def _concatenate(node: Node) -> Operand:
    parts = [node.constant(n) for n in range(len(node.operands))]
    _check_count([sum(part.size for part in parts)])
    return np.concatenate(parts, node.attribute("axis"))


@OPERATORS.reads("Slice")
def _slice(node: Node) -> Operand:
    values, starts, ends = node.constant(0), node.setting(1, "starts"), node.setting(2, "ends")
    axes, steps = node.setting(3, "axes", range(len(starts))), node.setting(4, "steps", [1] * len(starts))
    index = [slice(None)] * values.ndim
    for axis, *bounds in zip(axes, starts, ends, steps, strict=True):
        index[axis] = slice(*bounds)
    return values[tuple(index)]


@OPERATORS.reads("Cast")
def _cast(node: Node) -> Operand:
    node.attribute("saturate")
    to = node.attribute("to")
    if to in (TensorProto.FLOAT, TensorProto.DOUBLE) and not isinstance(node.operand(), np.ndarray):
        return node.operand()
    return node.constant(0).astype(helper.tensor_dtype_to_np_dtype(to))


@OPERATORS.reads("Identity", "Dropout")
def _identity(node: Node) -> Operand:
    node.attribute("ratio")
    node.attribute("seed")
    if node.has(2) and node.constant(2).any():
        raise ValueError("it is in training mode; export the model after eval()")
    return node.operand()


@OPERATORS.reads("Reshape")
def _reshape(node: Node) -> Operand:
    node.attribute("allowzero")
    shape = [length or _shape(node.operand())[n] for n, length in enumerate(node.setting(1, "shape"))]
    return _arranged(node.operand(), lambda x: x.reshape(shape))


@OPERATORS.reads("Flatten")
def _flatten(node: Node) -> Operand:
    axis = node.attribute("axis", 1)
    return _arranged(node.operand(), lambda x: x.reshape(math.prod(x.shape[:axis]), -1))


@OPERATORS.reads("Transpose")
def _transpose(node: Node) -> Operand:
    axes = node.attribute("perm")
    return _arranged(node.operand(), lambda x: x.transpose(axes))


@OPERATORS.reads("Squeeze", "Unsqueeze")
def _squeeze(node: Node) -> Operand:
    given = node.setting(1, "axes")
    axes: Any = None if given is None else tuple(np.ravel(given))
    return _arranged(
        node.operand(), lambda x: x.squeeze(axes) if node.kind == "Squeeze" else np.expand_dims(x, axes)
    )


@OPERATORS.reads(*_ARITHMETIC)
def _arithmetic(node: Node) -> Operand:
    signals = [n for n, operand in enumerate(node.operands) if isinstance(operand, Signal)]
    if not signals:
        return _constant_arithmetic(node)
    x, name = node.signal(signals[0]), node.name
    negate = Scale(name, reals(-1), reals(0))
    if node.kind == "Neg":
        return node.apply(negate)
    if len(signals) == 2 and node.kind in ("Add", "Sub"):
        other = node.signal(1)
        return node.builder.add(
            name, x, other if node.kind == "Add" else node.builder.elementwise(other, negate)
        )
    if (
        len(signals) == 2
        or node.kind not in ("Add", "Sub", "Mul", "Div")
        or (node.kind, signals) == ("Div", [1])
    ):
        raise ValueError(f"{node.kind} is supported only with a constant, as a gain or an offset")
    constant, one, zero = reals(node.constant(1 - signals[0])), reals(1), reals(0)
    with np.errstate(divide="ignore"):
        gain, offset = {
            "Add": (one, constant),
            "Sub": (-one, constant) if signals[0] else (one, -constant),
            "Mul": (constant, zero),
            "Div": (1 / constant, zero),
        }[node.kind]
    return node.builder.elementwise(x, Scale(name, gain, offset))


def _constant_arithmetic(node: Node) -> Operand:
    values = [node.constant(n) for n in range(len(node.operands))]
    _check_count(np.broadcast_shapes(*(value.shape for value in values)))
    operation = _ARITHMETIC[node.kind]
    with np.errstate(all="ignore"):
        # Quantized weights stay quantized under a gain.
        for n in {"Mul": (0, 1), "Div": (0,)}.get(node.kind, ()):
            scaled = node.operand(n)
            if isinstance(scaled, Weights) and scaled.steps is not None:
                return Weights(
                    operation(scaled.values, values[1 - n]), abs(operation(scaled.steps, values[1 - n]))
                )
        return np.asarray(operation(*values)).astype(values[0].dtype)


@OPERATORS.reads("MatMul", "Gemm")
def _product(node: Node) -> Signal:
    if not isinstance(node.operand(0), Signal) or node.attribute("transA", 0):
        raise ValueError("the feature map must be the left factor, untransposed, and the weights the right")
    kernel, gain = node.weights(1), node.attribute("alpha", 1.0)
    if node.attribute("transB", 0):
        kernel = kernel.arranged(np.transpose)
    kernel = Weights(kernel.values * gain, None if kernel.steps is None else kernel.steps * abs(gain))
    bias = node.attribute("beta", 1.0) * (node.weights(2).values.ravel() if node.has(2) else 0.0)
    return node.builder.dense(node.name, node.signal(), kernel, bias)


def _image(node: Node) -> Signal:
    x = node.signal()
    if x.shape[0] != 1:
        raise ValueError(
            f"its input {x.shape} has other values on the batch axis; keep that axis for the batch"
        )
    return x.reshape(x.shape[1:]).move_axis(0, -1)


def _batched(y: Signal) -> Signal:
    y = y.move_axis(-1, 0)
    return y.reshape((1, *y.shape))


def _slides(node: Node, x: Signal, sizes: Any) -> list[Slide]:
    rank, mode = len(sizes), node.attribute("auto_pad", "NOTSET")
    pads, ones = node.attribute("pads", [0] * 2 * rank), [1] * rank
    spacing = node.attribute("strides", ones), node.attribute("dilations", ones)
    slides = list(map(Slide, sizes, *spacing, pads[:rank], pads[rank:]))
    if mode.startswith("SAME"):
        slides = list(map(Slide.same, slides, x.shape))
    return [replace(s, before=s.after, after=s.before) for s in slides] if mode == "SAME_LOWER" else slides


@OPERATORS.reads("Conv")
def _convolution(node: Node) -> Signal:
    x, kernel = _image(node), node.weights(1).arranged(lambda w: np.moveaxis(w, (0, 1), (-1, -2)))
    slides = _slides(node, x, node.attribute("kernel_shape", kernel.values.shape[:-2]))
    bias = node.weights(2).values if node.has(2) else 0.0
    return _batched(node.builder.convolve(node.name, x, kernel, bias, slides, node.attribute("group", 1)))


@OPERATORS.reads("MaxPool", "AveragePool")
def _pool(node: Node) -> Signal:
    x = _image(node)
    slides = _slides(node, x, node.attribute("kernel_shape"))
    node.attribute("storage_order")
    # With ceil_mode a last window may overhang, if it starts on a value.
    overhangs = [0] * len(slides)
    if node.attribute("ceil_mode", 0):
        for n, (slide, length) in enumerate(zip(slides, x.shape, strict=False)):
            if slide.count(length) * slide.stride < length + slide.before:
                overhangs[n] = -(length + slide.before + slide.after - slide.extent) % slide.stride
    if node.attribute("count_include_pad", 0) and any(slide.padded for slide in slides):
        x = node.builder.pad(node.name, x, [(slide.before, slide.after) for slide in slides])
        slides = [replace(slide, before=0, after=0) for slide in slides]
    slides = [replace(slide, after=slide.after + more) for slide, more in zip(slides, overhangs, strict=True)]
    return _batched(node.builder.pool(node.name, x, "max" if node.kind == "MaxPool" else "mean", slides))


@OPERATORS.reads("GlobalMaxPool", "GlobalAveragePool", "ReduceMax", "ReduceMean")
def _reduce(node: Node) -> Signal:
    x = node.signal()
    rank = len(x.shape)
    given = range(2, rank) if node.kind.startswith("Global") else node.setting(1, "axes") or range(rank)
    axes = {axis % rank for axis in given}
    node.attribute("noop_with_empty_axes")
    kept = [axis for axis in range(1, rank) if axis not in axes]
    if 0 in axes or not kept or x.shape[0] != 1:
        raise ValueError("it must keep the batch and the channels, and reduce over rows or columns")
    # The channels are the kept axis along which the stream moves fastest.
    channel = min(kept, key=lambda axis: np.moveaxis(x.places, axis, -1).flat[min(x.shape[axis] - 1, 1)])
    image = x.move_axis(channel, -1)
    slides = [
        Slide(n, n) if axis in axes else Slide() for axis, n in enumerate(x.shape) if axis not in (0, channel)
    ]
    y = node.builder.pool(
        node.name, image.reshape(image.shape[1:]), "max" if "Max" in node.kind else "mean", slides
    )
    y = y.reshape((1, *y.shape)).move_axis(-1, channel)
    return y if node.attribute("keepdims", 1) else y.reshape([1, *(x.shape[axis] for axis in kept)])


@OPERATORS.reads("Pad")
def _pad(node: Node) -> Signal:
    x = node.signal()
    axes = node.constant(3) if node.has(3) else np.arange(len(x.shape))
    widths = np.zeros((len(x.shape), 2), dtype=np.int64)
    widths[axes] = np.reshape(node.setting(1, "pads"), (2, -1)).T
    if node.attribute("mode", "constant") != "constant" or np.any(node.setting(2, "value", 0)):
        raise ValueError("only padding with zeros is supported")
    if not widths.any():
        return x
    if widths[0].any() or (widths[1].any() and widths[-1].any()):
        raise ValueError("only the rows and columns can be padded")
    # The channels are first or last: whichever is not padded, and streams fastest.
    if not widths[1].any():
        try:
            return _batched(node.builder.pad(node.name, _image(node), widths[2:].tolist()))
        except OrderError:
            if widths[-1].any():
                raise
    y = node.builder.pad(node.name, x.reshape(x.shape[1:]), widths[1:-1].tolist())
    return y.reshape((1, *y.shape))


@OPERATORS.reads("BatchNormalization")
def _batch_norm(node: Node) -> Signal:
    node.attribute("momentum")
    if node.attribute("training_mode", 0) or not node.attribute("spatial", 1):
        raise ValueError("it is in training mode, or not by channel; export the model after eval()")
    shape = (-1, *[1] * (len(node.signal().shape) - 2))
    gamma, beta, mean, variance = (reals(node.constant(n)).reshape(shape) for n in range(1, 5))
    with np.errstate(all="ignore"):
        gain = gamma / np.sqrt(variance + node.attribute("epsilon", 1e-5))
    return node.apply(Scale(node.name, gain, beta - mean * gain))


@OPERATORS.reads("Relu", "LeakyRelu", "PRelu")
def _rectifier(node: Node) -> Signal:
    slope = 0 if node.kind == "Relu" else node.setting(1, "alpha", np.float32(0.01))
    return node.apply(Leak(node.name, reals(slope)) if np.any(slope) else Clip(node.name, 0))


@OPERATORS.reads("Clip")
def _clip(node: Node) -> Operand:
    low, high = (np.ravel(node.setting(*s))[0] for s in ((1, "min", -math.inf), (2, "max", math.inf)))
    if isinstance(node.operand(), Signal):
        return node.apply(
            Clip(node.name, low if low > -1e38 else -math.inf, high if high < 1e38 else math.inf)
        )
    return node.constant(0).clip(low, high).astype(np.float32)


@OPERATORS.reads("HardSigmoid")
def _hard_sigmoid(node: Node) -> Signal:
    gain, offset = reals(node.attribute("alpha", 0.2)), reals(node.attribute("beta", 0.5))
    return node.apply(Scale(node.name, gain, offset), Clip(node.name, 0, 1))


@OPERATORS.reads("Elu", *_CURVES)
def _curve(node: Node) -> Signal:
    if node.kind != "Elu":
        return node.apply(Curve(node.name, CURVES[_CURVES[node.kind]]))
    alpha = node.attribute("alpha", 1.0)
    return node.apply(Curve(node.name, lambda x: elu(x, alpha)))


@OPERATORS.reads("Softmax", "LogSoftmax")
def _softmax(node: Node) -> Ending:
    x = node.signal()
    if node.attribute("axis", -1 if node.opset >= 13 else 1) % len(x.shape) != len(x.shape) - 1:
        raise ValueError("a softmax must be over the last axis")
    return Ending(node.name, x, "softmax" if node.kind == "Softmax" else "log_softmax")
