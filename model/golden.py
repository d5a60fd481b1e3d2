"""The golden model: what each operation computes, in NumPy, on codes with a batch axis first."""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from .graph import Graph
from .ops import Add, Conv, Lookup, Op, Pool, Requantize, Reshape, Slide
from .tensor import Ints, Reals, Tensor

# Work goes in pieces of about this many values, which stay in the cache and bound the memory.
PIECE_VALUES = 1 << 17


def predict(graph: Graph, inputs: NDArray[Any]) -> Reals:
    """The model's real outputs for real inputs, both in the source model's layout."""
    return graph.decoding.decode(run(graph, graph.encoding.encode(inputs, graph.input)), graph.output)


def run(graph: Graph, codes: Ints) -> Ints:
    """The output codes for a batch of input codes."""
    step = max(PIECE_VALUES // max(tensor.size for tensor in graph.tensors), 1)
    return np.concatenate([trace(graph, codes[n : n + step])[-1] for n in range(0, len(codes), step)])


def trace(graph: Graph, codes: Ints) -> list[Ints]:
    """The codes of every tensor, for a batch of input codes."""
    values = [np.asarray(codes, dtype=np.int64)]
    for node in graph.nodes:
        values.append(apply(node.op, graph.tensors[node.inputs[0]], *(values[n] for n in node.inputs)))
    return values


def apply(op: Op, x: Tensor, *inputs: Ints) -> Ints:
    """One operation. `x` describes its first input, which may have any number of rows."""
    codes = inputs[0]
    match op:
        case Conv():
            return _convolve(op, x, codes)
        case Requantize():
            return _requantize(op, codes)
        case Pool():
            return _pool(op, x, codes)
        case Lookup():
            return op.table[op.index(codes)]
        case Add():
            return codes + inputs[1]
        case Reshape():
            return codes.reshape(len(codes), -1, *op.shape[1:])


def _pad(codes: NDArray[Any], rows: Slide, columns: Slide, value: int) -> NDArray[Any]:
    if not (rows.padded or columns.padded):
        return codes
    widths = (0, 0), (rows.before, rows.after), (columns.before, columns.after), (0, 0)
    return np.pad(codes, widths, constant_values=value)


def _convolve(op: Conv, x: Tensor, codes: Ints) -> Ints:
    # Floats are far faster than integers in a matrix product, and exact while every sum fits the mantissa.
    low, high = op.operand_range(x)
    reach = int(np.abs(op.weights).sum(axis=(0, 1, 2)).max()) * max(-low, high)
    dtype = np.float32 if reach <= 1 << 24 else np.float64 if reach <= 1 << 53 else np.int64
    rows, columns = op.rows, op.columns
    padded = _pad(codes.astype(dtype), rows, columns, op.pad_value)
    windows = sliding_window_view(padded, (rows.extent, columns.extent), axis=(1, 2))
    windows = windows[:, :: rows.stride, :: columns.stride, :, :: rows.dilation, :: columns.dilation]
    batch, height, width = windows.shape[:3]
    windows = windows.reshape(batch, height, width, op.groups, -1, rows.size, columns.size)
    windows = windows.transpose(3, 0, 1, 2, 5, 6, 4)
    weights = op.weights.reshape(-1, op.groups, op.filters // op.groups).transpose(1, 0, 2).astype(dtype)
    sums = np.empty((batch, height, width, op.groups, weights.shape[2]), dtype=np.int64)
    step = max(PIECE_VALUES // windows[:, :, 0].size, 1)
    for row in range(0, height, step):
        piece = windows[:, :, row : row + step].reshape(op.groups, -1, weights.shape[1]) @ weights
        sums[:, row : row + step] = piece.transpose(1, 0, 2).reshape(batch, -1, *sums.shape[2:])
    sums += op.bias.reshape(op.groups, -1)
    return sums.reshape(batch, height, width, op.filters)


def _requantize(op: Requantize, codes: Ints) -> Ints:
    pixels = codes.reshape(-1, codes.shape[-1])
    result = np.empty_like(pixels)
    step = max(PIECE_VALUES // 8 // pixels.shape[1], 1)
    for start in range(0, len(pixels), step):
        lines = [pixels[start : start + step] * multiplier + offset for multiplier, offset in op.lines]
        scaled = lines[0] if len(lines) == 1 else np.where(lines[0] < 0, lines[1], lines[0])
        result[start : start + step] = op.finish(scaled)
    return result.reshape(codes.shape)


def _taps(padded: Ints, axis: int, slide: Slide, count: int) -> Iterator[Ints]:
    for start in range(0, slide.extent, slide.dilation):
        yield padded[(slice(None),) * axis + (slice(start, start + count * slide.stride, slide.stride),)]


def _pool(op: Pool, x: Tensor, codes: Ints) -> Ints:
    combine = np.maximum if op.kind == "max" else np.add
    pooled = _pad(codes, op.rows, op.columns, x.low if op.kind == "max" else 0)
    for axis, slide in ((1, op.rows), (2, op.columns)):
        pooled = reduce(combine, _taps(pooled, axis, slide, slide.count(codes.shape[axis])))
    if op.kind == "max":
        return pooled
    rows = op.rows.inside(codes.shape[1]).sum(axis=1)
    columns = op.columns.inside(codes.shape[2]).sum(axis=1)
    scaled: Ints = pooled * (op.divisor(x) // np.outer(rows, columns))[..., None]
    return scaled
