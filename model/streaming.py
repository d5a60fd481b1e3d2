"""A graph on an unbounded time axis, as it runs behind a microphone."""

from dataclasses import dataclass, replace

import numpy as np

from .errors import LayerError
from .golden import apply
from .graph import Graph
from .ops import Conv, Pool, Reshape
from .tensor import Ints, Tensor


@dataclass(frozen=True)
class Timing:
    """Row n of a tensor depends on input frames n * stride - history to n * stride + lookahead."""

    stride: int = 1
    history: int = 0
    lookahead: int = 0


def timings(graph: Graph) -> list[Timing]:
    """The timing of every tensor. Refuses a graph that needs to know where time ends."""
    found = [Timing()]
    for node, output in zip(graph.nodes, graph.tensors[1:], strict=True):
        op, x = node.op, graph.tensors[node.inputs[0]]
        inputs = [found[index] for index in node.inputs]
        stride = inputs[0].stride
        history, lookahead = max(t.history for t in inputs), max(t.lookahead for t in inputs)
        problem = None
        if any(t.stride != stride for t in inputs):
            problem = "its inputs move at different rates"
        elif isinstance(op, Reshape) and output.shape[0] != x.shape[0]:
            problem = "it merges time with another axis"
        elif isinstance(op, Conv | Pool):
            if output.shape[0] == 1 < x.shape[0]:
                problem = "it collapses time"
            elif isinstance(op, Pool) and op.kind == "mean" and op.rows.padded:
                problem = "it averages over padding in time"
            history += op.rows.before * stride
            lookahead += (op.rows.extent - 1 - op.rows.before) * stride
            stride *= op.rows.stride
        if problem:
            raise LayerError(op.name, f"{problem}, so it cannot run on an endless stream of frames")
        found.append(Timing(stride, history, lookahead))
    return found


class Stream:
    """The golden model with state carried from chunk to chunk. Chunks are codes with no batch axis.

    However the frames are cut, `push` gives the same rows, each as soon as its inputs have come.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.timing = timings(graph)[-1]
        self._waiting = [[_no_rows(graph.tensors[index]) for index in node.inputs] for node in graph.nodes]
        self._to_skip = [0] * len(graph.nodes)
        for waiting, node in zip(self._waiting, graph.nodes, strict=True):
            if isinstance(node.op, Conv | Pool):
                waiting[0] = _padding(node.op, graph.tensors[node.inputs[0]], node.op.rows.before)

    def push(self, frames: Ints) -> Ints:
        """The output rows that these frames complete."""
        return self._advance(np.asarray(frames, dtype=np.int64), ending=False)

    def flush(self) -> Ints:
        """End the stream: the rows that the padding after the last frame completes."""
        return self._advance(_no_rows(self.graph.input), ending=True)

    def _advance(self, frames: Ints, ending: bool) -> Ints:
        values = [frames]
        for n, node in enumerate(self.graph.nodes):
            op, x = node.op, self.graph.tensors[node.inputs[0]]
            held = [
                np.concatenate([old, values[i]]) for old, i in zip(self._waiting[n], node.inputs, strict=True)
            ]
            if isinstance(op, Conv | Pool):
                rows = np.concatenate([held[0], _padding(op, x, op.rows.after)]) if ending else held[0]
                skipped = min(self._to_skip[n], len(rows))
                rows = rows[skipped:]
                op = replace(op, rows=replace(op.rows, before=0, after=0)) if op.rows.padded else op
                count = op.rows.count(len(rows))
                used = count * op.rows.stride
                self._to_skip[n] += max(used - len(rows), 0) - skipped
                held = ready = [rows]
            else:
                count = used = min(map(len, held))
                ready = [rows[:count] for rows in held]
            self._waiting[n] = [rows[used:].copy() for rows in held]
            output = self.graph.tensors[n + 1]
            values.append(apply(op, x, *(rows[None] for rows in ready))[0] if count else _no_rows(output))
        return values[-1]


def _no_rows(tensor: Tensor) -> Ints:
    return np.empty((0, *tensor.shape[1:]), dtype=np.int64)


def _padding(op: Conv | Pool, x: Tensor, rows: int) -> Ints:
    return np.full((rows, *x.shape[1:]), op.pad_value if isinstance(op, Conv) else x.low, dtype=np.int64)
