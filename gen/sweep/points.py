"""A sweep's results."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...rtl.devices import Device


@dataclass
class Point:
    """One row of sweep.csv, whose columns docs/sweep.md explains. Unprefixed figures are predicted."""

    bits: str
    reuse: int | None
    cycles: int | None
    latency: int | None = None
    interval: int | None = None
    multipliers: int | None = None
    lut: int | None = None
    ff: int | None = None
    dsp: int | None = None
    bram: int | None = None
    fits: bool | None = None
    agreement: float | None = None
    output_error: float | None = None
    score: float | None = None
    pareto: bool = False
    hls_latency: int | None = None
    hls_multipliers: int | None = None
    hls_buffer_bits: int | None = None
    hls_error: str = ""
    verified: str = ""
    simulated_latency: int | None = None
    synth_lut: int | None = None
    synth_ff: int | None = None
    synth_dsp: int | None = None
    synth_bram: int | None = None
    fmax_mhz: float | None = None
    command: str = ""
    error: str = ""

    @property
    def quality(self) -> float | None:
        return self.agreement if self.score is None else self.score


@dataclass(frozen=True)
class Sweep:
    """`data` says what the quality was measured on. `computed` and `reused` count this run's jobs."""

    folder: Path
    model: str
    device: Device
    data: str
    score_name: str
    source_score: float | None
    points: list[Point]
    computed: int
    reused: int


def unbeaten(costs: Sequence[Sequence[float]]) -> list[int]:
    """The indices of the rows that no other is at least as low as in every column. Of equals, the first."""
    table, front = np.array(costs, dtype=np.float64), list[int]()
    # In this order a row can only be beaten by one before it.
    for index in sorted(range(len(costs)), key=lambda index: tuple(costs[index])):
        if not (table[front] <= table[index]).all(axis=1).any():
            front.append(index)
    return front


def mark_front(points: Sequence[Point]) -> None:
    """Among the points that fit: by latency, logic and quality, with DSPs and block RAM breaking ties."""
    fitting = sorted((point for point in points if point.fits), key=lambda point: (point.dsp, point.bram))
    # Two widths may make the same decisions on the data, and the closer outputs are then the better.
    losses = [(-(point.quality or 0), point.output_error or 0) for point in fitting]
    ranks = {loss: rank for rank, loss in enumerate(sorted(set(losses)))}
    costs = [(p.latency or 0, p.lut or 0, ranks[loss]) for p, loss in zip(fitting, losses, strict=True)]
    for index in unbeaten(costs):
        fitting[index].pareto = True
