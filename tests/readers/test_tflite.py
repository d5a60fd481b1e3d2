"""TFLite int8 models, against the interpreter's reference kernels."""

import keras
import numpy as np
import pytest
from keras import layers
from oracles import inputs_for, keras_model, run_tflite, to_tflite

from sedgen.model.errors import LayerError
from sedgen.model.golden import run
from sedgen.model.readers import read_model
from support import shared


def logits(graph, inputs):
    return graph.output.real(run(graph, graph.encoding.encode(inputs, graph.input)))


def convert(path, shape, *chain, **options):
    return to_tflite(keras_model(shape, *chain, quantized_input=False), path / "model.tflite", **options)


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("hello_world/hello_world_int8.tflite", 2000),
        ("micro_speech/micro_speech_quantized.tflite", 200),
        ("mlperf_kws_dscnn/kws_ref_model.tflite", 100),
    ],
)
def test_shared_models(name, count):
    path = shared(f"models/{name}")
    graph, rng = read_model(path), np.random.default_rng(0)
    spread = rng.uniform(5, 100, (count, *[1] * len(graph.input.shape)))
    codes = (rng.normal(graph.input.zero_point, spread, (count, *graph.input.shape))).round().clip(-128, 127)
    inputs = graph.input.real(codes).astype(np.float32)
    expected = run_tflite(path, inputs)
    assert len(np.unique(expected)) > 50
    np.testing.assert_array_equal(logits(graph, inputs), expected)


def residual(x):
    y = layers.BatchNormalization()(layers.Conv2D(x.shape[-1], 3, padding="same", activation="relu")(x))
    return layers.Subtract()([layers.ReLU()(layers.Add()([x, y])), x])


CHAINS = {
    "convolutions": lambda: (
        (11, 9, 4),
        layers.ZeroPadding2D(((2, 0), (0, 1))),
        layers.Conv2D(6, (3, 2), strides=(2, 1), groups=2, activation="relu6"),
        layers.DepthwiseConv2D(3, padding="same", depth_multiplier=2, strides=2),
        layers.SeparableConv2D(4, 2, padding="same"),
        layers.Flatten(),
        layers.Dense(8, activation="softmax"),
    ),
    "pools": lambda: (
        (12, 9, 3),
        layers.AveragePooling2D(3, 1, "same"),
        layers.MaxPooling2D((3, 2), (2, 1), "same"),
        layers.ZeroPadding2D(),
        layers.AveragePooling2D(2),
    ),
    "residual and mean": lambda: ((7, 5, 4), residual, layers.GlobalAveragePooling2D(), layers.Dense(6)),
    "series": lambda: (
        (20, 3),
        layers.Conv1D(5, 3, padding="causal", activation="tanh"),
        layers.MaxPooling1D(),
        layers.Dense(6),
        layers.LeakyReLU(),
        layers.GlobalMaxPooling1D(),
        layers.Dense(4, activation="sigmoid"),
    ),
    "dilated series": lambda: (
        (21, 3),
        layers.Conv1D(4, 3, dilation_rate=4, padding="causal", activation="relu"),
        layers.Conv1D(4, 2, dilation_rate=2, padding="same", use_bias=False),
    ),
    "dilated": lambda: ((13, 8, 2), layers.Conv2D(3, 3, dilation_rate=(2, 1), padding="same")),
}


@pytest.mark.parametrize(
    ("case", "options"),
    [
        *((case, {}) for case in CHAINS),
        ("convolutions", {"io": "float32", "per_channel": False}),
        ("series", {"io": "uint8"}),
    ],
)
def test_converted_models(case, options, tmp_path):
    shape, *chain = CHAINS[case]()
    path, inputs = convert(tmp_path, shape, *chain, **options), inputs_for(shape, 1000, seed=2)
    expected = run_tflite(path, inputs)
    assert len(np.unique(expected)) > 20
    np.testing.assert_array_equal(logits(read_model(path), inputs), expected)


def test_float_models_and_unknown_operators_are_refused(tmp_path):
    with pytest.raises(LayerError, match="float32 values; convert"):
        read_model(convert(tmp_path, (4,), layers.Dense(3), io=None))
    with pytest.raises(LayerError, match=r"joined.*CONCATENATION is not supported"):
        read_model(
            convert(
                tmp_path, (4,), lambda x: keras.layers.Concatenate(name="joined")([x, x]), layers.Dense(2)
            )
        )
