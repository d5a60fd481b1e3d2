"""What each Keras and QKeras layer means."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from ...ops import Slide
from ...real.builder import Signal
from ...real.network import Clip, Curve, Elementwise, Leak, Scale, Weights, reals
from ..curves import elu
from ..registry import Registry
from .call import Call, Softmax
from .weight_quantizers import Floats

LAYERS: Registry[Callable[[Call], Signal | Softmax]] = Registry()


def _kernel_and_bias(call: Call, role: str = "kernel") -> tuple[Weights, Any]:
    """Quantized, after folding in the batch norm of a layer such as QConv2DBatchnorm."""
    kernel = call.take_kernel()
    bias = call.take() if call.option("use_bias", True) else None
    if call.kind.endswith("Batchnorm"):
        if _axis(call, call.option("axis", -1)) != len(call.input.shape) - 1:
            raise ValueError("its batch norm must be over the last axis")
        gamma, beta, mean, variance = _norm_arrays(call, call.weights.batch_norm)
        inverse = _inverse_deviation(call, variance) * gamma
        kernel = kernel * (inverse.reshape(kernel.shape[-2:]) if role == "depthwise" else inverse)
        bias = inverse * ((0 if bias is None else bias) - mean) + beta
    call.option("bias_quantizer")
    return call.quantized(kernel, role), 0.0 if bias is None else call.quantized(bias, "bias").values


@LAYERS.reads("Dense", "QDense", "QDenseBatchnorm")
def _dense(call: Call) -> Signal | Softmax:
    y = call.builder.dense(call.name, call.input, *_kernel_and_bias(call))
    _check_count(y, call.option("units"))
    return call.activate(y)


@LAYERS.reads("Conv1D", "Conv2D", "QConv1D", "QConv2D", "QConv2DBatchnorm")
def _convolution(call: Call) -> Signal | Softmax:
    x, (kernel, bias) = call.channels_last(), _kernel_and_bias(call)
    if (mask := call.option("mask")) is not None:
        kernel = Weights(kernel.values * np.reshape(mask, (*kernel.values.shape[:2], 1, 1)), kernel.steps)
    y = call.builder.convolve(call.name, x, kernel, bias, _kernel_slides(call, x), call.option("groups", 1))
    _check_count(y, call.option("filters"))
    return call.activate(call.restore_channels(y))


@LAYERS.reads("DepthwiseConv1D", "DepthwiseConv2D", "QDepthwiseConv2D", "QDepthwiseConv2DBatchnorm")
def _depthwise(call: Call) -> Signal | Softmax:
    y = _convolve_each(call, *_kernel_and_bias(call, "depthwise"))
    return call.activate(call.restore_channels(y))


@LAYERS.reads("SeparableConv1D", "SeparableConv2D", "QSeparableConv1D", "QSeparableConv2D")
def _separable(call: Call) -> Signal | Softmax:
    x = _convolve_each(call, call.quantized(call.take_kernel(), "depthwise"), 0.0)
    kernel, bias = _kernel_and_bias(call, "pointwise")
    y = call.builder.convolve(call.name, x, kernel, bias, [Slide()] * (len(x.shape) - 1))
    _check_count(y, call.option("filters"))
    return call.activate(call.restore_channels(y))


def _convolve_each(call: Call, kernel: Weights, bias: Any) -> Signal:
    x = call.channels_last()
    # Keras 2 records `groups` for these layers, and ignores it.
    call.option("groups")
    kernel = kernel.arranged(lambda w: w.reshape(*w.shape[:-2], 1, -1))
    y = call.builder.convolve(call.name, x, kernel, bias, _kernel_slides(call, x), x.shape[-1])
    _check_count(y, x.shape[-1] * call.option("depth_multiplier", 1))
    return y


def _kernel_slides(call: Call, x: Signal) -> list[Slide]:
    return call.slides(x, call.option("kernel_size"), call.option("strides", 1))


def _check_count(y: Signal, channels: int) -> None:
    if y.shape[-1] != channels:
        raise ValueError(f"its weights give {y.shape[-1]} channels, but its configuration says {channels}")


@LAYERS.reads("MaxPooling1D", "MaxPooling2D", "AveragePooling1D", "AveragePooling2D", "QAveragePooling2D")
def _pool(call: Call) -> Signal | Softmax:
    x, size = call.channels_last(), call.option("pool_size")
    y = _pooled(call, x, call.slides(x, size, call.option("strides", size)))
    return call.activate(call.restore_channels(y))


@LAYERS.reads(*(f"Global{kind}Pooling{rank}D" for kind in ("Max", "Average") for rank in (1, 2)))
@LAYERS.reads("QGlobalAveragePooling2D")
def _global_pool(call: Call) -> Signal | Softmax:
    x = call.channels_last()
    y = _pooled(call, x, [Slide(length, length) for length in x.shape[:-1]])
    return call.activate(call.restore_channels(y) if call.option("keepdims") else y.reshape([-1]))


def _pooled(call: Call, x: Signal, slides: list[Slide]) -> Signal:
    y = call.builder.pool(call.name, x, "max" if "Max" in call.kind else "mean", slides)
    if call.spec("average_quantizer") is None:
        return y
    area = math.prod(slide.size for slide in slides)
    share = call.quantized(np.full(1, 1 / area, dtype=np.float32), "average").values
    return call.apply(y, Scale(call.name, share * area, reals(0)))


def _axis(call: Call, axis: Any) -> int:
    """One axis, counted without the batch's."""
    axes = [n % (len(call.input.shape) + 1) - 1 for n in np.ravel(axis)]
    if len(axes) != 1 or axes[0] < 0:
        raise ValueError(f"axis={axis} is not supported; use the channels' axis")
    return int(axes[0])


