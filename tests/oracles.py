"""The frameworks' own answers, and small models in their formats."""

import warnings

import numpy as np

from sedgen.model.golden import predict
from sedgen.model.readers import read_model


def keras_model(shape, *layers, seed=0, quantized_input=True):
    """A chain of layers, or of functions that apply layers, with random weights."""
    import keras
    import qkeras

    x = source = keras.Input(shape)
    if quantized_input:
        x = qkeras.QActivation("quantized_bits(8,2,alpha=1)")(x)
    for layer in layers:
        x = layer(x)
    model, rng = keras.Model(source, x), np.random.default_rng(seed)
    for weight in model.weights:
        if weight.shape:
            values = rng.normal(0, 0.4, weight.shape)
            positive, mask = "variance" in weight.name, "mask" in weight.name
            weight.assign(values > 0 if mask else np.abs(values) + 0.1 if positive else values)
    return model


def saved(model, path):
    with warnings.catch_warnings(action="ignore"):
        model.save(path)
    return path


def inputs_for(shape, count=16, seed=1):
    return np.random.default_rng(seed).normal(0, 1.5, (count, *shape)).astype(np.float32)


def read_and_run(model, path):
    """A Keras model's graph, the golden model's outputs, and Keras's own."""
    graph, inputs = read_model(saved(model, path)), inputs_for(model.input_shape[1:])
    expected = np.asarray(model(inputs))
    assert len(np.unique(expected)) > 4
    return graph, predict(graph, inputs), expected


def to_tflite(model, path, io="int8", per_channel=True):
    import tensorflow as tf

    shape = model.input_shape[1:]
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    if io:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([x[None]] for x in inputs_for(shape))
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = converter.inference_output_type = tf.as_dtype(io)
        converter._experimental_disable_per_channel = not per_channel
    with warnings.catch_warnings(action="ignore"):
        path.write_bytes(converter.convert())
    return path


def run_tflite(path, inputs):
    """The reference kernels' real outputs, up to any last softmax."""
    import tensorflow as tf

    with warnings.catch_warnings(action="ignore"):
        interpreter = tf.lite.Interpreter(
            str(path),
            experimental_op_resolver_type=tf.lite.experimental.OpResolverType.BUILTIN_REF,
            experimental_preserve_all_tensors=True,
        )
    interpreter.allocate_tensors()
    source = interpreter.get_input_details()[0]
    ends = [
        op["inputs"][0] for op in interpreter._get_ops_details() if op["op_name"] in ("SOFTMAX", "DEQUANTIZE")
    ]
    last = ends[0] if ends else interpreter.get_output_details()[0]["index"]
    scale, zero = next(t["quantization"] for t in interpreter.get_tensor_details() if t["index"] == last)
    if source["dtype"] != np.float32:
        limits, (step, offset) = np.iinfo(source["dtype"]), source["quantization"]
        inputs = (np.rint(inputs / np.float32(step)) + offset).clip(limits.min, limits.max)
    outputs = []
    for x in inputs.astype(source["dtype"]):
        interpreter.set_tensor(source["index"], x[None])
        interpreter.invoke()
        outputs.append((interpreter.get_tensor(last)[0].astype(np.int64) - zero) * scale)
    return np.array(outputs)


class OnnxChain:
    """Writes a QONNX model node by node. Each node reads the one before, unless told otherwise."""

    def __init__(self, shape):
        self.shape, self.nodes, self.constants, self.last = shape, [], [], "x"
        self.rng = np.random.default_rng(0)

    def node(self, kind, *operands, source=None, **attributes):
        from onnx import helper

        names = [x if isinstance(x, str) else self.constant(x) for x in operands]
        name = f"{kind}_{len(self.nodes)}"
        domain = "qonnx.custom_op.general" if "Quant" in kind or kind == "Trunc" else ""
        self.nodes.append(
            helper.make_node(kind, [source or self.last, *names], [name], name, domain=domain, **attributes)
        )
        self.last = self.last if source else name
        return name

    def constant(self, values):
        from onnx import numpy_helper

        values = np.asarray(values)
        values = values.astype(np.float32) if values.dtype.kind == "f" else values
        self.constants.append(numpy_helper.from_array(values, f"constant_{len(self.constants)}"))
        return self.constants[-1].name

    def quant(self, scale, bits, zero=0, signed=1, narrow=0, rounding="ROUND", source=None):
        options = {"signed": signed, "narrow": narrow, "rounding_mode": rounding}
        return self.node("Quant", np.float32(scale), np.float32(zero), float(bits), source=source, **options)

    def weights(self, *shape, scale=1 / 8):
        return self.quant(scale, 4, narrow=1, source=self.constant(self.rng.normal(0, 0.4, shape)))

    def save(self, path):
        from onnx import TensorProto, helper, save

        source = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, *self.shape])
        result = helper.make_tensor_value_info(self.last, TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "chain", [source], [result], self.constants)
        opsets = [helper.make_opsetid("", 14), helper.make_opsetid("qonnx.custom_op.general", 1)]
        save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
        return path


def run_qonnx(path, inputs):
    """Node by node, as qonnx's executor goes, but with constants and ONNX Runtime's sessions kept."""
    import onnx
    import onnxruntime
    from onnx import helper, numpy_helper
    from qonnx.custom_op.registry import getCustomOp

    model = onnx.load(path)
    opset = [entry for entry in model.opset_import if not entry.domain]
    values = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    source = next(value.name for value in model.graph.input if value.name not in values)
    varying, sessions, outputs = {source}, {}, []
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3

    def run(node):
        if "Quant" in node.op_type or node.op_type == "Trunc":
            node.domain = "qonnx.custom_op.general"
            return getCustomOp(node, onnx_opset_version=2 if len(node.input) == 6 else 1).execute_node(
                values, None
            )
        feeds = {name: values[name] for name in node.input if name}
        if node.output[0] not in sessions:
            types = {name: helper.np_dtype_to_tensor_dtype(x.dtype) for name, x in feeds.items()}
            operands = [
                helper.make_tensor_value_info(name, types[name], x.shape) for name, x in feeds.items()
            ]
            alone = helper.make_graph(
                [node], "alone", operands, [helper.make_empty_tensor_value_info(node.output[0])]
            )
            data = helper.make_model(alone, opset_imports=opset, ir_version=8).SerializeToString()
            sessions[node.output[0]] = onnxruntime.InferenceSession(data, options)
        (values[node.output[0]],) = sessions[node.output[0]].run(None, feeds)
        return None

    for x in inputs:
        values[source] = x[None]
        for node in model.graph.node:
            if varying.intersection(node.input):
                varying.add(node.output[0])
            if not outputs or node.output[0] in varying:
                run(node)
        outputs.append(values[model.graph.output[0].name][0])
    return np.array(outputs)
