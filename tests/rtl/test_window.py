from dataclasses import replace

import numpy as np
import pytest
from blocks import through
from numpy.lib.stride_tricks import sliding_window_view

from sedgen.model.ops import Slide
from sedgen.rtl.block import Format
from sedgen.rtl.devices import ICE40
from sedgen.rtl.window import Walk, Window

SAME = Slide(3, before=1, after=1)
WINDOWS = {
    "same": Window(Format(2, 8, True), ICE40, Walk(5, 4, SAME, SAME), words=2, repeats=2, pad_value=-7),
    "all taps": Window(Format(1, 8), ICE40, Walk(4, 5, SAME, SAME), row_taps=3, column_taps=3, pad_value=-1),
    "sparse": Window(Format(1, 8), ICE40, Walk(9, 8, Slide(2, 4, 2), Slide(1, 3)), slices=3),
    "overhanging": Window(
        Format(1, 8), ICE40, Walk(3, 3, Slide(2, 1, 1, 3, 3), Slide(4, 1, 1, 1, 5)), column_taps=2
    ),
    "fifo": Window(Format(1, 8), ICE40),
}


def naive(window, images):
    rows, columns = window.walk.rows, window.walk.columns
    padding = [(0, 0), (rows.before, rows.after), (columns.before, columns.after), *[(0, 0)] * 3]
    views = sliding_window_view(
        np.pad(images, padding, constant_values=window.pad_value), (rows.extent, columns.extent), axis=(1, 2)
    )[:, :: rows.stride, :: columns.stride, ..., :: rows.dilation, :: columns.dilation]
    return [
        taps[word, :, row : row + window.row_taps, column : column + window.column_taps]
        .transpose(1, 2, 0)
        .ravel()
        for taps in views.reshape(-1, *views.shape[4:])
        for _ in range(window.repeats)
        for row in range(0, rows.size, window.row_taps)
        for column in range(0, columns.size, window.column_taps)
        for word in range(window.words)
    ]


@pytest.mark.parametrize(("name", "ahead"), [*((name, 2) for name in WINDOWS), ("same", 64)])
def test_it_sends_every_window(name, ahead):
    window = replace(WINDOWS[name], ahead=ahead)
    shape = 9, window.walk.height, window.walk.width, window.slices, window.words, window.i.lanes
    images = np.random.default_rng(0).integers(0, 256, shape) - 128 * window.i.signed
    wanted = naive(window, images)
    assert np.array_equal(through([window], images, len(wanted)), wanted)


def test_it_holds_rows_and_not_the_image():
    window = Window(Format(1, 8), ICE40, Walk(10_000, 60, SAME, SAME), row_taps=3)
    assert [store.depth for store in window.stores] == [128, 128, 8]


def test_taps_must_divide_the_kernel():
    with pytest.raises(ValueError, match="2x1 taps"):
        Window(Format(1, 8), ICE40, Walk(4, 4, SAME, SAME), row_taps=2)
