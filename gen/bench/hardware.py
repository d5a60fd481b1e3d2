"""The benchmark network on each device: simulated under stalls, then through the device's plain flow."""

import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from ...model.graph import Graph
from ...sim.core import run_core
from ...sim.design import read_design
from ..build import build
from ..load import load_model
from ..planner import Request
from ..synthesis.synthesise import synthesise
from .figure import SHARED, Figure

TARGETS: list[tuple[Request, dict[str, float]]] = [
    (Request("ice40up5k"), {"ms": 12.5}),
    (Request("ice40up5k", cycles=9_000_000), {"lut": 1500, "dsp": 4}),
    (Request("xcu250", cycles=570_000), {"lut": 2200, "dsp": 12, "bram": 4}),
    (Request("xcu250", cycles=32_000), {"lut": 14_000, "dsp": 243, "bram": 20}),
    (Request("ecp5-25k"), {"ms": 3}),
]


def simulated_latency(folder: Path, stalls: bool) -> int:
    """Raises unless the outputs for a random input equal the golden model's."""
    design = read_design(folder)
    tensor = design.graph.input
    codes = np.random.default_rng(0).integers(tensor.low, tensor.high + 1, (1, *tensor.shape))
    return run_core(design, codes, stalls=stalls).latency


def design_figures(
    graph: Graph, request: Request, limits: Mapping[str, float], model: str = ""
) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = build(graph, scratch, request).folder
        latency, result = simulated_latency(folder, stalls=True), synthesise(folder)
    name = f"{model} {request.device}".strip() + (f" --cycles {request.cycles}" if request.cycles else "")
    report = result.report
    yield Figure(f"{name}: latency", latency, "cycles", "simulated", request.cycles)
    logic = "logic cells" if request.chip.family.is_ice40 else "LUTs"
    for field, title in (("lut", logic), ("ff", "flip-flops"), ("dsp", "DSPs"), ("bram", "block RAMs")):
        yield Figure(f"{name}: {title}", getattr(report, field), "", report.stage, limits.get(field))
    if report.fmax_mhz and result.clock_mhz:
        yield Figure(f"{name}: Fmax", report.fmax_mhz, "MHz", "routed")
        milliseconds = latency / result.clock_mhz / 1000
        yield Figure(
            f"{name}: time at {result.clock_mhz:g} MHz", milliseconds, "ms", "routed", limits.get("ms")
        )
    elif path := report.critical_path:
        yield Figure(
            f"{name}: deepest path ({path['summary']})", sum(path["levels"].values()), "cells", "synthesised"
        )


def measure() -> Iterator[Figure]:
    graph = load_model((SHARED / "cases/reference/model.keras").resolve(strict=True))
    for request, limits in TARGETS:
        yield from design_figures(graph, request, limits)
