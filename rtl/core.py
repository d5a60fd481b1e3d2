"""Blocks wired into one Amaranth component, and that component behind AXI4-Stream ports."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from amaranth.hdl import Cat, Module, Shape, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from .block import Block, Format
from .counter import Counter
from .devices import Resources
from .elementwise import fork
from .memory import Store


@dataclass(frozen=True, eq=False)
class Cell:
    """A block in a circuit. Stream 0 is the circuit's input, and stream n + 1 is cell n's output."""

    block: Block
    inputs: tuple[int, ...]
    stores: tuple[Store, ...] = ()
    layer: str = ""

    @property
    def cost(self) -> Resources:
        return sum((store.cost for store in self.stores), self.block.logic)


class _BlockModule(wiring.Component):
    def __init__(self, cell: Cell) -> None:
        self._cell = cell
        inputs = {f"i{n}": In(format.signature) for n, format in enumerate(cell.block.inputs)}
        super().__init__({**inputs, "o": Out(cell.block.o.signature)})
        self.inputs = [getattr(self, name) for name in inputs]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        self._cell.block.elaborate(m, self.inputs, self.o, self._cell.stores or self._cell.block.stores)
        return m


class Circuit(wiring.Component):
    """Cells between the streams `i` and `o`. `streams` has every stream, for probes."""

    def __init__(self, input: Format, cells: Sequence[Cell]) -> None:
        super().__init__({"i": In(input.signature), "o": Out(cells[-1].block.o.signature)})
        self._cells = cells
        self._modules = [_BlockModule(cell) for cell in cells]
        self.streams = [input.signature.create(path=("entry",)), *(module.o for module in self._modules)]

    @classmethod
    def chain(cls, *blocks: Block) -> "Circuit":
        return cls(blocks[0].i, [Cell(block, (n,)) for n, block in enumerate(blocks)])

    def elaborate(self, platform: object) -> Module:
        m = Module()
        entry, awake = self.streams[0], Signal()
        m.d.sync += awake.eq(1)
        m.d.comb += [entry.valid.eq(self.i.valid & awake), self.i.ready.eq(entry.ready & awake)]
        m.d.comb += entry.payload.eq(self.i.payload)
        sinks: list[list[object]] = [[] for _ in self.streams]
        sinks[-1].append(self.o)
        for n, (cell, module) in enumerate(zip(self._cells, self._modules, strict=True)):
            layer = re.sub(r"[^A-Za-z0-9]+", "_", cell.layer)[:32]
            m.submodules[f"b{n}_{layer}_{type(cell.block).__name__.lower()}"] = module
            for index, port in zip(cell.inputs, module.inputs, strict=True):
                sinks[index].append(port)
        for source, readers in zip(self.streams, sinks, strict=True):
            fork(m, source, readers)
        return m


def byte_lane(format: Format) -> Shape:
    return Shape(-(-format.bits // 8) * 8, format.signed)


class AxisCore(wiring.Component):
    """A circuit as AXI4-Stream, with each lane extended to whole bytes and `tlast` every `packet` beats.

    Each stream in `probes` is copied to wires named `stream_N_valid`, `_ready` and `_data`.
    """

    def __init__(self, input: Format, cells: Sequence[Cell], packet: int, probes: Sequence[int] = ()) -> None:
        self._circuit = Circuit(input, cells)
        self._formats = input, cells[-1].block.o
        self._packet, self._probes = packet, probes
        ports: dict[str, wiring.Member] = {}
        for side, flow, format in zip(("s_axis", "m_axis"), (In, Out), self._formats, strict=True):
            width = byte_lane(format).width * format.lanes
            ports |= {f"{side}_tdata": flow(width), f"{side}_tvalid": flow(1), f"{side}_tlast": flow(1)}
            ports[f"{side}_tready"] = flow(1).flip()
        super().__init__(ports)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.network = circuit = self._circuit
        i, o = circuit.i, circuit.o
        in_lane, out_lane = (byte_lane(format).width for format in self._formats)
        m.d.comb += [i.valid.eq(self.s_axis_tvalid), self.s_axis_tready.eq(i.ready)]
        m.d.comb += [x.eq(self.s_axis_tdata.word_select(n, in_lane)) for n, x in enumerate(i.payload)]
        m.d.comb += [self.m_axis_tvalid.eq(o.valid), o.ready.eq(self.m_axis_tready)]
        m.d.comb += [self.m_axis_tdata.word_select(n, out_lane).eq(y) for n, y in enumerate(o.payload)]
        m.submodules.sent = sent = Counter(self._packet, o.valid & o.ready)
        m.d.comb += self.m_axis_tlast.eq(sent.last)
        for index in self._probes:
            probed = circuit.streams[index]
            for name, value in (
                ("valid", probed.valid),
                ("ready", probed.ready),
                ("data", Cat(probed.payload)),
            ):
                m.d.comb += Signal(len(value), name=f"stream_{index}_{name}").eq(value)
        return m
