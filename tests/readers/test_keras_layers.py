"""Layers and their options, against Keras and QKeras themselves."""

import keras
import numpy as np
import pytest
import qkeras as q
from keras import layers
from oracles import inputs_for, keras_model, read_and_run, saved

from sedgen.model.errors import LayerError, SedgenError
from sedgen.model.golden import predict
from sedgen.model.ops import Conv
from sedgen.model.readers import read_model
from sedgen.model.streaming import timings

BITS = "quantized_bits(6,0,alpha=1)"
WEIGHTS = {"kernel_quantizer": BITS, "bias_quantizer": BITS}
IMAGE, SERIES, VECTOR = (7, 6, 4), (9, 3), (10,)


def dense(units=4, **options):
    return q.QDense(units, **WEIGHTS | options)


def conv(size=3, filters=4, **options):
    return q.QConv2D(filters, size, **WEIGHTS | options)


def rounded(spec="quantized_bits(6,2,alpha=1)"):
    return q.QActivation(spec)


def twice(layer):
    return lambda x: layer(rounded()(layer(x)))


def inner_model(shape):
    x = keras.Input(shape)
    return keras.Model(x, layers.Add()([x, dense(shape[-1], activation="quantized_relu(6,2)")(x)]))


def pruner():
    return q.pruning.MagnitudePruner(0.5)


# Float32 is exact in these, so the outputs must be equal.
EXACT = {
    "dense on an image": lambda: (IMAGE, dense(use_bias=False)),
    "grouped": lambda: (IMAGE, conv(filters=6, groups=2, padding="same")),
    "dilated": lambda: (IMAGE, conv((3, 2), dilation_rate=(2, 3), padding="same")),
    "unequal strides": lambda: (IMAGE, conv((2, 4), strides=(3, 2), padding="same")),
    "masked": lambda: (IMAGE, conv(mask=np.eye(3, dtype=np.float32))),
    "pruned": lambda: (VECTOR, dense(kernel_pruner=pruner())),
    "folded batch norm": lambda: (IMAGE, q.QConv2DBatchnorm(3, 2, **WEIGHTS)),
    "folded batch norm, no bias": lambda: (IMAGE, q.QConv2DBatchnorm(3, 2, use_bias=False, **WEIGHTS)),
    "folded depthwise": lambda: (
        IMAGE,
        q.QDepthwiseConv2DBatchnorm(
            (2, 2), depth_multiplier=2, depthwise_quantizer=BITS, bias_quantizer=BITS
        ),
    ),
    "folded dense": lambda: (VECTOR, q.QDenseBatchnorm(3, **WEIGHTS)),
    "scale and shift": lambda: (VECTOR, q.QScaleShift("quantized_bits(6,0,alpha=1)", BITS)),
    "quantized average": lambda: (IMAGE, q.QAveragePooling2D((3, 3), average_quantizer=BITS)),
    "quantized global average": lambda: (IMAGE, q.QGlobalAveragePooling2D(average_quantizer=BITS)),
    "average with ties": lambda: (
        (12, 12, 4),
        layers.AveragePooling2D((3, 2)),
        rounded("quantized_bits(8,2)"),
    ),
    "padded average": lambda: (IMAGE, layers.AveragePooling2D(3, 1, "same"), rounded("quantized_bits(8,2)")),
    "zeros into a max pool": lambda: (IMAGE, layers.ZeroPadding2D(((1, 0), (0, 2))), layers.MaxPooling2D()),
    "binary into padding": lambda: (IMAGE, rounded("binary(alpha=1)"), conv(padding="same")),
    "bounded relu": lambda: (VECTOR, dense(), layers.ReLU(1.5), dense()),
    "relu with a threshold": lambda: (VECTOR, dense(), layers.ReLU(2, 0.25, 0.5), rounded()),
    "shared layer": lambda: (VECTOR, twice(dense(10))),
    "nested functional": lambda: (VECTOR, dense(), rounded(), twice(inner_model((4,))), rounded(), dense()),
    "nested sequential": lambda: (
        VECTOR,
        keras.Sequential([dense(), rounded(), dense(3)]),
        rounded(),
        dense(),
    ),
    "time distributed": lambda: (
        IMAGE,
        layers.TimeDistributed(layers.Flatten()),
        layers.TimeDistributed(dense()),
    ),
    "three terms": lambda: (VECTOR, lambda x: layers.Add()([x, dense(10)(x), dense(10)(x)])),
    "average of two": lambda: (VECTOR, lambda x: layers.Average()([x, dense(10)(x)])),
    "transposed input": lambda: ((3, 9), layers.Permute((2, 1)), q.QConv1D(2, 3, **WEIGHTS)),
    "swapped rows and columns": lambda: (IMAGE, conv(), rounded(), layers.Permute((2, 1, 3)), conv((3, 2))),
    "channels first": lambda: (
        IMAGE,
        layers.MaxPooling2D(data_format="channels_first"),
        layers.ZeroPadding2D(data_format="channels_first"),
        conv(2, data_format="channels_first"),
    ),
    "channels first, flattened": lambda: (
        IMAGE,
        conv(2, data_format="channels_first"),
        rounded(),
        layers.Flatten(),
        dense(),
    ),
    "flatten that transposes": lambda: (IMAGE, layers.Flatten("channels_first"), dense()),
    "transposed output": lambda: (IMAGE, conv(), layers.Permute((3, 1, 2)), layers.Flatten()),
    "noise": lambda: (SERIES, layers.GaussianNoise(0.1), layers.SpatialDropout1D(0.5), layers.Identity()),
    "QKeras's hard sigmoid": lambda: (VECTOR, dense(activation="hard_sigmoid")),
    "sigmoid inside": lambda: (VECTOR, dense(), layers.Activation("sigmoid"), rounded("quantized_relu(6,0)")),
    "tanh into a pool": lambda: (IMAGE, conv(activation="tanh"), layers.MaxPooling2D(), rounded()),
    "leak that makes ties": lambda: (IMAGE, layers.LeakyReLU(), layers.MaxPooling2D(), rounded(BITS)),
    "gelu inside": lambda: (VECTOR, dense(), layers.Activation("gelu"), rounded()),
    "elu inside": lambda: (VECTOR, dense(), layers.ELU(0.5), rounded(), dense()),
    "rescaling": lambda: (VECTOR, layers.Rescaling(0.5, -0.25), dense()),
}

