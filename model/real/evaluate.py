"""Runs a real network in float64, for calibration."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ..ops import Add, Pool, Reshape
from ..tensor import Reals
from .network import Convolve, Network, Step

# Inputs go through in batches whose largest value has about this many entries.
_BATCH_VALUES = 1 << 18


def traces(network: Network, inputs: NDArray[Any]) -> Iterator[list[Reals]]:
    """Every value of the network, batch by batch, for inputs in the source's layout."""
    inputs = network.encoding.arrange(inputs).reshape(-1, *network.input_shape)
    shapes = [network.input_shape, *(layer.shape for layer in network.layers)]
    size = max(_BATCH_VALUES // int(max(map(np.prod, shapes))), 1)
    for start in range(0, len(inputs), size):
        values = [inputs[start : start + size].astype(np.float64)]
        for layer in network.layers:
            values.append(_apply(layer.step, *(values[index] for index in layer.inputs)))
        yield values


def windows(step: Convolve | Pool, x: Reals, padding: float = 0.0) -> Reals:
    """A view of shape (batch, rows, columns, window rows, window columns, channels)."""
    rows, columns = step.rows, step.columns
    widths = (0, 0), (rows.before, rows.after), (columns.before, columns.after), (0, 0)
    view = sliding_window_view(
        np.pad(x, widths, constant_values=padding), (rows.extent, columns.extent), (1, 2)
    )
    view = view[:, :: rows.stride, :: columns.stride, :, :: rows.dilation, :: columns.dilation]
    return np.moveaxis(view, 3, -1)


def by_group(patches: Reals, groups: int) -> Reals:
    """Windows as (groups, windows, inputs of one filter)."""
    taps, channels = patches.shape[-3] * patches.shape[-2], patches.shape[-1] // groups
    return (
        patches.reshape(-1, taps, groups, channels).transpose(2, 0, 1, 3).reshape(groups, -1, taps * channels)
    )


def filters_by_group(kernel: Reals, groups: int) -> Reals:
    """A kernel as (groups, inputs of one filter, filters in a group)."""
    return kernel.reshape(-1, groups, kernel.shape[-1] // groups).transpose(1, 0, 2)


def _apply(step: Step, x: Reals, *others: Reals) -> Reals:
    match step:
        case Convolve():
            patches = windows(step, x)
            sums = by_group(patches, step.groups) @ filters_by_group(step.kernel.values, step.groups)
            return sums.transpose(1, 0, 2).reshape(*patches.shape[:3], -1) + step.bias
        case Pool(kind="max"):
            return np.asarray(windows(step, x, -np.inf).max(axis=(3, 4)))
        case Pool():
            covered = windows(step, np.ones_like(x[:1, ..., :1])).sum(axis=(3, 4))
            return np.asarray(windows(step, x).sum(axis=(3, 4)) / covered)
        case Add():
            return x + others[0]
        case Reshape():
            return x.reshape(-1, *step.shape)
    return step.apply(x)
