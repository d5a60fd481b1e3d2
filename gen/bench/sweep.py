"""How long a sweep of the benchmark takes. Run as a module, it draws the README's plot."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np

from .figure import SHARED, Figure, seconds, sedgen

CASE = SHARED / "cases" / "reference"
REUSE = (1, 2, 3, 4, 6, 8, 9, 12, 16, 18, 24, 36, 48, 72, 96, 144, 192, 288, 576, 1152)
CYCLES = tuple(round(cycles) for cycles in np.geomspace(32_000, 9_000_000, 20))


def measure() -> Iterator[Figure]:
    inputs = (CASE / "input.npy").resolve(strict=True)
    grid = [
        "--bits",
        "4,5,6,7,8",
        "--reuse",
        ",".join(map(str, REUSE)),
        "--cycles",
        ",".join(map(str, CYCLES)),
    ]
    with tempfile.TemporaryDirectory() as scratch, patch.dict(os.environ, SEDGEN_CACHE=scratch):

        def run() -> None:
            sedgen("sweep", CASE / "model.keras", "-o", Path(scratch) / "sweep", "--data", inputs, *grid)

        yield Figure("sweep of 200 points", seconds(run, 1), "s", at_most=30)
        yield Figure("the same sweep, from kept results", seconds(run, 1), "s")


def draw(path: Path) -> None:
    from ..report_page import inline_svg
    from ..sweep.plots import multiplier_plot
    from ..sweep.run import sweep

    with tempfile.TemporaryDirectory() as scratch:
        cycles = (32_000, 70_000, 140_000, 280_000, 570_000, 1_120_000, 2_240_000)
        reuse = (2, 4, 9, 18, 36, 72, 144)
        result = sweep(CASE / "model.keras", scratch, bits=[8], reuse=reuse, cycles=cycles, device="xcu250")
    figure = multiplier_plot(result)
    for markers in figure.axes[0].collections:
        markers.set_urls([])
    path.write_text(inline_svg(figure))


if __name__ == "__main__":
    draw(Path("docs/sweep.svg"))
