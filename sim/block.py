"""Simulating one Amaranth stream component as a plain function of integers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
from amaranth import ClockDomain, Module, Signal, Value
from amaranth.back import verilog
from amaranth.lib import stream, wiring

from .bench import Beats, Bench, Outcome, Run, SimulationError, Stream
from .cells import cell_models
from .simulator import Waves
from .stalls import PATTERNS, Stalls

Payloads = Sequence[int] | Sequence[Sequence[int]]
"""The beats of a component's one input stream, or a list for each of several."""


@dataclass(frozen=True)
class BlockResult:
    """The payloads of each output stream, and the cycle of every transfer."""

    outputs: list[list[int]]
    output_cycles: list[list[int]]
    input_cycles: list[list[int]]

    @property
    def beats(self) -> list[int]:
        return self.outputs[0]

    @property
    def cycles(self) -> list[int]:
        return self.output_cycles[0]

    @property
    def latency(self) -> int:
        """Cycles from the first input beat to the last output beat."""
        return self.cycles[-1] - min(cycles[0] for cycles in self.input_cycles)


class BlockBench:
    """A component, compiled once for any number of runs.

    Its stream ports are taken in the order of its signature. Payloads go in as integers, negative
    or not, and come out negative only from a signed payload. A hang, a beat left over or a broken
    handshake raises `SimulationError`. `cycles` is a guess at a run's length, to compile to suit.
    """

    def __init__(self, component: wiring.Component, *, cycles: int = 0) -> None:
        self._cycles = cycles
        self._signed: list[bool] = []
        module = Module()
        module.domains.sync = domain = ClockDomain()
        module.submodules.block = component
        ports = [domain.clk, domain.rst]
        inputs: list[Stream] = []
        outputs: list[Stream] = []
        for name, is_input, port in _stream_ports(component):
            payload = Value.cast(port.payload)
            width = max(1, len(payload))
            valid, ready = Signal(name=f"{name}_valid"), Signal(name=f"{name}_ready")
            data = Signal(width, name=f"{name}_data")
            ports += [valid, ready, data]
            forward = [(port.valid, valid), (payload, data)]
            if is_input:
                drives = [*forward, (ready, port.ready)]
            else:
                drives = [*(pair[::-1] for pair in forward), (port.ready, ready)]
                self._signed.append(payload.shape().signed)
            # An always-valid or always-ready stream has a constant in place of that signal.
            module.d.comb += [target.eq(value) for target, value in drives if isinstance(target, Signal)]
            (inputs if is_input else outputs).append(Stream(name, width, valid.name, ready.name, data.name))
        text = verilog.convert(module, name="block", ports=ports, emit_src=False)
        self._bench = Bench([*cell_models(text), text], "block", inputs, outputs)

    def run(
        self,
        beats: Payloads,
        expected_count: int | Sequence[int],
        *,
        stalls: str | Stalls = "none",
        reset_at: int | None = None,
        seed: int = 0,
        patience: int = 100_000,
        waves: Path | None = None,
    ) -> BlockResult:
        """One run. `stalls` may name one of `PATTERNS`; see `Run` for the rest."""
        pattern = PATTERNS[stalls] if isinstance(stalls, str) else stalls
        run = Run(*self._traffic(beats, expected_count), pattern, seed, reset_at, patience)
        (outcome,) = self._bench.run([run], cycles=self._cycles, waves=Waves(waves) if waves else None)
        return self._result(outcome, "")

    def exercise(
        self, beats: Payloads, expected_count: int | Sequence[int], *, seed: int = 0, patience: int = 100_000
    ) -> BlockResult:
        """The result without stalls, which every stall pattern and a reset in mid-stream must repeat."""
        inputs, expected = self._traffic(beats, expected_count)
        runs = {
            f"with stalls '{name}': ": Run(inputs, expected, pattern, seed, None, patience)
            for name, pattern in PATTERNS.items()
        }
        longest = max(self._cycles, *expected, *map(len, inputs))
        for name, cycle in (("none", longest // 2 + 1), ("sink", longest + seed % 7 + 3)):
            label = f"after a reset in cycle {cycle}, with stalls '{name}': "
            runs[label] = Run(inputs, expected, PATTERNS[name], seed, cycle, patience)
        outcomes = self._bench.run(list(runs.values()), cycles=longest * 2 * len(runs))
        results = {label: self._result(outcome, label) for label, outcome in zip(runs, outcomes, strict=True)}
        smooth = next(iter(results.values()))
        for label, result in results.items():
            for port, got, wanted in zip(self._bench.outputs, result.outputs, smooth.outputs, strict=True):
                if got != wanted:
                    beat = next(index for index in range(len(got)) if got[index] != wanted[index])
                    raise SimulationError(
                        f"{label}beat {beat} of '{port.name}' is {got[beat]:#x}, "
                        f"and {wanted[beat]:#x} in an undisturbed run"
                    )
        return smooth

    def _traffic(self, beats: Payloads, expected: int | Sequence[int]) -> tuple[list[Beats], list[int]]:
        nested = len(beats) and not isinstance(beats[0], int | np.integer)
        lists = cast("Sequence[Sequence[int]]", beats if nested else [beats])
        inputs = [_pack(values, port.width) for values, port in zip(lists, self._bench.inputs, strict=True)]
        counts = expected if isinstance(expected, Sequence) else [expected] * len(self._bench.outputs)
        return inputs, [int(count) for count in counts]

    def _result(self, outcome: Outcome, label: str) -> BlockResult:
        if outcome.fault:
            raise SimulationError(label + outcome.fault)
        return BlockResult(
            [
                _unpack(seen.beats, seen.stream.width, signed)
                for seen, signed in zip(outcome.outputs, self._signed, strict=True)
            ],
            [seen.cycles.tolist() for seen in outcome.outputs],
            [seen.cycles.tolist() for seen in outcome.inputs],
        )


def run_block(
    component: wiring.Component, beats: Payloads, expected_count: int | Sequence[int], **options: Any
) -> BlockResult:
    """`BlockBench.run`, for a component that is run once."""
    return BlockBench(component).run(beats, expected_count, **options)


def _stream_ports(component: wiring.Component) -> Iterator[tuple[str, bool, Any]]:
    for name, member in component.signature.members.items():
        if not member.is_signature:
            continue
        for index in np.ndindex(member.dimensions):
            port = getattr(component, name)
            for position in index:
                port = port[position]
            if isinstance(port.signature, stream.Signature):
                is_input = port.signature.members["payload"].flow == wiring.In
                yield "_".join([name, *map(str, index)]), is_input, port


def _pack(values: Sequence[int], width: int) -> Beats:
    size, mask = -(-width // 8), (1 << width) - 1
    data = b"".join((int(value) & mask).to_bytes(size, "little") for value in values)
    return np.frombuffer(data, np.uint8).reshape(-1, size)


def _unpack(beats: Beats, width: int, signed: bool) -> list[int]:
    data, size = beats.tobytes(), beats.shape[1]
    sign = signed << (width - 1)
    return [
        (int.from_bytes(data[at : at + size], "little") ^ sign) - sign for at in range(0, len(data), size)
    ]
