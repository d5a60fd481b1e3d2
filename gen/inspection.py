"""A model's operations, number formats and work, in words and counts."""

import math
from dataclasses import dataclass

import numpy as np

from ..model.errors import LayerError
from ..model.graph import Approximation, Graph
from ..model.ops import Add, Conv, Lookup, Op, Pool, Requantize, Reshape
from ..model.streaming import Timing, timings
from ..model.tensor import Tensor, bits_for


@dataclass(frozen=True)
class Operation:
    layer: str
    description: str
    output: Tensor
    weights: int = 0
    weight_bits: int = 0
    macs: int = 0


@dataclass(frozen=True)
class Inspection:
    """`timing` is the output's on an endless stream of frames, or the reason why there is none."""

    graph: Graph
    operations: tuple[Operation, ...]
    timing: Timing | LayerError

    @property
    def approximations(self) -> tuple[Approximation, ...]:
        return self.graph.approximations

    @property
    def weights(self) -> int:
        return sum(op.weights for op in self.operations)

    @property
    def macs(self) -> int:
        return sum(op.macs for op in self.operations)


def inspect_graph(graph: Graph) -> Inspection:
    operations = [Operation("input", "", graph.input)]
    for n, (node, output) in enumerate(zip(graph.nodes, graph.tensors[1:], strict=True)):
        op, work = node.op, (0, 0, 0)
        if isinstance(op, Conv):
            work = op.weights.size, bits_for(int(op.weights.min()), int(op.weights.max())), graph.macs(n)
        description = _describe(op, output)
        if node.inputs != (n,):
            description += f" of {' and '.join(map(graph.producer_name, node.inputs))}"
        operations.append(Operation(op.name, description, output, *work))
    try:
        return Inspection(graph, tuple(operations), timings(graph)[-1])
    except LayerError as error:
        return Inspection(graph, tuple(operations), error)


def number_format(tensor: Tensor) -> str:
    """In ap_fixed notation where that can say it."""
    sign, (fraction, exponent) = "" if tensor.signed else "u", math.frexp(tensor.scale[0])
    if len(tensor.scale) == 1 and fraction == 0.5 and not tensor.zero_point:
        return f"{sign}fixed<{tensor.bits},{tensor.bits + exponent - 1}>"
    scale = f"× {tensor.scale[0]:.4g}" if len(tensor.scale) == 1 else "by channel"
    zero = f", zero {tensor.zero_point}" if tensor.zero_point else ""
    return f"{sign}int{tensor.bits} {scale}{zero}"


def shape_text(shape: tuple[int, ...]) -> str:
    return "×".join(map(str, shape))


def _describe(op: Op, output: Tensor) -> str:
    match op:
        case Conv() if op.groups == 1 and not _window(op).strip("1× "):
            return "dense" if output.size == op.filters else "dense on each pixel"
        case Conv():
            kind = "conv" if op.groups == 1 else "depthwise" if op.weights.shape[2] == 1 else "grouped conv"
            return f"{kind} {_window(op)}"
        case Pool():
            return f"{op.kind} pool {_window(op)}"
        case Requantize():
            sizes = np.abs(np.concatenate([multiplier for multiplier, _ in op.lines]))
            leak = ", leaky" if len(op.lines) > 1 else ""
            if (sizes & (sizes - 1)).any():
                return f"requantize, {int(sizes.max()).bit_length()}-bit multiplier{leak}"
            return f"requantize by shifts{leak}"
        case Lookup():
            return f"table of {len(op.table):,}"
        case Add():
            return "sum"
        case Reshape():
            return "reshape"


def _window(op: Conv | Pool) -> str:
    rows, columns = op.rows, op.columns
    parts = [f"{rows.size}×{columns.size}"]
    for field in ("stride", "dilation"):
        values = getattr(rows, field), getattr(columns, field)
        if values != ((rows.size, columns.size) if isinstance(op, Pool) and field == "stride" else (1, 1)):
            parts.append(f"{field} {shape_text(values)}")
    return ", ".join(parts + ["padded"] * (rows.padded or columns.padded))
