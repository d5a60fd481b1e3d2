"""QONNX's quantizers, on feature maps and on constants."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...boundary import round_real
from ...ops import Rounding
from ...real.builder import Signal
from ...real.network import Curve, Elementwise, Quantize, Scale, Weights, reals, sign_steps
from ...tensor import Reals
from .node import Node, Operand

_ROUNDINGS = {
    "ROUND": Rounding.HALF_EVEN,
    "HALF_EVEN": Rounding.HALF_EVEN,
    "FLOOR": Rounding.FLOOR,
    "HALF_UP": Rounding.HALF_AWAY,
}
_OTHER_ROUNDINGS: dict[str, Callable[[Reals], Reals]] = {
    "CEIL": np.ceil,
    "UP": lambda x: np.sign(x) * np.ceil(np.abs(x)),
    "DOWN": np.trunc,
    "HALF_DOWN": lambda x: np.sign(x) * np.ceil(np.abs(x) - 0.5),
}
_UNCLIPPED = 1 << 40


def quant(node: Node) -> Operand:
    scale, zero, bits = _scale(node, 1), node.constant(2), _bits(node, 3)
    (low, high), mode = _limits(node, bits), _mode(node, "ROUND")
    bipolar = bits == 1 and node.attribute("signed", 1)
    if not isinstance(node.operand(), Signal):
        steps = node.constant(0) / scale + zero
        rounded = round_real(steps, _ROUNDINGS[mode]) if mode in _ROUNDINGS else _OTHER_ROUNDINGS[mode](steps)
        return Weights.of((np.where(steps >= 0, 1, -1) if bipolar else rounded.clip(low, high)) - zero, scale)
    name, step = node.name, reals(scale)
    if not bipolar and mode in _ROUNDINGS and (zero == np.rint(zero.flat[0])).all():
        return node.apply(Quantize(name, step, low, high, _ROUNDINGS[mode], int(zero.flat[0])))
    codes = sign_steps(name, -1, 1) if bipolar else _round(name, mode, low, high)
    return node.apply(Scale(name, 1 / step, reals(zero)), *codes, Scale(name, step, -zero * step))


def bipolar_quant(node: Node) -> Operand:
    scale = _scale(node, 1)
    if isinstance(node.operand(), Signal):
        return node.apply(*sign_steps(node.name, -scale, scale))
    return Weights.of(np.where(node.constant(0) >= 0, 1, -1), scale)


def trunc(node: Node) -> Signal:
    """Version 1 drops low bits and keeps the scale. Version 2 has an output scale, and clips."""
    name, scale, zero = node.name, reals(_scale(node, 1)), reals(node.constant(2))
    if node.has(5):
        after, (low, high) = reals(_scale(node, 4)), _limits(node, _bits(node, 5))
        divisor = np.exp2(np.rint(np.log2(after / scale)))
        offset = -zero / divisor * after
    else:
        after, low, high = scale, -_UNCLIPPED, _UNCLIPPED
        divisor, offset = reals(2.0 ** (_bits(node, 3) - _bits(node, 4))), -zero * scale
    return node.apply(
        Scale(name, 1 / scale, zero),
        Quantize(name, reals(1), -_UNCLIPPED, _UNCLIPPED),
        Scale(name, 1 / divisor, reals(0)),
        *_round(name, _mode(node, "FLOOR"), low, high),
        Scale(name, after, offset),
    )


def _round(name: str, mode: str, low: int, high: int) -> list[Elementwise]:
    if mode in _ROUNDINGS:
        return [Quantize(name, reals(1), low, high, _ROUNDINGS[mode])]
    if mode == "CEIL":
        negate = Scale(name, reals(-1), reals(0))
        return [negate, Quantize(name, reals(1), -high, -low, Rounding.FLOOR), negate]
    return [Curve(name, _OTHER_ROUNDINGS[mode]), Quantize(name, reals(1), low, high)]


def _mode(node: Node, default: str) -> str:
    mode = str(node.attribute("rounding_mode", default)).upper()
    if mode not in _ROUNDINGS | _OTHER_ROUNDINGS:
        raise ValueError(f"its rounding mode {mode} is unknown")
    return mode


def _scale(node: Node, n: int) -> Any:
    scale = node.constant(n)
    if not (np.isfinite(scale) & (scale > 0)).all():
        raise ValueError("its scale must be positive")
    return scale


def _bits(node: Node, n: int) -> int:
    bits = np.unique(node.constant(n))
    if len(bits) != 1 or bits[0] not in range(1, 33):
        raise ValueError(f"its width must be one whole number from 1 to 32, not {bits.tolist()}")
    return int(bits[0])


def _limits(node: Node, bits: int) -> tuple[int, int]:
    narrow = int(bool(node.attribute("narrow", 0 if node.kind == "Trunc" else 1)))
    if node.attribute("signed", 1):
        return narrow - (1 << bits - 1), (1 << bits - 1) - 1
    return 0, (1 << bits) - 1 - narrow
