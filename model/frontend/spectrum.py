"""The windowed FFT, in 16-bit block floating point.

A frame carries a `gain`: its values are `2 ** gain` times those of a transform that halves at every stage.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from ..tensor import Ints
from .filters import PCM_BITS

TAPER_BITS = 16
MOST_BOOST = 7
TWIDDLE_BITS = 14
# With every part smaller than this, a modulus can double and stay inside 16 bits.
HALVING_LEVEL = 5 << 11
POWER_BITS = 30


@cache
def quarter_taper(size: int) -> Ints:
    """The first quarter of the periodic Hann window. The other quarters mirror it."""
    return np.asarray(np.rint(np.sin(np.pi * np.arange(size // 4) / size) ** 2 * (1 << TAPER_BITS)), np.int64)


@cache
def taper(size: int) -> Ints:
    quarter, top = quarter_taper(size), (1 << TAPER_BITS) - 1
    half = np.concatenate([quarter, [1 << TAPER_BITS - 1], top - quarter[::-1]])
    return np.concatenate([half, half[-2:0:-1]])


@cache
def quarter_sine(size: int) -> Ints:
    return np.asarray(
        np.rint(np.sin(2 * np.pi * np.arange(size // 4) / size) * (1 << TWIDDLE_BITS)), np.int64
    )


def apply_taper(frames: Ints) -> tuple[Ints, Ints]:
    """(frames, size) samples times half the window, each frame boosted to fill 15 bits, and the boosts."""
    peak = np.maximum(frames.max(axis=1), ~frames.min(axis=1))
    boost = np.minimum(PCM_BITS - 1 - np.frexp(peak)[1], MOST_BOOST).astype(np.int64)
    return frames * taper(frames.shape[1]) >> (TAPER_BITS + 1 - boost[:, None]), boost


def fft(frames: Ints) -> tuple[NDArray[np.int32], NDArray[np.int32], Ints]:
    """The real and imaginary parts of the transform of (frames, size) values, and each frame's gain.

    Radix 2, decimated in time. A stage halves its results only when one of its inputs is large.
    """
    count, size = frames.shape
    stages = size.bit_length() - 1
    sine = np.r_[quarter_sine(size), 1 << TWIDDLE_BITS].astype(np.int32)
    sines, cosines = np.r_[sine, sine[-2:0:-1]], np.r_[sine[::-1], -sine[1:-1]]
    # Stockham's order, with frames innermost, keeps every operand contiguous: (part, bin, residue, frame).
    parts = np.zeros((2, 1, size, count), np.int32)
    parts[0, 0] = frames.T
    gain = np.zeros(count, np.int64)
    for stage in range(stages):
        flat = parts.reshape(-1, count)
        halve = ((flat.max(axis=0) >= HALVING_LEVEL) | (flat.min(axis=0) < -HALVING_LEVEL)).astype(np.int32)
        gain += 1 - halve
        bins, residues = 1 << stage, size >> stage + 1
        shift = np.tile(TWIDDLE_BITS + halve, residues)
        pairs = parts.reshape(2, bins, 2, -1)
        even, (real, imaginary) = pairs[:, :, 0], pairs[:, :, 1]
        cos, sin = cosines[::residues, None], sines[::residues, None]
        turned = real * cos + imaginary * sin, imaginary * cos - real * sin
        even = (even << TWIDDLE_BITS) + (1 << shift - 1)
        parts = np.empty((2, 2, bins, residues * count), np.int32)
        for part in range(2):
            np.add(even[part], turned[part], out=parts[part, 0])
            np.subtract(even[part], turned[part], out=parts[part, 1])
        parts >>= shift
    real, imaginary = parts.reshape(2, size, count).transpose(0, 2, 1)
    return real, imaginary, gain
