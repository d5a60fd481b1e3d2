"""Seeded networks with full-range weights, for benchmarks on shapes that nothing was tuned to."""

import random
from collections.abc import Sequence

import numpy as np

from ...model.graph import Graph, GraphBuilder
from ...model.ops import Add, Conv, Pool, Requantize, Reshape, Rounding, Slide
from ...model.tensor import Tensor

ONE = (1.0,)


class _Network(GraphBuilder):
    def __init__(self, shape: tuple[int, int, int], bits: int, seed: int) -> None:
        super().__init__(Tensor(shape, -(1 << bits - 1), (1 << bits - 1) - 1))
        self._bits, self._rng = bits, np.random.default_rng(seed)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.tensors[-1].shape

    def conv(self, filters: int, rows: Slide, columns: Slide, groups: int = 1) -> None:
        height, width, channels = self.shape
        top = 1 << self._bits - 1
        weights = self._rng.integers(-top, top, (rows.size, columns.size, channels // groups, filters))
        bias = self._rng.integers(-top * top, top * top, filters)
        self.add(
            Conv(
                f"conv_{len(self.nodes)}", weights, bias, ONE, rows.same(height), columns.same(width), groups
            )
        )

    def relu(self, gains: bool = False) -> None:
        """With `gains`, each channel has a 12-bit multiplier, as a folded batch norm does."""
        x = self.tensors[-1]
        multiplier = self._rng.integers(1 << 11, 1 << 12, x.channels) if gains else np.ones(1, np.int64)
        shift = np.array([max(x.bits - self._bits - 3, 1) + 12 * gains])
        top = (1 << self._bits) - 1
        self.add(
            Requantize(
                self.nodes[-1].op.name, multiplier, multiplier * 0, shift, Rounding.HALF_EVEN, 0, top, ONE
            )
        )

    def pool(self, rows: int, columns: int) -> None:
        rows, columns = min(rows, self.shape[0]), min(columns, self.shape[1])
        self.add(Pool(f"pool_{len(self.nodes)}", "max", Slide(rows, rows), Slide(columns, columns)))


def benchmark_shape(frames: int = 240, filters: Sequence[int] = (16, 16, 16)) -> Graph:
    network = _Network((frames, 64, 1), 8, seed=0)
    for count in filters:
        network.conv(count, Slide(3), Slide(3))
        network.relu()
        network.pool(1, 4)
    network.conv(1, Slide(), Slide())
    return network.finish()


def random_network(seed: int) -> Graph:
    """A few layers of the kinds that audio networks have, and a dense head."""
    pick = random.Random(seed)
    width = pick.choice([1, 10, 13, 20, 32, 40])
    shape = pick.randint(20, 60), width, pick.choice([1, 1, 2]) if width > 1 else pick.choice([13, 20, 24])
    network, gains = _Network(shape, pick.choice([4, 6, 8, 8]), seed), pick.random() < 0.3
    for layer in range(pick.randint(2, 3)):
        kind = pick.choice(["plain", "plain", "separable", "residual"]) if layer else "plain"
        rows = Slide(pick.choice([3, 3, 5]), dilation=pick.choice([1, 1, 2]))
        columns, skip, channels = Slide(min(3, network.shape[1])), len(network.nodes), network.shape[2]
        if kind == "separable":
            network.conv(channels, rows, columns, groups=channels)
            network.relu(gains)
            rows = columns = Slide()
        network.conv(channels if kind == "residual" else pick.choice([6, 8, 10, 12, 16]), rows, columns)
        network.relu(gains)
        if kind == "residual":
            network.add(Add(f"add_{layer}"), skip, len(network.nodes))
            network.relu()
        network.pool(pick.choice([1, 2]), pick.choice([2, 2, 3]))
    if pick.random() < 0.5:
        network.pool(network.shape[0], 1)
    network.add(Reshape("frames", (network.shape[0], 1, network.shape[1] * network.shape[2])))
    network.conv(pick.randint(1, 6), Slide(), Slide())
    return network.finish()
