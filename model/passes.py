"""Rewrites of the integer graph that leave its outputs as they are."""

from dataclasses import replace

from .graph import Graph, Node
from .ops import Requantize, Reshape


def requantize_before_reshape(graph: Graph) -> Graph:
    """Put each `Requantize` next to the layer that feeds it, where back ends can fuse the two."""
    nodes = list(graph.nodes)
    for n in range(len(nodes) - 1):
        first, second = nodes[n], nodes[n + 1]
        if (
            isinstance(first.op, Reshape)
            and isinstance(second.op, Requantize)
            and graph.consumers(n + 1) == [n + 1]
            and graph.tensors[first.inputs[0]].channels == first.op.shape[-1]
        ):
            nodes[n : n + 2] = Node(second.op, first.inputs), Node(first.op, second.inputs)
    return replace(graph, nodes=tuple(nodes))
