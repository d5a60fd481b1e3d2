"""The shared cases, from the model file to QKeras's own outputs at the core's ports."""

import json

import numpy as np
import pytest

from sedgen.gen.build import build
from sedgen.gen.load import load_model
from sedgen.gen.planner import Request, plan
from sedgen.gen.simulate import simulate
from support import shared

MAIN = ["reference", "thesis-listing", "scene", "zero-integer-bits", "rounding-ties", "channel-scales"]
MAIN += ["inline-activation", "same-stride"]
OTHERS = ["average-pool", "batch-norm", "binary-ternary", "depth-multiplier", "dilated-1d", "leaky"]
OTHERS += ["pool-stride-over-window", "residual"]
LARGE = "reference", "thesis-listing"


def runs():
    for name in MAIN + OTHERS:
        yield pytest.param(name, "middling", marks=[pytest.mark.slow] * (name in LARGE))
    for name in MAIN:
        yield from (pytest.param(name, speed, marks=pytest.mark.slow) for speed in ("smallest", "fast"))


@pytest.mark.parametrize(("name", "speed"), list(runs()))
def test_the_rtl_gives_qkerass_outputs(name, speed, tmp_path):
    folder = shared(f"cases/{name}")
    case = json.loads((folder / "case.json").read_text())
    graph = load_model(folder / case["model"], case.get("input_type"))
    smallest = plan(graph, Request(cycles=10**9))
    if speed == "middling":
        design = plan(graph, Request(cycles=max(smallest.latency // 4, plan(graph).latency)))
    else:
        design = (
            smallest
            if speed == "smallest"
            else plan(graph, Request("xcu250", reuse=16 if name in LARGE else 1))
        )
    count = 2 if name in LARGE else 16
    inputs, expected = (np.load(folder / f"{part}.npy")[:count] for part in ("input", "expected"))
    outputs = simulate(build(design, tmp_path).folder, [inputs], stalls=True)
    assert np.mean(np.abs(outputs.outputs - expected) <= case.get("tolerance", 0)) >= case.get(
        "equal_share", 1
    )
    assert outputs.core.latency == design.latency
