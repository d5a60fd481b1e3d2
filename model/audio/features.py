"""Log-mel and MFCC features in floating point.

Frame `t` is the `window` samples that end at sample `(t + 1) * hop`, with silence before the start,
so `n` samples give `n // hop` frames and no frame looks ahead. Nothing depends on the rest of the clip.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.fft
import scipy.sparse
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ..errors import SedgenError

Floats = NDArray[np.float32]

_FRAMES_AT_ONCE = 256  # keeps the spectra in cache, however long the audio


@dataclass(frozen=True)
class FrontEnd:
    """How audio becomes a network's input.

    A band's level is in dBFS, where a full-scale sine at the centre of a bin puts 0 dB in that bin. It
    is raised to `floor_db`, and the network sees `(level - offset_db) / scale_db`, or with `mfccs` the
    first coefficients of that vector's orthonormal DCT-II.
    """

    sample_rate: int = 16000
    window: int = 1024
    hop: int = 664
    bands: int = 64
    low_hz: float = 50.0
    high_hz: float = 7500.0
    floor_db: float = -85.0
    offset_db: float = -48.0
    scale_db: float = 16.0
    mfccs: int = 0

    def __post_init__(self) -> None:
        rules = {
            "sample_rate": (1000 <= self.sample_rate <= 192000, "from 1000 to 192000"),
            "window": (self.window in [2**n for n in range(5, 15)], "a power of two from 32 to 16384"),
            "hop": (1 <= self.hop <= self.window, "from 1 to the window"),
            "bands": (1 <= self.bands <= 512, "from 1 to 512"),
            "high_hz": (0 < self.high_hz <= self.sample_rate / 2, "at most half the sample rate"),
            "low_hz": (0 <= self.low_hz < self.high_hz, "from 0 to high_hz"),
            "floor_db": (-200 <= self.floor_db < 0, "from -200 to 0"),
            "offset_db": (-200 <= self.offset_db <= 200, "from -200 to 200"),
            "scale_db": (0 < self.scale_db <= 1000, "above 0 and at most 1000"),
            "mfccs": (0 <= self.mfccs <= self.bands, "from 0 to the number of bands"),
        }
        for name, (holds, rule) in rules.items():
            if not holds:
                raise SedgenError(f"the front end's {name} must be {rule}, not {getattr(self, name)}")
        if not self.mel_weights.any(axis=1).all():
            raise SedgenError(
                f"a window of {self.window} samples leaves some of the {self.bands} mel bands empty; "
                "use fewer bands, a longer window or a higher low_hz"
            )

    @property
    def width(self) -> int:
        """The number of values in a frame."""
        return self.mfccs or self.bands

    @property
    def frame_seconds(self) -> float:
        return self.hop / self.sample_rate

    @cached_property
    def taper(self) -> NDArray[np.float64]:
        """The periodic Hann window, with a peak of 1."""
        return np.hanning(self.window + 1)[:-1]

    @cached_property
    def band_edges_hz(self) -> NDArray[np.float64]:
        """Band `b` rises from edge `b` to edge `b + 1` and falls to edge `b + 2`, on the HTK mel scale."""
        return np.geomspace(700 + self.low_hz, 700 + self.high_hz, self.bands + 2) - 700

    @cached_property
    def mel_weights(self) -> NDArray[np.float64]:
        """Triangles with a peak of 1, as (bands, window / 2 + 1)."""
        bins_hz = np.fft.rfftfreq(self.window, 1 / self.sample_rate)
        edges = self.band_edges_hz
        return np.array([np.interp(bins_hz, edges[b : b + 3], [0, 1, 0]) for b in range(self.bands)])

    @cached_property
    def dct_weights(self) -> NDArray[np.float64]:
        """The orthonormal DCT-II, as (mfccs, bands)."""
        return np.asarray(scipy.fft.dct(np.eye(self.bands), axis=0, norm="ortho")[: self.mfccs])

    @cached_property
    def _band_sums(self) -> scipy.sparse.csr_array:
        # Unlike BLAS, a sparse product rounds the same however many frames it is given.
        return scipy.sparse.csr_array((self.mel_weights * (4 / self.window) ** 2).astype(np.float32))

    def power(self, samples: Floats, history: Floats | None = None) -> Floats:
        """Band powers as (frames, bands). `history` is the `window - hop` samples before these."""
        power = np.empty((len(samples) // self.hop, self.bands), np.float32)
        if not len(power):
            return power
        if history is None:
            history = np.zeros(self.window - self.hop, np.float32)
        frames = sliding_window_view(np.concatenate([history, samples], dtype=np.float32), self.window)
        taper = self.taper.astype(np.float32)
        for start in range(0, len(power), _FRAMES_AT_ONCE):
            some = slice(start, start + _FRAMES_AT_ONCE)
            spectra = scipy.fft.rfft(frames[:: self.hop][some] * taper)
            power[some] = (self._band_sums @ (spectra.real**2 + spectra.imag**2).T).T
        return power

    def decibels(self, power: Floats) -> Floats:
        return np.asarray(10 * np.log10(np.maximum(power, 10 ** (self.floor_db / 10))), np.float32)

    def from_power(self, power: Floats) -> Floats:
        """The network's input, from band powers on the last axis."""
        values = (self.decibels(power) - self.offset_db) / self.scale_db
        if self.mfccs:
            values = scipy.fft.dct(values, norm="ortho")[..., : self.mfccs]
        return np.asarray(values, np.float32)

    def features(self, samples: Floats) -> Floats:
        """The network's input for a whole clip of mono samples in ±1, as (frames, width)."""
        return self.from_power(self.power(samples))


class FeatureStream:
    """The same values as `FrontEnd.features`, from audio that comes in chunks of any size."""

    def __init__(self, front_end: FrontEnd) -> None:
        self._front_end = front_end
        self._overlap = front_end.window - front_end.hop
        self._held = np.zeros(self._overlap, np.float32)

    def push(self, samples: Floats) -> Floats:
        """The frames that these samples complete, as (frames, width)."""
        held = np.concatenate([self._held, samples], dtype=np.float32)
        power = self._front_end.power(held[self._overlap :], history=held[: self._overlap])
        self._held = held[len(power) * self._front_end.hop :].copy()
        return self._front_end.from_power(power)