def _norm_arrays(call: Call, arrays: list[Floats]) -> tuple[Any, Any, Floats, Floats]:
    gamma = call.take(arrays) if call.option("scale", True) else np.float32(1)
    beta = call.take(arrays) if call.option("center", True) else np.float32(0)
    return gamma, beta, call.take(arrays), call.take(arrays)


def _inverse_deviation(call: Call, variance: Floats) -> Floats:
    widened = variance + np.float32(call.option("epsilon", 1e-3))
    if not (widened > 0).all():
        raise ValueError("its variance is not positive")
    return np.asarray(1 / np.sqrt(widened))


@LAYERS.reads("BatchNormalization", "QBatchNormalization")
def _batch_norm(call: Call) -> Signal:
    def quantized(values: Any, role: str) -> Any:
        call.option(f"{role}_quantizer")
        return call.quantized(values, role).values.astype(np.float32) if values.ndim else values

    roles = "gamma", "beta", "mean", "variance"
    gamma, beta, mean, variance = map(quantized, _norm_arrays(call, call.weights.own), roles)
    gain = quantized(_inverse_deviation(call, variance) * gamma, "inverse")
    shape = (-1, *[1] * (len(call.input.shape) - 1 - _axis(call, call.option("axis", -1))))
    offset = beta - mean * gain
    return call.apply(call.input, Scale(call.name, reals(gain).reshape(shape), reals(offset).reshape(shape)))


@LAYERS.reads("Rescaling")
def _rescaling(call: Call) -> Signal:
    gain, offset = (reals(np.float32(call.option(key, 0))) for key in ("scale", "offset"))
    return call.apply(call.input, Scale(call.name, gain, offset))


@LAYERS.reads("Normalization")
def _normalization(call: Call) -> Signal:
    axes = [_axis(call, axis) for axis in np.ravel(call.option("axis", []))]
    shape = [length if axis in axes else 1 for axis, length in enumerate(call.input.shape)]
    mean, variance = call.option("mean"), call.option("variance")
    if mean is None:
        if not axes:
            raise ValueError(
                "with axis=None it is not supported; use Rescaling, or give its mean and variance"
            )
        mean, variance = call.take(), call.take()
    mean, variance = (reals(v) if np.size(v) == 1 else reals(v).reshape(shape) for v in (mean, variance))
    deviation = np.maximum(np.sqrt(variance), 1e-7)
    gain, offset = (deviation, mean) if call.option("invert") else (1 / deviation, -mean / deviation)
    return call.apply(call.input, Scale(call.name, gain, offset))


