import numpy as np
import pytest
from blocks import through

from sedgen.rtl.block import Format
from sedgen.rtl.devices import ICE40
from sedgen.rtl.reduce import Reduce


@pytest.mark.parametrize(
    ("takes_max", "size", "stride", "length", "inner"),
    [(True, 2, 2, 7, 3), (True, 2, 3, 8, 70), (False, 5, 5, 5, 1)],
)
def test_windows_are_pooled(takes_max, size, stride, length, inner):
    values = np.random.default_rng(0).integers(-128, 128, (4, length, inner, 2))
    windows = np.stack([values[:, n : n + size] for n in range(0, length - size + 1, stride)], axis=1)
    wanted = (windows.max(axis=2) if takes_max else windows.sum(axis=2)).reshape(-1, 2)
    result = Format(2, 8 if takes_max else 11, True)
    block = Reduce(Format(2, 8, True), ICE40, result, takes_max, size, stride, length, inner)
    assert np.array_equal(through([block], values, len(wanted)), wanted)
