"""Seeded random QKeras networks, compared with the golden model and, at a random folding, the RTL.

    python tests/networks.py --count 1000
    python tests/networks.py --count 150 --rtl

Every network keeps to arithmetic that float32 does exactly, so any difference is a fault.
"""

import argparse
import logging
import math
import random
import sys
import tempfile
import warnings
from pathlib import Path

import keras
import numpy as np
import qkeras as q
from keras import layers

from sedgen.model.golden import predict
from sedgen.model.readers import read_model


class Sketch:
    """Grows a model together with its values on some inputs, so that formats can suit the values."""

    def __init__(self, seed):
        self.pick, self.rng = random.Random(seed), np.random.default_rng(seed)
        pick = self.pick
        shape = pick.choice([[12, 7], [12, 7], [12, 7], [20], []])
        shape = (*(pick.randint(2, n) for n in shape), pick.randint(1, 5 if shape else 20))
        # Values on a finer grid than the input's, with ties and some that saturate.
        self.inputs = self.values = (self.rng.normal(0, 1.5, (6, *shape)) * 64).round().astype("f4") / 64
        self.input = self.x = keras.Input(shape)
        self.add(q.QActivation(q.quantized_bits(pick.randint(3, 8), 2, pick.randint(0, 1), alpha=1)))

    def add(self, layer, weights=None, other=None):
        self.x = layer(self.x if other is None else [self.x, other[0]])
        if layer.weights:
            layer.set_weights(weights(layer) if weights else self.random_weights(layer))
        self.values = np.asarray(layer(self.values if other is None else [self.values, other[1]]))

    def random_weights(self, layer):
        def spread(shape):
            by_filter = self.rng.choice([1, 1, 0.5, 0.2], shape[-1])
            return (self.rng.normal(0, 0.4, shape) * by_filter).clip(-1, 1)

        return [spread(w.shape) if w.shape else w.numpy() for w in layer.weights]

    @property
    def rank(self):
        return len(self.x.shape) - 2

    def kernel_quantizer(self):
        pick = self.pick
        bits, alpha = pick.choice([2, 3, 4, 6, 8]), pick.choice([1, 1, 0.5, "auto_po2"])
        return pick.choice(
            [
                *[lambda: q.quantized_bits(bits, pick.randint(0, 1), pick.randint(0, 1), alpha=alpha)] * 4,
                lambda: q.quantized_bits(bits),
                lambda: q.quantized_linear(bits, 0, alpha=alpha),
                lambda: q.quantized_po2(pick.randint(3, 4), max_value=pick.choice([None, 2])),
                lambda: q.binary(alpha=alpha, use_01=pick.random() < 0.2),
                lambda: q.ternary(alpha=alpha),
            ]
        )()

    def bias(self):
        quantizer = q.quantized_bits(self.pick.randint(3, 8), self.pick.randint(0, 2), alpha=1)
        return {"use_bias": self.pick.random() < 0.8, "bias_quantizer": quantizer}

    def activation(self, linear=False):
        pick = self.pick
        integer = max(math.ceil(math.log2(self.values.std() + 1e-3)) + pick.randint(0, 2), 0)
        bits = pick.randint(max(2, min(integer - 1, 8)), 8)
        plain = [
            lambda: q.quantized_bits(bits, integer, pick.randint(0, 1), alpha=1),
            lambda: q.quantized_relu(bits, integer),
            lambda: q.quantized_relu(bits + 1, integer, negative_slope=pick.choice([0.5, 0.25, 0.125])),
            lambda: q.quantized_linear(bits, integer, keep_negative=pick.random() < 0.8),
        ]
        rare = [
            lambda: q.quantized_tanh(bits, symmetric=pick.random() < 0.5, use_real_tanh=pick.random() < 0.5),
            lambda: q.quantized_sigmoid(bits, use_real_sigmoid=pick.random() < 0.5),
            lambda: q.quantized_relu(bits, integer, use_sigmoid=1),
            lambda: q.quantized_po2(pick.randint(3, 4)),
            lambda: q.quantized_relu_po2(3, negative_slope=pick.choice([0, 0.25])),
            lambda: q.binary(alpha=1, use_01=pick.random() < 0.3),
            lambda: q.ternary(alpha=1, threshold=pick.choice([None, 0.5])),
        ]
        self.add(q.QActivation(pick.choice(plain if linear or pick.random() < 0.7 else rare)()))

    def window(self, same=False, dilates=True):
        pick, lengths = self.pick, self.x.shape[1:-1]
        stride = 1 if same else pick.choice([1, 1, 2, 3])
        dilation = [pick.choice([1, 1, 2, 3]) if stride == 1 and dilates else 1 for _ in lengths]
        size = [pick.randint(1, 4) for _ in lengths]
        fits = all((k - 1) * d < n for k, d, n in zip(size, dilation, lengths, strict=True))
        padding = pick.choice(["same", "valid"]) if fits and not same else "same"
        return size, {"strides": stride, "padding": padding} | (
            {"dilation_rate": dilation} if dilates else {}
        )

    def convolution(self, same=False):
        pick, channels = self.pick, self.x.shape[-1]
        filters, options = channels if same else pick.randint(1, 6), self.bias()
        if self.rank == 0 or pick.random() < 0.15:
            return self.add(q.QDense(filters, kernel_quantizer=self.kernel_quantizer(), **options))
        if not same and pick.random() < 0.2:
            widths = [(pick.randint(0, 2), pick.randint(0, 2)) for _ in range(self.rank)]
            self.add(layers.ZeroPadding2D(widths) if self.rank == 2 else layers.ZeroPadding1D(widths[0]))
        size, window = self.window(same)
        kind = pick.choice(["plain", "plain", "grouped", "depthwise", "separable"])
        options |= window
        if kind == "separable":
            narrow = {
                f"{part}_quantizer": q.quantized_bits(4, 0, alpha=1) for part in ("depthwise", "pointwise")
            }
            make = q.QSeparableConv2D if self.rank == 2 else q.QSeparableConv1D
            return self.add(make(filters, size, depth_multiplier=pick.randint(1, 2), **narrow, **options))
        if kind == "depthwise" and self.rank == 2:
            options |= {"depth_multiplier": 1 if same else pick.randint(1, 2)}
            return self.add(q.QDepthwiseConv2D(size, depthwise_quantizer=self.kernel_quantizer(), **options))
        if kind == "grouped" and channels == 4:
            filters, options["groups"] = 4 if same else 2 * pick.randint(1, 3), 2
        make = q.QConv2D if self.rank == 2 else q.QConv1D
        return self.add(make(filters, size, kernel_quantizer=self.kernel_quantizer(), **options))

    def batch_norm(self):
        def weights(layer):
            gains, offsets = [1, 1, 0.75, 1.5, -1, -0.5, 0], np.arange(-8, 9) / 8
            # The variances plus epsilon are powers of four.
            choices = [gains] * layer.scale + [offsets] * layer.center + [offsets, [0.75, 3.75, 0]]
            return [self.rng.choice(values, self.x.shape[-1]) for values in choices]

        options = {"center": self.pick.random() < 0.8, "scale": self.pick.random() < 0.8}
        self.add(layers.BatchNormalization(epsilon=0.25, **options), weights)

    def pool(self, kind):
        size, window = self.window(dilates=False)
        if self.pick.random() < 0.2:
            self.add(getattr(layers, f"Global{kind}Pooling{self.rank}D")(keepdims=self.pick.random() < 0.3))
        else:
            self.add(getattr(layers, f"{kind}Pooling{self.rank}D")(size, **window))

    def rearrange(self):
        shape = self.x.shape[1:]
        if self.rank == 2 and self.pick.random() < 0.5:
            if self.pick.random() < 0.5:
                self.add(layers.Permute((1, 3, 2)))
            self.add(layers.Reshape((shape[0], -1)))
        else:
            if self.pick.random() < 0.5:
                self.add(layers.Permute(self.pick.sample(range(1, len(shape) + 1), len(shape))))
            self.add(layers.Flatten())
        self.add(q.QDense(self.pick.randint(1, 8), kernel_quantizer=self.kernel_quantizer(), **self.bias()))

    def block(self, last):
        pick = self.pick
        kind = pick.choice(["conv"] * 4 + ["residual", "rearrange"] + ["Max", "Average"] * bool(self.rank))
        if kind == "Max":
            return self.pool(kind)
        if kind == "Average":
            self.pool(kind)
            return self.activation(linear=True)
        if kind == "residual":
            skip = self.x, self.values
            self.convolution(same=True)
            if pick.random() < 0.7:
                self.activation()
            self.add(pick.choice([layers.Add, layers.Add, layers.Subtract])(), other=skip)
        else:
            self.convolution() if kind == "conv" else self.rearrange()
        extras = [
            self.batch_norm,
            lambda: self.add(layers.ReLU(pick.choice([None, 6, 1.5]), pick.choice([0, 0, 0.25]))),
            lambda: self.rank and self.pool("Max"),
            lambda: self.add(layers.Dropout(0.5)),
        ]
        for extra in pick.sample(extras, pick.choice([0, 0, 1, 2])):
            extra()
        return None if last and pick.random() < 0.5 else self.activation()


