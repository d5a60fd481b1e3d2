"""QKeras's quantizers on weights. Files hold the float weights, so automatic scales are found again here.

The searches run in float32, as QKeras's do: a scale that is off by a factor of two changes every weight.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...real.network import Curve, Quantize, Scale, Weights, reals
from .activations import EPSILON, fixed_point, log2_32, quantizer_steps
from .specs import Spec

Floats = NDArray[np.float32]


def quantize_weights(values: Floats, spec: Spec | None) -> Weights:
    if not np.isfinite(values).all():
        raise ValueError("its weights hold NaN or infinity")
    if spec is None:
        return Weights(values.astype(np.float64))
    if not spec.options:
        raise ValueError(f"its weight quantizer '{spec.name}' is not supported; use quantized_bits")
    alpha = spec.options.get("alpha")
    if not isinstance(alpha, str):
        return _fixed(values, spec)
    if alpha not in ("auto", "auto_po2") or spec.name not in _AUTOMATIC:
        raise ValueError(f"{spec.name} with alpha='{alpha}' is not supported; give alpha a number")
    if spec.options.get("elements_per_scale") is not None:
        raise ValueError("elements_per_scale is not supported; use one scale for each output channel")
    with np.errstate(divide="ignore", invalid="ignore"):
        codes, step = _AUTOMATIC[spec.name](values, spec)
    # QKeras divides a filter of zeros by a scale of zero.
    return Weights.of(np.nan_to_num(codes), step)


def _fixed(values: Floats, spec: Spec) -> Weights:
    steps = quantizer_steps("", spec)
    real = values.astype(np.float64)
    for step in steps:
        if isinstance(step, Quantize):
            real = reals(real.astype(np.float32) / step.step.astype(np.float32)) * step.step
        real = step.apply(real)
    match steps:
        case [*_, Quantize() as last]:
            unit = last.scale
        case [*_, Quantize() as codes, Scale() as alpha]:
            # Two levels are both multiples of the upper one, which is the offset.
            unit = alpha.offset if alpha.offset.any() else codes.scale * alpha.gain
        case [Curve()]:
            unit = np.abs(real).min()
        case _:
            return Weights(real)
    return Weights(real, np.broadcast_to(unit, real.shape))


def _axes(x: Floats, spec: Spec) -> tuple[int, ...]:
    """The axes over which one scale holds."""
    kept = spec.options.get("scale_axis")
    return tuple(axis for axis in range(x.ndim) if axis not in np.ravel(x.ndim - 1 if kept is None else kept))


def _largest(x: Floats, spec: Spec) -> Any:
    return np.abs(x).max(axis=_axes(x, spec) if x.ndim > 1 else None, keepdims=True)


def _nearest_power(scale: Any) -> Any:
    return np.exp2(np.rint(log2_32(scale + EPSILON)))


def _least_squares(x: Floats, codes: Any, spec: Spec) -> Any:
    """The scale at which `codes` come closest to `x`. In a vector, each value has its own."""
    axes = _axes(x, spec) if x.ndim > 1 else ()
    cross, square = (v.mean(axes, np.float64, keepdims=True) for v in (x * codes, codes * codes))
    scale = cross.astype(np.float32) / (square.astype(np.float32) + EPSILON)
    if spec["alpha"] == "auto":
        return scale
    least, most = (spec.options.get(f"{end}_po2_exponent") for end in ("min", "max"))
    return np.clip(
        _nearest_power(scale), 0 if least is None else 2.0**least, None if most is None else 2.0**most
    )


def _bits(values: Floats, spec: Spec) -> tuple[Any, Any]:
    top, most = np.exp2(np.float32(spec["integer"])), 2 ** (int(spec["bits"]) - 1) - 1
    if most == 0:
        raise ValueError("quantized_bits with one bit has no automatic scale; use binary, or alpha=1")
    x = values / top

    def codes_at(scale: Any) -> Any:
        return np.sign(x) * np.minimum(np.floor(np.abs(x) / scale + 0.5), most)

    if spec["post_training_scale"] is not None:
        scale = np.float32(spec["post_training_scale"]) / 2 ** (
            int(spec["bits"]) - bool(spec["keep_negative"])
        )
        return codes_at(scale), scale * top
    scale = _largest(x, spec) / most
    codes = codes_at(scale)
    if spec["alpha"] == "auto_po2":
        scale = _nearest_power(scale)
        for _ in range(5):
            codes = codes_at(scale)
            scale = _least_squares(x, codes, spec)
    return codes if spec.old else codes_at(scale), scale * top


def _linear(x: Floats, spec: Spec) -> tuple[Any, Any]:
    _, low, high = fixed_point(spec)
    sign = high == 0

    def codes_at(scale: Any) -> Any:
        if sign:
            return np.rint(np.clip(x / scale, -0.5, 0.5) - 0.5) + 0.5
        return np.rint(np.clip(x / scale, low, high))

    reach = (2 * np.abs(x) if spec["keep_negative"] else x).max(axis=_axes(x, spec), keepdims=True)
    scale = np.maximum(reach / (1 if sign else high - low), EPSILON)
    if spec["alpha"] == "auto_po2":
        scale = _nearest_power(scale)
        for _ in range(1 if sign else 5):
            scale = _least_squares(x, codes_at(scale), spec)
    return codes_at(scale) * (1 + sign), scale / (1 + sign)


def _binary(x: Floats, spec: Spec) -> tuple[Any, Any]:
    codes = np.where(x >= 0, 1, 0 if spec["use_01"] else -1).astype(np.float32)
    return codes, _least_squares(x, codes, spec)


def _ternary(x: Floats, spec: Spec) -> tuple[Any, Any]:
    scale = 2 * _largest(x, spec) / 3
    if spec["alpha"] == "auto_po2":
        scale = _nearest_power(scale)
    codes = np.zeros_like(x)
    for _ in range(spec["number_of_unrolls"]):
        codes = np.sign(x) * (np.abs(scale * np.rint(x / scale)) >= scale / 2)
        scale = _least_squares(x, codes, spec)
    return codes, scale


_AUTOMATIC: dict[str, Callable[[Floats, Spec], tuple[Any, Any]]] = {
    "quantized_bits": _bits,
    "quantized_linear": _linear,
    "binary": _binary,
    "ternary": _ternary,
}
