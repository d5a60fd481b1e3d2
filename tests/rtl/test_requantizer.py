import random

import numpy as np
import pytest
from blocks import through
from graphs import ONE, random_requantize

from sedgen.model import golden
from sedgen.model.ops import Requantize, Rounding
from sedgen.model.tensor import Tensor
from sedgen.rtl.block import Format
from sedgen.rtl.devices import ICE40
from sedgen.rtl.rescale import Rescale

X = Tensor((1024, 4), -512, 511)
EVERY_CODE = np.arange(-512, 512).repeat(4).reshape(2, -1, 4)
GAINS = np.array([2**30 + 12345, 2**31 - 1, 2**30, 3 << 29])
OPS = {
    "ties to even": (Requantize("q", [1], [3, -4, 0, 9], [2], Rounding.HALF_EVEN, -63, 64, ONE), 1),
    "odd zero point": (Requantize("q", [1], [0], [1, 2, 3, 0], Rounding.HALF_EVEN, 0, 100, ONE, 31), 1),
    "double rounding": (
        Requantize("q", GAINS, [0], [0, 1, 2, 3], Rounding.HALF_AWAY, -128, 127, ONE, -5, 31),
        4,
    ),
    "leaky": (
        Requantize("q", [8, -8, 0, 24], [5], [5], Rounding.HALF_EVEN, -9, 90, ONE, 0, 0, [1, -1, 0, 3], [1]),
        1,
    ),
}


@pytest.mark.parametrize("name", OPS)
def test_the_blocks_equal_the_golden_model_on_every_code(name):
    op, period = OPS[name]
    blocks = Rescale.of(op, X.low, X.high, op.infer(X)).blocks(Format.of(X, 2), ICE40, period=period)
    assert np.array_equal(through(blocks, EVERY_CODE, 2048).ravel(), golden.apply(op, X, EVERY_CODE).ravel())


@pytest.mark.parametrize("seed", range(200))
def test_two_lines_and_a_floor_restate_any_requantize(seed):
    codes = EVERY_CODE.reshape(-1, 4)
    op = random_requantize(random.Random(seed), codes)
    rescale = Rescale.of(op, X.low, X.high, op.infer(X))
    lines = codes.astype(object)[None] * rescale.factors[:, None] + rescale.constants[:, None]
    scaled = np.where(codes >= rescale.thresholds, lines[-1], lines[0])
    masks = rescale.tie_masks
    tie = (masks != 0) & (scaled & masks == (masks if rescale.odd else 0))
    whole = scaled >> rescale.shift
    got = np.clip(np.where(tie, whole | 1 if rescale.odd else whole & ~1, whole), *rescale.clip)
    assert np.array_equal(got, golden.apply(op, X, codes))
