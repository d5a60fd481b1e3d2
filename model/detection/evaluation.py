"""How well a detector does on labelled recordings."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import cycle
from operator import add
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..audio.features import Floats
from ..audio.files import read_audio, stream_audio
from ..audio.rooms import reverberate_chunks
from ..errors import SedgenError
from ..tensor import Reals
from .dataset import Recording, listed
from .events import Event, label_key
from .listener import Detector, probability, softmax, vote
from .metrics import Roc, Roll, Scores, event_roll, event_scores, roc, roll_scores


@dataclass(frozen=True)
class Playback:
    """A recording as the detector is given it: at another level, and in a room with this impulse response."""

    path: Path
    gain_db: float = 0.0
    room: Path | None = None

    def chunks(self, rate: int) -> Iterator[Floats]:
        chunks = stream_audio(self.path, rate)
        if self.room:
            if not (response := read_audio(self.room, rate)).any():
                raise SedgenError(f"{self.room} is silent, so it is no impulse response")
            chunks = reverberate_chunks(chunks, response)
        return (chunk * 10 ** (self.gain_db / 20) for chunk in chunks)


@dataclass(frozen=True)
class Mistake:
    """`certainty` is how sure the detector was of its wrong answer, from 0 to 1."""

    audio: Playback
    kind: str
    event: Event
    certainty: float
    reference: tuple[Event, ...]


@dataclass(frozen=True)
class EventEvaluation:
    """Recordings with times are scored in `segments` and `events`, and those with clip labels in `clips`.

    A false alarm is a detected event that touches no true event of its class.
    """

    recordings: int
    seconds: float
    segment_seconds: float
    segments: Scores | None
    events: Scores | None
    clips: Scores | None
    rocs: dict[str, Roc]
    false_alarms: int
    mistakes: list[Mistake]

    @property
    def false_alarms_an_hour(self) -> float:
        return 3600 * self.false_alarms / self.seconds if self.seconds else math.nan


@dataclass(frozen=True)
class ClassEvaluation:
    """`confusion` counts clips by true class and by the vote of their blocks."""

    recordings: int
    seconds: float
    labels: tuple[str, ...]
    confusion: NDArray[np.int64]
    block_accuracy: float
    rocs: dict[str, Roc]
    mistakes: list[Mistake]

    @property
    def accuracy(self) -> float:
        return float(np.trace(self.confusion) / self.confusion.sum())


@dataclass(frozen=True)
class _Hearing:
    recording: Recording
    audio: Playback
    seconds: float
    scores: Reals
    events: list[Event]


def evaluate(
    detector: Detector,
    recordings: list[Recording],
    *,
    segment_seconds: float = 1.0,
    collar: float = 0.2,
    gain_db: float = 0.0,
    rooms: Sequence[Path] = (),
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> EventEvaluation | ClassEvaluation:
    """Labels that the detector does not have count as background. Recordings take `rooms` in turn."""
    if not (0.001 <= segment_seconds < 1e6 and 0 <= collar < 1e6 and abs(gain_db) <= 120):
        raise SedgenError(
            "the segment must be 1 ms or more, the collar not negative, and the gain within ±120 dB"
        )
    names = {label_key(name): name for name in detector.settings.names}
    found = {tag for recording in recordings for tag in recording.tags}
    if found and not found & names.keys():
        raise SedgenError(
            f"the detector's labels ({listed(detector.settings.names)}) are not among the data's "
            f"({listed(sorted(found))}); to count false alarms alone, list the files without labels"
        )
    if detector.settings.task == "classes" and (
        odd := [r.path for r in recordings if len(r.tags & names.keys()) != 1]
    ):
        raise SedgenError(f"each clip needs exactly one of the classifier's labels, unlike {listed(odd)}")
    played = [(r, Playback(r.path, gain_db, room)) for r, room in zip(recordings, cycle(rooms or [None]))]
    hearings = _hear(detector, played, progress)
    if detector.settings.task == "classes":
        return _score_classes(detector, names, hearings)
    return _score_events(detector, names, hearings, segment_seconds, collar)


def _hear(
    detector: Detector, played: list[tuple[Recording, Playback]], progress: Callable[[int, int], None]
) -> Iterator[_Hearing]:
    rate, problems = detector.settings.front_end.sample_rate, []

    def chunks(audio: Playback, lengths: list[int]) -> Iterator[Floats]:
        for chunk in audio.chunks(rate):
            lengths.append(len(chunk))
            yield chunk

    for done, (recording, audio) in enumerate(played, 1):
        lengths: list[int] = []
        try:
            parts = [(heard.scores, heard.events) for heard in detector.listen(chunks(audio, lengths))]
            recording.check_length(sum(lengths) / rate)
        except SedgenError as error:
            problems.append(str(error))
            continue
        scores = np.concatenate([scores for scores, _ in parts])[detector.settings.delay :]
        yield _Hearing(
            recording, audio, sum(lengths) / rate, scores, sorted(e for _, events in parts for e in events)
        )
        progress(done, len(played))
    if problems:
        raise SedgenError(listed(list(dict.fromkeys(problems)), separator="\n"))


def _score_events(
    detector: Detector,
    names: dict[str, str],
    hearings: Iterable[_Hearing],
    segment_seconds: float,
    collar: float,
) -> EventEvaluation:
    labels = detector.settings.names
    segments: list[Scores] = []
    clips: list[Scores] = []
    mistakes: list[Mistake] = []
    events, lengths = [], []
    ranked: dict[bool, list[tuple[Roll, Reals]]] = {True: [], False: []}
    for hearing in hearings:
        recording, timed = hearing.recording, hearing.recording.events is not None
        given = (
            recording.events if timed else [Event(0, hearing.seconds, tag) for tag in sorted(recording.tags)]
        )
        truth = [event._replace(label=names[event.label]) for event in given or () if event.label in names]
        step = segment_seconds if timed else hearing.seconds + 1
        count = max(1, math.ceil(hearing.seconds / step))
        roll = event_roll(truth, labels, count, step)
        scores = roll_scores(roll, event_roll(hearing.events, labels, count, step), labels)
        (segments if timed else clips).append(scores)
        if timed:
            events.append(event_scores(truth, hearing.events, labels, collar))
        peaks = np.full(roll.shape, -np.inf)
        middles = (np.arange(len(hearing.scores)) + 0.5) * detector.row_seconds
        np.maximum.at(peaks, np.minimum(middles // step, count - 1).astype(int), hearing.scores)
        ranked[timed].append((roll, peaks))
        mistakes += _event_mistakes(detector, hearing, tuple(truth))
        lengths.append(hearing.seconds)
    rolls, peaks = map(np.concatenate, zip(*(ranked[True] or ranked[False]), strict=True))
    totals = [reduce(add, parts) if parts else None for parts in (segments, events, clips)]
    return EventEvaluation(
        len(lengths),
        sum(lengths),
        segment_seconds,
        totals[0],
        totals[1],
        totals[2],
        _rocs(labels, rolls, peaks),
        sum(mistake.kind == "false alarm" for mistake in mistakes),
        sorted(mistakes, key=lambda mistake: -mistake.certainty),
    )


def _event_mistakes(detector: Detector, hearing: _Hearing, truth: tuple[Event, ...]) -> Iterator[Mistake]:
    for event in _untouched(hearing.events, truth):
        yield Mistake(hearing.audio, "false alarm", event, event.peak, truth)
    for event in _untouched(truth, hearing.events):
        rows = slice(int(event.onset / detector.row_seconds), math.ceil(event.offset / detector.row_seconds))
        peak = probability(hearing.scores[rows, detector.settings.names.index(event.label)].max(initial=-99))
        yield Mistake(hearing.audio, "miss", event._replace(peak=peak), 1 - peak, truth)


def _untouched(events: Iterable[Event], others: Iterable[Event]) -> Iterator[Event]:
    """The events that overlap none of the others with their label."""
    events, others = list(events), sorted(others)
    for label in sorted({event.label for event in events}):
        onsets = np.array([other.onset for other in others if other.label == label])
        reach = np.maximum.accumulate([-np.inf, *(other.offset for other in others if other.label == label)])
        yield from (e for e in events if e.label == label and reach[onsets.searchsorted(e.offset)] <= e.onset)


def _score_classes(
    detector: Detector, names: dict[str, str], hearings: Iterable[_Hearing]
) -> ClassEvaluation:
    labels = detector.settings.names
    confusion = np.zeros((len(labels), len(labels)), np.int64)
    truths, chances, blocks, mistakes, seconds = [], [], [], [], 0.0
    for hearing in hearings:
        (tag,) = hearing.recording.tags & names.keys()
        true, said = labels.index(names[tag]), vote(hearing.scores)
        confusion[true, said] += 1
        truths.append(true)
        chances.append(softmax(hearing.scores).mean(axis=0))
        blocks.append(hearing.scores.argmax(axis=1) == true)
        seconds += hearing.seconds
        if said != true:
            event = Event(0, hearing.seconds, labels[said], float(chances[-1][said]))
            kind, reference = f"{labels[true]} taken for", (event._replace(label=labels[true]),)
            mistakes.append(Mistake(hearing.audio, kind, event, event.peak, reference))
    return ClassEvaluation(
        len(truths),
        seconds,
        labels,
        confusion,
        float(np.concatenate(blocks).mean()),
        _rocs(labels, np.eye(len(labels), dtype=bool)[truths], np.array(chances)),
        sorted(mistakes, key=lambda mistake: -mistake.certainty),
    )


def _rocs(labels: tuple[str, ...], truth: Roll, scores: Reals) -> dict[str, Roc]:
    return {label: curve for n, label in enumerate(labels) if (curve := roc(truth[:, n], scores[:, n]))}
