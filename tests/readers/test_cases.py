"""The shared cases and other people's Keras models, in the golden model. These need no TensorFlow."""

import json

import numpy as np
import pytest

from sedgen.model.golden import predict
from sedgen.model.ops import Conv, Requantize
from sedgen.model.readers import read_model
from sedgen.model.storage import write_graph
from support import SHARED, shared

NAMES = sorted(path.name for path in SHARED.glob("cases/*")) or ["reference"]


def open_case(name):
    folder = shared(f"cases/{name}")
    case = json.loads((folder / "case.json").read_text())
    graph = read_model(folder / case["model"], case.get("input_type"))
    return case, graph, np.load(folder / "input.npy"), np.load(folder / "expected.npy")


@pytest.mark.parametrize("name", NAMES)
def test_outputs_are_qkeras_own(name, tmp_path):
    case, graph, inputs, expected = open_case(name)
    outputs = predict(graph, inputs)
    assert outputs.shape == expected.shape
    assert (np.abs(outputs - expected) <= case.get("tolerance", 0)).mean() >= case.get("equal_share", 1)
    assert bool(graph.approximations) == ("equal_share" in case)
    assert len(graph.output.scale) == 1
    write_graph(graph, tmp_path / "saved")
    np.testing.assert_array_equal(predict(read_model(tmp_path / "saved"), inputs), outputs)


@pytest.mark.parametrize("name", ["reference", "channel-scales", "binary-ternary"])
def test_weights_stay_narrow_and_rescaling_is_a_shift(name):
    ops = [node.op for node in open_case(name)[1].nodes]
    weights = [op.weights for op in ops if isinstance(op, Conv)]
    multipliers = [op.multiplier for op in ops if isinstance(op, Requantize)]
    assert len(multipliers) == len(weights)
    assert max(np.abs(w).max() for w in weights) <= (1 if name == "binary-ternary" else 128)
    assert all(len(m) == 1 and int(m[0]).bit_count() == 1 for m in multipliers)
