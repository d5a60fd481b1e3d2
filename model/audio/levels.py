"""Where an isolated clip is sounding."""

import numpy as np
from numpy.typing import NDArray

from .features import Floats

STEP_SECONDS = 0.02


def sounding(samples: Floats, sample_rate: int, below_db: float) -> NDArray[np.bool_]:
    """For each sample, whether its 20 ms are within `below_db` of the clip's loudest."""
    step = round(STEP_SECONDS * sample_rate)
    energy = (np.pad(samples, (0, -len(samples) % step)).reshape(-1, step) ** 2).sum(axis=1)
    return np.repeat(energy >= energy.max(initial=0) * 10 ** (-below_db / 10), step)[: len(samples)]


def trim(samples: Floats, sample_rate: int, below_db: float) -> slice:
    """The clip without the near-silence at either end."""
    loud = sounding(samples, sample_rate, below_db)
    return slice(int(loud.argmax()), len(loud) - int(loud[::-1].argmax())) if len(loud) else slice(0, 0)
