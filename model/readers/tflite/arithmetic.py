"""TFLite's rescaling: most kernels have a 31-bit multiplier and round twice."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...boundary import round_real
from ...ops import Requantize, Rounding
from ...real.network import Quantize, reals
from ...real.requantize import Target, choose_requantize
from ...tensor import Ints, Tensor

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


def round_once(output: Requantize, x: Tensor, gain: Any, zero: int) -> Requantize:
    """`output`'s format, for round(code * gain) + zero, with ties away from zero."""
    codes = Quantize(
        output.name, reals(output.scale), output.low - zero, output.high - zero, Rounding.HALF_AWAY
    )
    gain = reals(gain)
    op, error = choose_requantize(Target(x, gain, 0 * gain, None, codes, max_bits=40))
    if error:
        raise ValueError("no multiplier of up to 40 bits rescales its sums exactly; use a smaller window")
    if op.rounding is Rounding.FLOOR:
        offset = op.offset + ((zero - output.zero_point) << op.shift + op.guard)
        op, zero = replace(op, offset=offset), output.zero_point
    return replace(op, low=output.low, high=output.high, zero_point=zero)
