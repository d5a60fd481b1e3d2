"""Chooses number formats and rounds weights. Steps are powers of two, so rescaling is only a shift."""

import math
from dataclasses import replace

import numpy as np

from ..real.evaluate import filters_by_group
from ..real.network import Convolve, Quantize, Weights, reals
from ..tensor import Reals
from .calibration import Point

# How many times a step is halved, from the one that clips nothing.
_HALVINGS = 2.0 ** -np.arange(6)
# Past this many inputs to a filter, carrying rounding errors over takes too long.
_MAX_COMPENSATED = 2048


def activation_format(point: Point, bits: int) -> Quantize:
    """The format with the least squared error on the calibration data."""
    low, high = (0, (1 << bits) - 1) if point.low >= 0 else (-(1 << bits - 1), (1 << bits - 1) - 1)
    widest = _covering(reals(max(point.high / high, point.low / min(low, -1))))
    formats = [Quantize(point.name, widest * share, low, high) for share in _HALVINGS]
    return min(formats, key=lambda f: float(np.square(f.apply(point.sample) - point.sample).sum()))


def round_weights(layer: Convolve, windows: Reals, bits: int) -> Convolve:
    """Round so as to keep the layer's outputs on `windows`, rather than each weight by itself.

    Each weight's error is made up for by the weights not yet rounded, as far as their inputs are
    correlated (Frantar et al., "GPTQ"), and the mean error by the bias.
    """
    weights = filters_by_group(layer.kernel.values, layer.groups)
    low, high = -(1 << bits - 1), (1 << bits - 1) - 1
    steps = _weight_steps(weights, low, high)
    mean = windows.mean(axis=1, keepdims=True)
    if weights.shape[1] > _MAX_COMPENSATED:
        codes = np.clip(np.rint(weights / steps), low, high)
    else:
        codes = _compensated(weights / steps, windows - mean, low, high)
    bias = layer.bias + (mean @ (weights - codes * steps)).ravel()
    kernel = Weights.of(codes.transpose(1, 0, 2).reshape(layer.kernel.values.shape), steps.ravel())
    return replace(layer, kernel=kernel, bias=bias)


def _covering(step: Reals) -> Reals:
    return reals(np.exp2(np.ceil(np.log2(np.where(step > 0, step, step.max() or 1.0)))))


def _weight_steps(weights: Reals, low: int, high: int) -> Reals:
    def errors(steps: Reals) -> Reals:
        rounded = np.clip(np.rint(weights / steps), low, high) * steps
        return np.asarray(np.square(rounded - weights).sum(axis=1, keepdims=True))

    widest = _covering(np.abs(weights).max(axis=1, keepdims=True) / high)
    # A filter of tiny weights would otherwise widen every sum.
    widest = np.maximum(widest, widest.max() / 256)
    own = widest * _HALVINGS[np.argmin([errors(widest * share) for share in _HALVINGS], axis=0)]
    shared = min(
        (np.full_like(own, widest.max() * share) for share in _HALVINGS), key=lambda s: errors(s).sum()
    )
    # A step for each filter costs a barrel shifter, so it must halve the error.
    return reals(own if 2 * errors(own).sum() < errors(shared).sum() else shared)


def _compensated(weights: Reals, centred: Reals, low: int, high: int) -> Reals:
    count, size = centred.shape[1:]
    spread = centred.transpose(0, 2, 1) @ centred
    level = np.trace(spread, axis1=1, axis2=2)[:, None, None] / size
    # The fewer the samples, the less their correlations are trusted.
    damping = np.where(level > 0, level, 1) * (0.01 + math.sqrt(size / count) / 10)
    carry = np.linalg.cholesky(np.linalg.inv(spread + damping * np.eye(size)))
    errors, codes = np.zeros_like(weights), np.empty_like(weights)
    for n in range(size):
        wanted = weights[:, n] - (carry[:, n : n + 1, :n] @ errors[:, :n])[:, 0]
        codes[:, n] = np.clip(np.rint(wanted), low, high)
        errors[:, n] = (wanted - codes[:, n]) / carry[:, n, n, None]
    return codes
