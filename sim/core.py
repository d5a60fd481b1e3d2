"""Simulating a whole core, and holding it to the golden model."""

import random
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..model import golden, streaming
from ..model.tensor import Ints
from .bench import Beats, Bench, Outcome, Run, SimulationError, Stream
from .cells import cell_models
from .design import Design, Packing, Port
from .simulator import Waves
from .stalls import stalls_for

# A trace grows by kilobytes a cycle.
WAVE_CYCLES = 10_000


@dataclass(frozen=True)
class CoreResult:
    """The hardware's output codes, which equal the golden model's, and its simulated cycles.

    `latency` and `interval` come from a run without stalls. An interval needs two inputs.
    """

    codes: Ints
    latency: int
    interval: int | None
    cycles: int
    seconds: float


def run_core(
    design: Design,
    codes: Ints,
    *,
    stalls: bool = False,
    seed: int = 0,
    waves: Path | None = None,
    wave_cycles: int = WAVE_CYCLES,
) -> CoreResult:
    """Send a batch of input codes back to back. Any fault or wrong value raises `SimulationError`.

    With `stalls`, the first two inputs are timed undisturbed, and then all are sent under random
    stalls, after a reset in mid-stream. An endless core takes the batch as one stream of rows, and
    gives a batch of one. `waves` gets the first cycles, or those that lead up to a failure.
    """
    bench = _bench(design, design.verilog, probes=True)
    trials = [_Trial(design, codes[:2] if stalls else codes)]
    if stalls:
        trials.append(_Trial(design, codes, stall_seed=seed))
    runs = [trial.run for trial in trials]
    cycles = sum(trial.cycles for trial in trials)
    bench.compile(cycles=cycles)
    start = time.perf_counter()
    outcomes = bench.run(runs, cycles=cycles)
    seconds = time.perf_counter() - start

    for index, (trial, outcome) in enumerate(zip(trials, outcomes, strict=True)):
        if failure := trial.failure(outcome):
            message, cycle = failure
            end = outcome.first_cycle + cycle + 50
            window = Waves(waves, range(max(end - wave_cycles, 0), end)) if waves else None
            # A run repeats exactly, so only one that fails pays for recording every layer.
            again = [*runs[:index], replace(trial.run, record_probes=True)]
            layer = trial.first_wrong_layer(bench.run(again, cycles=cycles, waves=window)[-1])
            raise SimulationError(trial.circumstances + (f"{layer}\n{message}" if layer else message))
    if waves:
        bench.run([replace(runs[-1], reset_at=None, stop_at=wave_cycles)], waves=Waves(waves))

    first, stamps = outcomes[0].inputs[0].cycles[0], outcomes[0].outputs[0].cycles
    ends = stamps[design.output.beats - 1 :: design.output.beats]
    return CoreResult(
        trials[-1].received(outcomes[-1])[: 1 if design.endless else len(codes)],
        latency=int((ends[0] if len(ends) else stamps.max(initial=first)) - first),
        interval=int(ends[-1] - ends[-2]) if len(ends) > 1 else None,
        cycles=sum(outcome.cycles for outcome in outcomes),
        seconds=seconds,
    )


def check_netlist(design: Design, netlist: str, codes: Ints, *, cycles: int) -> int:
    """Hold a synthesised core to the golden model for about `cycles`, or until its first outputs.

    Returns how many output values were compared.
    """
    trial = _Trial(design, codes)
    share = cycles * design.output.beats // max(design.interval, 1)
    run = replace(trial.run, expected=[min(share + 1, trial.run.expected[0])], partial=True)
    (outcome,) = _bench(design, netlist, probes=False).run([run], cycles=cycles)
    if failure := trial.failure(outcome):
        raise SimulationError(f"in the synthesised netlist, {failure[0]}")
    return outcome.outputs[0].count * design.output.packing.lanes


