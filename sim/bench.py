"""The stream bench: sends beats into a Verilog module, and records every transfer.

Sources, sinks and monitors are part of the simulated design, so Python sleeps through a run.
"""

import json
import random
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import StrictUndefined, Template
from numpy.typing import NDArray

from ..model.errors import SedgenError
from .simulator import HARNESS, Waves, compile_bench, run_cocotb
from .stalls import Stalls

Beats = NDArray[np.uint8]
"""One row of bytes for each beat, lowest byte first."""

# Below about this many cycles, optimising costs more time than it saves, whatever the design's size.
OPTIMISE_FROM_CYCLES = 150_000


class SimulationError(SedgenError):
    """The hardware hung, broke a handshake rule or gave a wrong answer."""


@dataclass(frozen=True)
class Stream:
    """The wires of a stream, and its name in messages. `last` counts as the top bit of `width`."""

    name: str
    width: int
    valid: str
    ready: str
    data: str
    last: str | None = None


@dataclass(frozen=True)
class Run:
    """One cycle of reset, and then beats.

    With `reset_at`, the same beats are first sent in reverse order, and that run is cut off after
    so many cycles by the reset. A run hangs when no port moves for `patience` cycles that the bench
    did not cause, and is over `drain` cycles after the last expected beat. A `partial` run ends
    at the first beat past those expected, which is then no fault. `stop_at` ends it in that cycle.
    """

    inputs: Sequence[Beats]
    expected: Sequence[int]
    stalls: Stalls = Stalls()  # noqa: RUF009 (frozen)
    seed: int = 0
    reset_at: int | None = None
    patience: int = 100_000
    drain: int = 500
    partial: bool = False
    stop_at: int = 0
    record_probes: bool = False


@dataclass(frozen=True)
class Seen:
    """What a monitor saw. Cycles count from the end of reset."""

    stream: Stream
    count: int
    beats: Beats
    cycles: NDArray[np.int64]
    broken_at: int
    valid: bool
    ready: bool


@dataclass(frozen=True)
class Outcome:
    run: Run
    inputs: list[Seen]
    outputs: list[Seen]
    probes: list[Seen]
    first_cycle: int  # of the simulator, which also counts the runs before this one
    cycles: int

    @property
    def fault(self) -> str | None:
        """What went wrong with the handshake, if anything did."""
        for seen, expected in zip(self.outputs, self.run.expected, strict=True):
            name = seen.stream.name
            if seen.broken_at:
                return (
                    f"stream '{name}' broke the handshake in cycle {seen.broken_at:,}: "
                    "it changed or withdrew a beat that had not been taken"
                )
            if seen.count > expected and self.run.partial:
                return None
            if seen.count > expected:
                return f"stream '{name}' has a beat left over, after the {expected:,} that were expected"
        wanted = [*map(len, self.run.inputs), *self.run.expected]
        if [seen.count for seen in self.inputs + self.outputs] != wanted:
            return self._hang()
        return None

    def _hang(self) -> str:
        streams = [*self.inputs, *self.probes, *self.outputs]
        # A blockage backs up every stream before it, so the last blocked one is at the cause.
        if blocked := [seen for seen in streams if seen.valid and not seen.ready]:
            stalled, state = blocked[-1], "offers a beat that is never taken"
        else:
            short = (s for s, count in zip(self.outputs, self.run.expected, strict=True) if s.count < count)
            stalled, state = next(short), "offers nothing more"
        return "\n".join(
            [
                f"time-out in cycle {self.cycles:,}: stream '{stalled.stream.name}' is stalled after "
                f"{stalled.count:,} beats, and {state}",
                *(
                    f"  {s.stream.name}: {s.count:,} beats, valid {s.valid:d}, ready {s.ready:d}"
                    for s in streams
                ),
            ]
        )


