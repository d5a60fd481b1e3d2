"""FIFO depths that keep the stages busy and cannot deadlock. docs/hls.md has the argument."""

import numpy as np

from ..model.tensor import Ints
from .dataflow import Dataflow, Stage

# One beat being written while another is read.
LEAST_DEPTH = 2
# A pipelined loop that waits for input may keep this many beats' results inside it.
BEATS_IN_FLIGHT = 8


def fifo_depths(flow: Dataflow) -> dict[int, int]:
    """The depth of every stream between two stages."""
    depths = {
        stream: max(LEAST_DEPTH, min(stage.row, flow.streams[stream].beats))
        for stage in flow.stages
        for stream in stage.inputs
        if stream
    }
    return depths | skip_depths(flow)


def skip_depths(flow: Dataflow, in_flight: int = BEATS_IN_FLIGHT) -> dict[int, int]:
    """For each input of an addition, room for as many beats as it can be ahead of the other."""
    depths = {}
    dominators = {0: {0}}
    for n, stage in enumerate(flow.stages):
        shared = set.intersection(*(dominators[stream] for stream in stage.inputs))
        dominators |= {stream: shared | {stream} for stream in stage.outputs}
        if len(stage.inputs) == 2:
            origin = max(shared)
            most = _written(flow, flow.stages[:n], origin, 0)
            least = _written(flow, flow.stages[:n], origin, in_flight)
            for stream, other in (stage.inputs, stage.inputs[::-1]):
                lead = int((most[stream][1:] - least[other][:-1]).max())
                depths[stream] = max(min(lead + 1, flow.streams[stream].beats), LEAST_DEPTH)
    return depths


def _written(flow: Dataflow, stages: tuple[Stage, ...], origin: int, in_flight: int) -> dict[int, Ints]:
    """The beats written to each stream that follows from `origin`, once 0, 1, 2... have come from there."""
    written = {origin: np.arange(flow.streams[origin].beats + 1, dtype=np.int64)}
    for stage in stages:
        if all(stream in written for stream in stage.inputs):
            read = np.minimum.reduce([written[stream] for stream in stage.inputs])
            finished = read == flow.streams[stage.inputs[0]].beats
            counts = np.searchsorted(stage.needs, np.where(finished, read, read - in_flight), side="right")
            written |= dict.fromkeys(stage.outputs, counts)
    return written