def pack(codes: Ints, packing: Packing) -> Beats:
    """Beats of values that are whole bytes wide."""
    octets = np.ascontiguousarray(codes, dtype="<i8").reshape(-1, 1).view(np.uint8)
    return octets[:, : packing.bits // 8].reshape(-1, packing.width // 8)


def unpack(beats: Beats, packing: Packing) -> Ints:
    """The values in some beats, in order."""
    bits = np.unpackbits(beats, axis=1, count=packing.width, bitorder="little").reshape(-1, packing.bits)
    octets = np.zeros((len(bits), 8), np.uint8)
    octets[:, : -(-packing.bits // 8)] = np.packbits(bits, axis=1, bitorder="little")
    values, spare = octets.view("<i8").ravel(), 64 - packing.bits
    return (values << spare) >> spare if packing.signed else values


class _Trial:
    """A run of a core, and what it should give."""

    def __init__(self, design: Design, codes: Ints, stall_seed: int | None = None) -> None:
        self.design = design
        graph, stalled = design.graph, stall_seed is not None
        if design.endless:
            self.codes = codes.reshape(1, -1, *graph.input.shape[1:])
            self.expected = streaming.Stream(graph).push(self.codes[0])[None]
        else:
            # A lone input goes twice, so that stalls also meet the boundary between inputs.
            self.codes = codes = np.concatenate([codes, codes]) if stalled and len(codes) == 1 else codes
            self.expected = golden.run(graph, self.codes)
        self.cycles = (design.latency + design.interval * (len(codes) - 1)) * (2 if stalled else 1)
        self.circumstances = f"under stalls with seed {stall_seed}, " if stalled else ""

        data = pack(self.codes, design.input.packing)
        last = (np.arange(len(data)) + 1) % design.input.beats == 0
        if stalled:  # the core must not rely on tlast
            last = np.random.default_rng(stall_seed).random(len(data)) < 0.1
        self.run = Run(
            [np.column_stack([data, last])],
            [self.expected.size // design.output.packing.lanes],
            patience=2 * max(design.latency, design.interval) + 2000,
            drain=design.latency // 16 + 500,
        )
        if stall_seed is not None:
            self.run = replace(
                self.run,
                stalls=stalls_for(design.latency, design.input.beats, design.output.beats),
                seed=stall_seed,
                reset_at=3 + random.Random(stall_seed).randint(design.latency // 4, design.latency),
            )

    def received(self, outcome: Outcome) -> Ints:
        return unpack(outcome.outputs[0].beats, self.design.output.packing).reshape(self.expected.shape)

    def failure(self, outcome: Outcome) -> tuple[str, int] | None:
        """What went wrong at the ports, and in which cycle."""
        port, seen = self.design.output, outcome.outputs[0]
        got = unpack(seen.beats, port.packing)
        if wrong := _first_difference(got, self.expected):
            position, text = wrong
            if not seen.broken_at:
                return f"the output differs: {text}", int(seen.cycles[position // port.packing.lanes])
        if outcome.fault:
            hung_at = outcome.cycles - (outcome.run.patience if seen.count <= outcome.run.expected[0] else 0)
            return outcome.fault, seen.broken_at or max(hung_at, 0)
        period = port.beats // self.design.graph.output.shape[0] if self.design.endless else port.beats
        last = (np.arange(seen.count) + 1) % max(period, 1) == 0
        for beat in np.flatnonzero(seen.beats[:, -1] != last):
            return f"m_axis_tlast is {seen.beats[beat, -1]} on output beat {beat:,}", int(seen.cycles[beat])
        return None

    def first_wrong_layer(self, outcome: Outcome) -> str | None:
        for index, codes in enumerate(self.codes):
            tensors = golden.trace(self.design.graph, codes[None])
            for stream, seen in zip(self.design.streams, outcome.probes, strict=True):
                wanted = tensors[stream.tensor]
                beats = wanted.size // stream.packing.lanes
                got = unpack(seen.beats[index * beats : (index + 1) * beats], stream.packing)
                if wrong := _first_difference(got, wanted, first_input=index):
                    return f"layer '{stream.layer}' is the first that differs: {wrong[1]}"
        return None


def _first_difference(got: Ints, wanted: Ints, first_input: int = 0) -> tuple[int, str] | None:
    """The position and description of the first wrong value, among as many as there are of both."""
    count = min(len(got), wanted.size)
    for position in np.flatnonzero(got[:count] != wanted.ravel()[:count]):
        batch, *element = map(int, np.unravel_index(position, wanted.shape))
        return int(position), (
            f"element {element} for input {first_input + batch} is code {got[position]} in the hardware, "
            f"and {wanted.flat[position]} in the golden model"
        )
    return None


def _bench(design: Design, verilog: str, probes: bool) -> Bench:
    def axis(prefix: str, port: Port) -> Stream:
        wires = (f"{prefix}_t{wire}" for wire in ("valid", "ready", "data", "last"))
        return Stream(prefix, port.packing.width + 1, *wires)

    inner = [
        Stream(s.layer, s.packing.width, f"{s.signal}_valid", f"{s.signal}_ready", f"{s.signal}_data")
        for s in (design.streams if probes else ())
    ]
    ports = [axis("s_axis", design.input)], [axis("m_axis", design.output)]
    return Bench([*cell_models(verilog), verilog], design.module, *ports, inner)
