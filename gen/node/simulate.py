"""`sedgen sim` on a node's folder: audio into the microphone's pins, and the UART held to the twin."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import numpy as np

from ...model.audio.features import Floats
from ...model.audio.files import stream_audio
from ...model.audio.synthetic import example_clip
from ...model.detection.events import Event, EventWriter
from ...model.errors import SedgenError
from ...model.frontend.features import to_pcm
from ...model.frontend.filters import SAMPLE_RATE
from ...model.frontend.microphone import PDM_DELAY, PDM_RATE
from ...model.frontend.node import NodeTwin
from ...model.frontend.protocol import Alarm, Level, Message, Reader
from ...model.outputs import add_to_folder, new_file
from ...model.tensor import Ints
from ...rtl.frontend.microphone import CLOCK_HZ, SAMPLE_CYCLES
from ...rtl.frontend.reporter import BYTE_CYCLES
from ...sim.bench import SimulationError
from ...sim.node.modulator import SigmaDelta
from ...sim.node.pins import PinRun, run_pins
from ...sim.simulator import Waves
from ..detection.api import find_recordings
from ..terminal import print_table, progress
from .describe import BUFFERS, describe
from .folder import StoredNode, read_node

LONGEST_SECONDS = 600  # about an hour of simulation
WAVES_FILE = "waves.vcd"
_EXAMPLE_SECONDS = 4
_CHUNK = 1000
_LONGEST_TAIL = 3 * SAMPLE_RATE
_PDM_LEAD_CYCLES = PDM_DELAY * CLOCK_HZ // PDM_RATE


@dataclass(frozen=True)
class NodeSimulation:
    """One recording's run, in which every byte equalled the twin's.

    `delays` are the seconds from the last sample that a decision needed to each change of the alarm.
    """

    seconds: float
    pins: PinRun
    messages: list[Message]
    delays: list[float]

    @property
    def events(self) -> list[Event]:
        """As `detect` gives them: cut to the recording, even if the alarm is still on at its end."""
        events = [message for message in self.messages if isinstance(message, Event)]
        ended = {(event.onset, event.label) for event in events}
        alarms = [message for message in self.messages if isinstance(message, Alarm) and message not in ended]
        events += [Event(alarm.onset, self.seconds, alarm.label) for alarm in alarms]
        cut = (event._replace(offset=min(event.offset, self.seconds)) for event in events)
        return sorted(event for event in cut if event.offset > event.onset)


def simulate_node(
    folder: Path | str, audio: Path | str | Floats, *, waves: Waves | None = None
) -> NodeSimulation:
    """Play a recording, or 16 kHz samples, into a node from power-up. Raises unless it follows the twin."""
    node = read_node(Path(folder))
    samples = audio if isinstance(audio, np.ndarray) else _read(Path(audio))
    player = _Player(node)
    pins = run_pins(node.verilog, node.spec.microphone, player.play(samples), waves)
    delays = check_pins(node, pins, player.twin, player.due)
    seconds = len(samples) / SAMPLE_RATE
    messages = Reader().push(pins.uart)
    # The silence after the recording has levels too.
    kept = [message for message in messages if not isinstance(message, Level) or message.start + 1 <= seconds]
    return NodeSimulation(seconds, pins, kept, delays)


def check_pins(node: StoredNode, pins: PinRun, twin: NodeTwin, due: int) -> list[float]:
    """The alarm's delays, once the pins are found to follow the twin for at least `due` bytes."""
    if pins.overrun:
        raise SimulationError("the node dropped a sample")
    expected = bytes(twin.uart[: max(len(pins.uart), due)])
    if pins.uart != expected:
        lines = enumerate(
            zip_longest(pins.uart.splitlines(True), expected.splitlines(True), fillvalue=b""), start=1
        )
        number, (got, wanted) = next((n, pair) for n, pair in lines if pair[0] != pair[1])
        raise SimulationError(f"line {number} on the UART is {got!r}, and the twin's is {wanted!r}")
    # Either microphone's lead-in puts the recording's sample 0 at the first sample that the node keeps.
    first = node.spec.settle * SAMPLE_CYCLES + (_PDM_LEAD_CYCLES if node.spec.microphone == "pdm" else 0)
    needed = [first + (node.spec.samples_needed(frame) - 1) * SAMPLE_CYCLES for frame in twin.alarm_frames]
    delays = [seen - cycle for seen, cycle in zip(pins.alarm_cycles, needed, strict=False)]
    changes_due = sum(cycle + node.budget.delay < pins.cycles for cycle in needed)
    if not changes_due <= len(pins.alarm_cycles) <= len(needed):
        raise SimulationError(
            f"the alarm changed {len(pins.alarm_cycles)} times, and the twin's {changes_due}"
        )
    if late := [delay for delay in delays if not 0 < delay <= node.budget.delay]:
        raise SimulationError(f"the alarm took {late[0]:,} cycles, and its bound is {node.budget.delay:,}")
    for name, (bound, _) in node.budget.buffers.items():
        if pins.peaks[name] > bound:
            raise SimulationError(
                f"the buffer of {BUFFERS[name]} held {pins.peaks[name]}, and its bound is {bound}"
            )
    return [delay / CLOCK_HZ for delay in delays]


