"""Quantizers and activations as Keras files name them: by a dictionary, or by a call in a string."""

import ast
from dataclasses import dataclass
from typing import Any

from .container import class_name

_NOISE = {"qnoise_factor": 1.0, "var_name": None}
_LATE = {"use_ste": True, "use_variables": False}
_BLOCKS = {"elements_per_scale": None, "min_po2_exponent": None, "max_po2_exponent": None}
_PO2 = {"use_stochastic_rounding": False, "quadratic_approximation": False, "log2_rounding": "rnd"}
_FIXED = {"keep_negative": True, "alpha": None, "use_stochastic_rounding": False, "scale_axis": None}
_STOCHASTIC = {"temperature": None, "use_real_sigmoid": True}

# Each quantizer's parameters and defaults, in the order of its positional arguments.
PARAMETERS: dict[str, dict[str, Any]] = {
    "quantized_bits": {"bits": 8, "integer": 0, "symmetric": 0}
    | _FIXED
    | _NOISE
    | _LATE
    | _BLOCKS
    | {"post_training_scale": None},
    "quantized_linear": {"bits": 8, "integer": 0, "symmetric": 1} | _FIXED | _NOISE | _LATE,
    "quantized_hswish": {"bits": 8, "integer": 0, "symmetric": 0, "alpha": None}
    | {"use_stochastic_rounding": False, "scale_axis": None}
    | _NOISE
    | _LATE
    | {"relu_shift": 3, "relu_upper_bound": 6, "keep_negative": True, "post_training_scale": None},
    "quantized_relu": {"bits": 8, "integer": 0, "use_sigmoid": 0, "negative_slope": 0.0}
    | {"use_stochastic_rounding": False, "relu_upper_bound": None, "is_quantized_clip": True}
    | _NOISE
    | _LATE,
    "quantized_po2": {"bits": 8, "max_value": None} | _PO2 | _NOISE | _LATE,
    "quantized_relu_po2": {"bits": 8, "max_value": None, "negative_slope": 0} | _PO2 | _NOISE | _LATE,
    "quantized_tanh": {"bits": 8, "use_stochastic_rounding": False}
    | {"symmetric": False, "use_real_tanh": False},
    "quantized_sigmoid": {"bits": 8, "symmetric": False}
    | {"use_real_sigmoid": False, "use_stochastic_rounding": False},
    "binary": {"use_01": False, "alpha": None, "use_stochastic_rounding": False, "scale_axis": None}
    | _BLOCKS,
    "ternary": {"alpha": None, "threshold": None, "use_stochastic_rounding": False, "number_of_unrolls": 5},
    "stochastic_binary": {"alpha": None} | _STOCHASTIC,
    "stochastic_ternary": {"alpha": None, "threshold": None} | _STOCHASTIC | {"number_of_unrolls": 5},
}


@dataclass(frozen=True)
class Spec:
    """A quantizer with all its options, or a plain activation with none.

    `old` marks QKeras 0.9, whose automatic scales differ slightly from later ones.
    """

    name: str
    options: dict[str, Any]
    old: bool = False

    def __getitem__(self, option: str) -> Any:
        return self.options[option]


def parse_spec(saved: Any, keras_3: bool) -> Spec | None:
    if isinstance(saved, dict) and class_name(saved) in ("function", "__function__"):
        saved = saved["config"]
    if saved is None:
        return None
    if isinstance(saved, dict):
        name, options = class_name(saved), dict(saved["config"])
        if name not in PARAMETERS:
            raise ValueError(_unknown(name))
        old = not keras_3 and "post_training_scale" not in options
    else:
        name, options = _parse_call(str(saved).strip())
        old = not keras_3
    if name not in PARAMETERS:
        return Spec(name, {})
    for option in options.keys() - PARAMETERS[name].keys():
        raise ValueError(f"its quantizer {name} has the option '{option}', which sedgen does not know")
    # Out of training, the stochastic quantizers are the plain ones.
    plain = name.removeprefix("stochastic_")
    options = PARAMETERS[plain] | {option: array_value(value) for option, value in options.items()}
    if options.get("qnoise_factor", 1) != 1:
        raise ValueError(
            f"its quantizer has qnoise_factor={options['qnoise_factor']}, so its values are not quantized; "
            "finish training with qnoise_factor=1"
        )
    if not 1 <= options.get("bits", 1) <= 32 or options.get("number_of_unrolls", 1) > 1000:
        raise ValueError(f"its quantizer {name} must have 1 to 32 bits, and at most 1,000 unrolls")
    return Spec(plain, options, old)


def array_value(saved: Any) -> Any:
    """A number or a list, out of the wrapping that Keras gives to tuples, arrays and tensors."""
    if isinstance(saved, dict) and saved.get("class_name") in ("__numpy__", "__tensor__", "__tuple__"):
        inner = saved.get("config", saved)
        return array_value(inner.get("value", inner.get("items")) if isinstance(inner, dict) else inner)
    return [array_value(item) for item in saved] if isinstance(saved, list) else saved


def _parse_call(text: str) -> tuple[str, dict[str, Any]]:
    """Parses literals only, and runs nothing."""
    name = text.partition("(")[0].strip()
    if name == text:
        return name, {}
    if name not in PARAMETERS:
        raise ValueError(_unknown(name))
    try:
        call = ast.parse(text[:1000], mode="eval").body
        if not isinstance(call, ast.Call) or len(call.args) > len(PARAMETERS[name]):
            raise SyntaxError
        options = dict(zip(PARAMETERS[name], map(ast.literal_eval, call.args), strict=False))
        return name, options | {str(word.arg): ast.literal_eval(word.value) for word in call.keywords}
    except (SyntaxError, ValueError):
        raise ValueError(f"its quantizer '{text[:100]}' is not a call with plain arguments") from None


def _unknown(name: str) -> str:
    return f"its quantizer or activation '{name}' is not supported; use one of {', '.join(PARAMETERS)}"
