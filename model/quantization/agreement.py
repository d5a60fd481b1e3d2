"""How closely a quantized model's outputs follow the source's."""

import numpy as np

from ..tensor import Reals


def agreement(wanted: Reals, outputs: Reals, activation: str | None) -> float | None:
    """The share of decisions that stay the same, or None if the outputs are no decisions.

    Each sigmoid says yes or no by itself. Other outputs choose a top class along their last axis.
    """
    if activation == "sigmoid":
        return float(((wanted > 0.5) == (outputs > 0.5)).mean())
    if wanted.shape[-1] > 1 and wanted.ndim > 1:
        return float((wanted.argmax(axis=-1) == outputs.argmax(axis=-1)).mean())
    return None


def relative_error(wanted: Reals, outputs: Reals) -> float:
    """The RMS error over the RMS of the source's outputs."""
    return float(np.linalg.norm(outputs - wanted) / (np.linalg.norm(wanted) or 1))
