"""A detector's front end in integers: from 16-bit samples to its network's input codes."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..audio.features import Floats, FrontEnd
from ..boundary import Encoding
from ..errors import SedgenError
from ..ops import Rounding
from ..tensor import Ints, Reals, Tensor
from .filters import PCM_HIGH, PCM_LOW, DotProduct, Framer, Logarithm
from .spectrum import POWER_BITS, apply_taper, fft

MEL_WEIGHT_BITS = 12
LARGEST_WINDOW = 4096  # two complex copies fill one SPRAM
DB_PER_OCTAVE = 10 * math.log10(2)

_FRAMES_AT_ONCE = 32  # keeps a transform in cache
_LOUDEST_DB = 12.0  # above what any band of 16-bit audio can reach
_DCT_LEVEL_BITS, _DCT_WEIGHT_BITS = 13, 12


def to_pcm(samples: Floats) -> Ints:
    """Samples in ±1 as 16-bit codes."""
    return np.clip(np.rint(samples * -PCM_LOW), PCM_LOW, PCM_HIGH).astype(np.int64)


@dataclass(frozen=True, eq=False)
class MelBands:
    """Triangular bands, by bin. Each of `bins` lies between band edges `segment` and `segment + 1`.

    It gives `weight` of its power to band `segment`, and the complement to the band before.
    """

    count: int
    bins: range
    segments: Ints
    weights: Ints

    @cached_property
    def matrix(self) -> Ints:
        """The weights as (bins, bands)."""
        matrix = np.zeros((len(self.bins), self.count + 2), np.int64)
        rows = np.arange(len(self.bins))
        matrix[rows, self.segments + 1] = self.weights
        matrix[rows, self.segments] = (1 << MEL_WEIGHT_BITS) - 1 - self.weights
        return matrix[:, 1:-1]

    @property
    def width(self) -> int:
        """The bits of a band's power."""
        return POWER_BITS + int(self.matrix.sum(axis=0).max()).bit_length()

    def __call__(self, powers: Ints) -> Ints:
        # Sums of whole numbers under 2**53 are exact in floats, in any order.
        return (powers.astype(np.float64) @ self.matrix.astype(np.float64)).astype(np.int64)


