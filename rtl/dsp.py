"""Hard multipliers: all that differs from one FPGA family to the next."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from amaranth.hdl import Cat, ClockSignal, Const, Instance, Module, Signal, Value, signed

from ..model.tensor import Ints, bits_for
from .devices import Family
from .products import Term
from .signals import register
from .table import Field

# A DSP registers its inputs and its output.
DSP_TIME = 2


@dataclass(frozen=True)
class Dsp(ABC):
    """One DSP, as `products` multipliers of an unsigned operand by a weight from `low` to `high`."""

    operand_bits: int
    low: int
    high: int
    products: int

    #: Whether its products must all have the same operand.
    shares_operand = True

    @property
    def product_range(self) -> tuple[int, int]:
        largest = (1 << self.operand_bits) - 1
        return min(self.low, 0) * largest, max(self.high, 0) * largest

    @property
    def weight_bits(self) -> int:
        return bits_for(min(self.low, -1), self.high)

    @abstractmethod
    def field(self, weights: Ints) -> Field:
        """What the weight table holds for weights of shape (rows, products)."""

    @abstractmethod
    def multiply(self, m: Module, enable: Value, operands: Sequence[Value], weights: Value) -> list[Term]: ...


class PackedDsp(Dsp):
    """Weights side by side in one wide factor of a plain `*`, which every synthesis tool maps to a DSP.

    A negative product borrows one from the product above it, which gets it back as a carry.
    """

    @property
    def _pitch(self) -> int:
        low, high = self.product_range
        return bits_for(low - 1, high)

    @property
    def factor_bits(self) -> int:
        return (self.products - 1) * self._pitch + self.weight_bits + (self.products > 1)

    def field(self, weights: Ints) -> Field:
        packed = (weights << np.arange(weights.shape[1]) * self._pitch).sum(axis=1)
        return packed, bits_for(min(int(packed.min()), -1), int(packed.max()))

    def multiply(self, m: Module, enable: Value, operands: Sequence[Value], weights: Value) -> list[Term]:
        pitch, (low, high) = self._pitch, self.product_range
        with m.If(enable):
            factors = register(m, operands[0], "dsp_a"), register(m, weights.as_signed(), "dsp_b")
            packed = register(m, factors[0] * factors[1], "dsp_p", signed(pitch * len(operands)))
        return [
            Term(
                packed.word_select(n, pitch).as_signed(),
                low - 1,
                high,
                time=DSP_TIME,
                carry=packed[n * pitch - 1] if n else None,
            )
            for n in range(len(operands))
        ]


@dataclass(frozen=True)
class Mac16(Dsp):
    """An iCE40 `SB_MAC16`, as two 8x8 multipliers or one 16x16; if `portable`, a `*` of the same timing."""

    portable: bool = False
    shares_operand = False

    def field(self, weights: Ints) -> Field:
        bits = 16 // self.products
        return ((weights & (1 << bits) - 1) << np.arange(weights.shape[1]) * bits).sum(axis=1), 16

    def multiply(self, m: Module, enable: Value, operands: Sequence[Value], weights: Value) -> list[Term]:
        bits, (low, high) = 16 // self.products, self.product_range
        factor, result = Signal(16, name="dsp_a"), Signal(32, name="dsp_p", reset_less=True)
        m.d.comb += [factor.word_select(n, bits).eq(operand) for n, operand in enumerate(operands)]
        if self.portable:
            with m.If(enable):
                a, b = register(m, factor, "a"), register(m, weights, "b")
                for n in range(self.products):
                    product = a.word_select(n, bits) * b.word_select(n, bits).as_signed()
                    m.d.sync += result.word_select(n, 2 * bits).eq(product)
        else:
            m.submodules += self._primitive(enable, factor, weights, result)
        width = bits_for(min(low, -1), high)
        return [
            Term(result.word_select(n, 2 * bits)[:width].as_signed(), min(low, -1), high, time=DSP_TIME)
            for n in range(len(operands))
        ]

    def _primitive(self, enable: Value, factor: Value, weights: Value, result: Value) -> Instance:
        halves = self.products == 2
        unused = (
            "AHOLD BHOLD CHOLD DHOLD IRSTTOP IRSTBOT ORSTTOP ORSTBOT OLOADTOP OLOADBOT ADDSUBTOP ADDSUBBOT"
        )
        return Instance(
            "SB_MAC16",
            p_A_REG=Const(1, 1),
            p_B_REG=Const(1, 1),
            p_TOP_8x8_MULT_REG=Const(halves, 1),
            p_BOT_8x8_MULT_REG=Const(halves, 1),
            p_PIPELINE_16x16_MULT_REG2=Const(not halves, 1),
            p_TOPOUTPUT_SELECT=Const(2 if halves else 3, 2),
            p_BOTOUTPUT_SELECT=Const(2 if halves else 3, 2),
            p_MODE_8x8=Const(halves, 1),
            p_A_SIGNED=Const(0, 1),
            p_B_SIGNED=Const(1, 1),
            i_CLK=ClockSignal(),
            i_CE=enable,
            i_A=factor,
            i_B=Cat(weights),
            i_C=Const(0, 16),
            i_D=Const(0, 16),
            o_O=result,
            **{f"i_{port}": Const(0, 1) for port in [*unused.split(), "OHOLDTOP", "OHOLDBOT", "CI"]},
        )


def dsp_for(family: Family, operand_bits: int, low: int, high: int, portable: bool = False) -> Dsp | None:
    """The densest use of the family's DSP, or None where it cannot hold the factors or would be wasted."""
    single = PackedDsp(operand_bits, low, high, 1)
    # Synthesis turns such narrow products back into logic, which is also where they are cheapest.
    if operand_bits < 3 or single.weight_bits < 3 or operand_bits + single.weight_bits < 8:
        return None
    widest = max(operand_bits, single.weight_bits)
    if family.is_ice40:
        return Mac16(operand_bits, low, high, 2 if widest <= 8 else 1, portable) if widest <= 16 else None
    for products in (4, 3, 2, 1):
        dsp = PackedDsp(operand_bits, low, high, products)
        wide, narrow = sorted((dsp.factor_bits, operand_bits + 1), reverse=True)
        if wide <= family.dsp_widths[0] and narrow <= family.dsp_widths[1]:
            return dsp
    return None
