"""QONNX models, against qonnx's own quantizers and ONNX Runtime."""

import numpy as np
import pytest
from oracles import OnnxChain, inputs_for, run_qonnx

from sedgen.model.errors import LayerError
from sedgen.model.golden import predict
from sedgen.model.readers import read_model
from sedgen.model.streaming import Timing, timings
from support import shared


def convolutions(c):
    c.node("Conv", c.weights(6, 2, 3, 2), np.arange(6) / 8, group=2, pads=[2, 0, 1, 1], strides=[2, 1])
    c.node("Relu")
    c.quant(1 / 4, 4, signed=0)
    by_filter = 2.0 ** -np.arange(2, 6).reshape(4, 1, 1, 1)
    c.node("Conv", c.weights(4, 6, 2, 2, scale=by_filter), auto_pad="SAME_LOWER")
    c.quant(2.0 ** -np.arange(4).reshape(1, 4, 1, 1), 6)
    c.node("Conv", c.weights(3, 4, 2, 2), dilations=[1, 2])


def flattened(c):
    c.node("Conv", c.weights(3, 4, 3, 3))
    c.quant(1 / 4, 5, zero=3)
    c.node("Flatten")
    c.node("Gemm", c.weights(5, 90), np.arange(5) / 4, transB=1, alpha=0.5, beta=2.0)


def padded_with_a_zero_point(c):
    c.quant(1 / 4, 5, zero=7, signed=0)
    c.node("Pad", [0, 0, 1, 0, 0, 0, 0, 2])
    c.node("Conv", c.weights(2, 4, 3, 3), pads=[1, 1, 1, 1])


def pools(c):
    c.node("MaxPool", kernel_shape=[3, 2], strides=[2, 2], ceil_mode=1)
    c.node("AveragePool", kernel_shape=[2, 2], pads=[1, 0, 0, 1], count_include_pad=1)
    c.node("AveragePool", kernel_shape=[2, 2], pads=[0, 1, 1, 0])


def truncated_average(c):
    c.node("AveragePool", kernel_shape=[2, 2], strides=[2, 2])
    c.node("Mul", 4.0)
    c.node("Trunc", 1 / 32, 0.0, 10.0, 8.0, rounding_mode="FLOOR")
    c.node("GlobalMaxPool")


def channels_last(c):
    """As QKeras exports."""
    c.node("Pad", [0, 0, 1, 0, 0, 0, 0, 0])
    c.node("Transpose", perm=[0, 3, 1, 2])
    c.node("Conv", c.node("Mul", 0.5, source=c.weights(3, 7, 2, 2)))
    c.node("Transpose", perm=[0, 2, 3, 1])
    c.node("Add", np.arange(3) / 8)
    c.quant(1 / 4, 6)
    c.node("Reshape", [1, -1])
    c.node("MatMul", c.weights(72, 4))


def series(c):
    c.node("Reshape", [0, 4, 56])
    c.node("Conv", c.weights(5, 4, 3), pads=[2, 0], strides=[2])
    c.node("Clip", 0.0, 2.0)
    c.node("Transpose", perm=[0, 2, 1])
    c.node("MatMul", c.node("Transpose", source=c.weights(2, 5)))
    c.node("ReduceMax", axes=[1], keepdims=0)


def residual(c):
    skip = c.last
    c.node("Conv", c.weights(4, 4, 3, 3), pads=[1] * 4)
    c.node("PRelu", np.array([0.5, 0.25, 0, 1]).reshape(4, 1, 1))
    c.node("Sub", skip)
    c.node("Tanh")
    c.quant(1 / 16, 5)
    c.node("ReduceMean", axes=[2])


def bipolar(c):
    c.node("BipolarQuant", 0.5)
    c.node("Conv", c.node("BipolarQuant", 1.0, source=c.constant(inputs_for((4, 3, 3), 2))), pads=[1] * 4)


def start(shape=(4, 8, 7)):
    chain = OnnxChain(shape)
    chain.quant(1 / 32, 8)
    return chain


def outputs_of(chain, folder, count=8):
    path, inputs = chain.save(folder / "model.onnx"), inputs_for(chain.shape, count)
    graph = read_model(path)
    return graph, predict(graph, inputs), run_qonnx(path, inputs)


