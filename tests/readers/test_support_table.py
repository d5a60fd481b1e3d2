"""The tables in docs/models.md say what the readers and the routes really take."""

import re

import pytest
import qkeras as q
from keras import layers
from oracles import keras_model, saved

from sedgen.gen.planner import Request, plan
from sedgen.hls.bambu import check_fifos
from sedgen.hls.lowering import lower
from sedgen.model.errors import LayerError
from sedgen.model.readers import read_model
from sedgen.model.readers.keras.layers import LAYERS
from sedgen.model.readers.keras.specs import PARAMETERS
from sedgen.model.readers.onnx.operators import OPERATORS as ONNX
from sedgen.model.readers.tflite.operators import OPERATORS as TFLITE
from support import ROOT


def table(first_header):
    text = (ROOT / "docs/models.md").read_text(encoding="utf-8")
    lines = text[text.index(f"\n\n| {first_header} |") :].strip().split("\n\n")[0].splitlines()
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return [dict(zip(header, row, strict=True)) for row in rows]


def names(rows, column):
    return {name for row in rows for name in re.findall("`(.+?)`", row[column])}


def test_every_name_is_read_and_every_reader_is_named():
    rows = table("operation")
    assert names(rows, "Keras and QKeras") == set(LAYERS)
    assert names(rows, "QONNX") == set(ONNX)
    assert names(rows, "TFLite") == {*TFLITE, "SOFTMAX", "DEQUANTIZE"}
    assert names(table("quantizer"), "quantizer") == set(PARAMETERS)


BITS = "quantized_bits(4,0,alpha=1)"


def conv(**options):
    return q.QConv2D(4, 3, kernel_quantizer=BITS, bias_quantizer=BITS, **options)


def dense():
    return q.QDense(3, kernel_quantizer=BITS, bias_quantizer=BITS)


def rounded():
    return q.QActivation("quantized_bits(6,2)")


EXAMPLES = {
    "dense, on any rank": lambda: [dense()],
    "convolution": lambda: [conv(dilation_rate=2, groups=2, padding="same")],
    "depthwise convolution": lambda: [q.QDepthwiseConv2D(3, 2, depthwise_quantizer=BITS, use_bias=False)],
    "separable convolution": lambda: [
        q.QSeparableConv2D(3, 2, depthwise_quantizer=BITS, pointwise_quantizer=BITS)
    ],
    "zero padding": lambda: [layers.ZeroPadding2D()],
    "max pool": lambda: [layers.MaxPooling2D(3, 2, "same")],
    "average pool": lambda: [layers.AveragePooling2D(3, 2, "same"), rounded()],
    "global pool": lambda: [layers.GlobalAveragePooling2D()],
    "batch norm, gain and offset": lambda: [layers.BatchNormalization(), rounded()],
    "quantizer": lambda: [rounded()],
    "ReLU: plain, bounded or leaky": lambda: [layers.ReLU(2, 0.25)],
    "other activations, as tables": lambda: [conv(), layers.Activation("tanh"), rounded()],
    "residual addition": lambda: [lambda x: layers.Add()([x, conv(padding="same")(x)])],
    "reshape": lambda: [layers.Flatten(), dense()],
    "transpose, folded into weights": lambda: [layers.Permute((3, 1, 2)), layers.Flatten(), dense()],
    "identity": lambda: [layers.Dropout(0.5), dense()],
    "last softmax, on the host": lambda: [dense(), layers.Softmax()],
    "arithmetic on constants": lambda: [dense()],
}


@pytest.mark.parametrize("row", table("operation"), ids=lambda row: row["operation"])
def test_each_route_takes_what_the_table_says(row, tmp_path):
    graph = read_model(saved(keras_model((8, 8, 4), *EXAMPLES[row["operation"]]()), tmp_path / "model.keras"))
    routes = {
        "RTL": lambda: plan(graph, Request(reuse=16), must_fit=False),
        "HLS": lambda: lower(graph, reuse=1),
        "Bambu": lambda: check_fifos(lower(graph, reuse=1)),
    }
    for route, attempt in routes.items():
        if row[route] == "yes":
            attempt()
        else:
            with pytest.raises(LayerError):
                attempt()