@dataclass(frozen=True)
class Bench:
    """A module with ports `clk`, `rst` and some streams. `probes` are streams inside it."""

    sources: Sequence[str]
    module: str
    inputs: Sequence[Stream]
    outputs: Sequence[Stream]
    probes: Sequence[Stream] = ()

    def run(self, runs: Sequence[Run], *, cycles: int = 0, waves: Waves | None = None) -> list[Outcome]:
        """Do the runs one after another. `cycles` is a guess at their total, to compile to suit."""
        beats = sum(len(beats) for run in runs for beats in run.inputs)
        library = self.compile(cycles=max(cycles, beats), trace=waves is not None)
        steps: list[Run] = []
        numbers = []
        for run in runs:
            if run.reset_at:
                backwards = [beats[::-1] for beats in run.inputs]
                steps.append(replace(run, inputs=backwards, seed=run.seed + 1, stop_at=run.reset_at))
            steps.append(run)
            numbers.append(len(steps))

        with tempfile.TemporaryDirectory(prefix="sedgen-sim-") as scratch:
            folder = Path(scratch)
            script = [self._prepare(folder, number, step) for number, step in enumerate(steps, start=1)]
            (folder / "runs.json").write_text(json.dumps(script))
            log = run_cocotb(library, HARNESS / "stream_runs.py", folder, waves)
            if not (folder / "states.json").exists():
                raise SedgenError(f"the simulation ended early:\n{log[-3000:]}")
            states = json.loads((folder / "states.json").read_text())
            # A run takes three more cycles, to start, reset and stop.
            starts = [0, *accumulate(state["control.cycles"] + 3 for state in states)]
            return [self._collect(folder, n, steps[n - 1], states[n - 1], starts[n - 1]) for n in numbers]

    def compile(self, *, cycles: int, trace: bool = False) -> Path:
        template = Template(
            (HARNESS / "bench.sv.j2").read_text(), trim_blocks=True, undefined=StrictUndefined
        )
        top = template.render(vars(self), ports=[*self.inputs, *self.outputs])
        sources = [*self.sources, (HARNESS / "streams.sv").read_text(), top]
        return compile_bench(sources, optimise=cycles >= OPTIMISE_FROM_CYCLES, trace=trace)

    @property
    def _streams(self) -> list[Stream]:
        return [*self.inputs, *self.outputs, *self.probes]

    def _prepare(self, folder: Path, number: int, run: Run) -> dict[str, Any]:
        """Write a run's input files, and list the harness registers to write before it and read after."""
        write = {"control.stop_at": run.stop_at, "control.patience": run.patience, "control.drain": run.drain}
        read = ["control.cycles"]
        seeds = random.Random(run.seed)
        for index, beats in enumerate(run.inputs):
            (folder / f"{number}-{index}.sent").write_bytes(beats[:, ::-1].tobytes())
        for index, count in enumerate([*map(len, run.inputs), *run.expected]):
            pauses = run.stalls.source if index < len(self.inputs) else run.stalls.sink
            write |= {
                f"end{index}.beats": count,
                f"end{index}.pauses.seed": seeds.getrandbits(64) | 1,
                f"end{index}.pauses.short_odds": round(pauses.short * 2**16),
                f"end{index}.pauses.long_odds": round(pauses.long * 2**24),
                f"end{index}.pauses.longest": min(pauses.longest, 2**31),
            }
        for index in range(len(self._streams)):
            wanted = run.record_probes or index < len(self.inputs) + len(self.outputs)
            write[f"monitor{index}.record"] = int(wanted and not run.stop_at)
            read += [f"monitor{index}.{name}" for name in ("count", "broken_at", "last_valid", "last_ready")]
        return {"write": write, "read": read}

    def _collect(
        self, folder: Path, number: int, run: Run, state: dict[str, int], first_cycle: int
    ) -> Outcome:
        seen = []
        for index, stream in enumerate(self._streams):
            text = (folder / f"{number}-{index}.seen").read_text()
            records = np.frombuffer(bytes.fromhex(text), np.uint8).reshape(-1, 8 + 8 * -(-stream.width // 64))
            seen.append(
                Seen(
                    stream,
                    count=state[f"monitor{index}.count"],
                    beats=records[:, -9::-1][:, : -(-stream.width // 8)],
                    cycles=records[:, -8:].copy().view(">i8").ravel().astype(np.int64),
                    broken_at=state[f"monitor{index}.broken_at"],
                    valid=bool(state[f"monitor{index}.last_valid"]),
                    ready=bool(state[f"monitor{index}.last_ready"]),
                )
            )
        inputs, ports = len(self.inputs), len(self.inputs) + len(self.outputs)
        return Outcome(
            run, seen[:inputs], seen[inputs:ports], seen[ports:], first_cycle, state["control.cycles"]
        )
