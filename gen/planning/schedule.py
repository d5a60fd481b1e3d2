"""A circuit's exact latency, and buffer depths that keep it and cannot deadlock.

The circuit is a timed event graph. Run with unbounded buffers, it gives each output's earliest time.
Run backwards from those, it gives the latest time for each input beat; and run forwards from these,
a schedule that is just as fast with nothing fetched early. Each buffer gets the most that it holds in
that schedule. Blocks fire as soon as they can, so they are never behind a schedule that their buffers
allow, and an event graph that has one complete order of firings completes in any.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...model.tensor import Ints
from ...rtl.block import Firings
from ...rtl.core import Cell
from ...rtl.window import LEAST_AHEAD, Window

NEVER = 1 << 60
FIFO_DELAY = 2

# An input of a cell: the cell's index, and which of its inputs.
Port = tuple[int, int]


@dataclass(frozen=True)
class Schedule:
    """`busy` is the cycles that each cell spends on one input. `ahead` sizes each Window, and each FIFO that
    another cell's port needs, in beats beyond those in use.
    """

    latency: int
    interval: int
    busy: tuple[int, ...]
    ahead: dict[Port, int]


@dataclass(frozen=True)
class _Tap:
    """A stream, as the beats of `step`'s firings `delay` cycles after they start."""

    step: "_Step"
    delay: int
    # The most cycles that a beat has spent in registers since it left a buffer.
    in_flight: int

    def times(self, beats: Ints) -> Ints:
        firing, lag = self.step.locate(beats)
        times: Ints = self.step.starts[firing] + lag + self.delay
        return times


