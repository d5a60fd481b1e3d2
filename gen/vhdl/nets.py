"""The names and expressions of one module's bits, in VHDL."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

# In Yosys's JSON a bit is a net's number, or the text of a constant. Vectors begin at bit 0.
Bit = int | str
Bits = Sequence[Bit]

_RESERVED = """
    abs access after alias all and architecture array assert assume assume_guarantee attribute begin block
    body buffer bus case component configuration constant context cover default disconnect downto else elsif
    end entity exit fairness file for force function generate generic group guarded if impure in inertial
    inherit inout is label library linkage literal loop map mod nand new next nor not null of on open or
    others out package parameter port postponed procedure process property protected pure range record
    register reject release rem report restrict restrict_guarantee return rol ror select sequence severity
    shared signal sla sll sra srl strong subtype then to transport type unaffected units until use variable
    vmode vprop vunit wait when while with xnor xor
"""
_IN_USE = """
    ieee std work rtl bits signed unsigned resize shift_left shift_right to_integer rising_edge std_logic
    std_logic_vector std_logic_1164 numeric_std true false
"""


class Names:
    """Hands out legal identifiers, which differ in more than letter case."""

    def __init__(self) -> None:
        self._uses = dict.fromkeys(f"{_RESERVED} {_IN_USE}".split(), 1)

    def claim(self, wanted: str) -> str:
        name = stem = re.sub(r"^(?![A-Za-z])", "n", "_".join(re.findall("[A-Za-z0-9]+", wanted)))
        while name.lower() in self._uses:
            name = f"{stem}_{self._uses[stem.lower()]}"
            self._uses[stem.lower()] += 1
        self._uses[name.lower()] = 1
        return name


def type_of(width: int) -> str:
    return "std_logic" if width == 1 else f"std_logic_vector({width - 1} downto 0)"


def constant(bits: Bits) -> str:
    """A vector's digits. Zero stands for a value that does not matter."""
    return "".join("1" if bit == "1" else "0" for bit in reversed(bits))


def extend(bits: Bits, width: int, signed: bool) -> Bits:
    return [*bits, *[bits[-1] if signed and bits else "0"] * (width - len(bits))][:width]


class Nets:
    """Every net is part of the one signal that drives it. A signal of one bit is a `std_logic`."""

    def __init__(self) -> None:
        self._places: dict[Bit, tuple[str, int]] = {}
        self._widths: dict[str, int] = {}

    def drive(self, name: str, bits: Bits) -> None:
        self._widths[name] = len(bits)
        self._places |= {bit: (name, index) for index, bit in enumerate(bits)}

    def value(self, bits: Bits) -> str:
        """An expression of the type of a signal that is this wide."""
        return self.bit(bits[0]) if len(bits) == 1 else self.vector(bits)

    def bit(self, bit: Bit) -> str:
        if bit not in self._places:
            return f"'{constant([bit])}'"
        name, index = self._places[bit]
        return name if self._widths[name] == 1 else f"{name}({index})"

    def is_set(self, bit: Bit) -> str:
        return f"{self.bit(bit)} = '1'" if bit in self._places else str(bit == "1").lower()

    def vector(self, bits: Bits) -> str:
        """An expression of type `std_logic_vector`, whose type is clear without a context."""
        if len(bits) <= 1:
            return f"bits'(0 => {self.bit(bits[0] if bits else '0')})"
        pieces = list(self._pieces(bits))[::-1]
        return pieces[0] if len(pieces) == 1 and pieces[0][0] != '"' else f"bits'({' & '.join(pieces)})"

    def number(self, bits: Bits, signed: bool = False) -> str:
        return f"{'signed' if signed else 'unsigned'}({self.vector(bits)})"

    def _pieces(self, bits: Bits) -> Iterator[str]:
        def slice_of(item: tuple[int, Bit]) -> tuple[str, int] | None:
            place = self._places.get(item[1])
            return (place[0], place[1] - item[0]) if place else None

        slices = [(key, [bit for _, bit in run]) for key, run in groupby(enumerate(bits), slice_of)]
        for run, copies in groupby(slices, lambda item: item[1]):
            count = len(list(copies))
            if run[0] not in self._places:
                yield f'"{constant(run)}"'
            elif len(run) == 1:
                yield self.bit(run[0]) if count == 1 else f"bits'({count - 1} downto 0 => {self.bit(run[0])})"
            else:
                name, low = self._places[run[0]]
                whole = len(run) == self._widths[name]
                yield from [name if whole else f"{name}({low + len(run) - 1} downto {low})"] * count