class _Player:
    """Gives the microphone's output, and feeds the twin with the same."""

    def __init__(self, node: StoredNode) -> None:
        self.twin = NodeTwin(node.spec)
        self.due = 0
        self._node = node
        self._modulator = SigmaDelta() if node.spec.microphone == "pdm" else None

    def play(self, samples: Floats) -> Iterator[Ints]:
        spec, budget = self._node.spec, self._node.budget
        if self._modulator:
            yield self._heard(np.arange(PDM_DELAY) % 2)
        yield from self._sound(np.zeros(spec.settle, np.float32))
        yield from self._sound(samples)
        # Silence follows until the recording is answered for and the alarm is off, then until that is sent.
        frames, tail = -(-len(samples) // spec.info.frame_samples) + spec.info.delay, 0
        while self.twin.frames < frames or (self.twin.alarm and tail < _LONGEST_TAIL):
            yield from self._sound(np.zeros(_CHUNK, np.float32))
            tail += _CHUNK * (self.twin.frames >= frames)
        self.due = len(self.twin.uart)
        cycles = budget.delay + budget.buffers["text"][0] * BYTE_CYCLES
        end = self.twin.samples + -(-cycles // SAMPLE_CYCLES)
        while self.twin.samples < end:
            yield from self._sound(np.zeros(_CHUNK // 4, np.float32))

    def _sound(self, samples: Floats) -> Iterator[Ints]:
        for start in range(0, len(samples), 4 * _CHUNK):
            chunk = samples[start : start + 4 * _CHUNK]
            yield self._heard(self._modulator.push(chunk) if self._modulator else to_pcm(chunk))

    def _heard(self, values: Ints) -> Ints:
        self.twin.push(values)
        return values


def _read(path: Path) -> Floats:
    chunks, length = [np.empty(0, np.float32)], 0
    for chunk in stream_audio(path, SAMPLE_RATE):
        chunks.append(chunk)
        if (length := length + len(chunk)) > LONGEST_SECONDS * SAMPLE_RATE:
            raise SedgenError(
                f"{path} is longer than the {LONGEST_SECONDS} s that a node is simulated for; "
                "`sedgen detect --integer-front-end` gives its decisions for any length"
            )
    return np.concatenate(chunks)


def run_command(folder: Path, inputs: Sequence[Path], output: Path | None, waves: bool) -> None:
    node = read_node(folder)
    recordings = [(name, _read(path)) for name, path in find_recordings(inputs).items()]
    if not recordings:
        print("No audio was given, so this run uses a synthesised clip.")
        recordings = [("synthesised", example_clip(SAMPLE_RATE, _EXAMPLE_SECONDS))]
    with (
        new_file(output) if output else nullcontext() as events_path,
        add_to_folder(folder) if waves else nullcontext() as waves_folder,
    ):
        # The trace covers the first frame's way through the front end.
        start = node.spec.settle * SAMPLE_CYCLES + node.budget.frame
        trace = (
            Waves(waves_folder / WAVES_FILE, range(start, start + node.budget.frame // 2))
            if waves_folder
            else None
        )
        results: list[NodeSimulation] = []
        for name, samples in recordings:
            with progress() as display:
                display.add_task(f"Simulating {name}", total=None)
                results.append(simulate_node(folder, samples, waves=None if results else trace))
            _print(name, node, results[-1])
        if events_path:
            with events_path.open("w", encoding="utf-8", newline="") as file:
                writer = EventWriter(file)
                for (name, _), result in zip(recordings, results, strict=True):
                    writer.write(name, result.events)
    for path in [output] * bool(output) + [folder / WAVES_FILE] * waves:
        print(f"Wrote {path}")


def _print(name: str, node: StoredNode, result: NodeSimulation) -> None:
    print(f"The UART's report on {name} ({result.seconds:.1f} s):")
    for message in result.messages:
        print(describe(message))
    print(
        f"Equal to the twin: all {len(result.pins.uart):,} bytes, in {result.pins.cycles:,} simulated cycles."
    )
    if result.delays:
        print(f"The alarm followed the last sample that it needed within {max(result.delays) * 1000:.1f} ms.")
    else:
        print("The alarm stayed off.")
    buffers = node.budget.buffers.items()
    rows = [[BUFFERS[key], result.pins.peaks[key], bound, depth] for key, (bound, depth) in buffers]
    print_table(["buffer", "simulated peak", "bound", "depth"], rows)
