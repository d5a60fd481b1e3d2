"""A PDM microphone's sigma-delta modulator."""

import numpy as np
import soxr

from ...model.audio.features import Floats
from ...model.frontend.filters import SAMPLE_RATE
from ...model.frontend.microphone import PDM_RATE
from ...model.tensor import Ints

# Nearer to full scale, the loop would wind up and take long to recover.
OVERLOAD = 0.98


class SigmaDelta:
    """Second order, from 16 kHz samples to 2 MHz bits. Bit `125 * n` is at the time of sample `n`.

    The interpolator holds back some tens of milliseconds, until more samples come.
    """

    def __init__(self) -> None:
        self._interpolator = soxr.ResampleStream(SAMPLE_RATE, PDM_RATE, 1, dtype="float64")
        self._errors = 0.0, 0.0

    def push(self, samples: Floats) -> Ints:
        wave = np.clip(self._interpolator.resample_chunk(samples.astype(np.float64)), -OVERLOAD, OVERLOAD)
        bits = bytearray(len(wave))
        last, before = self._errors
        for n, value in enumerate(wave.tolist()):
            value += last + last - before
            before = last
            if value >= 0:
                bits[n] = 1
                last = value - 1
            else:
                last = value + 1
        self._errors = last, before
        return np.frombuffer(bits, np.uint8).astype(np.int64)
