"""Builds a network from layers in the source's own layout.

Hardware streams values in one order and cannot transpose them. So transposes and reshapes only change
a map from the source's indices to places in the stream, and each layer that follows permutes its
weights to suit. That serves channels-first models, `Permute` and `Flatten` alike.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..boundary import Decoding, Encoding, HostActivation, sigmoid
from ..errors import LayerError
from ..graph import MAX_NODES, MAX_TENSOR_VALUES, Approximation
from ..ops import Add, Pool, Reshape, Slide
from .network import Convolve, Curve, Elementwise, Layer, Network, Step, Weights, reals

Places = NDArray[np.int32]

_ON_HOST: dict[object, HostActivation] = {sigmoid: "sigmoid", np.tanh: "tanh"}


class OrderError(LayerError):
    """A layer needs its input in another order than the one in which it streams."""

    def __init__(self, layer: str) -> None:
        super().__init__(
            layer,
            "it needs its input in another order than the layer before gives, and a streaming core cannot "
            "transpose a feature map; move the transpose to the input, the output or a dense layer",
        )


@dataclass(frozen=True, eq=False)
class Signal:
    """A value of the network as the source sees it: `places` has its shape, and each entry's place."""

    value: int
    places: Places

    @property
    def shape(self) -> tuple[int, ...]:
        return self.places.shape

    def reshape(self, shape: Sequence[int]) -> "Signal":
        return Signal(self.value, self.places.reshape(shape))

    def transpose(self, axes: Sequence[int]) -> "Signal":
        return Signal(self.value, self.places.transpose(axes))

    def move_axis(self, source: int, destination: int) -> "Signal":
        return Signal(self.value, np.moveaxis(self.places, source, destination))


def _in_order(shape: Sequence[int]) -> Places:
    if not 0 < math.prod(shape) <= MAX_TENSOR_VALUES or min(shape, default=0) < 1:
        raise ValueError(f"its shape {tuple(shape)} must hold 1 to {MAX_TENSOR_VALUES:,} values")
    return np.arange(math.prod(shape), dtype=np.int32).reshape(shape)


