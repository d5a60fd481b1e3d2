"""Each quantizer, against QKeras's on the same values, and against fxpmath for fixed point."""

import numpy as np
import pytest
import qkeras
from fxpmath import Fxp
from oracles import keras_model, read_and_run

from sedgen.model.golden import run
from sedgen.model.readers.keras.activations import quantizer_steps
from sedgen.model.readers.keras.specs import parse_spec
from sedgen.model.readers.keras.weight_quantizers import quantize_weights
from sedgen.model.real.builder import NetworkBuilder
from sedgen.model.real.entry import parse_input_type
from sedgen.model.real.lowering import lower

FIXED = [
    *("quantized_bits(6,2)", "quantized_bits(6,2,1)", "quantized_bits(4,5)", "quantized_bits(5,-2)"),
    *("quantized_bits(4,1,keep_negative=False)", "quantized_bits(5,1,alpha=0.25)", "quantized_bits(1)"),
    *("quantized_bits(1,0,keep_negative=False)", "quantized_bits(6,1,use_stochastic_rounding=True)"),
    *("quantized_linear(6,2)", "quantized_linear(4,1,0,alpha=0.5)", "quantized_linear(1,1)"),
    *("quantized_linear(4,1,keep_negative=False)", "quantized_hswish(6,2)"),
    *("quantized_relu", "quantized_relu(4,2)", "quantized_relu(1,1)", "quantized_relu(3,5)"),
    *("quantized_relu(6,2,negative_slope=0.25)", "quantized_relu(3,2,negative_slope=0.125)"),
    *("quantized_relu(4,1,1)", "quantized_relu(5,1,1,0.25)", "quantized_relu(6,3,relu_upper_bound=2)"),
    "quantized_relu(6,3,relu_upper_bound=2,is_quantized_clip=False)",
    "quantized_relu(3,3,relu_upper_bound=2.25,is_quantized_clip=False)",
    *("quantized_tanh(4)", "quantized_tanh(6,symmetric=True)", "quantized_tanh(6,use_real_tanh=True)"),
    *("quantized_sigmoid(4)", "quantized_sigmoid(5,True)", "quantized_sigmoid(6,use_real_sigmoid=True)"),
    *("quantized_po2(4)", "quantized_po2(4,max_value=1)", "quantized_po2(5,max_value=2)"),
    *("quantized_po2(4,log2_rounding='floor')", "quantized_po2(3,quadratic_approximation=True)"),
    *("quantized_relu_po2(3)", "quantized_relu_po2(4,4)", "quantized_relu_po2(3,negative_slope=0.25)"),
    *("binary(alpha=1)", "binary(True,0.5)", "binary", "stochastic_binary(alpha=1)"),
    *("ternary(alpha=1)", "ternary(0.5,0.25)", "ternary(1,0)", "ternary", "stochastic_ternary(alpha=1)"),
]
AUTOMATIC = [
    text.replace("ALPHA", f"alpha='{alpha}'")
    for alpha in ("auto", "auto_po2")
    for text in (
        *("quantized_bits(2,0,ALPHA)", "quantized_bits(4,2,ALPHA)", "quantized_bits(8,0,ALPHA)"),
        *(
            "quantized_linear(4,0,ALPHA)",
            "quantized_linear(1,0,ALPHA)",
            "quantized_linear(5,1,0,False,ALPHA)",
        ),
        *("binary(ALPHA)", "binary(True,ALPHA)", "ternary(ALPHA)", "ternary(ALPHA,number_of_unrolls=1)"),
    )
]


def on_every_code(text, input_type):
    """Every value of a type, and what the golden model makes of it."""
    x = parse_input_type(input_type)
    codes = np.arange(x.low, x.high + 1)[:, None]
    builder = NetworkBuilder([1])
    y = builder.elementwise(builder.input, *quantizer_steps("q", parse_spec(text, keras_3=True)))
    graph = lower(builder.finish("q", y), x)
    assert not graph.approximations
    return x.real(codes), graph.output.real(run(graph, codes))


@pytest.mark.parametrize("text", FIXED)
def test_as_an_activation(text):
    values, outputs = on_every_code(text, "fixed<13,5>")
    expected = np.asarray(qkeras.get_quantizer(text)(values.astype(np.float32)))
    # Without an alpha these two pass through a tanh and back, which leaves float32's rounding.
    np.testing.assert_allclose(outputs, expected, rtol=0, atol=2e-7 * (text in ("binary", "ternary")))


@pytest.mark.parametrize(
    ("bits", "integer", "signed"), [(8, 6, True), (4, 0, True), (5, 3, False), (3, 4, True)]
)
def test_rounding_and_saturation_match_fxpmath(bits, integer, signed):
    values, outputs = on_every_code(f"quantized_bits({bits},{integer},keep_negative={signed})", "fixed<12,8>")
    expected = Fxp(values, signed, bits, bits - integer - signed, rounding="around", overflow="saturate")
    np.testing.assert_array_equal(outputs, expected.get_val())


@pytest.mark.parametrize("shape", [(3, 3, 4, 6), (20, 6), (6,)])
@pytest.mark.parametrize("text", FIXED + AUTOMATIC)
def test_on_weights(text, shape):
    values = (np.random.default_rng(0).normal(0, 1, shape) * [1, 0.5, 0.1, 0.01, 2, 0.3]).astype(np.float32)
    weights = quantize_weights(values, parse_spec(text, keras_3=True))
    np.testing.assert_allclose(weights.values, qkeras.get_quantizer(text)(values), rtol=1e-6, atol=3e-7)
    if weights.steps is not None:
        used = weights.values != 0
        codes = weights.values[used] / weights.steps[used]
        np.testing.assert_allclose(codes, np.rint(codes), atol=1e-9, equal_nan=False)


@pytest.mark.parametrize("text", AUTOMATIC)
def test_a_model_with_a_filter_of_zeros(text, tmp_path):
    layer = qkeras.QDense(3, kernel_quantizer=text, use_bias=False)
    model = keras_model((10,), layer)
    layer.set_weights([layer.get_weights()[0] * [1, 0, 1]])
    _, outputs, expected = read_and_run(model, tmp_path / "model.keras")
    expected = np.nan_to_num(expected)  # QKeras divides such a filter by its scale of zero.
    assert expected.any()
    np.testing.assert_allclose(outputs, expected, atol=1e-5 * np.abs(expected).max(), rtol=0)


@pytest.mark.parametrize(
    "text",
    [
        "quantized_bits(__import__('os').getcwd())",
        "quantized_bits(8",
        "quantized_bits(8,twist=1)",
        "print(1)",
    ],
)
def test_strings_are_parsed_and_never_run(text):
    with pytest.raises(ValueError, match="its quantizer"):
        parse_spec(text, keras_3=True)
