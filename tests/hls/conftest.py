import numpy as np
import pytest

from sedgen.model.graph import GraphBuilder
from sedgen.model.ops import Add, Conv, Lookup, Pool, Requantize, Reshape, Rounding, Slide
from sedgen.model.tensor import Tensor


class Network(GraphBuilder):
    """Builds graphs with random weights, whose values stay spread over eight bits."""

    def __init__(self, shape, seed=0):
        super().__init__(Tensor(shape, -128, 127))
        self.random = np.random.default_rng(seed)

    def conv(self, filters, rows=None, columns=None, groups=1, pad_value=0, span=(-8, 7), name="conv"):
        rows, columns = rows or Slide(), columns or Slide()
        shape = rows.size, columns.size, self.tensors[-1].channels // groups, filters
        weights = self.random.integers(*span, shape, endpoint=True)
        bias = self.random.integers(-99, 99, filters)
        return self.add(Conv(name, weights, bias, (1.0,), rows, columns, groups, pad_value))

    def narrow(self, rounding=Rounding.HALF_EVEN, guard=0, leaky=False):
        x = self.tensors[-1]
        multiplier = self.random.integers(2, 8, x.channels) * self.random.choice([-1, 1], x.channels)
        offset = self.random.integers(-50, 50, x.channels)
        shift = max(x.bits - 8, 0) + self.random.integers(0, 2, x.channels)
        negative = (multiplier // 2 << guard, offset) if leaky else (None, None)
        multiplier = (multiplier << guard) + (guard > 0)
        op = Requantize("narrow", multiplier, offset, shift, rounding, -128, 127, (1.0,), 3, guard, *negative)
        return self.add(op)

    def pool(self, kind, rows, columns):
        return self.add(Pool("pool", kind, rows, columns))

    def reshape(self, *shape):
        return self.add(Reshape("reshape", shape))

    def look_up(self):
        return self.add(Lookup("table", self.random.integers(-128, 128, 300), -150, (1.0,)))

    def staircase(self):
        edges = np.sort(self.random.integers(0, 300, 90))
        return self.add(Lookup("stairs", self.random.integers(-128, 128, 91), -150, (1.0,), edges=edges))

    def residual(self, depth, size=3):
        skip, same = len(self.nodes), Slide(size, before=size // 2, after=size // 2)
        for _ in range(depth):
            self.conv(self.tensors[skip].channels, same, same)
            self.narrow()
        return self.add(Add("add"), skip, len(self.nodes))

    def inputs(self, count=3):
        return self.random.integers(-128, 128, (count, *self.tensors[0].shape))


@pytest.fixture(scope="session")
def network():
    return Network
