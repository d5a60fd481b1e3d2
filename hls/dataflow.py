"""An HLS design as its tools see it: stages that run at once, joined by FIFOs of integer codes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..model.tensor import Ints, bits_for


@dataclass(frozen=True)
class Integer:
    """An `ap_int` or `ap_uint`."""

    bits: int
    signed: bool

    @staticmethod
    def holding(low: int, high: int) -> "Integer":
        # hls4ml reads a one-bit type as ±1.
        return Integer(max(bits_for(int(low), int(high)), 2), bool(low < 0))

    def __str__(self) -> str:
        return f"ap_{'' if self.signed else 'u'}int<{self.bits}>"


@dataclass(frozen=True)
class Stream:
    """The codes of one input, `lanes` to a beat."""

    beats: int
    lanes: int
    type: Integer

    @property
    def width(self) -> int:
        return self.lanes * self.type.bits


@dataclass(frozen=True, eq=False)
class Stage:
    """One dataflow process, made for the source model's `layer`.

    `kind` is a layer class of hls4ml's or, in lower case, a function in `sedgen_stages.h`. `inputs` and
    `outputs` index the streams. The stage writes its beat k once it has read `needs[k]` beats of each
    input. `row` is the number of beats in an input row, if the stage takes or gives rows in bursts.
    """

    layer: str
    kind: str
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    needs: Ints
    attributes: Mapping[str, object] = field(default_factory=dict)
    types: Mapping[str, Integer] = field(default_factory=dict)
    reuse: int | None = None
    multipliers: int = 0
    buffer_bits: int = 0
    weight_bits: int = 0
    row: int = 0

    @property
    def is_hls4ml_layer(self) -> bool:
        return self.kind[0].isupper()


@dataclass(frozen=True, eq=False)
class Dataflow:
    """Stages in dependency order. Stream 0 is the input and the last is the output; each has one reader."""

    streams: tuple[Stream, ...]
    stages: tuple[Stage, ...]
