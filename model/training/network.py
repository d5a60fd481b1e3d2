"""A recipe's network in Keras: in float with batch norm to learn, and in QKeras to deploy."""

import math
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import qkeras

from ..audio.features import Floats
from ..errors import SedgenError
from .recipe import Layer, Recipe

Model = Any  # Keras has no types


@dataclass(frozen=True)
class _Quantizers:
    kernel: Any
    bias: Any
    activation: Any


def float_network(recipe: Recipe, classes: int, seed: int) -> Model:
    keras.utils.set_random_seed(seed)
    return _network(recipe, classes, None, None, [None] * (len(recipe.network.layers) + 1))


def quantized_network(trained: Model, recipe: Recipe, classes: int, examples: Floats) -> Model:
    """The float network with its batch norm folded in, and power-of-two scales that suit `examples`.

    A scale that is no power of two would cost each layer a multiplier.
    """
    widths = recipe.quantization
    hidden = range(len(recipe.network.layers))
    probe = keras.Model(trained.input, [trained.get_layer(f"relu{n + 1}").output for n in hidden])
    outputs = keras.tree.flatten(probe(examples[..., None]))
    step = _best_step(examples, widths.input_bits - 1)
    input_quantizer = qkeras.quantized_bits(widths.input_bits, step + widths.input_bits - 1, alpha=1)
    weights = [_folded(trained, n + 1) for n in range(len(hidden) + 1)]
    quantizers: list[_Quantizers | None] = []
    for (kernel, bias), output in zip(weights, [*outputs, None], strict=True):
        kernel_step = _best_step(kernel, widths.weight_bits - 1)
        # The bias lies on the accumulator's own grid, with room to double.
        bias_step = step + kernel_step
        bias_bits = max(2, math.ceil(math.log2(np.abs(bias).max() / 2**bias_step + 1))) + 2
        activation = None
        if output is not None:
            step = max(bias_step, _best_step(np.asarray(output), widths.activation_bits))
            activation = qkeras.quantized_relu(widths.activation_bits, step + widths.activation_bits)
        quantizers.append(
            _Quantizers(
                qkeras.quantized_bits(widths.weight_bits, kernel_step + widths.weight_bits - 1, 1, alpha=1),
                qkeras.quantized_bits(bias_bits, bias_step + bias_bits - 1, 1, alpha=1),
                activation,
            )
        )
    model = _network(recipe, classes, None, input_quantizer, quantizers)
    model.set_weights([array for pair in weights for array in pair])
    return model


def with_fixed_frames(model: Model, frames: int) -> Model:
    """A copy for inputs of one length, as hardware is built for."""
    fixed = keras.models.clone_model(model, keras.Input((frames, *model.input_shape[2:]), name="features"))
    fixed.set_weights(model.get_weights())
    return fixed


def _network(
    recipe: Recipe,
    classes: int,
    frames: int | None,
    input_quantizer: Any,
    quantizers: list[_Quantizers | None],
) -> Model:
    network, per_frame = recipe.network, recipe.task == "events"
    window = (network.output_kernel,) if per_frame and network.output_kernel > 1 else ()
    layers = [*network.layers, Layer(classes, window, network.output_dilation)]
    features = keras.Input(
        (frames if per_frame else network.frames, recipe.front_end.width, 1), name="features"
    )
    x = qkeras.QActivation(input_quantizer, name="input")(features) if input_quantizer else features
    for number, (layer, quantizer) in enumerate(zip(layers, quantizers, strict=True), 1):
        last = number == len(layers)
        if not layer.kernel and not per_frame and len(x.shape) > 2:
            x = keras.layers.Flatten(name="flatten")(x)
        elif len(layer.kernel) < 2 and len(x.shape) == 4:
            x = keras.layers.Reshape((x.shape[1] or -1, x.shape[2] * x.shape[3]), name="merge_bands")(x)
        if not quantizer and recipe.training.dropout and len(layer.kernel) < 2:
            x = keras.layers.Dropout(recipe.training.dropout, seed=recipe.seed + number)(x)
        try:
            x = _weighted(x, layer, number, network.padding, quantizer, use_bias=last or bool(quantizer))
            if quantizer and not last:
                x = qkeras.QActivation(quantizer.activation, name=f"relu{number}")(x)
            if layer.pool:
                pool = keras.layers.MaxPooling2D if len(layer.pool) == 2 else keras.layers.MaxPooling1D
                x = pool(layer.pool, name=f"pool{number}")(x)
        except ValueError:
            x = None
        if x is None or 0 in x.shape:
            raise SedgenError(f"layer {number} of the recipe has a kernel or a pool larger than its input")
        if not quantizer and not last:
            # With no gain to turn negative, these two commute with the pool, and are cheaper after it.
            x = keras.layers.BatchNormalization(scale=False, momentum=0.95, name=f"norm{number}")(x)
            x = keras.layers.ReLU(name=f"relu{number}")(x)
    return keras.Model(features, x, name="detector")


def _weighted(
    x: Any, layer: Layer, number: int, padding: str, quantizer: _Quantizers | None, use_bias: bool
) -> Any:
    options: dict[str, Any] = {"name": f"layer{number}", "use_bias": use_bias}
    if quantizer:
        options |= {"kernel_quantizer": quantizer.kernel, "bias_quantizer": quantizer.bias}
    if not layer.kernel:
        return (qkeras.QDense if quantizer else keras.layers.Dense)(layer.channels, **options)(x)
    history = (layer.kernel[0] - 1) * layer.dilation
    if len(layer.kernel) == 1:
        if padding == "causal":
            x, padding = keras.layers.ZeroPadding1D((history, 0), name=f"pad{number}")(x), "valid"
        conv = qkeras.QConv1D if quantizer else keras.layers.Conv1D
        return conv(layer.channels, layer.kernel, padding=padding, dilation_rate=layer.dilation, **options)(x)
    if padding == "causal":
        sides = ((layer.kernel[1] - 1) // 2, layer.kernel[1] // 2)
        x, padding = keras.layers.ZeroPadding2D(((history, 0), sides), name=f"pad{number}")(x), "valid"
    conv = qkeras.QConv2D if quantizer else keras.layers.Conv2D
    options |= {"strides": (1, layer.band_stride), "dilation_rate": (layer.dilation, 1)}
    return conv(layer.channels, layer.kernel, padding=padding, **options)(x)


def _folded(model: Model, number: int) -> tuple[Floats, Floats]:
    kernel, *bias = model.get_layer(f"layer{number}").get_weights()
    if bias:
        return kernel, bias[0]
    norm = model.get_layer(f"norm{number}")
    offset, mean, variance = norm.get_weights()
    gain = 1 / np.sqrt(variance + norm.epsilon)
    return kernel * gain, offset - mean * gain


def _best_step(values: Floats, bits: int) -> int:
    """The exponent of the step with the least squared error, for `bits` of magnitude."""
    sizes, top = np.abs(values).ravel(), 2**bits - 1
    widest = math.ceil(math.log2(max(float(sizes.max()), 1e-6) / top))

    def error(exponent: int) -> float:
        return float(np.mean((np.minimum(np.round(sizes / 2.0**exponent), top) * 2.0**exponent - sizes) ** 2))

    return min(range(widest - 4, widest + 1), key=error)
