"""What a model's values look like on the user's data. It is measured once, and serves every width."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..golden import predict
from ..graph import Graph
from ..ops import Add, Pool, Reshape
from ..readers import read_source
from ..real.entry import find_entry, parse_input_type
from ..real.evaluate import by_group, traces, windows
from ..real.lifting import lift
from ..real.lowering import lower
from ..real.network import Clip, Convolve, Curve, Layer, Network, Quantize, Scale, reals
from ..tensor import Reals, Tensor

# Values kept for each point, and entries of windows kept for each layer.
_SAMPLE_VALUES = 1 << 17
_WINDOW_VALUES = 1 << 22


@dataclass(frozen=True, eq=False)
class Point:
    """A value that gets a number format. `owner` is the last layer with weights before it, or "input"."""

    name: str
    owner: str
    sample: Reals
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Calibration:
    """`outputs` are the source's. `points` go by value and `windows`, a sample of each convolution's
    inputs, by layer. `graph` is the source if that was in integers already.
    """

    network: Network
    graph: Graph | None
    inputs: NDArray[Any]
    outputs: Reals
    points: dict[int, Point]
    windows: dict[int, Reals]
    rounded: dict[tuple[int, int], Convolve] = field(default_factory=dict, repr=False)

    @property
    def layer_names(self) -> list[str]:
        """The names by which widths can be given."""
        return list(dict.fromkeys(["input", *(self.network.layers[n].step.name for n in self.windows)]))


def calibrate(source: Graph | Path, inputs: NDArray[Any], input_type: str | None = None) -> Calibration:
    """Run a graph or a model file, float or quantized, on a batch of typical inputs."""
    model = source if isinstance(source, Graph) else _read(source, input_type)
    graph, network = (model, lift(model)) if isinstance(model, Graph) else (None, model)
    inputs = np.asarray(inputs)
    count = len(network.encoding.arrange(inputs))
    generator = np.random.default_rng(0)

    def pick(total: int, wanted: int, batch: int) -> NDArray[np.int64]:
        return generator.choice(total, min(total, -(-wanted * batch // count)), replace=False, shuffle=False)

    samples: dict[int, list[Reals]] = {value: [] for value in _points(network, insert=graph is None)}
    ends: dict[int, list[float]] = {value: [] for value in samples}
    patches: dict[int, list[Reals]] = {}
    outputs = []
    for values in traces(network, inputs):
        batch = len(values[0])
        for value, kept in samples.items():
            kept.append(values[value].ravel()[pick(values[value].size, _SAMPLE_VALUES, batch)])
            ends[value] += [values[value].min(), values[value].max()]
        for n, layer in enumerate(network.layers):
            if isinstance(layer.step, Convolve):
                view = windows(layer.step, values[layer.inputs[0]])
                wanted = min(_WINDOW_VALUES // view[0, 0, 0].size + 1, 1 << 14)
                chosen = np.unravel_index(pick(int(np.prod(view.shape[:3])), wanted, batch), view.shape[:3])
                patches.setdefault(n, []).append(by_group(view[chosen], layer.step.groups))
        outputs.append(network.decoding.finish(values[-1]))
    points = {
        value: Point(*_names(network, value), np.concatenate(kept), min(ends[value]), max(ends[value]))
        for value, kept in samples.items()
    }
    return Calibration(
        network,
        graph,
        inputs,
        np.concatenate(outputs) if graph is None else predict(graph, inputs),
        points,
        {n: np.concatenate(parts, axis=1) for n, parts in patches.items()},
    )


def _read(path: Path, input_type: str | None) -> Graph | Network:
    source = read_source(path, input_type)
    if isinstance(source, Graph):
        return source
    if input_type is not None:
        source = _with_input_type(source, parse_input_type(input_type))
    kernels = [layer.step.kernel for layer in source.layers if isinstance(layer.step, Convolve)]
    quantized = find_entry(source) and all(kernel.steps is not None for kernel in kernels)
    return lower(source) if quantized else source


def _with_input_type(network: Network, x: Tensor) -> Network:
    first = Layer(Quantize("input", reals(x.scale), x.low, x.high), (0,), network.input_shape)
    moved = (replace(layer, inputs=tuple(n + 1 for n in layer.inputs)) for layer in network.layers)
    return replace(network, layers=(first, *moved))


def _points(network: Network, insert: bool) -> list[int]:
    """The quantizers that feed convolutions. With `insert`, also where a float network needs them."""
    found = {0} if insert and not find_entry(network) else set()
    for layer in network.layers:
        step = layer.step
        float_mean = isinstance(step, Pool) and step.kind == "mean"
        if not (isinstance(step, Convolve) or (insert and (float_mean or isinstance(step, Add | Curve)))):
            continue
        waiting, seen = list(layer.inputs), set(layer.inputs)
        while waiting:
            value = waiting.pop()
            before = network.layers[value - 1] if value else None
            if before is None or isinstance(before.step, Quantize):
                found.add(value)
            elif _keeps_codes(before.step) or (
                not insert and isinstance(before.step, Pool | Add | Scale | Clip)
            ):
                waiting += set(before.inputs) - seen
                seen.update(before.inputs)
            elif insert:
                found.add(value)
    return sorted(found)


def _keeps_codes(step: object) -> bool:
    return isinstance(step, Reshape) or (isinstance(step, Pool) and step.kind == "max")


def _names(network: Network, value: int) -> tuple[str, str]:
    name = network.layers[value - 1].step.name if value else "input"
    while value and not isinstance(network.layers[value - 1].step, Convolve):
        value = max(network.layers[value - 1].inputs)
    return name, network.layers[value - 1].step.name if value else "input"