class _Step:
    """The firings of the source or of one cell."""

    def __init__(self, firings: Firings, beats_in: int, inputs: list[_Tap]) -> None:
        self.firings, self.inputs = firings, inputs
        self.needs = np.arange(beats_in) if firings.needs is None else firings.needs
        count = len(self.needs)
        self.periods = np.broadcast_to(firings.period, count)
        self.elapsed = np.cumsum(self.periods) - self.periods
        self.sent = np.broadcast_to(firings.beats, count)
        self.sent_before = np.cumsum(self.sent) - self.sent
        self.beats = int(self.sent.sum())
        self._sources = [tap.step.locate(self.needs) for tap in inputs]
        self.starts = self.deadlines = self.elapsed
        self.waits = False

    def locate(self, beats: Ints) -> tuple[Ints, Ints]:
        """The firing that sends each of these beats, and how long after its first."""
        if isinstance(self.firings.beats, int):
            firing = beats // self.firings.beats
        else:
            firing = np.searchsorted(self.sent_before, beats, side="right") - 1
        return firing, (beats - self.sent_before[firing]) * self.firings.gap

    def sent_by(self, times: Ints) -> Ints:
        firing = np.maximum(np.searchsorted(self.starts, times, side="right") - 1, 0)
        part = np.clip((times - self.starts[firing]) // self.firings.gap + 1, 0, self.sent[firing])
        sent: Ints = self.sent_before[firing] + part
        return sent

    def forward(self) -> None:
        arrivals = [
            tap.step.starts[firing] + lag + tap.delay
            for tap, (firing, lag) in zip(self.inputs, self._sources, strict=True)
        ]
        arrival = arrivals[0] if len(arrivals) == 1 else np.maximum(*arrivals)
        self.starts = np.maximum.accumulate(arrival - self.elapsed) + self.elapsed
        self.waits = bool((self.starts > arrival).any())

    def backward(self) -> None:
        self.deadlines = np.minimum.accumulate((self.deadlines - self.elapsed)[::-1])[::-1] + self.elapsed
        for tap, (firing, lag) in zip(self.inputs, self._sources, strict=True):
            np.minimum.at(tap.step.deadlines, firing, self.deadlines - lag - tap.delay)


def schedule(cells: Sequence[Cell], input_beats: int, output_beats: int) -> Schedule:
    """The beats are those of one input; in an endless stream, of the clip that the figures are for."""
    queued = {(n, port) for n, cell in enumerate(cells) if len(cell.inputs) > 1 for port in (0, 1)}
    inputs = 3
    while True:
        steps, output = _connect(cells, input_beats * inputs, queued)
        for step in steps.values():
            if step.inputs:
                step.forward()
        packet = max(-(-output.step.beats // inputs), 1)
        lasts = np.arange(output.step.beats - 1, -1, -packet)[::-1]
        ends = output.times(lasts) if len(lasts) else np.zeros(1, np.int64)
        busy = tuple(
            -(-int(steps[n].periods.sum()) // inputs) if n in steps else 0 for n in range(len(cells))
        )
        interval = max(input_beats, *busy)
        # Buffers are sized in the steady state, which takes as many inputs as are in flight at once.
        enough = 2 + -(-int(ends[0]) // interval) if ends[0] > 2 * interval else 3
        if inputs < enough or output.step.beats < 2 * output_beats:
            inputs = max(enough, inputs + 1)
            continue
        latency = int(output.times(np.array([output_beats - 1]))[0])
        _hold_back(steps, output, lasts, np.maximum(ends, ends[0] + np.arange(len(ends)) * interval))
        stalled = {
            (n, 0) for n, step in steps.items() if step.waits and not isinstance(cells[n].block, Window)
        } - queued
        # A block that only the source feeds holds it up, and needs no FIFO.
        stalled = {port for port in stalled if steps[port[0]].inputs[0].step.inputs}
        if not stalled:
            break
        queued.add(min(stalled))
    ahead = {
        (n, port): _most_ahead(step, tap, inputs)
        for n, step in steps.items()
        for port, tap in enumerate(step.inputs)
        if (n, port) in queued or isinstance(cells[n].block, Window)
    }
    return Schedule(latency, interval, busy, ahead)


def _connect(cells: Sequence[Cell], beats: int, queued: set[Port]) -> tuple[dict[int, _Step], _Tap]:
    """The steps by cell index, with the source at -1, and the output. A plain pipeline is only a delay."""
    steps = {-1: _Step(Firings(), beats, [])}
    taps = [_Tap(steps[-1], 0, 0)]
    for n, cell in enumerate(cells):
        inputs = [taps[index] for index in cell.inputs]
        if (n, 0) in queued:
            inputs = [replace(tap, delay=tap.delay + FIFO_DELAY) for tap in inputs]
        beats = min(tap.step.beats for tap in inputs)
        firings = cell.block.firings(beats)
        is_window = isinstance(cell.block, Window)
        in_flight = firings.delay + (0 if is_window else int(np.max(firings.period)))
        in_flight += 0 if is_window or (n, 0) in queued else inputs[0].in_flight
        if firings.needs is None and np.max(firings.period) == 1 and len(inputs) == 1:
            taps.append(_Tap(inputs[0].step, inputs[0].delay + firings.delay, in_flight))
        else:
            steps[n] = _Step(firings, beats, inputs)
            taps.append(_Tap(steps[n], firings.delay, in_flight))
    return steps, taps[-1]


def _hold_back(steps: dict[int, _Step], output: _Tap, beats: Ints, times: Ints) -> None:
    """Reschedule with the source as late as still gives these output beats at these times."""
    for step in steps.values():
        step.deadlines = np.full(len(step.needs), NEVER)
    firing, lag = output.step.locate(beats)
    np.minimum.at(output.step.deadlines, firing, times - lag - output.delay)
    for step in reversed(steps.values()):
        step.backward()
    source = steps[-1]
    # Beats that no output needs simply follow on.
    slack = np.where(source.deadlines < NEVER // 2, source.deadlines - source.elapsed, 0)
    source.starts = np.maximum.accumulate(slack) + source.elapsed
    for step in steps.values():
        if step.inputs:
            step.forward()


def _most_ahead(step: _Step, tap: _Tap, inputs: int) -> int:
    """The most beats that have come, or are in the registers on the way, beyond a firing's needs.

    Counting those on the way means that no pipeline register is relied on to store anything.
    """
    steady = slice(max(len(step.needs) * (inputs - 1) // inputs, 1))
    finished = step.starts[steady] + step.periods[steady]
    come = tap.step.sent_by(finished + tap.in_flight + FIFO_DELAY - tap.delay)
    return max(int((come - step.needs[steady] - 1).max()) + 1, LEAST_AHEAD)
