"""Yosys's combinational cells, as the right-hand sides of VHDL assignments."""

from collections.abc import Mapping
from dataclasses import dataclass

from ...model.errors import SedgenError
from .nets import Bits, Nets, extend

_BITWISE = {"$and": "and", "$or": "or", "$xor": "xor"}
_SUMS = {"$add": "+", "$sub": "-"}
_RELATIONS = {"$eq": "=", "$ne": "/=", "$lt": "<", "$le": "<=", "$gt": ">", "$ge": ">="}
_REDUCTIONS = {"$reduce_and": "and", "$reduce_or": "or", "$reduce_bool": "or", "$reduce_xor": "xor"}


@dataclass(frozen=True)
class Cell:
    name: str
    type: str
    parameters: Mapping[str, str]
    connections: Mapping[str, Bits]

    def number(self, parameter: str) -> int:
        return int(self.parameters.get(parameter) or "0", 2)

    def field(self, name: str, index: int, width: int) -> Bits:
        """One of the equal parts of a port or a parameter."""
        if name in self.connections:
            return self.connections[name][index * width : (index + 1) * width]
        digits = self.parameters[name]
        return digits[len(digits) - (index + 1) * width : len(digits) - index * width][::-1]


def expression(cell: Cell, nets: Nets) -> str:
    """The value of the cell's output Y."""
    a, b, width = cell.connections["A"], cell.connections.get("B", []), len(cell.connections["Y"])
    signed = bool(cell.number("A_SIGNED"))

    def fitted(bits: Bits, size: int = width) -> Bits:
        return extend(bits, size, signed)

    def truncated(unsigned: str) -> str:
        # The exclusive-or of one bit is that bit, as a std_logic.
        return f"xor resize({unsigned}, 1)" if width == 1 else f"bits(resize({unsigned}, {width}))"

    def flag(condition: str) -> str:
        yes, no = (nets.value(extend(digit, width, False)) for digit in "10")
        return f"{yes} when {condition} else {no}"

    match cell.type:
        case "$not":
            return f"not {nets.value(fitted(a))}"
        case "$neg":
            return truncated(f"0 - {nets.number(fitted(a))}")
        case kind if kind in _BITWISE:
            return f"{nets.value(fitted(a))} {_BITWISE[kind]} {nets.value(fitted(b))}"
        case kind if kind in _SUMS:
            total = f"{nets.number(fitted(a))} {_SUMS[kind]} {nets.number(fitted(b))}"
            return truncated(total) if width == 1 else f"bits({total})"
        case "$mul":
            product = f"{nets.number(a, signed)} * {nets.number(b, signed)}"
            return truncated(f"unsigned(resize({product}, {max(width, len(a) + len(b))}))")
        case "$divfloor" | "$modfloor":
            size = max(len(a), len(b), width) + 2
            x, y = (nets.number(fitted(bits, size), signed=True) for bits in (a, b))
            result = f"{x} mod {y}" if cell.type == "$modfloor" else f"({x} - {x} mod {y}) / {y}"
            return f"{truncated(f'unsigned({result})')} when {y} /= 0 else {nets.value('0' * width)}"
        case "$shl" | "$shr" | "$sshr" | "$shift" if not cell.number("B_SIGNED"):
            x = nets.number(fitted(a, max(len(a), width)), signed and cell.type == "$sshr")
            direction = "left" if cell.type == "$shl" else "right"
            return truncated(f"unsigned(shift_{direction}({x}, to_integer({nets.number(b)})))")
        case kind if kind in _RELATIONS:
            x, y = (nets.number(fitted(bits, max(len(a), len(b))), signed) for bits in (a, b))
            return flag(f"{x} {_RELATIONS[kind]} {y}")
        case kind if kind in _REDUCTIONS:
            return flag(f"({_REDUCTIONS[kind]} {nets.vector(a or '01'[kind == '$reduce_and'])}) = '1'")
        case "$mux" | "$pmux":
            choices = [
                f"{nets.value(cell.field('B', n, width))} when {nets.is_set(select)} else"
                for n, select in enumerate(cell.connections["S"])
            ]
            return ("\n    " if len(choices) > 1 else " ").join([*choices, nets.value(a)])
    raise unsupported(cell)


def unsupported(cell: Cell) -> SedgenError:
    return SedgenError(f"the VHDL edition cannot express the {cell.type} cell '{cell.name}'")
