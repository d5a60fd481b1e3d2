"""A quick batch of tests/networks.py, and the TFLite models in the RTL."""

import numpy as np
import pytest
from networks import compare
from oracles import run_tflite

from sedgen.gen.build import build
from sedgen.gen.planner import Request
from sedgen.gen.simulate import simulate
from support import shared


@pytest.mark.parametrize("seed", range(40))
def test_golden_model_equals_qkeras(seed, tmp_path):
    compare(seed, tmp_path)


@pytest.mark.parametrize(
    "seed", [0, 1, 2, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 8))]
)
def test_rtl_equals_qkeras(seed, tmp_path):
    compare(seed, tmp_path, rtl=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "hello_world/hello_world_int8.tflite",
        "micro_speech/micro_speech_quantized.tflite",
        "mlperf_kws_dscnn/kws_ref_model.tflite",
    ],
)
def test_rtl_equals_tflite(name, tmp_path):
    path = shared(f"models/{name}")
    design = build(path, tmp_path, Request("ecp5-85k", cycles=400_000))
    graph = design.plan.graph
    codes = np.random.default_rng(0).normal(graph.input.zero_point, 40, (3, *graph.input.shape))
    inputs = graph.input.real(codes.round().clip(-128, 127)).astype(np.float32)
    outputs = simulate(design.folder, inputs, stalls=True).core.codes
    np.testing.assert_array_equal(graph.output.real(outputs), run_tflite(path, inputs))
