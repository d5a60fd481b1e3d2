"""From a real network to the integer graph.

Each real value is held as the codes of a tensor and the arithmetic that is still owed on them. Biases,
batch norms and activations add to that debt, and one `Requantize` pays it at the next quantizer.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ..errors import LayerError
from ..graph import Approximation, Graph, GraphBuilder
from ..ops import Add, Conv, Lookup, Pool, Reshape
from ..passes import requantize_before_reshape
from ..tensor import Ints, Reals, Tensor
from .entry import split_entry
from .network import Clip, Convolve, Curve, Elementwise, Leak, Network, Quantize, Scale, Step, reals
from .requantize import Target, choose_requantize, fraction_bits, is_short
from .tables import staircase
from .value import BUSY, Value
from .weights import weight_codes

# Values that the source leaves in floating point get as many bits as its mantissa has.
FLOAT_BITS = 24
_UNCLIPPED = 1 << 61


def lower(network: Network, input_type: Tensor | None = None) -> Graph:
    """The integer graph. `input_type` gives the input's codes if the network has no quantizer there."""
    kernels = {n: weight_codes(x.step) for n, x in enumerate(network.layers) if isinstance(x.step, Convolve)}
    entry = split_entry(network, input_type)
    lowering, leaks = _Lowering(entry.tensor), _float32_leaks(network)
    values = {entry.layers: lowering.enter(entry.shape, entry.scale, entry.zero_point)}
    name = "input"
    try:
        for n, layer in list(enumerate(network.layers))[entry.layers :]:
            name, inputs = layer.step.name, [values[index] for index in layer.inputs]
            if isinstance(layer.step, Convolve):
                values[n + 1] = lowering.convolve(layer.step, inputs[0], *kernels[n])
            elif n in leaks and inputs[0].origin is None:
                values[n + 1] = lowering.apply(leaks[n], *inputs)
            else:
                values[n + 1] = lowering.apply(layer.step, *inputs)
        lowering.leave(name, values[len(network.layers)])
    except ValueError as error:
        raise LayerError(name, str(error)) from None
    notes = (*network.approximations, *lowering.approximations.values())
    return requantize_before_reshape(lowering.graph.finish(entry.encoding, network.decoding, notes))


def _float32_leaks(network: Network) -> dict[int, Curve]:
    """By layer, the leaks such as 0.3 that lead to a quantizer, as curves with float32's rounding.

    That rounding makes ties of many products, such as -5 * 0.3, and only a table can follow it.
    """
    consumers, found = network.consumers(), {}
    for n, layer in enumerate(network.layers):
        leak, last = layer.step, n
        if not isinstance(leak, Leak) or leak.slope.size > 1 or is_short(leak.slope):
            continue
        while len(consumers[last + 1]) == 1:
            step = network.layers[last := consumers[last + 1][0]].step
            if isinstance(step, Quantize) and step.step.size == 1 and step.high - step.low < 1 << 12:
                found[n] = Curve(leak.name, _then(leak.apply, lambda x: reals(x.astype(np.float32))))
            if not (isinstance(step, Clip | Reshape) or (isinstance(step, Pool) and step.kind == "max")):
                break
    return found