# These hold arbitrary floats, which the graph follows to float32's own precision.
CLOSE = {
    "float bias": lambda: (VECTOR, dense(bias_quantizer=None)),
    "automatic scale": lambda: (IMAGE, conv(kernel_quantizer="quantized_bits(4,0,alpha='auto')")),
    "batch norm into padding": lambda: (IMAGE, layers.BatchNormalization(), conv(padding="same")),
    "batch norm on rows": lambda: (IMAGE, layers.BatchNormalization(axis=1)),
    "batch norm after flatten": lambda: (IMAGE, layers.Flatten(), layers.BatchNormalization(), dense()),
    "batch norm into a pool": lambda: (IMAGE, conv(), layers.BatchNormalization(), layers.MaxPooling2D()),
    "relu, then batch norm": lambda: (VECTOR, dense(activation="relu"), layers.BatchNormalization()),
    "batch norm on both branches": lambda: (
        VECTOR,
        lambda x: layers.Add()([layers.BatchNormalization()(y) for y in (x, dense(10)(x))]),
    ),
    "leaky": lambda: (VECTOR, dense(), layers.LeakyReLU(), dense()),
    "parametric relu": lambda: (IMAGE, conv(), layers.PReLU(shared_axes=[1, 2]), layers.MaxPooling2D()),
    "normalization": lambda: (SERIES, layers.Normalization(mean=[0.1, 2, -1], variance=[1, 0.3, 5])),
    "Keras's hard sigmoid": lambda: (VECTOR, dense(bias_quantizer=None), layers.Activation("hard_sigmoid")),
    "unquantized tanh": lambda: (VECTOR, layers.Activation("tanh"), dense()),
}