@pytest.mark.parametrize(
    "grow",
    [
        *(convolutions, flattened, padded_with_a_zero_point, pools, truncated_average),
        *(channels_last, series, residual, bipolar),
    ],
)
def test_equal_where_float32_is_exact(grow, tmp_path):
    grow(chain := start())
    graph, outputs, expected = outputs_of(chain, tmp_path)
    assert len(np.unique(expected)) > 8
    np.testing.assert_array_equal(outputs, expected)
    assert not graph.approximations


@pytest.mark.parametrize("zero", [0, 3, 0.5])
@pytest.mark.parametrize("mode", ["ROUND", "FLOOR", "CEIL", "HALF_UP", "HALF_DOWN", "UP", "DOWN"])
def test_rounding_modes(mode, zero, tmp_path):
    (chain := start()).quant(1 / 8, 5, zero=zero, narrow=1, rounding=mode)
    _, outputs, expected = outputs_of(chain, tmp_path)
    np.testing.assert_array_equal(outputs, expected)


def test_a_series_exported_as_one_row_keeps_time_first(tmp_path):
    chain = start((12, 3))
    chain.node("Unsqueeze", [1])
    chain.node("Transpose", perm=[0, 3, 1, 2])
    chain.node("Conv", chain.weights(2, 3, 1, 4), pads=[0, 3, 0, 0])
    chain.node("Squeeze", [2])
    graph, outputs, expected = outputs_of(chain, tmp_path)
    np.testing.assert_array_equal(outputs, expected)
    assert timings(graph)[-1] == Timing(stride=1, history=3, lookahead=0)


def test_float_scales_give_the_same_codes(tmp_path):
    chain = OnnxChain((4, 8, 7))
    chain.quant(0.0371, 8, zero=5)
    chain.node("Conv", chain.weights(5, 4, 3, 3, scale=np.linspace(0.07, 0.2, 5).reshape(5, 1, 1, 1)))
    chain.node("BatchNormalization", [0.3, -1.1, 0, 0.8, 2], *np.abs(inputs_for((5,), 3)))
    chain.node("LeakyRelu", alpha=0.1)
    chain.quant(0.113, 6)
    graph, outputs, expected = outputs_of(chain, tmp_path, 64)
    assert np.isclose(outputs, expected, rtol=1e-6).mean() > 0.9999
    assert graph.approximations
    assert graph.input.shape == (8, 7, 4)


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [
        ("finn_tfc/TFC_1W1A.onnx", 0, 1),
        ("finn_tfc/TFC_2W2A.onnx", 0, 1),
        ("mlperf_kws_w3a3_qonnx/QONNX_model.onnx", -20, 20),
    ],
)
def test_shared_classifiers(name, low, high):
    path = shared(f"models/{name}")
    graph = read_model(path)
    inputs = np.random.default_rng(0).uniform(low, high, (2000, *graph.encoding.shape)).astype(np.float32)
    outputs, expected = predict(graph, inputs), run_qonnx(path, inputs)
    chosen = np.take_along_axis(expected, outputs.argmax(axis=1)[:, None], 1)[:, 0]
    assert (expected.max(axis=1) - chosen < 1e-5).mean() >= 0.999
    assert np.isclose(outputs, expected, atol=1e-5).all(axis=1).mean() >= 0.995


def test_depth_to_space_is_refused_by_name():
    with pytest.raises(LayerError, match="layer 'DepthToSpace_42'"):
        read_model(shared("models/qonnx_espcn_subpixel/quant_model.onnx"))


@pytest.mark.parametrize(
    ("kind", "operands", "attributes", "remedy"),
    [
        ("Pad", [[0, 0, 1, 1] * 2], {"mode": "reflect"}, "zeros"),
        ("Mul", ["Quant_0"], {}, "with a constant"),
        ("Relu", [], {"twist": 1}, "attribute 'twist'"),
        ("Softmax", [], {"axis": 1}, "last axis"),
        ("MatMul", [inputs_for((3,), 7)], {}, "float weights"),
        ("Concat", ["Quant_0"], {"axis": 1}, "needs a constant"),
    ],
)
def test_refused_by_node_name(kind, operands, attributes, remedy, tmp_path):
    (chain := start()).node(kind, *operands, **attributes)
    with pytest.raises(LayerError, match=f"layer '{kind}_1': .*{remedy}"):
        read_model(chain.save(tmp_path / "model.onnx"))