def random_network(seed, folder):
    """The file of a network, some inputs, and QKeras's outputs."""
    for attempt in range(100):
        sketch = Sketch(seed * 100 + attempt)
        count = sketch.pick.randint(1, 4)
        for n in range(count):
            sketch.block(last=n == count - 1)
        if len(np.unique(sketch.values, axis=0)) > 1:
            break
    path = Path(folder) / sketch.pick.choice(["model.keras", "model.keras", "model.h5"])
    with warnings.catch_warnings(action="ignore"):
        keras.Model(sketch.input, sketch.x).save(path)
    return path, sketch.inputs, sketch.values


def compare(seed, folder, rtl=False):
    path, inputs, expected = random_network(seed, folder)
    graph = read_model(path)
    np.testing.assert_array_equal(predict(graph, inputs), expected, "the golden model differs from QKeras")
    if rtl:
        from graphs import random_plan

        from sedgen.gen.build import build
        from sedgen.gen.simulate import simulate

        design = build(random_plan(graph, seed), Path(folder) / "design")
        outputs = simulate(design.folder, inputs, stalls=True, seed=seed).outputs
        np.testing.assert_array_equal(outputs, expected, "the RTL differs from QKeras")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--rtl", action="store_true", help="also simulate each under stalls")
    args = parser.parse_args()
    failures = 0
    logging.disable(logging.WARNING)
    for seed in range(args.first, args.first + args.count):
        with tempfile.TemporaryDirectory() as folder:
            try:
                compare(seed, folder, args.rtl)
            except Exception as error:
                failures += 1
                print(f"seed {seed}: {type(error).__name__}: {error}", flush=True)
    print(f"{args.count - failures} of {args.count} networks are equal")
    return failures > 0


if __name__ == "__main__":
    sys.exit(main())
