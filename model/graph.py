"""The integer graph: the only meaning that a model has."""

from dataclasses import dataclass, field

from .boundary import Decoding, Encoding, check_boundary
from .errors import LayerError, SedgenError
from .ops import Add, Conv, Op
from .tensor import Tensor

MAX_TENSOR_VALUES = 1 << 26
MAX_NODES = 4096


@dataclass(frozen=True, eq=False)
class Node:
    """An operation, and the indices in `Graph.tensors` of its inputs."""

    op: Op
    inputs: tuple[int, ...]

    def infer(self, tensors: list[Tensor]) -> Tensor:
        """The node's output, given all the tensors before it."""
        try:
            if len(self.inputs) != (2 if isinstance(self.op, Add) else 1):
                raise ValueError(f"it has {len(self.inputs)} inputs")
            if not all(0 <= index < len(tensors) for index in self.inputs):
                raise ValueError("it reads a tensor that comes after it")
            return _within_limit(self.op.infer(*(tensors[index] for index in self.inputs)))
        except ValueError as error:
            raise LayerError(self.op.name, str(error)) from None


@dataclass(frozen=True)
class Approximation:
    """A layer whose float arithmetic the graph follows closely but not exactly.

    `error` bounds the difference ahead of rounding, in steps of the layer's output.
    """

    layer: str
    what: str
    error: float


@dataclass(frozen=True, eq=False)
class Graph:
    """Nodes in dependency order. Tensor 0 is the input, tensor n + 1 comes from node n, and the last is
    the output.
    """

    input: Tensor
    nodes: tuple[Node, ...]
    encoding: Encoding
    decoding: Decoding
    approximations: tuple[Approximation, ...] = ()
    tensors: tuple[Tensor, ...] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        if len(self.nodes) > MAX_NODES:
            raise SedgenError(f"the model has {len(self.nodes)} operations, and the limit is {MAX_NODES}")
        try:
            tensors = [_within_limit(self.input)]
        except ValueError as error:
            raise LayerError("input", str(error)) from None
        for node in self.nodes:
            tensors.append(node.infer(tensors))
        object.__setattr__(self, "tensors", tuple(tensors))
        read = {index for node in self.nodes for index in node.inputs}
        for index in set(range(len(self.nodes))) - read:
            raise LayerError(self.producer_name(index), "nothing uses its output")
        check_boundary(self.encoding, self.input)
        check_boundary(self.decoding, self.output)

    @property
    def output(self) -> Tensor:
        return self.tensors[-1]

    def producer_name(self, tensor: int) -> str:
        return self.nodes[tensor - 1].op.name if tensor else "input"

    def consumers(self, tensor: int) -> list[int]:
        """The indices of the nodes that read a tensor, once for each time that they do."""
        return [n for n, node in enumerate(self.nodes) for index in node.inputs if index == tensor]

    def macs(self, node: int) -> int:
        """A node's multiply-accumulates for one input, padded taps included."""
        op, output = self.nodes[node].op, self.tensors[node + 1]
        return op.weights.size * output.size // op.filters if isinstance(op, Conv) else 0

    @property
    def total_macs(self) -> int:
        return sum(map(self.macs, range(len(self.nodes))))


class GraphBuilder:
    """Grows a graph node by node. Tensors are known by their indices, and the input is 0."""

    def __init__(self, input: Tensor) -> None:
        self.tensors = [input]
        self.nodes: list[Node] = []

    def add(self, op: Op, *inputs: int) -> int:
        """Append `op`, reading `inputs` or else the newest tensor, and return its output's index."""
        node = Node(op, inputs or (len(self.nodes),))
        self.tensors.append(node.infer(self.tensors))
        self.nodes.append(node)
        return len(self.nodes)

    def finish(
        self,
        encoding: Encoding | None = None,
        decoding: Decoding | None = None,
        approximations: tuple[Approximation, ...] = (),
    ) -> Graph:
        first, last = self.tensors[0], self.tensors[-1]
        encoding, decoding = encoding or Encoding(first.shape), decoding or Decoding(last.shape)
        return Graph(first, tuple(self.nodes), encoding, decoding, approximations)


def _within_limit(tensor: Tensor) -> Tensor:
    if tensor.size > MAX_TENSOR_VALUES:
        raise ValueError(f"its output has {tensor.size:,} values, and the limit is {MAX_TENSOR_VALUES:,}")
    return tensor
