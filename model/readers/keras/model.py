"""Walks a Keras model's configuration: sequential or functional, nested, and with shared layers."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ...errors import LayerError, SedgenError
from ...real.builder import NetworkBuilder, OrderError, Signal
from ...real.network import Network
from .call import Call, Softmax
from .container import Config, SavedModel, Store, class_name, is_operation, layer_name
from .layers import LAYERS
from .specs import array_value

_MODELS = ("Functional", "Model", "Sequential")
_OWN_MODULES = ("keras", "tf_keras", "qkeras", "tensorflow")
_LAST_AXIS_LAYERS = ("Dense", "QDense", "Activation", "QActivation", "Dropout", "ReLU", "LeakyReLU")
_REMEDIES = {
    "Lambda": "it holds Python code, which sedgen never runs; express it with layers such as Rescaling, "
    "Reshape or Activation",
    "PruneLowMagnitude": "it is a pruning wrapper; call strip_pruning on the model before you save it",
    "QuantizeWrapperV2": "it is a TensorFlow quantization wrapper; convert the model to TFLite int8",
    "QAdaptiveActivation": "QKeras does not save its learnt range; replace it with a QActivation",
    "Concatenate": "Concatenate is not supported; give each branch its own next layer, and Add the results",
}

Output = Signal | Softmax
# A layer's name, and which of its uses.
Use = tuple[str, int]


def read_keras(saved: SavedModel) -> Network:
    if class_name(saved.config) not in _MODELS:
        raise SedgenError(
            f"the model is of the class {class_name(saved.config)}, whose layers only its Python code "
            "connects; build it with keras.Sequential or the functional API"
        )
    try:
        return _read(saved, channels_first=False)
    except OrderError:
        with suppress(OrderError):
            return _read(saved, channels_first=True)
        raise


def _read(saved: SavedModel, channels_first: bool) -> Network:
    name, shape = _input_shape(saved.config)
    try:
        builder = NetworkBuilder(shape, channels_first)
    except ValueError as error:
        raise LayerError(name, str(error)) from None
    outputs = _Walk(builder, saved.keras_3).model(saved.config, saved.store, [builder.input])
    if len(outputs) != 1:
        raise SedgenError(
            f"the model has {len(outputs)} outputs; save a model with only the one that you need"
        )
    name, output = layer_name(_entries(saved.config)[-1]), outputs[0]
    if isinstance(output, Softmax):
        return builder.finish(name, output.logits, "softmax")
    return builder.finish(name, output)


def _entries(model: Config) -> list[Config]:
    config = model["config"]
    entries: list[Config] = config if isinstance(config, list) else config["layers"]
    return entries


def _input_shape(model: Config) -> tuple[str, list[int]]:
    entries = _entries(model)
    inputs = [entry for entry in entries if class_name(entry) == "InputLayer"]
    if len(inputs) > 1:
        raise LayerError(layer_name(inputs[1]), "it is a second input; sedgen takes models with one")
    first = (inputs or entries)[0]
    name = layer_name(first)
    shape = array_value(first["config"].get("batch_shape") or first["config"].get("batch_input_shape"))
    if shape is None and isinstance(model["config"], dict):
        shape = array_value(model["config"].get("build_input_shape"))
    if not shape or None in shape[1:]:
        raise LayerError(name, f"the input's shape {shape} is open; give every axis but the batch a length")
    return name, shape[1:]


class _Walk:
    def __init__(self, builder: NetworkBuilder, keras_3: bool) -> None:
        self.builder = builder
        self.keras_3 = keras_3

    def model(self, model: Config, store: Store, inputs: list[Output]) -> list[Output]:
        entries = _entries(model)
        stores = store.layers(entries)
        if class_name(model) == "Sequential":
            for entry in entries:
                if class_name(entry) != "InputLayer":
                    inputs = self.layer(entry, stores[layer_name(entry)], inputs)
            return inputs

        config = model["config"]
        starts = [(name, 0) for name, _, _ in _references(config["input_layers"])]
        done: dict[Use, list[Output]] = {use: [x] for use, x in zip(starts, inputs, strict=True)}
        by_name = {layer_name(entry): entry for entry in entries}
        # Some versions count a nested model's own construction as its first use.
        used = [
            *_references([entry["inbound_nodes"] for entry in entries]),
            *_references(config["output_layers"]),
        ]
        first_use = {name: use for name, use, _ in sorted(used, reverse=True)}
        ends = list(_references(config["output_layers"]))
        stack = [(name, use) for name, use, _ in ends]
        while stack:
            name, use = stack[-1]
            if (name, use) in done:
                stack.pop()
                continue
            entry = by_name[name]
            node = entry["inbound_nodes"][use - first_use[name]]
            sources = list(_references(node))
            missing = next((source[:2] for source in sources if source[:2] not in done), None)
            if missing is None:
                _check_arguments(name, entry, node)
                done[name, use] = self.layer(entry, stores[name], [done[n, u][i] for n, u, i in sources])
            elif len(stack) > len(used):
                raise LayerError(name, "it depends on its own output")
            else:
                stack.append(missing)
        return [done[name, use][index] for name, use, index in ends]

    def layer(self, entry: Config, store: Store, inputs: list[Output]) -> list[Output]:
        kind, name, config = class_name(entry), layer_name(entry), entry["config"]
        if kind in _MODELS:
            return self.model(entry, store, inputs)
        signals = []
        for x in inputs:
            if isinstance(x, Softmax):
                raise LayerError(x.name, "a softmax can only be the last layer, where the host applies it")
            signals.append(x)
        if kind == "TimeDistributed":
            return [self._time_distributed(name, config["layer"], store.wrapped(), signals[0])]
        if kind == "TFOpLambda" and config.get("function") in ("__operators__.add", "math.add"):
            kind, config = "Add", {}
        _check_supported(name, kind, entry)
        call = Call(self.builder, kind, name, config, store.weights(kind), signals, self.keras_3)
        try:
            output = LAYERS[kind](call)
            call.check_finished()
        except ValueError as error:
            raise LayerError(name, str(error)) from None
        except (KeyError, TypeError, IndexError, AttributeError, ArithmeticError) as error:
            raise LayerError(name, f"its configuration is not that of a {kind} ({error!r})") from None
        return [output]

    def _time_distributed(self, name: str, inner: Config, store: Store, x: Signal) -> Output:
        if class_name(inner) == "Flatten" and inner["config"].get("data_format") != "channels_first":
            return x.reshape([x.shape[0], -1])
        if class_name(inner) not in _LAST_AXIS_LAYERS:
            raise LayerError(
                name,
                f"TimeDistributed({class_name(inner)}) is not supported; use a window of 1 in time instead",
            )
        return self.layer(inner | {"name": name}, store, [x])[0]


def _check_supported(name: str, kind: str, entry: Config) -> None:
    package = str(entry.get("registered_name") or entry["class_name"]).rpartition(">")[0]
    module = (entry.get("module") or "keras").partition(".")[0]
    if module not in _OWN_MODULES or package.lower() not in ("", *_OWN_MODULES):
        problem = (
            f"{kind} is a class of your own, whose code sedgen never runs; rebuild it from standard layers"
        )
    elif kind not in LAYERS or (is_operation(entry) and kind not in ("Add", "Subtract")):
        problem = _REMEDIES.get(kind, f"{kind} is not supported; replace it with layers from docs/models.md")
    else:
        return
    raise LayerError(name, problem)


def _references(saved: Any) -> Iterator[tuple[str, int, int]]:
    """The tensors that a part of the configuration names, each by layer, use and output."""
    if isinstance(saved, dict):
        for item in saved.values():
            yield from _references(item)
    elif isinstance(saved, list):
        if len(saved) >= 3 and isinstance(saved[0], str) and isinstance(saved[1], int):
            yield saved[0], saved[1], saved[2]
            saved = saved[3:]
        for item in saved:
            yield from _references(item)


def _check_arguments(name: str, entry: Config, node: Any) -> None:
    """A layer called with training=True goes on dropping values, or using the batch's statistics."""
    if isinstance(node, dict):
        keywords = [node.get("kwargs", {})]
    else:
        keywords = [part[3] for part in ([node] if isinstance(node[0], str) else node) if len(part) > 3]
    for arguments in keywords:
        for key, value in arguments.items():
            operand = class_name(entry) == "TFOpLambda" or is_operation(entry)
            if not operand and any(item not in (None, False) for item in _flat(array_value(value))):
                raise LayerError(name, f"it is called with {key} set; call it with its inputs alone")


def _flat(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
