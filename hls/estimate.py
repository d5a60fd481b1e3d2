"""What follows from an HLS project without running a tool. docs/hls.md gives the formulas."""

from dataclasses import dataclass

import numpy as np

from ..model.graph import Graph
from ..model.tensor import Ints
from .dataflow import Dataflow, Stage
from .fifos import fifo_depths
from .lowering import lower


@dataclass(frozen=True)
class LayerEstimate:
    """A layer with weights. `reuse` is the factor that it really gets."""

    layer: str
    kind: str
    reuse: int
    multipliers: int
    cycles: int


@dataclass(frozen=True)
class Estimate:
    """Cycles leave out the tool's pipeline and loop overheads, so they are a floor.

    `buffer_bits` counts FIFOs, line buffers and windows; `fifo_bits` is the FIFOs' share.
    """

    latency: int
    interval: int
    multipliers: int
    buffer_bits: int
    fifo_bits: int
    weight_bits: int
    layers: tuple[LayerEstimate, ...]


def estimate(graph: Graph, reuse: int) -> Estimate:
    """The HLS route's speed and size at a reuse factor. It takes milliseconds, and imports no hls4ml."""
    return estimate_dataflow(lower(graph, reuse))


def estimate_dataflow(flow: Dataflow, fifo_depth: int | None = None) -> Estimate:
    """`fifo_depth` is for a tool that gives every FIFO the same."""
    arrivals = {0: np.arange(flow.streams[0].beats, dtype=np.int64)}
    interval, layers = 0, []
    for stage in flow.stages:
        arrival = np.maximum.reduce([arrivals.pop(stream) for stream in stage.inputs])
        work = _work(stage)
        cycles = int(work.sum()) + len(arrival) - int(stage.needs[-1])
        interval = max(interval, cycles)
        # Beat k is done work[k] after beat k - 1, and no sooner than its last input allows.
        ready = np.append(0, arrival)[stage.needs] + work - np.maximum(_reads(stage) - 1, 0)
        busy = work.cumsum()
        arrivals |= dict.fromkeys(stage.outputs, busy + np.maximum.accumulate(np.maximum(ready - busy, 0)))
        if stage.reuse is not None:
            layers.append(LayerEstimate(stage.layer, stage.kind, stage.reuse, stage.multipliers, cycles))
    fifo_bits = sum((fifo_depth or depth) * flow.streams[n].width for n, depth in fifo_depths(flow).items())
    return Estimate(
        latency=int(arrivals[len(flow.streams) - 1][-1]),
        interval=interval,
        multipliers=sum(stage.multipliers for stage in flow.stages),
        buffer_bits=fifo_bits + sum(stage.buffer_bits for stage in flow.stages),
        fifo_bits=fifo_bits,
        weight_bits=sum(stage.weight_bits for stage in flow.stages),
        layers=tuple(layers),
    )


def _reads(stage: Stage) -> Ints:
    return np.diff(stage.needs, prepend=0)


def _work(stage: Stage) -> Ints:
    """The cycles that a stage spends on each output beat."""
    reads = _reads(stage)
    work: Ints = np.maximum(reads, 1) + (stage.reuse or 0) * (reads > 0)
    return work
