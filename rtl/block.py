"""What every stream block is: a value that predicts its cycles and cost, and can elaborate itself.

Blocks talk over `amaranth.lib.stream`: a beat moves when `valid` and `ready` are both high, `valid`
never waits for `ready`, and a beat that is offered stays as it is until it moves. No beat may be
offered in the first cycle after a reset, in which tables fetch their first row.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from amaranth.hdl import Module, Shape, Signal, Value
from amaranth.lib import data, stream

from ..model.tensor import Ints, Tensor, bits_for
from .counter import choose
from .devices import Resources
from .memory import Store


@dataclass(frozen=True)
class Format:
    """A stream's beat: `lanes` integers of `bits` each, lane 0 lowest."""

    lanes: int
    bits: int
    signed: bool = False

    def __post_init__(self) -> None:
        if self.lanes < 1 or self.bits < 1:
            raise ValueError(f"a beat needs at least one lane and one bit, not {self}")

    @classmethod
    def of(cls, tensor: Tensor, lanes: int) -> "Format":
        return cls(lanes, tensor.bits, tensor.signed)

    @classmethod
    def holding(cls, low: int, high: int, lanes: int = 1) -> "Format":
        return cls(lanes, bits_for(low, high), low < 0)

    @property
    def shape(self) -> Shape:
        return Shape(self.bits, self.signed)

    @property
    def width(self) -> int:
        return self.lanes * self.bits

    @property
    def signature(self) -> stream.Signature:
        return stream.Signature(data.ArrayLayout(self.shape, self.lanes))


@dataclass(frozen=True, eq=False)
class Firings:
    """A block's work as a series of firings, when nothing stalls its output.

    Firing n starts in the cycle that input beat `needs[n]` arrives, or `period` cycles after the firing
    before it started, whichever is later. It sends `beats` beats, the first `delay` cycles after its
    start and the others `gap` apart. `needs` is None where firing n takes beat n.
    """

    needs: Ints | None = None
    period: Ints | int = 1
    beats: Ints | int = 1
    delay: int = 1
    gap: int = 1


def every(step: int, beats: int) -> Ints:
    """The index of the last beat in each run of `step`."""
    return np.arange(step - 1, beats, step, dtype=np.int64)


class Block(ABC):
    """`i` is the format of the input and `o` that of the output."""

    i: Format

    @property
    def o(self) -> Format:
        return self.i

    @property
    def inputs(self) -> tuple[Format, ...]:
        return (self.i,)

    @property
    def stores(self) -> tuple[Store, ...]:
        """Its memories, all in logic. The planner moves them to block RAM as far as that pays."""
        return ()

    def portable(self) -> "Block":
        """The same block, cycle for cycle, with no vendor's primitive."""
        return self

    @property
    @abstractmethod
    def logic(self) -> Resources:
        """Its predicted cost, without its stores."""

    @abstractmethod
    def firings(self, beats: int) -> Firings:
        """Its timing over this many input beats."""

    @abstractmethod
    def elaborate(
        self, m: Module, inputs: Sequence[stream.Interface], o: stream.Interface, stores: Sequence[Store]
    ) -> None: ...


def one_stage(
    m: Module, i: stream.Interface, o: stream.Interface, sends: Value | int = 1, eager: bool = True
) -> Signal:
    """The handshake of one register stage. Returns the strobe on which it takes a beat.

    Unless `eager`, it takes one only when it is empty, which halves its rate and makes `ready` a register.
    """
    accept = Signal()
    m.d.comb += [i.ready.eq(o.ready & eager | ~o.valid), accept.eq(i.valid & i.ready)]
    offer(m, o, (i.valid if eager else accept) & sends)
    return accept


def offer(m: Module, o: stream.Interface, valid: Value) -> None:
    """Keep offering a beat until it is taken, and then offer another if `valid`."""
    m.d.sync += o.valid.eq(o.valid & ~o.ready | valid)


def delay_valid(m: Module, valid: Value, cycles: int, advance: Value) -> Value:
    """A control bit `cycles` advances later, low after a reset."""
    for n in range(cycles):
        later = Signal(name=f"valid_{n}")
        m.d.sync += later.eq(choose(advance, valid, later))
        valid = later
    return valid