@pytest.mark.parametrize("suffix", ["keras", "h5"])
@pytest.mark.parametrize("case", EXACT)
def test_equal_to_qkeras(case, suffix, tmp_path):
    graph, outputs, expected = read_and_run(keras_model(*EXACT[case]()), tmp_path / f"model.{suffix}")
    np.testing.assert_array_equal(outputs, expected)
    assert not graph.approximations


@pytest.mark.parametrize("case", CLOSE)
def test_floats_are_close_and_declared(case, tmp_path):
    graph, outputs, expected = read_and_run(keras_model(*CLOSE[case]()), tmp_path / "model.keras")
    np.testing.assert_allclose(outputs, expected, atol=1e-5 * np.abs(expected).max(), rtol=0)
    assert graph.approximations
    assert len(graph.output.scale) == 1


@pytest.mark.parametrize("activation", ["sigmoid", "softmax", "tanh"])
def test_last_activation_is_left_to_the_host(activation, tmp_path):
    model = keras_model(SERIES, dense(activation=activation))
    graph, outputs, expected = read_and_run(model, tmp_path / "model.keras")
    assert graph.decoding.activation == activation
    np.testing.assert_allclose(outputs, expected, atol=1e-6)


@pytest.mark.parametrize("suffix", ["keras", "h5"])
def test_sequential_with_frozen_and_renamed_layers(suffix, tmp_path):
    chain = [rounded(), dense(name="q_dense_1"), rounded(), dense(name="q_dense", trainable=False)]
    model = keras.Sequential([keras.Input(VECTOR), *chain])
    model.compile("adam", "mse")
    _, outputs, expected = read_and_run(model, tmp_path / f"model.{suffix}")
    np.testing.assert_array_equal(outputs, expected)


def test_adapted_normalization(tmp_path):
    model = keras_model(SERIES, norm := layers.Normalization())
    norm.adapt(inputs_for(SERIES) * [1, 2, 3] + 1)
    _, outputs, expected = read_and_run(model, tmp_path / "model.keras")
    np.testing.assert_allclose(outputs, expected, atol=1e-5)


def test_plus_between_tensors(tmp_path):
    model = keras_model(VECTOR, lambda x: layers.Add()([x - dense(10)(x), x + dense(10)(x)]))
    _, outputs, expected = read_and_run(model, tmp_path / "model.keras")
    np.testing.assert_array_equal(outputs, expected)


def test_causal_padding_streams_with_no_look_ahead(tmp_path):
    # Plain Keras layers are taken as they are when their weights lie on a grid.
    model = keras_model(SERIES, layers.Conv1D(2, 3, padding="causal", dilation_rate=2))
    model.set_weights([np.round(w * 16) / 16 for w in model.get_weights()])
    graph, outputs, expected = read_and_run(model, tmp_path / "model.keras")
    np.testing.assert_array_equal(outputs, expected)
    assert (timings(graph)[-1].history, timings(graph)[-1].lookahead) == (4, 0)


def test_explicit_padding_joins_its_convolution(tmp_path):
    model = keras_model(IMAGE, layers.ZeroPadding2D(((2, 0), (1, 1))), conv())
    graph, outputs, expected = read_and_run(model, tmp_path / "model.keras")
    np.testing.assert_array_equal(outputs, expected)
    assert [type(node.op) for node in graph.nodes] == [Conv]


def test_input_scaling_goes_into_the_input_format(tmp_path):
    model = keras_model(VECTOR, layers.Rescaling(0.5, 0.0625 * 3), rounded(), dense(), quantized_input=False)
    graph, inputs = (
        read_model(saved(model, tmp_path / "model.keras")),
        np.arange(-80, 80).reshape(-1, 10) / 16,
    )
    np.testing.assert_array_equal(predict(graph, inputs), model(inputs))


