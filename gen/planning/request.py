"""What the user asks for, and the plan that answers it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

from ...model.errors import SedgenError
from ...model.graph import Graph
from ...model.tensor import Tensor
from ...rtl.block import Format
from ...rtl.core import AxisCore, Cell, Circuit
from ...rtl.devices import DEFAULT_DEVICE, Device, Resources, device_named
from .stages import Folding

# The share of a device's logic that a plan may fill and still be sure to route.
ROUTABLE = {"ice40": 0.82, "ecp5": 0.65, "xc7": 0.7, "xcup": 0.7}


@dataclass(frozen=True)
class Request:
    """With `reuse`, about weights / reuse multipliers in each layer. With `cycles`, the smallest design
    of at most that latency. With neither, the fastest that fits.

    An `endless` design has no clip boundaries, and `cycles` is then its time for a clip's frames.
    """

    device: str = DEFAULT_DEVICE
    reuse: int | None = None
    cycles: int | None = None
    max_dsp: int | None = None
    max_lut: int | None = None
    max_bram: int | None = None
    endless: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "device", device_named(self.device).name)
        if self.reuse is not None and self.cycles is not None:
            raise SedgenError("ask for a reuse factor or for cycles, not both")
        for name, least in (("reuse", 1), ("cycles", 1), ("max_dsp", 0), ("max_lut", 0), ("max_bram", 0)):
            if (value := getattr(self, name)) is not None and value < least:
                raise SedgenError(f"{name} must be at least {least}, not {value}")

    @property
    def chip(self) -> Device:
        return device_named(self.device)

    @cached_property
    def limits(self) -> Resources:
        capacity, share = self.chip.capacity, ROUTABLE[self.chip.family.name]

        def capped(most: float, cap: int | None) -> int:
            return math.floor(most if cap is None else min(most, cap))

        return Resources(
            capped(capacity.lut * share, self.max_lut),
            capped(capacity.ff * 0.9, None),
            capped(capacity.dsp, self.max_dsp),
            capped(capacity.bram, self.max_bram),
        )

    def exceeded(self, resources: Resources) -> list[str]:
        """The fields of `resources` that are over the limits."""
        used, limits = resources.rounded(), self.limits.rounded()
        return [name for name in used if used[name] > limits[name]]


@dataclass(frozen=True)
class LayerPlan:
    """`cycles` is its work on one input, and `busy` the share of the interval in which its multipliers
    do something useful.
    """

    name: str
    kind: str
    shape: tuple[int, ...]
    folding: Folding
    multipliers: int
    cycles: int
    busy: float
    memory_bits: int
    resources: Resources


@dataclass(frozen=True, eq=False)
class Plan:
    """A circuit for a graph. Every figure in it is predicted.

    `latency` runs from the first input beat to the last output beat, and `interval` from one input to
    the next. `streams` gives the circuit's stream for each of the graph's tensors that has its own.
    """

    graph: Graph
    request: Request
    input: Format
    cells: tuple[Cell, ...]
    streams: dict[int, int]
    layers: tuple[LayerPlan, ...]
    latency: int
    interval: int
    resources: Resources

    @property
    def output(self) -> Format:
        return self.cells[-1].block.o

    @property
    def cycles(self) -> int:
        """What `Request.cycles` bounds."""
        return self.interval if self.request.endless else self.latency

    @property
    def multipliers(self) -> int:
        return sum(layer.multipliers for layer in self.layers)

    @property
    def fits(self) -> bool:
        return not self.request.exceeded(self.resources)

    def circuit(self) -> Circuit:
        """The design as an Amaranth component with the streams `i` and `o`."""
        return Circuit(self.input, self.cells)

    def core(self, portable: bool = False) -> AxisCore:
        """The design as an Amaranth component with AXI4-Stream ports. A `portable` one has no primitive."""
        cells = (
            [replace(cell, block=cell.block.portable()) for cell in self.cells] if portable else self.cells
        )
        packet = packet_size(self.graph.output, self.request.endless) // self.output.lanes
        return AxisCore(self.input, cells, packet, sorted(set(self.streams.values())))


def packet_size(tensor: Tensor, endless: bool) -> int:
    """The values of a clip, or of one row in an endless design. A beat's lanes must divide it."""
    return tensor.size // (tensor.shape[0] if endless else 1)
