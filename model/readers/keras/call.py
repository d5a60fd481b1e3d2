"""One use of a Keras layer: its inputs, weights and options. Options that nobody asks for are refused."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ...graph import Approximation
from ...ops import Slide
from ...real.builder import NetworkBuilder, Signal
from ...real.network import Elementwise, Weights
from .activations import activation_steps, fixed_point
from .container import Config, LayerWeights
from .specs import Spec, array_value, parse_spec
from .weight_quantizers import Floats, quantize_weights

# These matter only in training, or have had their effect on the saved weights.
_TRAINING_SUFFIXES = ("_initializer", "_regularizer", "_constraint", "_range")
_TRAINING_OPTIONS = {
    *("name", "trainable", "batch_input_shape", "input_shape", "input_dim", "autocast", "seed"),
    *("momentum", "synchronized", "fused", "virtual_batch_size", "ema_freeze_delay", "folding_mode"),
    *("renorm", "renorm_clipping", "renorm_momentum", "lora_rank", "lora_alpha", "kernel_pruner"),
}


@dataclass(frozen=True)
class Softmax:
    """Only the host can apply it, so nothing may follow."""

    name: str
    logits: Signal


@dataclass
class Call:
    builder: NetworkBuilder
    kind: str
    name: str
    config: Config
    weights: LayerWeights
    inputs: list[Signal]
    keras_3: bool
    _asked: set[str] = field(default_factory=set)

    @property
    def input(self) -> Signal:
        if len(self.inputs) != 1:
            raise ValueError(f"it has {len(self.inputs)} inputs, where one is expected")
        return self.inputs[0]

    def option(self, key: str, default: Any = None) -> Any:
        self._asked.add(key)
        value = array_value(self.config.get(key))
        return default if value is None else value

    def spec(self, key: str) -> Spec | None:
        return parse_spec(self.option(key), self.keras_3)

    def take(self, arrays: list[Floats] | None = None) -> Floats:
        """The layer's next array."""
        arrays = self.weights.own if arrays is None else arrays
        if not arrays:
            raise ValueError("the file lacks some of its weights")
        return arrays.pop(0)

    def take_kernel(self) -> Floats:
        kernel = self.take()
        return kernel * self.take(self.weights.pruning_masks) if self.config.get("kernel_pruner") else kernel

    def quantized(self, values: Floats, role: str) -> Weights:
        return quantize_weights(values, self.spec(f"{role}_quantizer"))

    def check_finished(self) -> None:
        policy = self.option("dtype", "float32")
        policy = policy["config"].get("name", policy["class_name"]) if isinstance(policy, dict) else policy
        if policy not in ("float32", "float64"):
            raise ValueError(f"it computes in {policy}; save the model with the float32 policy")
        for key in sorted(self.config.keys() - self._asked - _TRAINING_OPTIONS):
            if self.config[key] not in (None, False) and not key.endswith(_TRAINING_SUFFIXES):
                raise ValueError(
                    f"sedgen does not know its option {key}={self.config[key]!r}; leave it unset"
                )
        if self.weights.own or self.weights.batch_norm or self.weights.pruning_masks:
            raise ValueError(f"it has more weights than a {self.kind} uses; is it a layer of your own?")

    def apply(self, x: Signal, *steps: Elementwise) -> Signal:
        return self.builder.elementwise(x, *steps)

    def activate(self, x: Signal) -> Signal | Softmax:
        spec = self.spec("activation")
        if spec and spec.name == "softmax":
            return Softmax(self.name, x)
        if spec and spec.name == "quantized_relu" and spec["is_quantized_clip"]:
            self._note_lost_bound(spec)
        return self.apply(x, *activation_steps(self.name, spec, self.kind.startswith("Q"), self.keras_3))

    def _note_lost_bound(self, spec: Spec) -> None:
        signed = {"keep_negative": spec["negative_slope"] != 0, "symmetric": 0}
        step, _, high = fixed_point(Spec(spec.name, spec.options | signed))
        excess = high - (spec["relu_upper_bound"] or float("inf")) / step.max()
        if excess > 0 and isinstance(self.config["activation"], dict):
            what = (
                "its relu_upper_bound has no effect, as when QKeras loads this file, which does not record "
                "is_quantized_clip; to keep the bound, put ReLU(max_value=...) ahead of the quantizer"
            )
            self.builder.approximations.append(Approximation(self.name, what, float(excess)))

    def channels_last(self) -> Signal:
        return self.input.move_axis(0, -1) if self._channels_first else self.input

    def restore_channels(self, y: Signal) -> Signal:
        return y.move_axis(-1, 0) if self._channels_first else y

    @property
    def _channels_first(self) -> bool:
        return bool(self.option("data_format") == "channels_first")

    def slides(self, x: Signal, sizes: Any, strides: Any) -> list[Slide]:
        def each(value: Any) -> Sequence[int]:
            return [value] * (len(x.shape) - 1) if isinstance(value, int) else value

        padding = self.option("padding", "valid").lower()
        slides = []
        axes = x.shape[:-1], each(sizes), each(strides), each(self.option("dilation_rate", 1))
        for length, size, stride, dilation in zip(*axes, strict=True):
            slide = Slide(size, stride, dilation)
            if padding == "causal":
                slide = Slide(size, stride, dilation, before=slide.extent - 1)
            elif padding == "same":
                slide = slide.same(length)
            elif padding != "valid":
                raise ValueError(f"its padding '{padding}' is unknown; use valid, same or causal")
            slides.append(slide)
        return slides