@LAYERS.reads("QScaleShift")
def _scale_shift(call: Call) -> Signal | Softmax:
    gain, offset = _kernel_and_bias(call, "weight")
    return call.activate(call.apply(call.input, Scale(call.name, gain.values.ravel(), reals(offset).ravel())))


@LAYERS.reads("Activation", "QActivation")
def _activation(call: Call) -> Signal | Softmax:
    return call.activate(call.input)


@LAYERS.reads("Softmax")
def _softmax(call: Call) -> Softmax:
    if _axis(call, call.option("axis", -1)) != len(call.input.shape) - 1:
        raise ValueError("a softmax must be over the last axis")
    return Softmax(call.name, call.input)


@LAYERS.reads("ReLU")
def _relu(call: Call) -> Signal:
    slope, threshold = (float(np.float32(call.option(key, 0))) for key in ("negative_slope", "threshold"))
    top = float(np.float32(call.option("max_value", math.inf)))
    steps: list[Elementwise] = [Leak(call.name, reals(slope)), Clip(call.name, high=top)]
    if threshold:
        steps = [
            Curve(call.name, lambda x: np.where(x > threshold, np.minimum(x, top), slope * (x - threshold)))
        ]
    return call.apply(call.input, *steps)


@LAYERS.reads("LeakyReLU")
def _leaky_relu(call: Call) -> Signal:
    slope = call.option("negative_slope", call.option("alpha", 0.3))
    return call.apply(call.input, Leak(call.name, reals(np.float32(slope))))


@LAYERS.reads("PReLU")
def _parametric_relu(call: Call) -> Signal:
    call.option("shared_axes")
    return call.apply(call.input, Leak(call.name, reals(call.take())))


@LAYERS.reads("ELU")
def _elu(call: Call) -> Signal:
    alpha = call.option("alpha", 1.0)
    return call.apply(call.input, Curve(call.name, lambda x: elu(x, alpha)))


@LAYERS.reads("Add", "Subtract", "Average")
def _merge(call: Call) -> Signal:
    terms = list(call.inputs)
    if len(terms) < 2:
        raise ValueError("it must combine two tensors; for a constant, use Rescaling")
    if call.kind == "Subtract":
        terms[1] = call.apply(terms[1], Scale(call.name, reals(-1), reals(0)))
    total = reduce(lambda a, b: call.builder.add(call.name, a, b), terms)
    if call.kind == "Average":
        total = call.apply(total, Scale(call.name, reals(1 / len(terms)), reals(0)))
    return total


@LAYERS.reads("Flatten")
def _flatten(call: Call) -> Signal:
    return call.channels_last().reshape([-1])


@LAYERS.reads("Reshape")
def _reshape(call: Call) -> Signal:
    return call.input.reshape(call.option("target_shape"))


@LAYERS.reads("Permute")
def _permute(call: Call) -> Signal:
    return call.input.transpose([axis - 1 for axis in call.option("dims")])


@LAYERS.reads("ZeroPadding1D", "ZeroPadding2D")
def _zero_padding(call: Call) -> Signal:
    x = call.channels_last()
    widths = np.broadcast_to(call.option("padding"), (len(x.shape) - 1, 2))
    return call.restore_channels(call.builder.pad(call.name, x, widths.tolist()))


@LAYERS.reads("Dropout", "SpatialDropout1D", "SpatialDropout2D", "AlphaDropout", "GaussianDropout")
@LAYERS.reads("GaussianNoise", "ActivityRegularization", "Identity")
def _identity(call: Call) -> Signal:
    for key in ("rate", "noise_shape", "stddev", "l1", "l2", "data_format"):
        call.option(key)
    return call.input
