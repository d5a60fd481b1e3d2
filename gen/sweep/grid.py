"""The points that a sweep visits."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

from ...model.errors import SedgenError
from ...model.quantization.narrowing import MAX_BITS, MIN_BITS

MAX_POINTS = 20_000
DEFAULT_REUSE = (1, 4, 9, 16, 36, 144)
# The default latency targets are those that so many multipliers would meet, if never idle.
DEFAULT_MULTIPLIERS = (2, 4, 8, 16, 32, 64, 128)


@dataclass(frozen=True)
class Bits:
    """Widths of weights and activations. None leaves the source's."""

    weights: int | None = None
    activations: int | None = None

    @classmethod
    def parse(cls, text: str | int) -> "Bits":
        """From `4`, `w4a8`, `w4`, `a8` or `source`."""
        spelled = str(text).strip().lower()
        match = re.fullmatch(r"(\d{1,3})|(?:w(\d{1,3}))?(?:a(\d{1,3}))?|source", spelled)
        if not (match and spelled):
            raise SedgenError(
                f"'{text}' is no width; write 4, or w4a8 for weights and activations, or source"
            )
        widths = [int(width) if width else None for width in (match[1] or match[2], match[1] or match[3])]
        if any(width is not None and not MIN_BITS <= width <= MAX_BITS for width in widths):
            raise SedgenError(f"a width must be {MIN_BITS} to {MAX_BITS} bits, not {text}")
        return cls(*widths)

    def __str__(self) -> str:
        if self.weights == self.activations:
            return str(self.weights or "source")
        return (f"w{self.weights}" if self.weights else "") + (
            f"a{self.activations}" if self.activations else ""
        )


@dataclass(frozen=True)
class Variant:
    """One narrowing of the model: widths for all layers, and the exceptions."""

    bits: Bits
    layers: tuple[tuple[str, Bits], ...] = ()

    def __str__(self) -> str:
        return " ".join([str(self.bits), *(f"{name}={bits}" for name, bits in self.layers)])

    @property
    def stem(self) -> str:
        """A file name. Layers go by position, since their names may hold anything."""
        return "-".join(["bits", str(self.bits), *(str(bits) for _, bits in self.layers)])

    def widths(self, kind: str) -> dict[str, int]:
        """For `narrow`: the widths of "weights" or "activations" by layer."""
        widths = {"*": getattr(self.bits, kind)}
        for name, bits in self.layers:
            # Narrowing never widens, so the greatest width keeps the source's.
            widths[name] = MAX_BITS if bits == Bits() else getattr(bits, kind)
        return {name: width for name, width in widths.items() if width}


@dataclass(frozen=True)
class Speed:
    """A uniform reuse factor, or a latency that balanced layers must meet."""

    reuse: int | None = None
    cycles: int | None = None

    @property
    def option(self) -> tuple[str, str]:
        return ("--cycles", str(self.cycles)) if self.reuse is None else ("--reuse", str(self.reuse))


def variants(bits: Iterable[str | int], layer_bits: Mapping[str, Iterable[str | int]]) -> list[Variant]:
    choices = [list(dict.fromkeys(map(Bits.parse, widths))) for widths in (bits, *layer_bits.values())]
    if not all(choices):
        raise SedgenError("a list of widths is empty")
    found = []
    for overall, *by_layer in product(*choices):
        found.append(Variant(overall, tuple(zip(layer_bits, by_layer, strict=True))))
        check_size(len(found))
    return found


def speeds(reuse: Sequence[int], cycles: Sequence[int], macs: int, fewest_cycles: int) -> list[Speed]:
    """With no reuse factors and no targets, a range of both that suits the model."""
    if not reuse and not cycles:
        reuse = DEFAULT_REUSE
        cycles = [
            int(float(f"{1.1 * max(macs / count, fewest_cycles) + 100:.2g}")) for count in DEFAULT_MULTIPLIERS
        ]
    if min([*reuse, *cycles]) < 1:
        raise SedgenError("reuse factors and cycles must be at least 1")
    return [Speed(reuse=n) for n in sorted(set(reuse))] + [Speed(cycles=n) for n in sorted(set(cycles))]


def check_size(points: int) -> None:
    if points > MAX_POINTS:
        raise SedgenError(f"the sweep has more than {MAX_POINTS:,} points; give fewer widths or speeds")
