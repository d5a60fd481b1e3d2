"""TFLite's rescaling: a 31-bit multiplier, and two roundings."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...boundary import round_real
from ...ops import Requantize, Rounding
from ...real.network import reals
from ...tensor import Ints

GUARD = 31


def split_multiplier(real: Any) -> tuple[Ints, Ints]:
    """A multiplier and an exponent, such that real = multiplier * 2**(exponent - 31)."""
    fraction, exponent = np.frexp(reals(real))
    multiplier = round_real(fraction * 2.0**GUARD, Rounding.HALF_AWAY).astype(np.int64)
    carry = multiplier >> GUARD
    multiplier, exponent = multiplier >> carry, exponent + carry
    return np.where(exponent < -GUARD, 0, multiplier), np.where(exponent < -GUARD, 0, exponent)


def rescale(output: Requantize, split: tuple[Ints, Ints], zero: Any = 0, times: Any = 1) -> Requantize:
    """`output`'s format, for (code - zero) * times * the real multiplier."""
    multiplier, exponent = split
    multiplier = (multiplier << np.maximum(exponent, 0)) * times
    multiplier, offset = np.broadcast_arrays(multiplier, -multiplier * zero)
    # Zeros at the end of every product need not be computed.
    ones = int(np.bitwise_or.reduce(multiplier)) | 1 << GUARD
    zeros = (ones & -ones).bit_length() - 1
    return replace(
        output,
        multiplier=multiplier >> zeros,
        offset=offset >> zeros,
        shift=np.maximum(-exponent, 0),
        rounding=Rounding.HALF_AWAY,
        guard=GUARD - zeros,
    )
