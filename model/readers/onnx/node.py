"""One ONNX node: its operands and attributes. Attributes that nobody asks for are refused."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...boundary import HostActivation
from ...real.builder import NetworkBuilder, Signal
from ...real.network import Elementwise, Weights


@dataclass(frozen=True)
class Ending:
    """An activation that only the host can apply, so nothing may follow."""

    name: str
    logits: Signal
    activation: HostActivation


# Signals keep ONNX's batch axis, of length 1. A constant that went through a quantizer is `Weights`.
Operand = Signal | Weights | NDArray[Any]


@dataclass
class Node:
    builder: NetworkBuilder
    kind: str
    name: str
    opset: int
    operands: list[Operand | None]
    attributes: dict[str, Any]
    _asked: set[str] = field(default_factory=set)

    def attribute(self, key: str, default: Any = None) -> Any:
        self._asked.add(key)
        value = self.attributes.get(key, default)
        return value.decode() if isinstance(value, bytes) else value

    def setting(self, n: int, key: str, default: Any = None) -> Any:
        """What older opsets give as an attribute, and newer ones as an input."""
        value = self.attribute(key, default)
        return self.constant(n).tolist() if self.has(n) else value

    def has(self, n: int) -> bool:
        return n < len(self.operands) and self.operands[n] is not None

    def operand(self, n: int = 0) -> Operand:
        operand = self.operands[n] if self.has(n) else None
        if operand is None:
            raise ValueError("it lacks an input")
        return operand

    def signal(self, n: int = 0) -> Signal:
        operand = self.operand(n)
        if not isinstance(operand, Signal):
            raise ValueError(f"{self.kind} of a constant is not supported; fold constants with qonnx-cleanup")
        return operand

    def weights(self, n: int) -> Weights:
        operand = self.operand(n)
        return operand if isinstance(operand, Weights) else Weights(self.constant(n).astype(np.float64))

    def constant(self, n: int) -> NDArray[Any]:
        operand = self.operand(n)
        if isinstance(operand, Signal):
            raise ValueError(
                f"its input {n} depends on the model's input; {self.kind} needs a constant there"
            )
        return operand.values.astype(np.float32) if isinstance(operand, Weights) else operand

    def apply(self, *steps: Elementwise) -> Signal:
        return self.builder.elementwise(self.signal(), *steps)

    def check_finished(self) -> None:
        for key in sorted(self.attributes.keys() - self._asked):
            raise ValueError(f"sedgen does not know its attribute '{key}'; export the model without it")
