"""Walks an ONNX graph, node by node."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from ...errors import LayerError, SedgenError
from ...real.builder import NetworkBuilder, OrderError, Signal
from ...real.network import Network
from ..limits import check_size
from .node import Ending, Node, Operand
from .operators import OPERATORS

_DOMAINS = ("", "ai.onnx", "onnx.brevitas", "qonnx.custom_op.general", "finn.custom_op.general")
_QCDQ = "this is the QCDQ form; export with Brevitas's export_qonnx, or convert with qonnx's QCDQToQuant"
_REMEDIES = {
    "QuantizeLinear": _QCDQ,
    "DequantizeLinear": _QCDQ,
    "MultiThreshold": "this model has been through FINN; use the QONNX file that was exported",
    "DepthToSpace": "DepthToSpace reorders a feature map, which a stream cannot; end the model before it",
}


def read_onnx(path: Path) -> Network:
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
        check_size(f"unpacked, {path}", sum(4 * math.prod(tensor.dims) for tensor in model.graph.initializer))
        onnx.load_external_data_for_model(model, str(path.parent))
    except (DecodeError, onnx.checker.ValidationError) as error:
        raise ValueError(error) from None
    if not (model.graph.node and model.opset_import):
        raise ValueError("it holds no graph")
    for proto in model.graph.node:
        if proto.op_type not in OPERATORS or proto.domain not in _DOMAINS:
            kind = proto.op_type if proto.domain in _DOMAINS else f"{proto.domain}.{proto.op_type}"
            remedy = f"{kind} is not supported; replace it with layers from docs/models.md"
            raise LayerError(_name(proto), _REMEDIES.get(kind, remedy))
    channels_first = _starts_channels_first(model.graph)
    try:
        return _read(model, channels_first)
    except OrderError:
        with suppress(OrderError):
            return _read(model, not channels_first)
        raise


def _name(proto: Any) -> str:
    return str(proto.name or f"{proto.op_type} {proto.output[0]}")


def _source(graph: Any) -> Any:
    constants = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in constants]
    if (len(inputs), len(graph.output)) != (1, 1):
        raise SedgenError(
            f"the model has {len(inputs)} inputs and {len(graph.output)} outputs; sedgen takes one of each"
        )
    return inputs[0]


def _starts_channels_first(graph: Any) -> bool:
    """Whether the input meets a window as it is, rather than after a transpose or a reshape."""
    reached = {_source(graph).name}
    for proto in graph.node:
        if reached.intersection(proto.input) and proto.op_type != "Shape":
            if proto.op_type == "Conv" or proto.op_type.endswith("Pool"):
                return True
            if proto.op_type in ("Transpose", "Reshape", "Flatten", "Unsqueeze", "MatMul", "Gemm"):
                break
            reached.update(proto.output)
    return False


def _read(model: Any, channels_first: bool) -> Network:
    source = _source(model.graph)
    shape = [axis.dim_value for axis in source.type.tensor_type.shape.dim][1:]
    try:
        if not shape or 0 in shape:
            raise ValueError("its shape is open; give it a batch axis, and every other axis a length")
        builder = NetworkBuilder(shape, channels_first)
    except ValueError as error:
        raise LayerError(source.name, str(error)) from None
    opset = max((entry.version for entry in model.opset_import if entry.domain in _DOMAINS[:2]), default=13)
    values: dict[str, Operand | Ending] = {t.name: numpy_helper.to_array(t) for t in model.graph.initializer}
    values[source.name] = builder.input.reshape((1, *shape))
    for proto in model.graph.node:
        if proto.op_type == "Identity":
            values[proto.output[0]] = values[proto.input[0]]
            continue
        attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in proto.attribute}
        try:
            operands = [_operand(values, name) if name else None for name in proto.input]
            node = Node(builder, proto.op_type, _name(proto), opset, operands, attributes)
            values[proto.output[0]] = OPERATORS[proto.op_type](node)
            node.check_finished()
        except (ValueError, TypeError, IndexError) as error:
            raise LayerError(_name(proto), str(error)) from None

    output, name = values[model.graph.output[0].name], _name(model.graph.node[-1])
    y, activation = (output.logits, output.activation) if isinstance(output, Ending) else (output, None)
    if not isinstance(y, Signal):
        raise LayerError(name, "the model's output does not depend on its input")
    return builder.finish(name, y.reshape(y.shape[1:]) if y.shape[:1] == (1,) else y, activation)


def _operand(values: dict[str, Operand | Ending], name: str) -> Operand:
    if name not in values:
        raise ValueError(f"it reads '{name}', which is not the first output of a node before it")
    value = values[name]
    if isinstance(value, Ending):
        raise LayerError(value.name, "a softmax can only be the last node, where the host applies it")
    return value
