"""Where the core begins: the host applies the input's quantizer, and any scalar scaling ahead of it."""

import re
from dataclasses import dataclass, replace

import numpy as np

from ..boundary import Encoding
from ..errors import SedgenError
from ..ops import Reshape
from ..tensor import Reals, Tensor
from .network import Clip, Network, Quantize, Scale, reals

MAX_INPUT_BITS = 32


@dataclass(frozen=True, eq=False)
class Entry:
    """The host does the first `layers`. They give `tensor`'s codes, with the last three fields' meaning."""

    tensor: Tensor
    encoding: Encoding
    layers: int
    shape: tuple[int, ...]
    scale: Reals
    zero_point: int


def parse_input_type(text: str) -> Tensor:
    """The codes of a type in ap_fixed notation: total bits, then integer bits with the sign among them."""
    pattern = r"(?:a[pc]_)?(u?)(?:fixed<(\d{1,3}),([-+]?\d{1,2})>|int<?(\d{1,3})>?)"
    match = re.fullmatch(pattern, re.sub(r"\s", "", text.lower()))
    if not match:
        raise SedgenError(
            f"'{text}' is no input type; write it like 'fixed<8,4>' (8 bits, 4 of them before the point), "
            "'ufixed<8,0>' or 'int<8>'"
        )
    bits, integer = int(match[2] or match[4]), int(match[3] or match[4])
    if not 1 <= bits <= MAX_INPUT_BITS:
        raise SedgenError(f"the input type '{text}' must have 1 to {MAX_INPUT_BITS} bits")
    low = 0 if match[1] else -(1 << bits - 1)
    return Tensor((1,), low, low + (1 << bits) - 1, (2.0 ** (integer - bits),))


def split_entry(network: Network, input_type: Tensor | None) -> Entry:
    shape = network.input_shape
    if input_type is not None:
        tensor = replace(input_type, shape=shape)
        return Entry(tensor, network.encoding, 0, shape, reals(tensor.scale), tensor.zero_point)
    entry = find_entry(network)
    if entry is None:
        raise SedgenError(
            "the model has no input quantizer, so its input has no number format; "
            "give one, such as --input-type 'fixed<8,4>'"
        )
    return entry


def find_entry(network: Network) -> Entry | None:
    """The network's own input quantizer, if it has one."""
    gain, offset, bounds = 1.0, 0.0, reals([-1e300, 1e300])
    for n, (layer, readers) in enumerate(zip(network.layers, network.consumers(), strict=False)):
        step = layer.step
        if readers != [n]:
            break
        if isinstance(step, Scale) and len(step.gain) == len(step.offset) == 1 and step.gain[0] > 0:
            gain, offset = gain * step.gain[0], offset * step.gain[0] + step.offset[0]
            bounds = step.apply(bounds)
        elif isinstance(step, Clip):
            bounds = step.apply(bounds)
        elif isinstance(step, Quantize) and len(step.step) == 1:
            with np.errstate(over="ignore"):
                low, high = map(int, step.codes(bounds))
            zero = float(offset / step.step[0] + step.zero_point)
            tensor = Tensor(network.input_shape, low, high, (step.step[0] / gain,), round(zero))
            encoding = replace(network.encoding, rounding=step.rounding, zero=zero or None)
            return Entry(tensor, encoding, n + 1, layer.shape, step.scale, step.zero_point)
        elif not isinstance(step, Reshape):
            break
    return None
