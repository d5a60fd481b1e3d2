"""Post-training quantization, and the `quantize` and `inspect` commands."""

from dataclasses import replace

import numpy as np
import pytest
from keras import layers
from oracles import inputs_for, keras_model, saved

from sedgen.gen.cli import main
from sedgen.model.errors import SedgenError
from sedgen.model.golden import predict
from sedgen.model.ops import Conv, Requantize, Slide
from sedgen.model.quantization import calibrate, narrow
from sedgen.model.quantization.agreement import relative_error
from sedgen.model.quantization.formats import round_weights
from sedgen.model.readers import read_model
from sedgen.model.real.network import Convolve, Weights
from sedgen.model.tensor import bits_for
from support import shared

SHAPE = (10, 8, 2)
ODD_NAME = "<b>$x$ & y"


@pytest.fixture(scope="module")
def float_model(tmp_path_factory):
    model = keras_model(
        SHAPE,
        layers.Normalization(mean=[0.5, -0.2], variance=[2, 0.5]),
        layers.Conv2D(8, 3, padding="same", name="first"),
        layers.BatchNormalization(),
        layers.ReLU(),
        lambda x: layers.Add()([x, layers.SeparableConv2D(8, 3, padding="same", activation="tanh")(x)]),
        layers.MaxPooling2D(),
        layers.Conv2D(8, 2, activation="leaky_relu", name="second"),
        layers.AveragePooling2D((3, 1)),
        layers.Flatten(),
        layers.Dense(4, name=ODD_NAME),
        quantized_input=False,
    )
    return model, saved(model, tmp_path_factory.mktemp("float") / "model.keras")


def widths(graph):
    """By layer, the bits of its weights and of its input."""
    return {
        node.op.name: (
            bits_for(int(node.op.weights.min()), int(node.op.weights.max())),
            graph.tensors[node.inputs[0]].bits,
        )
        for node in graph.nodes
        if isinstance(node.op, Conv)
    }


def test_error_on_unseen_data_falls_with_each_width(float_model):
    model, path = float_model
    calibration, unseen = calibrate(path, inputs_for(SHAPE, 64)), inputs_for(SHAPE, 64, seed=5)
    np.testing.assert_allclose(calibration.outputs, model(calibration.inputs), atol=1e-4)
    errors = []
    for bits in (4, 8, 12):
        graph = narrow(calibration, bits, bits)
        assert max(max(pair) for pair in widths(graph).values()) == bits
        errors.append(relative_error(np.asarray(model(unseen)), predict(graph, unseen)))
    assert errors[0] < 0.4
    assert errors[1] < min(0.05, errors[0] / 6)
    assert errors[2] < errors[1] / 3


def test_widths_by_layer(float_model):
    calibration = calibrate(float_model[1], inputs_for(SHAPE))
    found = widths(narrow(calibration, {"*": 6, "second": 3}, {"input": 10, "second": 5}))
    assert (found["first"], found["second"][0], found[ODD_NAME]) == ((6, 10), 3, (6, 5))
    with pytest.raises(SedgenError, match=r"no layer 'third'.*first"):
        narrow(calibration, {"third": 4}, 8)
    with pytest.raises(SedgenError, match="2 to 16 bits"):
        narrow(calibration, 8, 1)


@pytest.mark.parametrize("name", ["cases/scene/model.keras", "models/mlperf_kws_dscnn/kws_ref_model.tflite"])
def test_narrowing_a_graph(name):
    graph = read_model(shared(name))
    codes = np.random.default_rng(0).normal(graph.input.zero_point, 20, (32, *graph.input.shape))
    calibration = calibrate(graph, graph.input.real(codes.round()))
    assert narrow(calibration, 8, 8) is graph
    narrower = narrow(calibration, 7, 7)
    assert max(max(pair) for pair in widths(narrower).values()) == 7
    assert 0 < relative_error(calibration.outputs, predict(narrower, calibration.inputs)) < 0.2
    if name.endswith("keras"):
        multipliers = [node.op.multiplier for node in narrower.nodes if isinstance(node.op, Requantize)]
        assert all(int(m).bit_count() == 1 for m in np.concatenate(multipliers))


def test_compensated_rounding_beats_rounding_each_weight():
    rng = np.random.default_rng(0)
    seen, unseen = rng.normal(1, 1, (2, 1, 2000, 8)) @ rng.normal(0, 1, (8, 40))
    layer = Convolve("dense", Weights(rng.normal(0, 1, (1, 1, 40, 6))), np.zeros(6), Slide(), Slide(), 1)
    rounded = round_weights(layer, seen, 4)
    steps = rounded.kernel.steps
    plain = replace(layer, kernel=Weights.of(np.rint(layer.kernel.values / steps).clip(-8, 7), steps))
    wanted, *found = (unseen @ x.kernel.values[0] + x.bias for x in (layer, rounded, plain))
    assert relative_error(wanted, found[0]) < relative_error(wanted, found[1]) / 1.5


def test_quantize_command(float_model, tmp_path, capsys):
    model, path = float_model
    np.save(tmp_path / "data.npy", data := inputs_for(SHAPE, 32))
    command = ["quantize", str(path), "--data", str(tmp_path / "data.npy"), "--weight-bits", "second=5"]
    assert main([*command, "-o", str(tmp_path / "small.sedgen")]) == 0
    graph = read_model(tmp_path / "small.sedgen")
    assert widths(graph)["second"] == (5, 8)
    error = relative_error(np.asarray(model(data)), predict(graph, data))
    assert f"RMS error is {error:.2%}" in capsys.readouterr().out
    page = (tmp_path / "small.html").read_text()
    assert page.count("<svg") > 10
    assert "<b>$x" not in page
    assert "&lt;b&gt;$x$ &amp; y" in page

    (tmp_path / "mine.html").write_text("mine")
    assert main([*command, "-o", str(tmp_path / "mine.sedgen")]) == 1
    assert (tmp_path / "mine.html").read_text() == "mine"
    assert not (tmp_path / "mine.sedgen").exists()


def test_inspect_command(capsys):
    assert main(["inspect", str(shared("cases/reference/model.keras"))]) == 0
    text = capsys.readouterr().out
    for part in ("13,274,880", "4,768", "ufixed<8,5>", "history 3, look-ahead 3", "No layer is approximated"):
        assert part in text
    assert main(["inspect", str(shared("cases/batch-norm/model.keras"))]) == 0
    assert "batch_normalization" in capsys.readouterr().out.partition("are approximated")[2]