class _Lowering:
    def __init__(self, input: Tensor) -> None:
        self.graph = GraphBuilder(input)
        self.approximations: dict[tuple[str, str], Approximation] = {}
        self._settled: dict[Value, Value] = {}

    def enter(self, shape: tuple[int, ...], scale: Reals, zero_point: int) -> Value:
        tensor = 0 if shape == self.graph.tensors[0].shape else self.graph.add(Reshape("input", shape), 0)
        return self._plain(tensor, scale, zero_point)

    def leave(self, name: str, y: Value) -> None:
        """End the graph in a tensor with one scale, whose codes mean just what it says."""
        y = self._settle(name, y)
        tensor, step = self.graph.tensors[y.tensor], y.gain[:1]
        if not _labelled(tensor, step) or tensor.zero_point != y.zero_code:
            self._onto_grid(name, y, step)

    def apply(self, step: Step, x: Value, *others: Value) -> Value:
        match step:
            case Quantize():
                return self._quantize(step, x)
            case Scale() | Leak() | Clip() | Curve():
                return self._defer(step, x)
            case Pool():
                return self._pool(step, x)
            case Reshape():
                return self._reshape(step, x)
        return self._add(step.name, x, *others)

    def convolve(self, step: Convolve, x: Value, codes: Ints, steps: Reals, error: float) -> Value:
        padded = step.rows.padded or step.columns.padded
        depthwise = codes.shape[2] == 1 and x.linear and x.gain.all()
        if not (x.uniform or depthwise) or (padded and x.zero_code is None):
            x = self._settle(step.name, x)
        magnitude = float(self.graph.tensors[x.tensor].magnitude)
        self._note(step.name, "its smallest weights are rounded to zero", error * magnitude)
        # Each filter's inputs: their one gain, and their offsets.
        group = np.arange(codes.shape[3]) // (codes.shape[3] // step.groups)
        gain = x.gain.reshape(step.groups, -1)[group, 0] * steps
        offsets = x.offset.reshape(step.groups, -1)[group].T
        offset = step.bias + (codes.sum(axis=(0, 1)) * offsets).sum(axis=0) * steps
        # The sums start from the bias, unless that would widen them much.
        reach = np.abs(codes).sum(axis=(0, 1, 2)).max() * magnitude
        bias = np.where(np.abs(offset / gain) <= 4 * max(reach, 256), np.rint(offset / gain), 0)
        owed = np.where(np.abs(offset / gain - bias) < 1e-9, 0, offset - bias * gain)
        pad_value = (x.zero_code or 0) if padded else 0
        scale = tuple(np.abs(gain))
        op = Conv(
            step.name, codes, bias.astype(np.int64), scale, step.rows, step.columns, step.groups, pad_value
        )
        tensor = self.graph.add(op, x.tensor)
        excess = self.graph.tensors[tensor].magnitude / 2.0**FLOAT_BITS
        if excess > 1:
            self._note(step.name, "its largest sums are exact here, and rounded in float32", excess)
        arbitrary = not (is_short(gain) and is_short(step.bias, 20))
        return Value(tensor, gain, owed, origin=step.name if arbitrary else x.origin)

    def _defer(self, step: Scale | Leak | Clip | Curve, x: Value) -> Value:
        if x.curve is not None:
            if _is_scalar(step):
                return replace(x, curve=Curve(x.curve.name, _then(x.curve.apply, step.apply)))
            x = self._settle(step.name, x)
        match step:
            case Curve():
                return replace(x, curve=step)
            case Clip():
                low, high = np.clip([x.low, x.high], step.low, step.high)
                return replace(x, low=low, high=high)
            case Leak():
                if not step.slope.any():
                    return self._defer(Clip(step.name, low=0), x)
                if x.low >= 0 and x.slope is None:
                    return x
                x = x if x.linear else self._settle(step.name, x)
                origin = x.origin if is_short(step.slope) else x.origin or step.name
                return replace(x, slope=np.broadcast_to(step.slope, x.gain.shape), origin=origin)
        passes = len(step.gain) == 1 and step.gain[0] > 0 and (x.slope is None or not step.offset.any())
        if not (x.linear or (passes and len(step.offset) == 1)):
            x = self._settle(step.name, x)
        low, high = (x.low, x.high) if x.linear else step.apply(reals([x.low, x.high]))
        origin = x.origin if is_short(step.gain) and is_short(step.offset, 20) else step.name
        gain, offset = x.gain * step.gain, step.apply(x.offset)
        return replace(x, gain=gain, offset=offset, low=low, high=high, origin=origin)

    def _quantize(self, step: Quantize, x: Value) -> Value:
        if x.curve is not None:
            if len(step.step) == 1:
                return self._tabulate(x, step)
            x = self._settle(step.name, x)
        bounds = step.codes(reals([[x.low], [x.high]]).clip(-1e300, 1e300))
        if (bounds != bounds[:, :1]).any() or (x.slope is not None and step.zero_point_moves_ties):
            return self._quantize(step, self._settle(step.name, x))
        output = replace(step, low=int(bounds[0, 0]), high=int(bounds[1, 0]))
        tensor = self.graph.tensors[x.tensor]
        target = Target(tensor, x.gain / step.step, x.offset / step.step, x.slope, output)
        unchanged = x.slope is None and (target.gain == 1).all() and (target.offset == -step.zero_point).all()
        inside = output.low <= tensor.low and tensor.high <= output.high
        if unchanged and inside and _labelled(tensor, step.scale) and tensor.zero_point == step.zero_point:
            return self._plain(x.tensor, step.scale, step.zero_point)
        op, error = choose_requantize(target)
        origin = x.origin or (None if is_short(step.scale) else step.name)
        if origin or error:
            noise = (np.abs(target.gain) * target.reach() + np.abs(target.offset)).max() * 2.0**-FLOAT_BITS
            what = "its float scale or offset is in fixed point here, so a near tie may round the other way"
            self._note(origin or step.name, what, error + min(noise, 1.0))
        return self._plain(self.graph.add(op, x.tensor), step.scale, step.zero_point)

    def _tabulate(self, x: Value, output: Quantize | None) -> Value:
        """Pay for a curve with a table, into the codes of `output` or else of a grid that holds it."""
        assert x.curve is not None
        name, curve = x.curve.name, x.curve.apply
        try:
            x = self._settle(name, replace(x, curve=None))

            def values(codes: Ints) -> Reals:
                with np.errstate(over="ignore"):
                    real = curve(codes * x.gain[0] + x.offset[0])
                return output.codes(real) if output else real.astype(np.float32).astype(np.float64)

            tensor = self.graph.tensors[x.tensor]
            busy = ((BUSY - x.offset[0]) / x.gain[0]).clip(tensor.low, tensor.high).astype(np.int64)
            starts, table = staircase(values, tensor, busy)
            if output is None:
                output = self._table_grid(name, table)
                table = output.codes(table)
            # A constant is two equal steps.
            starts, table = np.resize(starts, max(len(table), 2)), np.resize(table, max(len(table), 2))
            edges, scale = starts[1:] - starts[0], tuple(output.scale)
            lookup = Lookup(name, table.astype(np.int64), starts[0], scale, output.zero_point, edges)
            return self._plain(self.graph.add(lookup, x.tensor), output.scale, output.zero_point)
        except ValueError as error:
            raise LayerError(name, str(error)) from None

    def _table_grid(self, name: str, table: Reals) -> Quantize:
        levels = np.unique(table)
        finest = _float_step(float(np.abs(levels).max()))
        step = max(2.0 ** -int(fraction_bits(levels).max()), finest)
        self._note(name, f"its float output is rounded to {FLOAT_BITS} bits", 0.5 * (levels % step).any())
        return Quantize(name, reals(step), -_UNCLIPPED, _UNCLIPPED)

    def _pool(self, step: Pool, x: Value) -> Value:
        if not (x.rising if step.kind == "max" else x.linear):
            x = self._settle(step.name, x)
        if step.kind == "mean":
            divisor = step.divisor(self.graph.tensors[x.tensor])
            return replace(x, tensor=self.graph.add(step, x.tensor), gain=x.gain / divisor)
        if (x.gain < 0).any():
            # Under a negative gain the least code is the greatest value.
            signs, scale = np.where(x.gain < 0, -1.0, 1.0), reals(self.graph.tensors[x.tensor].scale)
            flipped = self._onto_grid(step.name, Value(x.tensor, signs * scale, 0 * signs), scale)
            x = replace(x, tensor=flipped.tensor, gain=np.abs(x.gain))
        return replace(x, tensor=self.graph.add(step, x.tensor))

    def _reshape(self, step: Reshape, x: Value) -> Value:
        channels = step.shape[-1]

        def repeated(values: Reals) -> Reals:
            return np.resize(values, math.lcm(channels, len(values))).reshape(-1, channels)

        scale = reals(self.graph.tensors[x.tensor].scale)
        owed = [x.gain, x.offset] + ([] if x.slope is None else [x.slope])
        if any((rows != rows[0]).any() for rows in map(repeated, [scale, *owed])):
            x = self._settle(step.name, x)
            if len(self.graph.tensors[x.tensor].scale) > 1:
                x = self._onto_grid(step.name, x, x.gain[:1])
        slope = None if x.slope is None else repeated(x.slope)[0]
        gain, offset = repeated(x.gain)[0], repeated(x.offset)[0]
        return replace(x, tensor=self.graph.add(step, x.tensor), gain=gain, offset=offset, slope=slope)

    def _add(self, name: str, *terms: Value) -> Value:
        terms = tuple(self._tabulate(x, None) if x.curve else x for x in terms)
        # Offsets can wait until after the sum.
        offset = sum((x.offset for x in terms if x.linear), 0 * terms[0].offset)
        origin = terms[0].origin or terms[1].origin
        terms = tuple(replace(x, offset=0 * x.offset) if x.linear else x for x in terms)
        step = self._grid(name, terms)
        tensors = [
            x.tensor
            if x.linear and (x.gain == step).all() and _labelled(self.graph.tensors[x.tensor], step)
            else self._onto_grid(name, x, step).tensor
            for x in terms
        ]
        total = self._plain(self.graph.add(Add(name), *tensors), step, 0)
        return replace(total, offset=offset, origin=origin)

    def _settle(self, name: str, x: Value) -> Value:
        """The same value with nothing owed but one scale and one zero point."""
        if x.uniform and x.zero_code is not None:
            return x
        if x not in self._settled:
            paid = self._tabulate(x, None) if x.curve else self._onto_grid(name, x, self._grid(name, [x]))
            self._settled[x] = paid
        return self._settled[x]

    def _grid(self, name: str, values: Sequence[Value]) -> Reals:
        """A step of which all these values are multiples, or failing that a fine one."""
        parts, size = [], 0.0
        for x in values:
            tensor = self.graph.tensors[x.tensor]
            ends = reals([[tensor.low], [tensor.high]]) * x.gain + x.offset
            parts += [x.gain, x.offset, reals([end for end in (x.low, x.high) if math.isfinite(end)])]
            if x.slope is not None:
                parts += [x.gain * x.slope, x.offset * x.slope]
                ends = np.where(ends < 0, ends * x.slope, ends)
            size = max(size, np.abs(ends.clip(x.low, x.high)).max())
        gains = np.abs(np.concatenate([x.gain for x in values]))
        least = gains[gains > 0].min() if gains.any() else 1.0
        # The second choice serves gains such as 3/8 beside an offset of 1/4.
        for base in (least, 2.0 ** math.floor(math.log2(least))):
            extra = int(fraction_bits(np.concatenate(parts) / base).max())
            step = base * 2.0**-extra
            if extra <= 40 and size / step < 2.0 ** (56 if extra <= 10 else FLOAT_BITS + 1):
                return reals(step)
        origin = next((x.origin for x in values if x.origin), name)
        self._note(origin, f"its float output is rounded to {FLOAT_BITS} bits", 0.5)
        return reals(_float_step(size))

    def _onto_grid(self, name: str, x: Value, step: Reals) -> Value:
        tensor = self.graph.tensors[x.tensor]
        low, high = (int(np.clip(np.rint(end / step[0]), -_UNCLIPPED, _UNCLIPPED)) for end in (x.low, x.high))
        output = Quantize(name, step, low, high)
        op, error = choose_requantize(Target(tensor, x.gain / step, x.offset / step, x.slope, output))
        self._note(
            x.origin or name, f"its float output is rounded to {FLOAT_BITS} bits", error and error + 0.5
        )
        return replace(self._plain(self.graph.add(op, x.tensor), step, 0), origin=x.origin)

    def _plain(self, tensor: int, scale: Reals, zero_point: int) -> Value:
        gain = np.broadcast_to(scale, self.graph.tensors[tensor].channels)
        return Value(tensor, gain, -zero_point * gain)

    def _note(self, layer: str, what: str, error: float) -> None:
        known = self.approximations.get((layer, what))
        if error > (known.error if known else 0):
            self.approximations[layer, what] = Approximation(layer, what, float(error))


def _labelled(tensor: Tensor, scale: Reals) -> bool:
    return len(tensor.scale) == len(scale) and np.allclose(tensor.scale, scale, rtol=1e-12, atol=0)


def _float_step(size: float) -> float:
    return 2.0 ** (math.frexp(size)[1] - FLOAT_BITS + 1)


def _is_scalar(step: Elementwise) -> bool:
    return all(value.size == 1 for value in vars(step).values() if isinstance(value, np.ndarray))


def _then(first: Callable[[Reals], Reals], second: Callable[[Reals], Reals]) -> Callable[[Reals], Reals]:
    return lambda x: second(first(x))
