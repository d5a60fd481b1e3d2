import numpy as np
import pytest
from blocks import through
from hypothesis import given
from hypothesis import strategies as st

from sedgen.rtl.block import Format
from sedgen.rtl.devices import ECP5, ICE40, XC7, XCUP
from sedgen.rtl.dsp import dsp_for
from sedgen.rtl.multipliers import Array, Multipliers
from sedgen.rtl.products import digit_count, recode


@pytest.mark.parametrize(
    ("family", "bits", "signed", "dsps", "portable"),
    [
        (ICE40, 8, False, 0, False),
        (ICE40, 8, True, 3, False),
        (ICE40, 8, False, 5, True),
        (ICE40, 12, True, 4, False),
        (XCUP, 8, False, 6, False),
        (XC7, 4, True, 2, False),
    ],
)
def test_sums_are_dot_products(family, bits, signed, dsps, portable):
    rng, top = np.random.default_rng(bits), 2 ** (bits - 1)
    weights = rng.integers(-top, top, (4, 5, 3, 3))
    weights[0], weights[1] = -top, top - 1
    array = Array(family, 3, 3, 5, 4, 1, bits, (-top, top - 1), 2 * bits + 4)
    block = Multipliers(Format(3, bits, signed), array, weights, dsps)
    operands = rng.integers(0, 2 * top, (6, 4, 5, 3))
    operands[0], operands[1] = 0, 2 * top - 1
    operands -= top * signed
    wanted = (np.einsum("nfsk,fsjk->nfj", operands, weights) + block.excess) % 2**array.sum_bits
    got = through([block.portable() if portable else block], operands, 24)
    assert np.array_equal(got, wanted.reshape(-1, 3))
    assert block.logic.dsp == dsps


@given(st.lists(st.integers(-(2**33), 2**33), min_size=1))
def test_digits_add_up_to_the_constant(constants):
    digits = recode(np.array(constants), digit_count(min(constants), max(constants)))
    assert np.abs(digits).max() <= 2
    assert (digits @ 4 ** np.arange(digits.shape[1])).tolist() == constants


@pytest.mark.parametrize(
    ("family", "bits", "products"),
    [(ICE40, 8, 2), (ICE40, 10, 1), (XC7, 8, 2), (XCUP, 8, 2), (XCUP, 4, 3), (ECP5, 8, 1), (ECP5, 4, 2)],
)
def test_products_in_a_dsp(family, bits, products):
    assert dsp_for(family, bits, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1).products == products