class NetworkBuilder:
    """Methods raise ValueError for what cannot be built, and the reader adds the layer's name."""

    def __init__(self, shape: Sequence[int], channels_first: bool = False) -> None:
        axes = (*range(1, len(shape)), 0) if channels_first and len(shape) > 1 else None
        self._encoding = Encoding(tuple(shape), axes)
        self._shapes = [tuple(shape[axis] for axis in axes) if axes else tuple(shape)]
        self._layers: list[Layer] = []
        self._paddings: set[int] = set()
        self.approximations: list[Approximation] = []
        self.input = Signal(0, _in_order(self._shapes[0]))
        if axes:
            self.input = self.input.move_axis(-1, 0)

    def elementwise(self, x: Signal, *steps: Elementwise) -> Signal:
        """Append steps whose arrays broadcast against the signal's shape."""
        for step in steps:
            arrays = {f.name: getattr(step, f.name) for f in fields(step)}
            arrays = {name: array for name, array in arrays.items() if isinstance(array, np.ndarray)}
            if not all(np.isfinite(array).all() for array in arrays.values()):
                raise ValueError("its parameters hold NaN or infinity")
            value = x.value
            streamed: dict[str, Any] = {name: _streamed(x, array) for name, array in arrays.items()}
            shape = self._shapes[value]
            while not all(_repeats(array, shape[-1]) for array in streamed.values()):
                shape = (*shape[:-2], shape[-2] * shape[-1])
            step = replace(step, **{name: array[: shape[-1]].copy() for name, array in streamed.items()})
            x = Signal(self._add(step, shape, self._reshaped(step.name, value, shape)), x.places)
        return x

    def dense(self, name: str, x: Signal, kernel: Weights, bias: Any = 0.0) -> Signal:
        """A product with a matrix along the last axis."""
        if kernel.values.ndim != 2 or len(kernel.values) != x.shape[-1]:
            raise ValueError(f"its weights of shape {kernel.values.shape} do not match its input {x.shape}")
        pixels, channels = _split(name, x)
        # The axis that streams slowest stays first, since it is time.
        rows = pixels.shape[0] if pixels.ndim and _is_in_order(pixels) else self._shapes[x.value][0]
        rows = math.gcd(rows, pixels.size)
        grid = Signal(x.value, _in_order((rows, pixels.size // rows, len(channels))))
        kernel = kernel.arranged(lambda w: w[None, None, np.argsort(channels)])
        y = self.convolve(name, grid, kernel, bias, [Slide(), Slide()])
        return Signal(y.value, pixels[..., None] * y.shape[-1] + _in_order(y.shape[-1:]))

    def convolve(
        self, name: str, x: Signal, kernel: Weights, bias: Any, slides: Sequence[Slide], groups: int = 1
    ) -> Signal:
        """A convolution over one or two axes, with the channels last in `x` and in `kernel`."""
        shape = kernel.values.shape
        if shape[:-2] != tuple(slide.size for slide in slides) or shape[-2] * groups != x.shape[-1]:
            raise ValueError(f"its weights of shape {shape} do not match its window or its input {x.shape}")
        if not (np.isfinite(kernel.values).all() and np.isfinite(bias).all()):
            raise ValueError("its weights hold NaN or infinity")
        value, (rows, columns), channels, swapped = self._image(name, x, slides)
        if len(slides) == 1:
            kernel = kernel.arranged(lambda w: w[:, None])
        if swapped:
            kernel = kernel.arranged(lambda w: w.swapaxes(0, 1))
        if not _is_in_order(channels):
            if groups > 1:
                raise OrderError(name)
            kernel = kernel.arranged(lambda w: w[:, :, np.argsort(channels)])
        while value in self._paddings:
            layer = self._layers[value - 1]
            assert isinstance(layer.step, Convolve)
            rows, columns = padded_by(rows, layer.step.rows), padded_by(columns, layer.step.columns)
            value = layer.inputs[0]
        step = Convolve(name, kernel, np.broadcast_to(reals(bias), shape[-1:]), rows, columns, groups)
        return self._slide(step, value, _in_order(shape[-1:]), swapped, len(slides))

    def pad(self, name: str, x: Signal, widths: Sequence[Sequence[int]]) -> Signal:
        """Zeros before and after each axis but the last. A convolution that follows takes them over."""
        identity = Weights.of(np.ones((*[1] * len(widths), 1, x.shape[-1])), 1.0)
        slides = [Slide(before=before, after=after) for before, after in widths]
        y = self.convolve(name, x, identity, 0.0, slides, groups=x.shape[-1])
        self._paddings.add(y.value)
        return y

    def pool(self, name: str, x: Signal, kind: Any, slides: Sequence[Slide]) -> Signal:
        value, (rows, columns), channels, swapped = self._image(name, x, slides)
        return self._slide(Pool(name, kind, rows, columns), value, channels, swapped, len(slides))

    def add(self, name: str, a: Signal, b: Signal) -> Signal:
        if a.shape != b.shape:
            raise ValueError(f"it adds shapes {a.shape} and {b.shape}; only equal shapes can be added")
        if not np.array_equal(a.places, b.places):
            raise OrderError(name)
        shape = self._shapes[max(a.value, b.value)]
        inputs = [self._reshaped(name, signal.value, shape) for signal in (a, b)]
        return Signal(self._add(Add(name), shape, *inputs), a.places)

    def finish(self, name: str, y: Signal, activation: HostActivation | None = None) -> Network:
        """The network that ends in `y`, without the layers that `y` does not need."""
        if activation is None:
            y, activation = self._without_last_activation(y)
        shape, axes = self._output_layout(name, y)
        last = self._reshaped(name, y.value, shape)
        needed = {0, last}
        for value in range(last, 0, -1):
            if value in needed:
                needed.update(self._layers[value - 1].inputs)
        number = {value: n for n, value in enumerate(sorted(needed))}
        layers = [self._layers[value - 1] for value in sorted(needed)[1:]]
        return Network(
            self._shapes[0],
            tuple(replace(layer, inputs=tuple(number[n] for n in layer.inputs)) for layer in layers),
            self._encoding,
            Decoding(y.shape, axes, activation),
            tuple(self.approximations),
        )

    def _without_last_activation(self, y: Signal) -> tuple[Signal, HostActivation | None]:
        layer = self._layers[y.value - 1] if y.value else None
        if layer and isinstance(layer.step, Curve) and layer.step.apply in _ON_HOST:
            return Signal(layer.inputs[0], y.places), _ON_HOST[layer.step.apply]
        return y, None

    def _output_layout(self, name: str, y: Signal) -> tuple[tuple[int, ...], tuple[int, ...] | None]:
        """A shape for the stream, and the transpose with which the host restores the source's order."""
        if _is_in_order(y.places):
            return y.shape or (1,), None
        own = list(permutations(y.shape)) if len(y.shape) <= 4 else []
        for shape in [*own, self._shapes[y.value]]:
            for axes in permutations(range(len(shape))) if len(shape) <= 4 else ():
                if np.array_equal(_in_order(shape).transpose(axes).ravel(), y.places.ravel()):
                    return shape, axes
        raise OrderError(name)

    def _image(
        self, name: str, x: Signal, slides: Sequence[Slide]
    ) -> tuple[int, Sequence[Slide], Places, bool]:
        """`x` as rows, columns and channels: its value, slides, channel order, and if the axes swap."""
        if len(slides) not in (1, 2) or len(x.shape) != len(slides) + 1:
            raise ValueError(f"a {len(slides)}-D window on shape {x.shape} is not supported; use 1-D or 2-D")
        pixels, channels = _split(name, x)
        if len(slides) == 1:
            pixels, slides = pixels[:, None], [*slides, Slide()]
        # Exporters write a 1-D layer as a single row, and time must stay the first axis.
        one_row = pixels.shape == (1, self._shapes[x.value][0]) and pixels.size > 1
        swapped = one_row or not _is_in_order(pixels)
        if swapped:
            pixels, slides = pixels.T, slides[::-1]
        if not _is_in_order(pixels):
            raise OrderError(name)
        return self._reshaped(name, x.value, (*pixels.shape, len(channels))), slides, channels, swapped

    def _slide(self, step: Convolve | Pool, value: int, channels: Places, swapped: bool, rank: int) -> Signal:
        height, width, _ = self._shapes[value]
        shape = step.rows.count(height), step.columns.count(width), len(channels)
        padded = [n + s.before + s.after for n, s in ((height, step.rows), (width, step.columns))]
        if math.prod(padded) > MAX_TENSOR_VALUES:
            raise ValueError(f"padded, its input has more than {MAX_TENSOR_VALUES:,} values")
        if 0 in shape:
            raise ValueError(f"its window is larger than its input of {height}x{width}")
        y = Signal(self._add(step, shape, value), _in_order(shape)[..., channels])
        y = y.transpose((1, 0, 2)) if swapped else y
        return y.reshape((-1, len(channels))) if rank == 1 else y

    def _reshaped(self, name: str, value: int, shape: tuple[int, ...]) -> int:
        if self._shapes[value] != shape and value and isinstance(self._layers[value - 1].step, Reshape):
            value = self._layers[value - 1].inputs[0]
        return value if self._shapes[value] == shape else self._add(Reshape(name, shape), shape, value)

    def _add(self, step: Step, shape: tuple[int, ...], *inputs: int) -> int:
        if len(self._layers) >= 4 * MAX_NODES:
            raise ValueError(f"the model has more than {MAX_NODES} operations")
        self._layers.append(Layer(step, inputs, shape))
        self._shapes.append(shape)
        return len(self._layers)


def _is_in_order(places: Places) -> bool:
    return np.array_equal(places.ravel(), np.arange(places.size))


def _split(name: str, x: Signal) -> tuple[Places, Places]:
    """Each pixel's place among the pixels, and each channel's place within a pixel."""
    pixels, channels = np.divmod(x.places, x.shape[-1])
    first = channels.reshape(-1, x.shape[-1])[0]
    if (pixels != pixels[..., :1]).any() or (channels != first).any():
        raise OrderError(name)
    return pixels[..., 0], first


def _streamed(x: Signal, array: NDArray[Any]) -> NDArray[np.float64]:
    """A parameter for each place in the stream, or one for all."""
    try:
        spread = np.broadcast_to(array, (1, *x.shape))[0]
    except ValueError:
        raise ValueError(f"its parameters of shape {array.shape} do not match its input {x.shape}") from None
    if (array == array.flat[0]).all():
        return reals(array.flat[0])
    streamed = np.empty(x.places.size)
    streamed[x.places] = spread
    return streamed


def _repeats(array: NDArray[np.float64], period: int) -> bool:
    return len(array) == 1 or bool((array.reshape(-1, period) == array[:period]).all())


def padded_by(slide: Slide, padding: Slide) -> Slide:
    return replace(slide, before=slide.before + padding.before, after=slide.after + padding.after)
