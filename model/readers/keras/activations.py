"""Keras's activations and QKeras's quantizers, as steps on real values."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ...boundary import sigmoid
from ...ops import Rounding
from ...real.network import Clip, Curve, Elementwise, Leak, Quantize, Scale, reals, sign_steps
from ...tensor import Reals
from ..curves import CURVES
from .specs import Spec

EPSILON = np.float32(1e-7)


def activation_steps(name: str, spec: Spec | None, qkeras: bool, keras_3: bool) -> list[Elementwise]:
    """`qkeras` says that a QKeras layer names it, where `hard_sigmoid` has QKeras's own meaning."""
    if spec is None or spec.name == "linear":
        return []
    if spec.options:
        return quantizer_steps(name, spec)

    def ramp(gain: float, offset: float, low: float) -> list[Elementwise]:
        return [_scale(name, gain, offset), Clip(name, low, 1)]

    hard_slope = 0.5 if qkeras else 1 / 6 if keras_3 else 0.2
    known: dict[str, list[Elementwise]] = {
        "relu": [Clip(name, 0)],
        "relu6": [Clip(name, 0, 6)],
        "leaky_relu": [Leak(name, reals(np.float32(0.2)))],
        "hard_sigmoid": ramp(hard_slope, 0.5, 0),
        "hard_tanh": ramp(1, 0, -1),
        "smooth_sigmoid": ramp(0.1875, 0.5, 0),
        "smooth_tanh": ramp(0.375, 0, -1),
        "binary_sigmoid": [_scale(name, 0.5, 0.5), Quantize(name, reals(1), 0, 1)],
        "binary_tanh": [_scale(name, 0.5, 0.5), Quantize(name, reals(1), 0, 1), _scale(name, 2, -1)],
        **{curve: [Curve(name, function)] for curve, function in CURVES.items()},
    }
    if spec.name not in known:
        raise ValueError(f"its activation '{spec.name}' is not supported; use one of {', '.join(known)}")
    return known[spec.name]


def quantizer_steps(name: str, spec: Spec) -> list[Elementwise]:
    """A quantizer whose scale does not depend on the values that it is given."""
    if isinstance(spec.options.get("alpha"), str):
        raise ValueError(
            f"its activation has alpha='{spec['alpha']}', a scale that changes with each batch of inputs; "
            "give it a quantizer of its own with a fixed alpha, such as alpha=1"
        )
    return _QUANTIZERS[spec.name](name, spec)


def _scale(name: str, gain: Any, offset: Any = 0.0) -> Scale:
    return Scale(name, reals(gain), reals(offset))


def _alpha(spec: Spec) -> Reals:
    alpha = reals(np.float32(1.0 if spec["alpha"] is None else spec["alpha"]))
    if not (alpha > 0).all():
        raise ValueError(f"its quantizer's alpha must be positive, not {spec['alpha']}")
    return alpha


def _times(alpha: Reals, step: Quantize) -> list[Elementwise]:
    """A quantizer whose output is multiplied by `alpha`."""
    return (
        [replace(step, gain=step.gain * alpha.item())]
        if alpha.size == 1
        else [step, _scale(step.name, alpha)]
    )


def fixed_point(spec: Spec) -> tuple[Reals, int, int]:
    """The step, and the least and the greatest code, of `quantized_bits` or `quantized_linear`."""
    signed = bool(spec["keep_negative"])
    bits = int(spec["bits"]) - signed
    low = signed * (bool(spec["symmetric"]) - (1 << bits))
    return 2.0 ** (reals(spec["integer"]) - bits), low, (1 << bits) - 1


def _bits(name: str, spec: Spec) -> list[Elementwise]:
    step, low, high = fixed_point(spec)
    if high == 0:
        return sign_steps(name, -_alpha(spec), _alpha(spec))
    return _times(_alpha(spec), Quantize(name, step, low, high))


def _linear(name: str, spec: Spec) -> list[Elementwise]:
    step, low, high = fixed_point(spec)
    step = step * _alpha(spec)
    if high == 0:
        return [_scale(name, 1 / step, -0.5), Quantize(name, reals(1), -1, 0), _scale(name, step, step / 2)]
    return [Quantize(name, step, low, high)]


def _hswish(name: str, spec: Spec) -> list[Elementwise]:
    shift, bound = spec["relu_shift"], spec["relu_upper_bound"]
    return [Curve(name, lambda x: x * np.clip(x + shift, 0, bound) / bound), *_bits(name, spec)]