@dataclass(frozen=True)
class IntegerFrontEnd:
    """The tables that make `settings` give codes of `tensor`, a network's input, by its `encoding`."""

    settings: FrontEnd
    tensor: Tensor
    encoding: Encoding | None = None

    def __post_init__(self) -> None:
        if self.settings.window > LARGEST_WINDOW:
            raise SedgenError(
                f"the integer front end takes windows of up to {LARGEST_WINDOW} samples, "
                f"not {self.settings.window}"
            )
        if len(self.tensor.scale) > 1:
            raise SedgenError("the integer front end needs one scale for all of the network's input")
        if self.settings.mfccs and self.tensor.bits > 16:
            raise SedgenError(f"the integer front end gives MFCCs of up to 16 bits, not {self.tensor.bits}")

    @property
    def zero(self) -> float:
        """A code is the whole number nearest to `value / scale + zero`."""
        encoding = self.encoding or Encoding(self.tensor.shape)
        zero = self.tensor.zero_point if encoding.zero is None else encoding.zero
        return zero - 0.5 if encoding.rounding == Rounding.FLOOR else zero

    @cached_property
    def mel(self) -> MelBands:
        edges = self.settings.band_edges_hz
        hz = np.arange(self.settings.window // 2) * self.settings.sample_rate / self.settings.window
        bins = np.flatnonzero((hz > edges[0]) & (hz < edges[-1]))
        segments, rise = np.divmod(np.interp(hz[bins], edges, np.arange(len(edges))), 1)
        weights = np.rint(rise * ((1 << MEL_WEIGHT_BITS) - 1)).astype(np.int64)
        return MelBands(self.settings.bands, range(bins[0], bins[-1] + 1), segments.astype(np.int64), weights)

    @cached_property
    def logarithm(self) -> Logarithm:
        """From a band's power to an input code or, for MFCCs, to the DCT's input."""
        settings, tensor = self.settings, self.tensor
        floor = (settings.floor_db - settings.offset_db) / settings.scale_db
        if settings.mfccs:
            zero, low, high = 0.0, round(floor / self._level_unit), (1 << _DCT_LEVEL_BITS - 1) - 1
        else:
            encoding = self.encoding or Encoding(tensor.shape)
            zero, low, high = self.zero, int(encoding.quantize(np.array([floor]), tensor)[0]), tensor.high
        # A full-scale sine is halved by the window's mean, by the window's scale, and between ±f.
        full_scale_db = 10 * math.log10((PCM_LOW / 8) ** 2 * ((1 << MEL_WEIGHT_BITS) - 1))
        unit_db = self._level_unit * settings.scale_db
        offset = zero - (full_scale_db + settings.offset_db) / unit_db
        return Logarithm(self.mel.width, DB_PER_OCTAVE / unit_db, offset, low, high)

    @cached_property
    def dct(self) -> DotProduct | None:
        if not self.settings.mfccs:
            return None
        weights = self.settings.dct_weights * self._level_unit / self.tensor.scale[0]
        room = min(1 << _DCT_WEIGHT_BITS - 1, (1 << 31 - _DCT_LEVEL_BITS) // self.settings.bands) - 1
        shift = min(math.floor(math.log2(room / np.abs(weights).max())), 29 - self.tensor.bits)
        if shift < 1:
            raise SedgenError("the network's input is finer than the integer DCT; use fewer fraction bits")
        start = round((self.zero + 0.5) * 2**shift)
        codes = np.rint(weights * 2**shift).astype(np.int64)
        return DotProduct(codes, start, shift, self.tensor.low, self.tensor.high)

    @property
    def _level_unit(self) -> float:
        """The real value of one step of the logarithm's result."""
        settings = self.settings
        if not settings.mfccs:
            return self.tensor.scale[0]
        reach = max(abs(db - settings.offset_db) for db in (settings.floor_db, _LOUDEST_DB))
        return reach / settings.scale_db / ((1 << _DCT_LEVEL_BITS - 1) - 1)

    def framer(self) -> Framer:
        window, hop = self.settings.window, self.settings.hop
        return Framer(window, hop, lead=window - hop)

    def band_powers(self, frames: Ints) -> tuple[Ints, Ints]:
        """The powers of (frames, window) samples as (frames, bands), and the gains as (frames, 1)."""
        powers, gains = (
            np.empty((len(frames), self.mel.count), np.int64),
            np.empty((len(frames), 1), np.int64),
        )
        bins = slice(self.mel.bins.start, self.mel.bins.stop)
        for start in range(0, len(frames), _FRAMES_AT_ONCE):
            some = slice(start, start + _FRAMES_AT_ONCE)
            tapered, boost = apply_taper(frames[some])
            real, imaginary, gain = fft(tapered)
            powers[some] = self.mel(real[:, bins] ** 2 + imaginary[:, bins] ** 2)
            gains[some, 0] = boost + gain
        return powers, gains

    def codes(self, frames: Ints) -> Ints:
        """The network's input for (frames, window) samples, as (frames, width)."""
        levels = self.logarithm(*self.band_powers(frames))
        return self.dct(levels) if self.dct else levels

    def errors_db(self, pcm: Ints) -> Reals:
        """How far bands are from the float front end's, before the floor and the input quantizer.

        Only those above -85 dBFS and within 50 dB of their frame's strongest are compared.
        """
        settings, log = self.settings, self.logarithm
        levels = log.fine(*self.band_powers(self.framer().push(pcm))) / 2**log.fraction - 0.5
        decibels = (levels - (0 if self.dct else self.zero)) * self._level_unit * settings.scale_db
        power = settings.power((pcm / -PCM_LOW).astype(np.float32))
        compared = power > np.maximum(10**-8.5, power.max(axis=1, keepdims=True) * 1e-5)
        errors: Reals = decibels[compared] + settings.offset_db - 10 * np.log10(power[compared])
        return errors


class IntegerFeatureStream:
    """Like `FeatureStream`, with the values that the gateware gives to a network whose input is `tensor`."""

    def __init__(self, front_end: FrontEnd, tensor: Tensor, encoding: Encoding | None = None) -> None:
        self._front_end = IntegerFrontEnd(front_end, tensor, encoding)
        self._framer = self._front_end.framer()

    def push(self, samples: Floats) -> Floats:
        """The frames that these samples in ±1 complete, as real values (frames, width)."""
        codes = self._front_end.codes(self._framer.push(to_pcm(samples)))
        return ((codes - self._front_end.zero) * self._front_end.tensor.scale[0]).astype(np.float32)
