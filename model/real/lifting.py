"""An integer graph as a real network again, so that it can be quantized anew."""

import numpy as np

from ..graph import Graph
from ..ops import Conv, Lookup, Op, Requantize
from ..tensor import Reals, Tensor
from .network import Clip, Convolve, Curve, Layer, Leak, Network, Quantize, Scale, Step, Weights, reals


def lift(graph: Graph) -> Network:
    """A network with the graph's outputs, but for a double rounding, which becomes a single one."""
    layers: list[Layer] = []

    def chain(steps: list[Step], inputs: tuple[int, ...], x: Tensor, y: Tensor) -> int:
        for n, step in enumerate(steps, 1):
            layers.append(Layer(step, inputs, y.shape if n == len(steps) else x.shape))
            inputs = (len(layers),)
        return len(layers)

    values = [chain(_input_steps(graph), (0,), graph.input, graph.input)]
    for node, y in zip(graph.nodes, graph.tensors[1:], strict=True):
        x = graph.tensors[node.inputs[0]]
        values.append(chain(_steps(node.op, x, y), tuple(values[index] for index in node.inputs), x, y))
    encoding = type(graph.encoding)(graph.encoding.shape, graph.encoding.axes)
    return Network(graph.input.shape, tuple(layers), encoding, graph.decoding)


def _input_steps(graph: Graph) -> list[Step]:
    x, rounding, zero = graph.input, graph.encoding.rounding, graph.encoding.zero
    scale = reals(x.scale)
    if zero is None:
        return [Quantize("input", scale, x.low - x.zero_point, x.high - x.zero_point, rounding)]
    shift = Scale("input", reals(1), (zero - x.zero_point) * scale)
    return [shift, Quantize("input", scale, x.low, x.high, rounding, x.zero_point)]


def _steps(op: Op, x: Tensor, y: Tensor) -> list[Step]:
    before, after = reals(x.scale), reals(y.scale)
    match op:
        case Conv():
            # Padding must be the real zero.
            zero = op.pad_value if op.rows.padded or op.columns.padded else x.zero_point
            each = (
                np.broadcast_to(before, x.channels).reshape(op.groups, -1).repeat(op.filters // op.groups, 0)
            )
            kernel = Weights.of(op.weights, after / each.T)
            bias = (op.bias + zero * op.weights.sum(axis=(0, 1, 2))) * after
            shift = [Scale(op.name, reals(1), (x.zero_point - zero) * before)] * (zero != x.zero_point)
            return [*shift, Convolve(op.name, kernel, bias, op.rows, op.columns, op.groups)]
        case Requantize():
            unit = after / 2.0 ** (op.shift + op.guard)
            offset = (op.offset + op.multiplier * float(x.zero_point)) * unit
            steps: list[Step] = [Scale(op.name, *np.broadcast_arrays(op.multiplier * unit / before, offset))]
            if op.negative_multiplier is not None:
                steps.append(Leak(op.name, _slope(op)))
            low, high = op.low - op.zero_point, op.high - op.zero_point
            if op.shift.any() or op.guard or len(after) > 1:
                return [*steps, Quantize(op.name, after, low, high, op.rounding)]
            wide = max(-low, high) >> 60 and min(-low, high) >> 60
            return steps if wide else [*steps, Clip(op.name, low * after[0], high * after[0])]
        case Lookup():

            def look_up(values: Reals) -> Reals:
                codes = np.clip(np.rint(values / before[0]) + x.zero_point, x.low, x.high)
                return y.real(op.table[op.index(codes.astype(np.int64))])

            return [
                Curve(op.name, look_up),
                Quantize(op.name, after, y.low - y.zero_point, y.high - y.zero_point),
            ]
    return [op]


def _slope(op: Requantize) -> Reals:
    (multiplier, offset), (negative, negative_offset) = op.lines
    constant = multiplier == 0
    under = np.where(constant, offset, multiplier)
    return np.where(constant, negative_offset, negative) / np.where(under == 0, 1, under)
