"""From the integer graph to dataflow stages.

hls4ml's layers are used wherever they are exact. Where they are not, a small stage of ours rearranges
the stream into a form in which they are, or does the work. Nothing here imports hls4ml.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ..model.errors import LayerError, SedgenError
from ..model.graph import Graph
from ..model.ops import Add, Conv, Lookup, Pool, Requantize, Reshape, Rounding, Slide
from ..model.tensor import Ints, Tensor, divisors
from .dataflow import Dataflow, Integer, Stage, Stream

# Where the number of lanes is free, beats stay this narrow.
WIDEST_FREE_BEAT = 1024
# A grouped convolution is spread into a full one, with zeros, and must stay within this.
MAX_LAYER_WEIGHTS = 1 << 22

Image = tuple[int, int]


def lower(graph: Graph, reuse: int) -> Dataflow:
    """The stages that compute `graph`, each layer at the valid reuse factor nearest to `reuse`."""
    if reuse < 1:
        raise SedgenError(f"the reuse factor must be at least 1, not {reuse}")
    return _Lowering(graph, reuse).run()


def valid_reuse_factors(inputs: int, outputs: int) -> list[int]:
    """Those that hls4ml takes for `inputs` values a window and `outputs` filters."""
    return sorted({*divisors(inputs), *(inputs * n for n in divisors(outputs))})


def _type_of(tensor: Tensor) -> Integer:
    return Integer.holding(tensor.low, tensor.high)


def _narrow_lanes(tensor: Tensor) -> int:
    return max(n for n in divisors(tensor.channels) if n * _type_of(tensor).bits <= WIDEST_FREE_BEAT)


def _counting(beats: int) -> Ints:
    return np.arange(1, beats + 1, dtype=np.int64)


def _window_ends(image: Image, rows: Slide, columns: Slide) -> Ints:
    """For each window of an unpadded image, how many pixels have passed when it is complete."""
    last_rows = rows.starts(image[0]) + rows.extent - 1
    return (last_rows[:, None] * image[1] + columns.starts(image[1]) + columns.extent).ravel()


def _held_pixels(image: Image, rows: Slide, columns: Slide) -> int:
    """What hls4ml keeps for a window: whole rows in its line buffer, and the window itself."""
    return (rows.size - 1) * image[1] + rows.size * columns.size


def _geometry(image: Image, rows: Slide, columns: Slide) -> dict[str, int]:
    return {
        "in_height": image[0],
        "in_width": image[1],
        "out_height": rows.count(image[0]),
        "out_width": columns.count(image[1]),
        "stride_height": rows.stride,
        "stride_width": columns.stride,
        "pad_top": rows.before,
        "pad_bottom": rows.after,
        "pad_left": columns.before,
        "pad_right": columns.after,
    }


def _without_groups(op: Conv) -> Ints:
    """The weights of a full convolution with the same result."""
    *kernel, inputs, filters = op.weights.shape
    if (size := op.weights.size * op.groups) > MAX_LAYER_WEIGHTS:
        raise LayerError(
            op.name,
            f"hls4ml would need {size:,} weights for it, and the limit is {MAX_LAYER_WEIGHTS:,}; "
            "`sedgen build` has no such limit",
        )
    owned = np.arange(op.groups)[:, None, None] == np.arange(filters) // (filters // op.groups)
    spread: Ints = (op.weights[:, :, None] * owned).reshape(*kernel, op.groups * inputs, filters)
    return spread


class _Lowering:
    def __init__(self, graph: Graph, reuse: int) -> None:
        self.graph = graph
        self.reuse = reuse
        self.layer = "input"
        # The input comes in the shape that the first real work wants.
        first = 0
        while first < len(graph.nodes) and isinstance(graph.nodes[first].op, Reshape):
            first += 1
        lanes = _narrow_lanes(graph.tensors[first])
        self.streams = [Stream(graph.input.size // lanes, lanes, _type_of(graph.input))]
        self.stages: list[Stage] = []

    def run(self) -> Dataflow:
        graph = self.graph
        copies = [self.fork(0, len(graph.consumers(0)))]
        for n, node in enumerate(graph.nodes):
            op, x, y = node.op, graph.tensors[node.inputs[0]], graph.tensors[n + 1]
            self.layer = op.name
            source, *others = (copies[index].pop() for index in node.inputs)
            match op:
                case Conv():
                    result = self.convolve(source, op, x, y)
                case Pool():
                    result = self.pool(source, op, x, y)
                case Requantize():
                    result = self.requantize(source, op, x, y)
                case Lookup():
                    result = self.look_up(source, op, x, y)
                case Add():
                    other = self.repack(others[0], self.streams[source].lanes)
                    result = self.each_beat("Merge", (source, other), y, attributes={"op": "add"})
                case Reshape():
                    result = source
            copies.append(self.fork(result, len(graph.consumers(n + 1))))
        if not self.stages:
            # A port cannot be both the input and the output.
            self.each_beat("Repack", (0,), graph.output)
        return Dataflow(tuple(self.streams), tuple(self.stages))

    def emit(
        self, kind: str, inputs: tuple[int, ...], needs: Ints, lanes: int, type: Integer, **details: Any
    ) -> int:
        """Append a stage, and return the stream that it writes."""
        self.streams.append(Stream(len(needs), lanes, type))
        self.stages.append(Stage(self.layer, kind, inputs, (len(self.streams) - 1,), needs, **details))
        return len(self.streams) - 1

    def each_beat(self, kind: str, inputs: tuple[int, ...], y: Tensor, **details: Any) -> int:
        stream = self.streams[inputs[0]]
        return self.emit(kind, inputs, _counting(stream.beats), stream.lanes, _type_of(y), **details)

    def fork(self, source: int, readers: int) -> list[int]:
        copies = [source]
        while len(copies) < readers:
            source = copies.pop()
            pair = len(self.streams), len(self.streams) + 1
            self.streams += [self.streams[source]] * 2
            needs = _counting(self.streams[source].beats)
            self.stages.append(Stage(self.layer, "Clone", (source,), pair, needs))
            copies += pair
        return copies

    def repack(self, source: int, lanes: int) -> int:
        # hls4ml drops values unless one width divides the other, so go by way of a common divisor.
        for step in (math.gcd(self.streams[source].lanes, lanes), lanes):
            stream = self.streams[source]
            if step != stream.lanes:
                needs = -(-_counting(stream.beats * stream.lanes // step) * step // stream.lanes)
                held = max(step, stream.lanes) * stream.type.bits
                source = self.emit("Repack", (source,), needs, step, stream.type, buffer_bits=held)
        return source

    def pad(
        self, source: int, x: Tensor, rows: Slide, columns: Slide, value: int
    ) -> tuple[int, Image, Slide, Slide]:
        """A stream of padded pixels, its size, and the window's slides over it."""
        source, image = self.repack(source, x.channels), (x.shape[0], x.shape[1])
        if rows.padded or columns.padded:
            margins = (rows.before, rows.after), (columns.before, columns.after)
            real = np.pad(np.ones(image, dtype=np.int64), margins)
            attributes = _geometry(image, *(Slide(before=a, after=b) for a, b in margins))
            source = self.emit(
                "pad" if value else "ZeroPadding2D",
                (source,),
                real.cumsum(),
                x.channels,
                Integer.holding(min(x.low, value), max(x.high, value)),
                attributes=attributes | {"n_chan": x.channels, "value": value},
                row=image[1],
            )
            image = real.shape[0], real.shape[1]
        return source, image, replace(rows, before=0, after=0), replace(columns, before=0, after=0)

    def taps(self, source: int, image: Image, rows: Slide, columns: Slide, repeat: int = 1) -> int:
        """Each window's pixels one after another, with every channel `repeat` times."""
        stream = self.streams[source]
        span = (rows.extent - 1) * image[1] + columns.extent
        return self.emit(
            "taps",
            (source,),
            _window_ends(image, rows, columns).repeat(rows.size * columns.size),
            stream.lanes * repeat,
            stream.type,
            attributes=_geometry(image, rows, columns)
            | {
                "filt_height": rows.size,
                "filt_width": columns.size,
                "dilation_height": rows.dilation,
                "dilation_width": columns.dilation,
            },
            buffer_bits=span * stream.width,
            row=image[1],
        )

    def convolve(self, source: int, op: Conv, x: Tensor, y: Tensor) -> int:
        padded = op.rows.padded or op.columns.padded
        if x.size == x.channels and not padded:
            return self.dense(source, op, x, y)
        depthwise = op.groups == x.channels > 1
        weights = op.weights if depthwise else _without_groups(op)
        repeat = op.filters // op.groups if depthwise else 1
        source, image, rows, columns = self.pad(source, x, op.rows, op.columns, op.pad_value)
        # hls4ml ignores dilation, and the row stride of a one-row kernel; it has no depth multiplier.
        dilated = rows.extent * columns.extent > rows.size * columns.size
        if dilated or repeat > 1 or (rows.size == 1 and rows.stride > 1):
            source = self.taps(source, image, rows, columns, repeat)
            count = rows.size * columns.size
            image, rows, columns = (self.streams[source].beats, 1), Slide(count, stride=count), Slide()
            weights = weights.reshape(count, 1, *weights.shape[2:])
        stream = self.streams[source]
        window = rows.size * columns.size * stream.lanes
        attributes = _geometry(image, rows, columns) | {
            "n_chan": stream.lanes,
            "n_filt": op.filters,
            "filt_height": rows.size,
            "filt_width": columns.size,
        }
        if depthwise:
            kind, valid, weights = "DepthwiseConv2D", divisors(window), weights.swapaxes(2, 3)
        else:
            kind, valid = "Conv2D", valid_reuse_factors(window, op.filters)
        return self.emit(
            kind,
            (source,),
            _window_ends(image, rows, columns),
            op.filters,
            _type_of(y),
            buffer_bits=_held_pixels(image, rows, columns) * stream.width,
            row=image[1],
            **self.arithmetic(attributes, weights, op.bias, y, valid),
        )

    def dense(self, source: int, op: Conv, x: Tensor, y: Tensor) -> int:
        stream, lanes = self.streams[source], _narrow_lanes(y)
        attributes = {"n_in": x.size, "n_out": y.size}
        valid = valid_reuse_factors(x.size, y.size)
        return self.emit(
            "Dense",
            (source,),
            np.full(y.size // lanes, stream.beats),
            lanes,
            _type_of(y),
            buffer_bits=stream.beats * stream.width,
            **self.arithmetic(attributes, _without_groups(op)[0, 0], op.bias, y, valid),
        )

    def arithmetic(
        self, attributes: dict[str, int], weights: Ints, bias: Ints, y: Tensor, valid: list[int]
    ) -> dict[str, Any]:
        """The fields of a stage that multiplies. Partial sums may wrap, since the whole sum fits."""
        reuse = min(valid, key=lambda factor: abs(factor - self.reuse))
        # hls4ml takes any signed two-bit weight for a ternary one, and would read -2 as 1.
        low = -3 if weights.min() == -2 else weights.min()
        weight_type = Integer.holding(low, weights.max())
        return {
            "attributes": {
                **attributes,
                "weight_data": weights,
                "depthwise_data": weights,
                "bias_data": bias,
            },
            "types": {
                "weight": weight_type,
                "bias": Integer.holding(bias.min(), bias.max()),
                "accum": _type_of(y),
            },
            "reuse": reuse,
            "multipliers": weights.size // reuse,
            "weight_bits": weights.size * weight_type.bits,
        }

    def pool(self, source: int, op: Pool, x: Tensor, y: Tensor) -> int:
        is_max = op.kind == "max"
        source, image, rows, columns = self.pad(source, x, op.rows, op.columns, x.low if is_max else 0)
        ends, count = _window_ends(image, rows, columns), rows.size * columns.size
        # hls4ml's pools take only windows that tile the image, and its means are rounded.
        tiles = all(slide.size == slide.extent == slide.stride for slide in (rows, columns))
        if is_max and tiles and count > 1 and len(ends) > 1:
            return self.emit(
                "MaxPooling2D",
                (source,),
                ends,
                x.channels,
                _type_of(y),
                attributes=_geometry(image, rows, columns)
                | {"n_filt": x.channels, "pool_height": rows.size, "pool_width": columns.size},
                types={"accum": _type_of(y)},
                buffer_bits=_held_pixels(image, rows, columns) * self.streams[source].width,
                row=image[1],
            )
        runs = _counting(len(ends)) * count
        span = (rows.extent - 1) * image[1] + columns.extent
        if not (span == count and np.array_equal(ends, runs) and runs[-1] == math.prod(image)):
            source = self.taps(source, image, rows, columns)
        row_factor, column_factor = (np.array([1]),) * 2 if is_max else op.factors(x)
        return self.emit(
            "reduce",
            (source,),
            runs,
            x.channels,
            _type_of(y),
            attributes={
                "out_height": y.shape[0],
                "out_width": y.shape[1],
                "count": count,
                "is_max": int(is_max),
                "row_factor": row_factor,
                "column_factor": column_factor,
            },
            multipliers=x.channels * int(max(row_factor.max(), column_factor.max()) > 1),
            buffer_bits=x.channels * _type_of(y).bits,
        )

    def requantize(self, source: int, op: Requantize, x: Tensor, y: Tensor) -> int:
        (multiplier, offset), (negative_multiplier, negative_offset) = op.lines[0], op.lines[-1]
        tables = {
            "multiplier": multiplier,
            "offset": offset,
            "negative_multiplier": negative_multiplier,
            "negative_offset": negative_offset,
            "shift": op.shift,
        }
        by_channel = any(np.ptp(table) for table in tables.values())
        if by_channel:
            source = self.repack(source, math.gcd(self.streams[source].lanes, x.channels))
        lanes = self.streams[source].lanes
        groups = x.channels // lanes if by_channel else 1
        reach = max(int(np.abs(m).max()) * x.magnitude + int(np.abs(b).max()) for m, b in op.lines)
        reach += (1 << op.guard + int(op.shift.max())) + max(-op.low, op.high, 0) + abs(op.zero_point)
        multipliers = 0
        for factors, _ in op.lines:
            # A lane needs no multiplier for a constant that is zero or a power of two.
            by_lane = np.abs(np.resize(factors, (groups, lanes)))
            multipliers += int((by_lane & (by_lane - 1)).any(axis=0).sum())
        return self.each_beat(
            "requantize",
            (source,),
            y,
            attributes={
                "beats": self.streams[source].beats,
                "groups": groups,
                "has_negative": len(op.lines) - 1,
                "guard": op.guard,
                "rounding": list(Rounding).index(op.rounding),
                "zero_point": op.zero_point,
                "low": op.low,
                "high": op.high,
                **tables,
            },
            types={"wide": Integer.holding(-reach, reach)},
            multipliers=multipliers,
        )

    def look_up(self, source: int, op: Lookup, x: Tensor, y: Tensor) -> int:
        first, last = op.index(np.array([x.low, x.high]))
        table = op.table[first : last + 1]
        # A staircase is searched, in as many steps as its index has bits.
        steps = 0 if op.edges is None else (len(table) - 1).bit_length()
        edges = np.array([0]) if op.edges is None else np.append(x.low, op.edges[first:last] + op.first)
        attributes = {
            "beats": self.streams[source].beats,
            "first": x.low,
            "is_staircase": int(op.edges is not None),
            "steps": steps,
            "size": len(table),
            "edge": edges,
            "table": table,
        }
        bits = table.size * (_type_of(y).bits + (x.bits if steps else 0))
        return self.each_beat("look_up", (source,), y, attributes=attributes, weight_bits=bits)
