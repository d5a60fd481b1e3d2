"""The sound level meter: the A-weighted equivalent level of each second, in tenths of a decibel."""

import math
from itertools import islice
from pathlib import Path

import numpy as np

from ..audio.files import stream_audio
from ..errors import SedgenError
from ..tensor import Ints
from .features import DB_PER_OCTAVE, to_pcm
from .filters import PCM_BITS, PCM_LOW, SAMPLE_RATE, Framer, HighPass, Logarithm, Pole
from .microphone import Conditioner

# The standard's poles are at 20.6 (twice), 107.7 and 737.9 Hz. These are at 20, 20, 101 and 732 Hz.
A_POLES = Pole(1, 7), Pole(1, 7), Pole(5, 7), Pole(1, 2)
# Its two at 12.2 kHz are past Nyquist. Adding an eighth of the previous sample gives their slope.
ECHO_SHIFT = 3
EXTRA_BITS = 2  # keep the filters' rounding under a microphone's own noise
WEIGHTED_BITS = PCM_BITS + EXTRA_BITS + 2  # the impulse response sums to less than 4 in magnitude
ENERGY_BITS = 2 * (PCM_BITS - 1 + EXTRA_BITS) + SAMPLE_RATE.bit_length() + 1  # no power is doubled

DEFAULT_SENSITIVITY = -26.0
_CALIBRATOR_DB = 94.0


class AWeighting:
    def __init__(self) -> None:
        self._stages = [HighPass(pole) for pole in A_POLES]
        self._pairs = Framer(2, 1, lead=1)

    def push(self, samples: Ints) -> Ints:
        values = samples << EXTRA_BITS
        for stage in self._stages:
            values = stage.push(values)
        previous, current = self._pairs.push(values).T
        weighted: Ints = current + (previous >> ECHO_SHIFT)
        return weighted


def level_logarithm(sensitivity: float) -> Logarithm:
    """From a second's energy to its level, for a microphone that gives `sensitivity` dBFS at 94 dB SPL."""
    if not -80 <= sensitivity <= 0:
        raise SedgenError(
            f"a sensitivity of {sensitivity:g} dBFS is outside -80 to 0; give the microphone's output "
            f"for a 1 kHz tone at {_CALIBRATOR_DB:g} dB SPL, such as {DEFAULT_SENSITIVITY:g}"
        )
    delay = np.exp(-2j * np.pi * 1000 / SAMPLE_RATE)
    poles = [(1 - delay) / (1 - (1 - pole.gain / 2**pole.shift) * delay) for pole in A_POLES]
    gain = abs(math.prod(poles) * (1 + delay / 2**ECHO_SHIFT)) * 2**EXTRA_BITS
    full_scale_db = 10 * math.log10(SAMPLE_RATE * (gain * PCM_LOW) ** 2 / 2)
    offset_db = _CALIBRATOR_DB - sensitivity - full_scale_db
    return Logarithm(ENERGY_BITS, 10 * DB_PER_OCTAVE, 10 * offset_db, low=0, high=2047)


class Meter:
    def __init__(self, sensitivity: float = DEFAULT_SENSITIVITY) -> None:
        self._logarithm = level_logarithm(sensitivity)
        self._weighting = AWeighting()
        self._seconds = Framer(SAMPLE_RATE, SAMPLE_RATE)

    def push(self, samples: Ints) -> Ints:
        """The levels of the seconds that these samples complete."""
        return self._logarithm((self._seconds.push(self._weighting.push(samples)) ** 2).sum(axis=1))


def sound_levels(path: Path | str, sensitivity: float = DEFAULT_SENSITIVITY) -> list[float]:
    """The level in dB(A) that a node would report for each whole second of a recording."""
    conditioner, meter = Conditioner(settle=0), Meter(sensitivity)
    levels: list[float] = []
    chunks = stream_audio(Path(path), SAMPLE_RATE)
    # The filters are quickest on a minute or more at a time.
    while batch := list(islice(chunks, 4)):
        levels += (meter.push(conditioner.push(to_pcm(np.concatenate(batch)))) / 10).tolist()
    if not levels:
        raise SedgenError(f"{path} is shorter than the one second that a level takes")
    return levels


def equivalent_level(levels: list[float]) -> float:
    """The one level with the same energy as these levels of equal spans."""
    return 10 * math.log10(float(np.mean(10 ** (np.array(levels) / 10))))
