"""How long the benchmark takes to simulate."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from .figure import SHARED, Figure, seconds, sedgen


def measure() -> Iterator[Figure]:
    case = SHARED / "cases" / "reference"
    clip = np.load(case / "input.npy")[:1]
    with tempfile.TemporaryDirectory() as scratch:
        design, inputs = Path(scratch) / "design", Path(scratch) / "clip.npy"
        np.save(inputs, clip)
        sedgen("build", case / "model.keras", "-o", design)
        sedgen("sim", design, inputs)
        yield Figure(
            "sim of a 10 s clip, once compiled",
            seconds(lambda: sedgen("sim", design, inputs)),
            "s",
            at_most=10,
        )
        # Any change to the text makes it a design that the cache has not seen.
        with (design / "core.v").open("a") as core:
            core.write(f"// {scratch!r}\n")
        yield Figure(
            "sim of a 10 s clip, with compiling", seconds(lambda: sedgen("sim", design, inputs), 1), "s"
        )
