"""The integer codes of a layer's weights."""

import numpy as np

from ..errors import LayerError
from ..tensor import Ints, Reals
from .network import Convolve

MAX_BITS = 24
# Weights with no quantizer are taken as they are if they lie on a grid of this many bits.
_MAX_FOUND_BITS = 16


def weight_codes(layer: Convolve) -> tuple[Ints, Reals, float]:
    """The narrowest codes, each filter's step, and the most that rounding can move a sum, in inputs."""
    values, given = layer.kernel.values, layer.kernel.steps
    largest = np.abs(values).max(axis=(0, 1, 2))
    used = largest > 0
    if not used.any():
        return np.zeros(values.shape, dtype=np.int64), np.ones(len(used)), 0.0
    if given is None:
        steps = np.full(len(used), 2.0 ** (np.frexp(largest.max())[1] - _MAX_FOUND_BITS + 1))
    else:
        steps = np.where(values != 0, given, np.inf).min(axis=(0, 1, 2))
        steps[~used] = steps[used].max()
    if np.abs(values / steps - np.rint(values / steps)).max() > 1e-9:
        problem = "has float weights" if given is None else "has scales that differ within a filter"
        raise LayerError(
            layer.name, f"it {problem}; give it a kernel quantizer, or run `sedgen quantize` on the model"
        )
    # A power-of-two quantizer can span far more bits than any sum in the source holds.
    steps = steps * 2.0 ** max(np.frexp((largest / steps).max())[1] - MAX_BITS, 0)
    codes = np.rint(values / steps).astype(np.int64)
    lost = np.abs(values / steps - codes).sum(axis=(0, 1, 2)).max()
    all_bits = int(np.bitwise_or.reduce(codes, axis=None))
    common = all_bits & -all_bits
    return codes // common, steps * common, float(lost) / common if lost > 1e-6 else 0.0
