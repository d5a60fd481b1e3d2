"""From one folding for each stage to a whole circuit, with its buffers sized and its hard blocks placed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...model.graph import Graph
from ...model.ops import Add, Conv, Lookup, Pool, Requantize, Reshape
from ...rtl.block import Block, Format
from ...rtl.convert import Slice, converters
from ...rtl.core import Cell
from ...rtl.counter import counter_cells
from ...rtl.devices import Resources
from ...rtl.multipliers import Multipliers
from ...rtl.window import Window
from .allocation import allocate, dsp_offers, ram_offers
from .convolution import ConvStage
from .request import LayerPlan, Plan, Request, packet_size
from .schedule import schedule
from .stages import (
    AddStage,
    Folding,
    InputStage,
    PoolStage,
    RescaleStage,
    Stage,
    TableStage,
    Target,
    WireStage,
)

# A layer whose multipliers work for less than this share of the time gets DSPs only when logic runs out.
IDLE = 1 / 32


@dataclass(frozen=True)
class Prices:
    """What a DSP and a block RAM are worth, in LUTs."""

    dsp: float
    bram: float


def stages_of(graph: Graph, target: Target) -> list[Stage]:
    first = next((n for n, node in enumerate(graph.nodes) if not isinstance(node.op, Reshape)), 0)
    channels = graph.tensors[first].channels
    stages: list[Stage] = [
        InputStage(graph, target, math.gcd(channels, packet_size(graph.input, target.endless)))
    ]
    made = {0}
    for n, node in enumerate(graph.nodes):
        if n + 1 in made:
            continue
        match op := node.op:
            case Conv():
                stages.append(ConvStage(graph, n, target, op))
            case Requantize():
                stages.append(RescaleStage(graph, n, target, op))
            case Pool():
                stages.append(PoolStage(graph, n, target, op))
            case Lookup():
                stages.append(TableStage(graph, n, target, op))
            case Add():
                stages.append(AddStage(graph, n, target, op))
            case Reshape():
                stages.append(WireStage(graph, n, target))
        made.add(stages[-1].output)
    return stages


def assemble(
    graph: Graph, request: Request, stages: Sequence[Stage], foldings: Sequence[Folding], prices: Prices
) -> Plan:
    family, limits = request.chip.family, request.limits
    interval = max(stage.cycles(folding) for stage, folding in zip(stages, foldings, strict=True))
    idle_too = request.max_dsp is not None or prices.dsp == 0
    bids = [
        dsp_offers(stage.sketch(folding).array)
        if isinstance(stage, ConvStage) and (idle_too or stage.cycles(folding) >= interval * IDLE)
        else []
        for stage, folding in zip(stages, foldings, strict=True)
    ]
    dsps = allocate(bids, limits.dsp, prices.dsp).taken

    cells: list[Cell] = []
    owners: list[int] = []
    formats = [Format.of(graph.input, foldings[0].lanes)]
    streams = {0: 0}

    def chain(owner: int, blocks: Sequence[Block], *inputs: int) -> int:
        for block in blocks:
            cells.append(Cell(block, inputs, layer=stages[owner].name))
            owners.append(owner)
            formats.append(block.o)
            inputs = (len(cells),)
        return inputs[0]

    for n, (stage, folding) in enumerate(zip(stages, foldings, strict=True)):
        inputs = [streams[tensor] for tensor in stage.inputs] or [0]
        if len(inputs) > 1:
            lanes = math.lcm(*(formats[index].lanes for index in inputs))
            size = packet_size(stage.y, request.endless)
            inputs = [chain(n, converters(formats[index], lanes, size, family), index) for index in inputs]
        streams[stage.output] = chain(
            n, stage.blocks(formats[inputs[0]], folding, dsps[n], interval), *inputs
        )
    last = streams[len(graph.nodes)]
    chain(owners[-1] if owners else 0, [Slice(formats[last], family)], last)

    timing = schedule(cells, graph.input.size // formats[0].lanes, graph.output.size // formats[-1].lanes)
    buffered, buffered_owners, moved = _with_buffers(cells, owners, timing.ahead, request)
    placed = _with_block_rams(buffered, limits.bram, prices.bram)

    layers = []
    for n, (stage, folding) in enumerate(zip(stages, foldings, strict=True)):
        own = [cell for cell, owner in zip(placed, buffered_owners, strict=True) if owner == n]
        if own:
            multipliers = stage.multipliers(folding) if isinstance(stage, ConvStage) else 0
            work = stage.macs / multipliers if isinstance(stage, ConvStage) else 0
            cycles = max(busy for busy, owner in zip(timing.busy, owners, strict=True) if owner == n)
            layers.append(
                LayerPlan(
                    stage.name,
                    stage.kind,
                    stage.y.shape,
                    folding,
                    multipliers,
                    max(cycles, stage.cycles(folding), stage.x.size // own[0].block.i.lanes),
                    work / timing.interval,
                    sum(store.depth * store.width for cell in own for store in cell.stores),
                    sum((cell.cost for cell in own), Resources()),
                )
            )
    ports = family.cost(gates=counter_cells(graph.output.size // formats[-1].lanes) + 4)
    return Plan(
        graph,
        request,
        formats[0],
        tuple(placed),
        {tensor: moved[index] for tensor, index in streams.items()},
        tuple(layers),
        timing.latency,
        timing.interval,
        sum((layer.resources for layer in layers), ports),
    )


def _with_buffers(
    cells: Sequence[Cell], owners: Sequence[int], ahead: dict[tuple[int, int], int], request: Request
) -> tuple[list[Cell], list[int], list[int]]:
    """The cells with rings sized and FIFOs put in, their owners, and where each stream has moved to."""
    result: list[Cell] = []
    result_owners: list[int] = []
    moved = [0]
    for n, (cell, owner) in enumerate(zip(cells, owners, strict=True)):
        block, inputs = cell.block, [moved[index] for index in cell.inputs]
        for port, format in enumerate(block.inputs):
            if isinstance(block, Window):
                block = replace(block, ahead=ahead[n, port])
            elif (n, port) in ahead:
                fifo = Window(format, request.chip.family, ahead=ahead[n, port])
                result.append(Cell(fifo, (inputs[port],), layer=cell.layer))
                inputs[port] = len(result)
        result.append(Cell(block, tuple(inputs), layer=cell.layer))
        result_owners += [owner] * (len(result) - len(result_owners))
        moved.append(len(result))
    return result, result_owners, moved


def _with_block_rams(cells: Sequence[Cell], available: float, price: float) -> list[Cell]:
    offers = [ram_offers(store) for cell in cells for store in cell.block.stores]
    columns = iter(allocate(offers, available, price).taken)
    return [
        replace(cell, stores=tuple(replace(store, columns=next(columns)) for store in cell.block.stores))
        for cell in cells
    ]


def hard_blocks_wanted(cells: Sequence[Cell], prices: Prices) -> dict[str, int]:
    """The DSPs and block RAMs that these cells would take on a device with no end of them."""
    dsps = [dsp_offers(cell.block.array) for cell in cells if isinstance(cell.block, Multipliers)]
    rams = [ram_offers(store) for cell in cells for store in cell.block.stores]
    return {
        "dsp": allocate(dsps, math.inf, prices.dsp).units,
        "bram": allocate(rams, math.inf, prices.bram).units,
    }
