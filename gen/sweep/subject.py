"""The model under study, and the data that calibrates and scores its narrowings."""

import math
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...model.arrays import load_array
from ...model.audio.features import Floats
from ...model.audio.files import read_audio
from ...model.audio.synthetic import SOUNDS, example_clip
from ...model.cache import digest
from ...model.detection.dataset import Recording, listed, read_data
from ...model.detection.detector import Settings
from ...model.detection.listener import Detector, load_detector
from ...model.errors import SedgenError
from ...model.outputs import file_hash
from ...model.quantization import Calibration, calibrate
from ...model.readers import read_model, read_source
from ..detection.api import find_recordings
from ..load import detector_folder

Array = NDArray[Any]
Data = Path | str | Array

# Beyond this, inputs are taken at even steps through the data.
MAX_VALUES = 1 << 21
RANDOM_VALUES = 1 << 16


@dataclass(frozen=True)
class Subject:
    """All that a worker needs. It holds the model file itself, but only the paths of `recordings`.

    Subjects with the same content have the same `key`, and are equal.
    """

    key: str
    model: bytes = field(compare=False, repr=False)
    input_type: str | None = field(compare=False)
    settings: Settings | None = field(compare=False)
    inputs: Array = field(compare=False, repr=False)
    labels: Array | None = field(compare=False, repr=False)
    recordings: list[Recording] = field(compare=False, repr=False)

    def calibrate(self, count: int | None = None) -> Calibration:
        with tempfile.TemporaryDirectory(prefix="sedgen-sweep-") as scratch:
            path = Path(scratch) / "model"
            path.write_bytes(self.model)
            return calibrate(path, self.inputs[:count], self.input_type)


def read_subject(
    model: Path,
    input_type: str | None,
    data: Sequence[Data],
    labels: Sequence[Data],
    folds: Sequence[str | int],
) -> tuple[Subject, str]:
    """The subject, and a phrase that says what its data is."""
    detector = load_detector(folder) if (folder := detector_folder(model)) else None
    if detector:
        model, input_type = detector.folder / detector.settings.model, detector.settings.input_type or None
    source = read_source(model, input_type)
    arrays = [_is_array(item) for item in (*data, *labels)]
    if not all(arrays) and not detector:
        raise SedgenError(
            "only a detector has a front end for audio; give this model's data and labels as .npy"
        )

    answers, recordings = None, []
    if labels and not any(map(_is_array, labels)):
        recordings = read_data(map(str, labels), folds)
    elif folds:
        raise SedgenError("folds choose among labelled recordings, and none were given")
    if data and all(map(_is_array, data)):
        inputs, answers, total = _arrays(source.encoding.shape, data, [] if recordings else labels)
        source.encoding.arrange(inputs)
        names = listed(["an array" if isinstance(item, np.ndarray) else item for item in data], 3)
        origin = f"{len(inputs):,} of the {total:,}" if len(inputs) < total else f"the {total:,}"
        origin += f" inputs of {names}"
    elif any(arrays):
        raise SedgenError(
            "labels in a .npy file need data in .npy files, and arrays and audio cannot be mixed"
        )
    elif detector and (data or recordings):
        files = list(find_recordings(map(str, data)).values()) if data else [r.path for r in recordings]
        inputs = _audio_inputs(detector, files)
        origin = f"{len(inputs):,} inputs from the {len(files):,} recordings of {listed(data or labels, 3)}"
    elif detector:
        inputs = np.concatenate([detector.model_inputs(clip) for clip in _synthetic_clips(detector)])
        origin = "synthesised sounds, since no data was given"
    else:
        inputs, origin = _random_inputs(model, input_type), "random values, since no data was given"

    settings, content = detector.settings if detector else None, model.read_bytes()
    parts: list[str | bytes] = [content, repr((input_type, settings))]
    for array in (inputs, answers):
        parts += [] if array is None else [repr((array.dtype, array.shape)), array.tobytes()]
    parts += [repr((file_hash(r.path), sorted(r.tags), r.events)) for r in recordings]
    absolute = [replace(r, path=r.path.absolute()) for r in recordings]
    return Subject(digest(parts), content, input_type, settings, inputs, answers, absolute), origin


def _is_array(item: Data) -> bool:
    return isinstance(item, np.ndarray) or Path(item).suffix.lower() in (".npy", ".npz")


def _spread(total: int, most: int) -> NDArray[np.int64]:
    return np.linspace(0, total, min(total, max(most, 1)), endpoint=False).astype(np.int64)


def _arrays(
    shape: tuple[int, ...], data: Sequence[Data], labels: Sequence[Data]
) -> tuple[Array, Array | None, int]:
    def load(item: Data) -> Array:
        return item if isinstance(item, np.ndarray) else load_array(Path(item))

    batches = [batch[None] if batch.shape == shape else np.atleast_1d(batch) for batch in map(load, data)]
    answers = [np.atleast_1d(load(item)) for item in labels]
    sizes = [len(batch) for batch in batches]
    if answers and [len(answer) for answer in answers] != sizes:
        raise SedgenError(f"there are {listed(sizes)} inputs, but {listed([len(a) for a in answers])} labels")
    chosen = [_spread(size, MAX_VALUES // math.prod(shape) * size // max(sum(sizes), 1)) for size in sizes]

    def gather(arrays: list[Array]) -> Array:
        if len(shapes := {array.shape[1:] for array in arrays}) > 1:
            raise SedgenError(f"the arrays have different shapes: {listed(sorted(shapes))}")
        return np.concatenate([array[rows] for array, rows in zip(arrays, chosen, strict=True)])

    return gather(batches), gather(answers) if answers else None, sum(sizes)


def _audio_inputs(detector: Detector, files: list[Path]) -> Array:
    most, rate = MAX_VALUES // detector.graph.input.size, detector.settings.front_end.sample_rate
    chosen = _spread(len(files), most)
    batches = (detector.model_inputs(read_audio(files[index], rate)) for index in chosen)
    return np.concatenate([batch[_spread(len(batch), most // len(chosen))] for batch in batches])


def _synthetic_clips(detector: Detector) -> list[Floats]:
    rate, rng = detector.settings.front_end.sample_rate, np.random.default_rng(0)
    clips = [example_clip(rate, 8)]
    for make in SOUNDS.values():
        clip = 10 ** rng.uniform(-3, -2) * rng.standard_normal(8 * rate)
        sound = make(rng, rate)[: 6 * rate]
        clip[rate : rate + len(sound)] += 10 ** rng.uniform(-1.7, -0.9) * sound
        clips.append(clip.astype(np.float32))
    return clips


def _random_inputs(model: Path, input_type: str | None) -> Array:
    """Values over the whole range of the input's type."""
    try:
        graph = read_model(model, input_type)
    except SedgenError as error:
        raise SedgenError(
            f"{error}\nA float model can be swept too, given --data to calibrate it on."
        ) from None
    tensor = graph.input
    low, high = tensor.real(np.array([[tensor.low], [tensor.high]]))
    shape = (max(RANDOM_VALUES // tensor.size, 4), *graph.encoding.shape)
    return np.random.default_rng(0).uniform(low.min(), high.max(), shape)
