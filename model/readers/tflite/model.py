"""TFLite's operators as the integer graph. They are in integers already, so nothing is lowered."""

from dataclasses import replace

from ...boundary import Decoding, Encoding, HostActivation
from ...errors import LayerError, SedgenError
from ...graph import Graph
from ...ops import Rounding
from .dilation import with_dilations
from .flatbuffer import Operand, Operator, parse
from .operators import OPERATORS, format_of
from .values import Value, Values

_SHAPE_ARITHMETIC = ("SHAPE", "STRIDED_SLICE", "PACK", "GATHER", "REDUCE_PROD", "CONCATENATION")


def read_tflite(data: bytes) -> Graph:
    source, operators, result = parse(data)
    operators = with_dilations(operators)
    encoding = Encoding(source.shape[1:] or source.shape)
    if len(source.shape) > 1 and source.shape[0] != 1:
        raise SedgenError(f"the model's input has shape {source.shape}; convert it with a batch of 1")
    first = next((op for op in operators if source in op.inputs and op.kind != "SHAPE"), None)
    if first and first.kind == "QUANTIZE" and source.type == "FLOAT32":
        operators.remove(first)
        source, encoding = first.output, replace(encoding, rounding=Rounding.HALF_AWAY)
    name = first.name if first else source.name
    try:
        reader = _Reader(source, encoding.shape)
        for op in operators:
            name = op.name
            reader.read(op)
        return reader.finish(name, result, encoding)
    except ValueError as error:
        raise LayerError(name, str(error)) from None


class _Reader:
    def __init__(self, source: Operand, shape: tuple[int, ...]) -> None:
        self.values = Values(source, shape)
        # What the host finishes: the logits, and their activation.
        self.endings: dict[Operand, tuple[Operand, HostActivation | None]] = {}

    def read(self, op: Operator) -> None:
        # Arithmetic on shapes is of no use, since every shape is recorded.
        if op.kind in _SHAPE_ARITHMETIC and op.output.type == "INT32":
            return
        if op.kind in ("SOFTMAX", "DEQUANTIZE") or op.input() in self.endings:
            self._end(op)
        elif op.kind in OPERATORS:
            op.input().check_integer()
            op.output.check_integer()
            value = OPERATORS[op.kind](self.values, op)
            self.values.known[op.output] = value if isinstance(value, Value) else Value(value)
        else:
            raise ValueError(f"{op.kind} is not supported; replace it with layers from docs/models.md")

    def _end(self, op: Operator) -> None:
        logits, activation = self.endings.get(op.input(), (op.input(), None))
        if op.kind == "SOFTMAX" and activation is None and op.options.Beta() == 1:
            activation = "softmax"
        elif op.kind not in ("QUANTIZE", "DEQUANTIZE", "RESHAPE") or op.output.shape[-1] != logits.shape[-1]:
            raise ValueError(
                f"{op.kind} here cannot run in integers; a softmax must be last, and all else in int8"
            )
        self.endings[op.output] = logits, activation

    def finish(self, name: str, result: Operand, encoding: Encoding) -> Graph:
        logits, activation = self.endings.get(result, (result, None))
        shape = result.shape[1:] if result.shape[0] == 1 and len(result.shape) > 1 else result.shape
        tensor = self.values.tensor(name, logits)
        found = self.values.graph.tensors[tensor]
        if (found.scale, found.zero_point) != ((logits.scale,), logits.zero_point):
            same = format_of(name, logits)
            tensor = self.values.graph.add(replace(same, offset=same.offset - logits.zero_point), tensor)
        self.values.reshaped(name, tensor, shape)
        return self.values.graph.finish(encoding, Decoding(shape, None, activation))
