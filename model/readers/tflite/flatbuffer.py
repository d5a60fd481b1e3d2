"""A TFLite file's tensors and operators, as plain values."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import tflite
from numpy.typing import NDArray

from ...errors import SedgenError
from ...tensor import Ints, Reals

_DTYPES = {"INT8": "i1", "UINT8": "u1", "INT32": "<i4", "INT64": "<i8", "FLOAT32": "<f4"}


def names_of(enumeration: type) -> dict[int, str]:
    return {code: name for name, code in vars(enumeration).items() if isinstance(code, int)}


@dataclass(frozen=True, eq=False)
class Operand:
    """`shape` includes the batch axis. `data` is there for a constant."""

    name: str
    shape: tuple[int, ...]
    type: str
    scales: Reals
    zero_points: Ints
    data: NDArray[Any] | None

    @property
    def scale(self) -> float:
        return float(self.scales[0])

    @property
    def zero_point(self) -> int:
        return int(self.zero_points[0])

    def check_integer(self) -> None:
        if self.type not in ("INT8", "UINT8") or len(self.scales) != 1:
            raise ValueError(
                f"it works on {self.type.lower()} values; convert the model with a representative data set "
                "and supported_ops=[TFLITE_BUILTINS_INT8]"
            )

    @property
    def limits(self) -> tuple[int, int]:
        self.check_integer()
        return (-128, 127) if self.type == "INT8" else (0, 255)

    @property
    def constant(self) -> NDArray[Any]:
        if self.data is None:
            raise ValueError(f"its operand '{self.name}' must be a dense constant")
        return self.data


@dataclass(frozen=True, eq=False)
class Operator:
    """An absent optional input is None. `options` is the schema's table for this kind, and
    `dilations` overrides a convolution's there.
    """

    kind: str
    inputs: list[Operand | None]
    output: Operand
    options: Any
    dilations: tuple[int, ...] | None = None

    @property
    def name(self) -> str:
        """The first of the source layers that the converter fused into this operator."""
        return self.output.name.partition(";")[0] or self.kind

    def input(self, n: int = 0) -> Operand:
        operand = self.inputs[n]
        if operand is None:
            raise ValueError("it lacks an input")
        return operand


def parse(data: bytes) -> tuple[Operand, list[Operator], Operand]:
    """The input, the operators in order, and the output."""
    model = tflite.Model.GetRootAs(data)
    graph = model.Subgraphs(0)
    if (graph.InputsLength(), graph.OutputsLength()) != (1, 1):
        raise SedgenError(
            f"the model has {graph.InputsLength()} inputs and {graph.OutputsLength()} outputs; "
            "sedgen takes one of each"
        )
    operands = [_operand(model, graph.Tensors(n)) for n in range(graph.TensorsLength())]
    kinds, tables = names_of(tflite.BuiltinOperator), names_of(tflite.BuiltinOptions)
    operators = []
    for n in range(graph.OperatorsLength()):
        op = graph.Operators(n)
        code = model.OperatorCodes(op.OpcodeIndex())
        number = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())
        options, table = None, op.BuiltinOptions()
        if table is not None and op.BuiltinOptionsType() in tables.keys() - {0}:
            options = getattr(tflite, tables[op.BuiltinOptionsType()])()
            options.Init(table.Bytes, table.Pos)
        inputs = [operands[op.Inputs(i)] if op.Inputs(i) >= 0 else None for i in range(op.InputsLength())]
        output = operands[op.Outputs(0)] if op.OutputsLength() else operands[graph.Outputs(0)]
        operators.append(Operator(kinds.get(number, f"operator {number}"), inputs, output, options))
    return operands[graph.Inputs(0)], operators, operands[graph.Outputs(0)]


def _operand(model: Any, tensor: Any) -> Operand:
    shape = tuple(tensor.Shape(n) for n in range(tensor.ShapeLength()))
    kind = names_of(tflite.TensorType).get(tensor.Type(), "unknown")
    scales, zero_points, data = np.zeros(0), np.zeros(0, dtype=np.int64), None
    if (quantization := tensor.Quantization()) and quantization.ScaleLength():
        scales = quantization.ScaleAsNumpy().astype(np.float64)
        zero_points = np.array(quantization.ZeroPointAsNumpy(), dtype=np.int64, ndmin=1)
    buffer = model.Buffers(tensor.Buffer())
    if buffer.DataLength() and kind in _DTYPES and tensor.Sparsity() is None:
        data = buffer.DataAsNumpy().view(_DTYPES[kind])[: math.prod(shape)].reshape(shape)
    return Operand((tensor.Name() or b"").decode(), shape, kind, scales, zero_points, data)
