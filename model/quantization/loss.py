"""What quantization cost, layer by layer, on the calibration data."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..golden import predict
from ..graph import Graph
from ..real.evaluate import filters_by_group, traces
from ..real.network import Convolve, Quantize, reals
from ..real.weights import weight_codes
from ..tensor import Reals, Tensor
from .agreement import agreement, relative_error
from .calibration import Calibration
from .narrowing import Narrowed, Widths, graph_of, narrow_network


@dataclass(frozen=True, eq=False)
class LayerLoss:
    """`values` are the source's, and `format` what they were rounded to.

    The ratios are of signal to noise, in dB: `own` from this rounding alone, and `so_far` from all up to
    here. Weights are judged by the sums that they give. `clipped` is the share beyond the format's range.
    """

    name: str
    kind: Literal["weights", "activations"]
    format: Tensor
    values: Reals
    own: float
    so_far: float
    clipped: float


@dataclass(frozen=True, eq=False)
class Quantized:
    """`error` is the RMS error of the golden model's outputs over their RMS in the source. `agreement` is
    the share of outputs with the source's top class, if they have classes.
    """

    graph: Graph
    layers: tuple[LayerLoss, ...]
    inputs: int
    error: float
    agreement: float | None


def quantize_with_loss(calibration: Calibration, weight_bits: Widths, activation_bits: Widths) -> Quantized:
    narrowed = narrow_network(calibration, weight_bits, activation_bits)
    graph = graph_of(calibration, narrowed)
    so_far = _ratios_so_far(calibration, narrowed)
    rows: list[tuple[int, bool, LayerLoss]] = []
    for n, (before, after) in narrowed.kernels.items():
        rows.append(
            (
                n + 1,
                False,
                _weight_loss(before, after, calibration.windows[n], so_far[narrowed.values[n + 1]]),
            )
        )
    for value, point in calibration.points.items():
        step = narrowed.network.layers[narrowed.values[value] - 1].step
        assert isinstance(step, Quantize)
        format = Tensor(step.scale.shape, step.low, step.high, tuple(step.scale), step.zero_point)
        codes = np.rint(point.sample / step.scale.max()) + step.zero_point
        error = (codes.clip(step.low, step.high) - step.zero_point) * step.scale.max() - point.sample
        own, clipped = (
            _decibels(_power(point.sample), _power(error)),
            (codes < step.low) | (codes > step.high),
        )
        loss = LayerLoss(
            point.name,
            "activations",
            format,
            point.sample,
            own,
            so_far[narrowed.values[value]],
            clipped.mean(),
        )
        rows.append((value, True, loss))
    wanted, outputs = calibration.outputs, predict(graph, calibration.inputs)
    layers = tuple(row[2] for row in sorted(rows, key=lambda row: row[:2]))
    same = agreement(wanted, outputs, graph.decoding.activation)
    return Quantized(graph, layers, len(wanted), relative_error(wanted, outputs), same)


def _weight_loss(before: Convolve, after: Convolve, windows: Reals, so_far: float) -> LayerLoss:
    codes, steps, _ = weight_codes(after)
    format = Tensor(steps.shape, codes.min(), codes.max(), tuple(steps))
    wanted, found = (
        windows @ filters_by_group(layer.kernel.values, layer.groups)
        + layer.bias.reshape(layer.groups, 1, -1)
        for layer in (before, after)
    )
    ideal = np.rint(before.kernel.values / steps)
    clipped = float(((ideal < -(1 << format.bits - 1)) | (ideal >= 1 << format.bits - format.signed)).mean())
    own = _decibels(_power(wanted), _power(found - wanted))
    return LayerLoss(
        after.name, "weights", format, before.kernel.values.reshape(-1, len(steps)), own, so_far, clipped
    )


def _ratios_so_far(calibration: Calibration, narrowed: Narrowed) -> dict[int, float]:
    # A convolution that took in a batch norm stands for that norm's output, the last to map to it.
    pairs = {new: old for old, new in narrowed.values.items()}
    powers = {new: reals([0, 0]) for new in pairs}
    runs = (traces(network, calibration.inputs) for network in (calibration.network, narrowed.network))
    for wanted, found in zip(*runs, strict=True):
        for new, old in pairs.items():
            powers[new] += _power(wanted[old]), _power(found[new] - wanted[old])
    return {new: _decibels(*power) for new, power in powers.items()}


def _power(values: Reals) -> float:
    return float(np.vdot(values, values))


def _decibels(signal: float, noise: float) -> float:
    return math.inf if noise <= signal * 1e-20 else 10 * math.log10(max(signal / noise, 1e-10))
