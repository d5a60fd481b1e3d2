"""Naming values. Amaranth copies an expression for each use, so one that is used twice needs a name."""

from amaranth.hdl import Module, Shape, Signal, Value


def wire(m: Module, value: Value, name: str) -> Signal:
    """`value` under a name. Call it outside any `If`, where it would be zero when the condition fails."""
    named = Signal(value.shape(), name=name)
    m.d.comb += named.eq(value)
    return named


def register(m: Module, value: Value, name: str, shape: Shape | int | None = None) -> Signal:
    """`value` a cycle later. Data needs no reset, which keeps the reset net small."""
    held = Signal(value.shape() if shape is None else shape, name=name, reset_less=True)
    m.d.sync += held.eq(value)
    return held
