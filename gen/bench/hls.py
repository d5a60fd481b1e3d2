"""The HLS route on the benchmark network."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .figure import SHARED, Figure, seconds, sedgen


def measure() -> Iterator[Figure]:
    case = (SHARED / "cases/reference").resolve(strict=True)
    with tempfile.TemporaryDirectory() as scratch:
        command = "hls", case / "model.keras", "-o", scratch, "--reuse", 16, "--no-tool"
        yield Figure("hls, benchmark network", seconds(lambda: sedgen(*command)), "s")
        checked = seconds(lambda: sedgen(*command, "--check", case / "input.npy"), repeats=1)
        yield Figure("hls --check, with compiling", checked, "s")
        bits = json.loads(Path(scratch, "report.json").read_bytes())["hls"]["fifo_bits"]["value"]
        yield Figure("FIFOs of the Vivado HLS project", bits / 1000, "kbit", "predicted", at_most=136)