def _relu(name: str, spec: Spec) -> list[Elementwise]:
    slope = float(spec["negative_slope"])
    levels, top = 1 << int(spec["bits"]) - (slope != 0), 2.0 ** reals(spec["integer"])
    step = top / levels
    steps: list[Elementwise]
    if spec["use_sigmoid"] or 0 < slope * levels < 1:
        if top.size > 1:
            raise ValueError("its quantized_relu needs one number of integer bits for all channels")

        def curve(x: Reals) -> Reals:
            bent = int(bool(spec["use_sigmoid"]))
            p = np.clip(x / top / 2 + 0.5, 0, 1) * levels if bent else x / step
            y = np.clip((1 + bent) * np.rint(p) / levels - bent, 0, 1 - 1 / levels)
            if slope:
                y += slope * np.clip((1 + bent) * np.rint(p * slope) / (slope * levels) - bent, -1, 0)
            return reals(y * top)

        steps = [Curve(name, curve), _exactly(name, step.item() * min(slope * levels or 1, 1), top.item())]
    else:
        steps = [Leak(name, reals(slope))] if slope else []
        steps.append(Quantize(name, step, -int(slope * levels), levels - 1))
    if spec["relu_upper_bound"] and not spec["is_quantized_clip"]:
        steps.append(Clip(name, high=float(np.float32(spec["relu_upper_bound"]))))
    return steps


def _exactly(name: str, step: float, size: float) -> Quantize:
    """Names the grid of values that are on it already."""
    return Quantize(name, reals(step), -math.ceil(size / step), math.ceil(size / step))


def _tanh(name: str, spec: Spec) -> list[Elementwise]:
    levels = 1 << int(spec["bits"]) - 1
    quantize = Quantize(name, reals(1 / levels), bool(spec["symmetric"]) - levels, levels - 1)
    return [Curve(name, np.tanh), quantize] if spec["use_real_tanh"] else [quantize]


def _sigmoid(name: str, spec: Spec) -> list[Elementwise]:
    levels = 1 << int(spec["bits"])
    bend = Curve(name, sigmoid) if spec["use_real_sigmoid"] else _scale(name, 0.5, 0.5)
    return [bend, Quantize(name, reals(1 / levels), int(bool(spec["symmetric"])), levels - 1)]


def _binary(name: str, spec: Spec) -> list[Elementwise]:
    return sign_steps(name, _alpha(spec) * (0 if spec["use_01"] else -1), _alpha(spec))


def _ternary(name: str, spec: Spec) -> list[Elementwise]:
    threshold = float(np.float32(0.33 if spec["threshold"] is None else spec["threshold"]))
    if threshold <= 0:
        return [Curve(name, np.sign), *_times(_alpha(spec), Quantize(name, reals(1), -1, 1))]
    levels = Quantize(name, reals(2 * threshold), -1, 1, Rounding.HALF_AWAY, gain=0.5 / threshold)
    return _times(_alpha(spec), levels)


def log2_32(x: Any) -> Any:
    """A logarithm with the roundings of QKeras's, which decide the values on a boundary."""
    return np.log(np.asarray(x, dtype=np.float64)).astype(np.float32) / np.float32(math.log(2))


def _power_of_two(name: str, spec: Spec) -> list[Elementwise]:
    signed, ceiling = spec.name == "quantized_po2", spec["max_value"]
    exponents = 2.0 ** (spec["bits"] - signed - (ceiling is None or ceiling > 1))
    squared = bool(spec["quadratic_approximation"])
    least, most = -exponents, 2 * ((exponents - 1) // 2) if squared else exponents - 1
    rounded = {"rnd": np.rint, "floor": np.floor}.get(spec["log2_rounding"])
    if rounded is None:
        raise ValueError(f"its quantizer's log2_rounding '{spec['log2_rounding']}' is unknown")
    slope = 1.0 if signed else spec["negative_slope"]

    def curve(x: Reals) -> Reals:
        negative = (x < 0) & (slope != 0)
        size = np.where(negative, -x * slope, np.maximum(x, 0)).astype(np.float32)
        held = np.minimum(np.maximum(size, EPSILON), np.float32(np.inf if ceiling is None else ceiling))
        exponent = (1 + squared) * np.clip(rounded(log2_32(held) / (1 + squared)), least, most)
        power = np.exp2(np.where(size < EPSILON, least, exponent), dtype=np.float64)
        return reals(np.where(negative, -power, power))

    return [Curve(name, curve)]


_QUANTIZERS: dict[str, Callable[[str, Spec], list[Elementwise]]] = {
    "quantized_bits": _bits,
    "quantized_linear": _linear,
    "quantized_hswish": _hswish,
    "quantized_relu": _relu,
    "quantized_tanh": _tanh,
    "quantized_sigmoid": _sigmoid,
    "quantized_po2": _power_of_two,
    "quantized_relu_po2": _power_of_two,
    "binary": _binary,
    "ternary": _ternary,
}
