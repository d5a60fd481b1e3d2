"""`sedgen sim`: arrays or recordings through a design's Verilog."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..model.arrays import load_array
from ..model.audio.features import Floats
from ..model.audio.files import read_audio
from ..model.audio.synthetic import example_clip
from ..model.detection.detector import read_settings
from ..model.detection.events import Event
from ..model.detection.listener import Detector
from ..model.errors import SedgenError
from ..model.outputs import add_to_folder
from ..model.tensor import Ints, Reals
from ..sim.bench import SimulationError
from ..sim.core import WAVE_CYCLES, CoreResult, run_core
from ..sim.design import Design, read_design

WAVES_FILE = "waves.vcd"
Input = Path | str | NDArray[Any]


@dataclass(frozen=True)
class Recording:
    """The events that the hardware's outputs give for one audio file."""

    name: str
    seconds: float
    events: list[Event]


@dataclass(frozen=True)
class Simulation:
    """`outputs` are the hardware's, as real values. `made_up` says what stood in for missing inputs."""

    design: Design
    outputs: Reals
    core: CoreResult
    recordings: list[Recording]
    made_up: str | None


def simulate(
    folder: Path | str,
    inputs: Input | Sequence[Input] = (),
    *,
    stalls: bool = False,
    seed: int = 0,
    waves: bool = False,
    wave_cycles: int = WAVE_CYCLES,
) -> Simulation:
    """Stream arrays, .npy files or recordings through a design, back to back.

    It raises `SimulationError` unless every output equals the golden model's. With no inputs, a
    detector hears a synthesised clip, and any other model gets random codes.
    """
    design = read_design(folder)
    graph = design.graph
    inputs = [inputs] if isinstance(inputs, Path | str | np.ndarray) else inputs
    batches = [_read(design, source) for source in inputs] or [_make_up(design, seed)]
    codes = np.concatenate([batch.codes for batch in batches])

    def run(trace: Path | None) -> CoreResult:
        return run_core(design, codes, stalls=stalls, seed=seed, waves=trace, wave_cycles=wave_cycles)

    if waves:
        with add_to_folder(design.folder) as results:
            try:
                core: CoreResult | SimulationError = run(results / WAVES_FILE)
            except SimulationError as error:  # the trace is wanted most when a run fails
                core = error
        if isinstance(core, SimulationError):
            raise SimulationError(f"{core}\nThe cycles before it are in {design.folder / WAVES_FILE}")
    else:
        core = run(None)

    recordings = []
    parts = np.split(core.codes, np.cumsum([len(batch.codes) for batch in batches]))
    for batch, part in zip(batches, parts, strict=False):
        if batch.samples is not None:
            detector = _detector(design, batch.name)
            seconds = len(batch.samples) / detector.settings.front_end.sample_rate
            recordings.append(
                Recording(batch.name, seconds, detector.events_from_blocks(part, batch.samples))
            )
    decoding = (
        replace(graph.decoding, shape=core.codes.shape[1:], axes=None) if design.endless else graph.decoding
    )
    outputs = decoding.decode(core.codes, graph.output)
    return Simulation(design, outputs, core, recordings, None if len(inputs) else batches[0].name)


@dataclass(frozen=True)
class _Batch:
    name: str
    codes: Ints
    samples: Floats | None = None


def _read(design: Design, source: Input) -> _Batch:
    graph = design.graph
    if isinstance(source, np.ndarray):
        return _Batch("array", graph.encoding.encode(source, graph.input))
    path = Path(source)
    if not path.is_file():
        raise SedgenError(f"{path} is not a file")
    if path.suffix.lower() not in (".npy", ".npz"):
        detector = _detector(design, str(path))
        return _heard(detector, str(path), read_audio(path, detector.settings.front_end.sample_rate))
    values = load_array(path)
    try:
        return _Batch(str(path), graph.encoding.encode(values, graph.input))
    except SedgenError as error:
        raise SedgenError(f"{path}: {error}") from None


def _make_up(design: Design, seed: int) -> _Batch:
    if design.detector_folder and not design.endless:
        detector = _detector(design, "")
        return _heard(detector, "a synthesised clip", example_clip(detector.settings.front_end.sample_rate))
    tensor = design.graph.input
    codes = np.random.default_rng(seed).integers(tensor.low, tensor.high + 1, (2, *tensor.shape))
    return _Batch("random values", codes)


def _heard(detector: Detector, name: str, samples: Floats) -> _Batch:
    graph = detector.graph
    return _Batch(name, graph.encoding.encode(detector.model_inputs(samples), graph.input), samples)


def _detector(design: Design, name: str) -> Detector:
    if design.endless:
        raise SedgenError(f"{name} is not a .npy file; to play audio into an endless core, simulate its node")
    if not design.detector_folder:
        raise SedgenError(
            f"{name} is not a .npy file, and the design has no front end for audio; build it from a detector"
        )
    return Detector(read_settings(design.detector_folder), design.graph, design.detector_folder)
