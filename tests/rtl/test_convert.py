import numpy as np
import pytest
from blocks import through

from sedgen.rtl.block import Format
from sedgen.rtl.convert import Slice, Split, converters
from sedgen.rtl.devices import ICE40

PIXELS = np.random.default_rng(0).integers(-16, 16, (3, 8, 10))


@pytest.mark.parametrize(("lanes_in", "lanes_out"), [(1, 5), (10, 2), (2, 3), (4, 4)])
def test_pixels_come_out_in_the_new_lanes(lanes_in, lanes_out):
    beats = -(-10 // lanes_out)
    got = through(converters(Format(lanes_in, 5, True), lanes_out, 10, ICE40), PIXELS, 24 * beats)
    assert np.array_equal(got.reshape(3, 8, -1)[..., :10], PIXELS)


def test_a_split_drops_the_overhang():
    split = Split(Format(5, 5, True), ICE40, 5, channels=7, eager=False)
    assert np.array_equal(through([split], PIXELS, 24 * 7).reshape(3, 8, 7), PIXELS[..., :7])


def test_a_slice_changes_nothing():
    assert np.array_equal(through([Slice(Format(2, 5, True), ICE40)], PIXELS, 120).ravel(), PIXELS.ravel())