def test_a_bound_that_the_file_loses_is_declared(tmp_path):
    bounded = q.quantized_relu(6, 3, relu_upper_bound=2, is_quantized_clip=False)
    path = saved(
        keras_model(VECTOR, dense(), q.QActivation(bounded, name="bounded")), tmp_path / "model.keras"
    )
    graph, inputs = read_model(path), inputs_for(VECTOR)
    np.testing.assert_array_equal(predict(graph, inputs), keras.saving.load_model(path)(inputs))
    assert [note.layer for note in graph.approximations] == ["bounded"]


@keras.saving.register_keras_serializable("mine")
class Dense(layers.Dense):
    def call(self, x):
        return 2 * super().call(x)


REFUSED = {
    "never runs": lambda: (VECTOR, layers.Lambda(lambda x: x * 2, name="it")),
    "class of your own": lambda: (VECTOR, Dense(3, name="it")),
    "LSTM is not supported": lambda: (SERIES, layers.LSTM(2, name="it")),
    "Concatenate is not": lambda: (VECTOR, lambda x: layers.Concatenate(name="it")([x, x])),
    "sedgen quantize": lambda: (VECTOR, layers.Dense(3, name="it")),
    "each batch": lambda: (VECTOR, q.QActivation("quantized_bits(4,0,alpha='auto_po2')", name="it")),
    "qnoise_factor": lambda: (
        VECTOR,
        dense(kernel_quantizer="quantized_bits(4,qnoise_factor=0.5)", name="it"),
    ),
    "quantized_ulaw": lambda: (VECTOR, q.QActivation("quantized_ulaw(4)", name="it")),
    "only be the last": lambda: (VECTOR, layers.Softmax(name="it"), dense()),
    "over the last axis": lambda: (SERIES, layers.Softmax(axis=1, name="it")),
    "with training set": lambda: (VECTOR, lambda x: layers.Dropout(0.5, name="it")(x, training=True)),
    "float16": lambda: (VECTOR, layers.ReLU(dtype="mixed_float16", name="it")),
    "cannot transpose": lambda: (IMAGE, conv(), rounded(), layers.Permute((3, 2, 1)), conv(name="it")),
    "equal shapes": lambda: (SERIES, lambda x: layers.Add(name="it")([x, dense(1)(x)])),
    "exponential": lambda: (VECTOR, layers.Activation("exponential", name="it")),
    "put a quantizer": lambda: (
        (40,),
        dense(kernel_quantizer="quantized_bits(10,0,alpha=1)"),
        layers.Activation("tanh", name="it"),
        dense(),
    ),
}


@pytest.mark.parametrize("suffix", ["keras", "h5"])
@pytest.mark.parametrize("remedy", REFUSED)
def test_refused_by_layer_name(remedy, suffix, tmp_path):
    path = saved(keras_model(*REFUSED[remedy]()), tmp_path / f"model.{suffix}")
    with pytest.raises(LayerError, match=f"layer 'it': .*{remedy}"):
        read_model(path)


def test_open_shapes_and_several_ends_are_refused(tmp_path):
    a, b = keras.Input(VECTOR), keras.Input(VECTOR, name="second")
    models = {
        "is open": keras_model((None, 3), dense()),
        "'second': it is a second input": keras.Model([a, b], layers.Add()([a, b])),
        "2 outputs": keras.Model(a, [dense()(a), dense()(a)]),
    }
    for message, model in models.items():
        with pytest.raises(SedgenError, match=message):
            read_model(saved(model, tmp_path / "model.keras"))


def test_nan_weights_are_refused(tmp_path):
    model = keras_model(VECTOR, dense(name="it"))
    model.set_weights([w * np.nan for w in model.get_weights()])
    with pytest.raises(LayerError, match=r"'it'.*NaN"):
        read_model(saved(model, tmp_path / "model.keras"))
