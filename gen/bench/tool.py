"""The speed of starting, predicting, planning and building, and how it grows with the model."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...hls.simulation import simulate_c, write_vectors
from ...model import golden
from ...model.graph import Graph
from ...model.tensor import Ints
from ...sim.verilator import toolchain
from ..build import build
from ..hls_route.run import write_hls
from ..load import load_model
from ..planner import Request, plan
from .figure import SHARED, Figure, seconds, sedgen
from .networks import benchmark_shape


def _c_simulation_seconds(graph: Graph, codes: Ints, folder: Path) -> float:
    """hls4ml's C simulation of a batch, once it is compiled."""
    expected = golden.run(graph, codes)
    write_hls(graph, folder, reuse=16, run_tool=False)
    write_vectors(folder, codes, expected)
    compiler = Path(shutil.which("g++") or toolchain().compiler)
    simulate_c(folder, expected, compiler, folder / "csim.log", 600, lambda _: None, optimisation="-O3")
    return seconds(
        lambda: subprocess.run([folder / "csim"], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    )


def _growth(name: str, frames: int, filters: int, folder: Path) -> Iterator[Figure]:
    # Each run has a graph of its own, which the planner has not seen, and about 24 multipliers.
    graphs = [benchmark_shape(frames, [filters] * 3) for _ in range(6)]
    request = Request("xc7z020", cycles=sum(map(graphs[0].macs, range(len(graphs[0].nodes)))) // 23)
    yield Figure(f"plan, {name}", seconds(lambda: plan(graphs.pop(), request)), "s")
    yield Figure(f"plan and build, {name}", seconds(lambda: build(graphs.pop(), folder, request)), "s")


def measure() -> Iterator[Figure]:
    yield Figure("--help", seconds(lambda: sedgen("--help"), 5), "s", at_most=0.3)
    yield Figure("build --help", seconds(lambda: sedgen("build", "--help"), 5), "s", at_most=0.3)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        yield Figure(
            "build, the default detector", seconds(lambda: sedgen("build", "scream", "-o", folder)), "s"
        )
        yield from _growth("the benchmark's shape", 240, 16, folder)
        yield from _growth("10 times its weights", 240, 52, folder)
        yield from _growth("10 times its frames", 2400, 16, folder)
        case = (SHARED / "cases/reference").resolve(strict=True)
        model, inputs = case / "model.keras", np.load(case / "input.npy")
        yield Figure(
            "build, benchmark network", seconds(lambda: sedgen("build", model, "-o", folder)), "s", at_most=5
        )
        command = "predict", model, case / "input.npy", "-o", folder / "output.npy"
        yield Figure(f"predict, {len(inputs)} clips", seconds(lambda: sedgen(*command)), "s")
        graph = load_model(model)
        ours = seconds(lambda: golden.predict(graph, inputs), 9) / len(inputs)
        theirs = _c_simulation_seconds(
            graph, graph.encoding.encode(inputs, graph.input), folder / "hls"
        ) / len(inputs)
    yield Figure("golden model, a clip", ours * 1000, "ms")
    yield Figure("hls4ml's C simulation at -O3, a clip", theirs * 1000, "ms")
    yield Figure("golden model against C simulation", theirs / ours, "times", at_least=10)
