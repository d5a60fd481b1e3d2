"""Gives a calibrated model the widths that the user asks for. What is narrow enough already stays."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..errors import SedgenError
from ..graph import Graph
from ..ops import Pool, Reshape, Rounding
from ..real.lowering import lower
from ..real.network import Clip, Convolve, Layer, Network, Quantize, Scale, Step, Weights, reals
from ..real.weights import weight_codes
from ..tensor import bits_for
from .calibration import Calibration
from .formats import activation_format, round_weights

# Bits for all layers, or by layer name; the key "*" stands for the layers not named.
Widths = int | Mapping[str, int]

MIN_BITS, MAX_BITS = 2, 16
FLOAT_DEFAULT_BITS = 8


@dataclass(frozen=True, eq=False)
class Narrowed:
    """`values` maps the source's values to this network's. `kernels` has, by the source's layer, the
    weights before and after rounding.
    """

    network: Network
    values: dict[int, int]
    kernels: dict[int, tuple[Convolve, Convolve]]
    changed: bool


def narrow(calibration: Calibration, weight_bits: Widths, activation_bits: Widths) -> Graph:
    """The model with at most these widths. A layer's activations are those that follow it."""
    return graph_of(calibration, narrow_network(calibration, weight_bits, activation_bits))


def graph_of(calibration: Calibration, narrowed: Narrowed) -> Graph:
    if calibration.graph and not narrowed.changed:
        return calibration.graph
    return lower(narrowed.network)


def narrow_network(calibration: Calibration, weight_bits: Widths, activation_bits: Widths) -> Narrowed:
    names = calibration.layer_names
    aliases = [point.name for point in calibration.points.values()]
    rewrite = _Rewrite(calibration, _checked(weight_bits, names), _checked(activation_bits, names, aliases))
    return rewrite.run()


def _checked(widths: Widths, names: list[str], aliases: list[str] | None = None) -> Mapping[str, int]:
    by_name = widths if isinstance(widths, Mapping) else {"*": widths}
    for name, bits in by_name.items():
        if name not in ("*", *names, *(aliases or ())):
            raise SedgenError(f"the model has no layer '{name}' to give a width; it has {', '.join(names)}")
        if not MIN_BITS <= bits <= MAX_BITS:
            raise SedgenError(f"a width must be {MIN_BITS} to {MAX_BITS} bits, not {bits}")
    return by_name


class _Rewrite:
    def __init__(self, calibration: Calibration, weights: Mapping[str, int], activations: Mapping[str, int]):
        self.calibration, self.source = calibration, calibration.network
        self.weight_bits, self.activation_bits = weights, activations
        self.consumers = self.source.consumers()
        self.layers: list[Layer] = []
        self.values = {0: 0}
        self.kernels: dict[int, tuple[Convolve, Convolve]] = {}
        self.folded: set[int] = set()
        self.changed = False

    def run(self) -> Narrowed:
        self._finish_value(0, self.source.input_shape)
        for n, layer in enumerate(self.source.layers):
            inputs = tuple(self.values[index] for index in layer.inputs)
            steps = self._steps(n, layer.step, inputs[0])
            self.values[n + 1] = self._append(steps, inputs, layer.shape)
            if not isinstance(layer.step, Quantize):
                self._finish_value(n + 1, layer.shape)
        return Narrowed(
            replace(self.source, layers=tuple(self.layers)), self.values, self.kernels, self.changed
        )

    def _append(self, steps: list[Step], inputs: tuple[int, ...], shape: tuple[int, ...]) -> int:
        for step in steps:
            self.layers.append(Layer(step, inputs, shape))
            inputs = (len(self.layers),)
        return inputs[0]

    def _steps(self, n: int, step: Step, source: int) -> list[Step]:
        if n in self.folded:
            return []
        if isinstance(step, Convolve):
            return [self._convolution(n, step, source)]
        if not isinstance(step, Quantize) or n + 1 not in self.calibration.points:
            return [step]
        bits = self._activation_bits(n + 1)
        if bits is None or step.high - step.low < 1 << bits:
            return [step]
        self.changed = True
        new = activation_format(self.calibration.points[n + 1], bits)
        if len(step.step) > 1:
            return [step, new]
        # The new quantizer takes the old one's place, gain and bounds.
        bias = -0.5 * step.scale * (step.rounding is Rounding.FLOOR)
        low, high = (reals([step.low, step.high]) - step.zero_point) * step.scale
        return [Scale(step.name, reals(step.gain), bias), Clip(step.name, low, high), new]

    def _finish_value(self, value: int, shape: tuple[int, ...]) -> None:
        if value in self.calibration.points:
            bits = self._activation_bits(value) or FLOAT_DEFAULT_BITS
            step = activation_format(self.calibration.points[value], bits)
            self.values[value] = self._append([step], (self.values[value],), shape)

    def _activation_bits(self, value: int) -> int | None:
        point, widths = self.calibration.points[value], self.activation_bits
        return widths.get(point.name, widths.get(point.owner, widths.get("*")))

    def _convolution(self, n: int, step: Convolve, source: int) -> Convolve:
        bits = self.weight_bits.get(step.name, self.weight_bits.get("*"))
        if step.kernel.steps is not None:
            codes = weight_codes(step)[0]
            if bits is None or bits_for(int(codes.min()), int(codes.max())) <= bits:
                self.kernels[n] = step, step
                return step
        self.changed = True
        step, key = self._with_following_scales(n, step), (n, bits or FLOAT_DEFAULT_BITS)
        if key not in self.calibration.rounded:
            self.calibration.rounded[key] = round_weights(step, self.calibration.windows[n], key[1])
        rounded = self.calibration.rounded[key]
        self.kernels[n] = step, rounded
        # A bias on the grid of the sums costs nothing.
        while isinstance(before := self.layers[source - 1].step, Reshape | Pool):
            source = self.layers[source - 1].inputs[0]
        if not isinstance(before, Quantize):
            return rounded
        assert rounded.kernel.steps is not None
        grid = rounded.kernel.steps[0, 0, 0] * before.scale.min()
        return replace(rounded, bias=np.rint(rounded.bias / grid) * grid)

    def _with_following_scales(self, n: int, step: Convolve) -> Convolve:
        """Batch norm goes into weights that are to be rounded anyway."""
        while len(self.consumers[n + 1]) == 1 and n + 1 not in self.calibration.points:
            n = self.consumers[n + 1][0]
            scale = self.source.layers[n].step
            if not isinstance(scale, Scale):
                break
            step = replace(step, kernel=Weights(step.kernel.values * scale.gain), bias=scale.apply(step.bias))
            self.folded.add(n)
        return step
