"""Other people's Keras 2 models, against their layers rebuilt in today's Keras and QKeras."""

import json

import h5py
import keras
import numpy as np
import qkeras

from sedgen.model.golden import predict
from sedgen.model.quantization import calibrate, narrow
from sedgen.model.quantization.agreement import relative_error
from sedgen.model.readers import read_model
from support import shared

OPTIONS = {
    "filters",
    "units",
    "kernel_size",
    "strides",
    "padding",
    "use_bias",
    "activation",
    "epsilon",
    "rate",
}


def run_chain(path, x):
    """No one TensorFlow loads every generation of file, but these models are plain chains."""

    def option(value):
        return getattr(qkeras, value["class_name"])(**value["config"]) if isinstance(value, dict) else value

    with h5py.File(path) as file:
        for entry in json.loads(file.attrs["model_config"])["config"]["layers"][1:]:
            kind, config = entry["class_name"], entry["config"]
            wanted = OPTIONS | {"kernel_quantizer", "bias_quantizer"}
            options = {key: option(value) for key, value in config.items() if key in wanted}
            layer = getattr(qkeras if kind.startswith("Q") else keras.layers, kind)(**options)
            layer(x[:1])
            group = file["model_weights"][config["name"]]
            arrays = {
                group[n].name.rpartition("/")[2][:-2]: group[n][()] for n in group.attrs["weight_names"]
            }
            for weight in (w for w in layer.weights if w.shape):
                weight.assign(arrays.get(weight.name, arrays.get("depthwise_kernel")))
            x = layer(x)
    return np.asarray(x)


def test_image_classifier_is_equal_up_to_its_softmax():
    path = shared("models/mlperf_rn07_qkeras/model_best.h5")
    coarse = np.random.default_rng(0).integers(0, 256, (100, 8, 8, 3))
    inputs = (coarse.repeat(4, 1).repeat(4, 2) / 256).astype(np.float32)
    graph, expected = read_model(path, "ufixed<8,0>"), run_chain(path, inputs)
    assert len(set(expected.argmax(axis=1))) > 2
    np.testing.assert_allclose(predict(graph, inputs), expected, rtol=1e-5, atol=1e-12)
    assert not graph.approximations


def test_autoencoder_is_within_its_bound():
    path = shared("models/mlperf_ad03_qkeras/model_ToyCar.h5")
    rng = np.random.default_rng(0)
    inputs = (np.round(rng.normal(rng.uniform(-40, 0, (2000, 1)), 10, (2000, 128)) * 16) / 16).astype(
        np.float32
    )
    graph, expected = read_model(path, "fixed<12,8>"), run_chain(path, inputs)
    assert np.linalg.norm(predict(graph, inputs) - expected) < 0.005 * np.linalg.norm(expected)
    assert {note.layer for note in graph.approximations} >= {"batch_normalization", "batch_normalization_2"}


def test_float_wake_word_model_survives_quantization():
    path = shared("models/mlperf_streaming_wakeword/str_ww_ref_model.h5")
    rng = np.random.default_rng(0)
    seen, unseen = (rng.uniform(0, 1, (2, 300, 30, 1, 1)) * rng.uniform(0, 1, (2, 300, 1, 1, 40))).astype(
        "f4"
    )
    calibration = calibrate(path, seen)
    np.testing.assert_allclose(calibration.outputs, run_chain(path, seen), atol=1e-4)
    logs = [np.log(y) for y in (run_chain(path, unseen), predict(narrow(calibration, 8, 8), unseen))]
    assert relative_error(*(y - y.mean(axis=1, keepdims=True) for y in logs)) < 0.05
