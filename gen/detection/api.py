"""Detecting and evaluating by path."""

from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

from ...model.audio.files import files_under, is_audio, open_audio, stream_audio
from ...model.detection import evaluation
from ...model.detection.dataset import listed, read_data
from ...model.detection.evaluation import ClassEvaluation, EventEvaluation
from ...model.detection.events import Event, label_key
from ...model.detection.listener import load_detector
from ...model.errors import SedgenError
from ...model.outputs import new_file


def find_recordings(paths: Iterable[str | Path]) -> dict[str, Path]:
    """The audio in files and folders, by the names that an event list gives it.

    A name is the file's own, or its path within the folder, or its whole path where two would be alike.
    Every file is opened, so that a bad one is named before hours of work and not after.
    """
    named: dict[Path, str] = {}
    for path in map(Path, paths):
        if not path.is_dir():
            named[path] = path.name
        elif files := list(filter(is_audio, files_under(path))):
            named |= {file: file.relative_to(path).as_posix() for file in files}
        else:
            raise SedgenError(f"{path} holds no audio files")
    problems = []
    for path in named:
        try:
            with open_audio(path):
                pass
        except SedgenError as error:
            problems.append(str(error))
    if problems:
        raise SedgenError(listed(problems, separator="\n"))
    uses = Counter(named.values())
    return {name if uses[name] == 1 else path.as_posix(): path for path, name in named.items()}


def detect(
    *audio: str | Path, detector: str | Path | None = None, integer_front_end: bool = False
) -> dict[str, list[Event]]:
    """The events in each recording of these files and folders."""
    loaded = load_detector(detector, integer_front_end=integer_front_end)
    rate = loaded.settings.front_end.sample_rate
    return {
        name: sorted(loaded.events(stream_audio(path, rate))) for name, path in find_recordings(audio).items()
    }


def evaluate(
    detector: str | Path | None,
    data: Iterable[str | Path],
    *,
    folds: Iterable[str | int] = (),
    ignore: Iterable[str] = (),
    report: str | Path | None = None,
    segment_seconds: float = 1.0,
    collar: float = 0.2,
    gain_db: float = 0.0,
    rooms: Iterable[str | Path] = (),
    integer_front_end: bool = False,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> EventEvaluation | ClassEvaluation:
    """Score a detector on labelled recordings, and write the HTML page `report` if one is named."""
    data = list(data)
    loaded = load_detector(detector, integer_front_end=integer_front_end)
    ignored = set(map(label_key, ignore))
    if not (recordings := [r for r in read_data(data, folds) if not r.tags & ignored]):
        raise SedgenError("every recording has one of the labels to ignore")
    responses = list(find_recordings(rooms).values())

    def scored() -> EventEvaluation | ClassEvaluation:
        return evaluation.evaluate(
            loaded,
            recordings,
            segment_seconds=segment_seconds,
            collar=collar,
            gain_db=gain_db,
            rooms=responses,
            progress=progress,
        )

    if report is None:
        return scored()
    from .report import report_page

    conditions = f", with a gain of {gain_db:g} dB" if gain_db else ""
    conditions += f", in the rooms of {listed([path.name for path in responses])}" if responses else ""
    with new_file(Path(report)) as scratch:
        result = scored()
        scratch.write_text(report_page(loaded, result, listed(data), conditions), "utf-8", "replace")
    return result
