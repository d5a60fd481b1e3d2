"""From a microphone's bits to 16-bit samples at 16 kHz with no DC."""

from functools import cache, reduce

import numpy as np

from ..tensor import Ints
from .filters import PCM_HIGH, PCM_LOW, SAMPLE_RATE, DotProduct, Framer, HighPass, Pole

PDM_RATE = 2_000_000
COARSE_FACTOR, FINE_FACTOR = 25, 5
COARSE_TAPS, FINE_TAPS = 121, 241
# The first sample is centred on this bit.
PDM_DELAY = COARSE_TAPS // 2 + COARSE_FACTOR * (FINE_TAPS // 2)

DC_POLE = Pole(1, 9)  # 5 Hz
# A waking microphone gives a full-scale step, which would be heard as an event. These samples are dropped.
SETTLE_SAMPLES = 8192

_COARSE_GAIN = 1 - 2**-10  # keeps a stuck pin inside 16 bits
_PASS_HZ, _STOP_HZ = 7350, 8650


@cache
def coarse_filter() -> DotProduct:
    """A fifth-order sinc, from bits at 2 MHz to 80 kHz. All ones and all zeros are ± full scale."""
    sinc = reduce(np.convolve, [np.ones(COARSE_FACTOR) / COARSE_FACTOR] * 5)
    weights = np.rint(sinc * _COARSE_GAIN * 2**20).astype(np.int64)
    return DotProduct(weights[None], start=8 - int(weights.sum()) // 2, shift=4)


@cache
def fine_filter() -> DotProduct:
    """A low-pass from 80 to 16 kHz that undoes the sinc's droop, fitted by weighted least squares."""
    rate = SAMPLE_RATE * FINE_FACTOR
    hz = np.r_[0:_PASS_HZ:25, _STOP_HZ : rate // 2 : 25]
    passes = hz < _PASS_HZ
    droop = _COARSE_GAIN * (np.sinc(hz / rate) / np.sinc(hz / PDM_RATE)) ** 5
    emphasis = np.where(passes, 1, 30)
    cosines = np.cos(2 * np.pi * np.outer(hz / rate, np.arange(FINE_TAPS // 2 + 1)))
    half = np.linalg.lstsq(cosines * emphasis[:, None], passes / droop * emphasis)[0]
    taps = np.r_[half[:0:-1] / 2, half[0], half[1:] / 2]
    return DotProduct(np.rint(taps * 2**14).astype(np.int64)[None], start=1 << 13, shift=14)


class PdmDecimator:
    """One sample for every 125 bits, once both filters are full."""

    def __init__(self) -> None:
        self._coarse = Framer(COARSE_TAPS, COARSE_FACTOR)
        self._fine = Framer(FINE_TAPS, FINE_FACTOR)

    def push(self, bits: Ints) -> Ints:
        coarse = coarse_filter()(self._coarse.push(bits))[:, 0]
        return fine_filter()(self._fine.push(coarse))[:, 0]


class Conditioner:
    """Removes DC, saturates to 16 bits, and drops the first `settle` samples."""

    def __init__(self, settle: int = SETTLE_SAMPLES) -> None:
        self._high_pass = HighPass(DC_POLE)
        self._to_drop = settle

    def push(self, samples: Ints) -> Ints:
        kept = self._high_pass.push(samples)[self._to_drop :]
        self._to_drop -= len(samples) - len(kept)
        return np.clip(kept, PCM_LOW, PCM_HIGH)
