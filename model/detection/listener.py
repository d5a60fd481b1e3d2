"""A detector at work: audio in, events out, on the integer model that the hardware runs."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from .. import golden
from ..audio.features import FeatureStream, Floats
from ..audio.levels import trim
from ..errors import SedgenError
from ..graph import Graph
from ..readers import read_model
from ..streaming import Stream, Timing, timings
from ..tensor import Reals
from .decision import Codes, Decider, Rule, Run
from .detector import Settings, find_detector, read_settings
from .events import Event

_FRAMES_AT_ONCE = 512


class Features(Protocol):
    def push(self, samples: Floats, /) -> Floats | Reals: ...


class Heard(NamedTuple):
    """What one chunk of audio adds: smoothed logits as (rows, classes), and finished events."""

    scores: Reals
    events: list[Event]


@dataclass(frozen=True, eq=False)
class Detector:
    settings: Settings
    graph: Graph
    folder: Path = Path()
    integer_front_end: bool = False

    def __post_init__(self) -> None:
        width, outputs = math.prod(self.graph.input.shape[1:]), self.graph.output.size
        if width != self.settings.front_end.width:
            raise SedgenError(
                f"{self.folder}: the model takes {width} values a frame, "
                f"but the front end gives {self.settings.front_end.width}"
            )
        if self.settings.task == "events":
            timings(self.graph)
            outputs //= self.graph.output.shape[0]
        if outputs != len(self.settings.labels):
            raise SedgenError(
                f"{self.folder}: the model has {outputs} outputs, for {len(self.settings.labels)} labels"
            )

    @cached_property
    def timing(self) -> Timing:
        if self.settings.task == "classes":
            return Timing(stride=self.graph.input.shape[0])
        return timings(self.graph)[-1]

    @property
    def row_seconds(self) -> float:
        """The time from one row of outputs to the next."""
        return self.timing.stride * self.settings.front_end.frame_seconds

    @property
    def lookahead_seconds(self) -> float:
        """How much audio after an instant can affect what is said of it."""
        frames = self.settings.delay * self.timing.stride + self.timing.lookahead + 1
        return frames * self.settings.front_end.frame_seconds

    @cached_property
    def scales(self) -> Reals:
        return np.broadcast_to(self.graph.output.scale, len(self.settings.labels))

    @cached_property
    def rules(self) -> tuple[Rule, ...]:
        zero = self.graph.output.zero_point
        return tuple(label.rule(s, zero) for label, s in zip(self.settings.labels, self.scales, strict=True))

    def listen(self, chunks: Iterable[Floats]) -> Iterator[Heard]:
        """Follow mono audio at the front end's rate, in chunks of any size and in bounded memory."""
        if self.settings.task == "classes":
            return self._classify(chunks)
        return self._detect(chunks)

    def events(self, chunks: Iterable[Floats]) -> Iterator[Event]:
        """Each event as soon as it has ended."""
        return (event for heard in self.listen(chunks) for event in heard.events)

    def detect(self, samples: Floats) -> list[Event]:
        return sorted(self.events([samples]))

    def model_inputs(self, samples: Floats) -> Floats:
        """A clip as a batch of the model's own inputs, which overlap by the context that it needs."""
        frames, graph = self.graph.input.shape[0], self.graph
        if self.settings.task == "classes":
            samples = samples[self._kept(samples)]
            starts = frames * np.arange(self._blocks(len(samples)))
        else:
            first, end = self._whole_rows()
            more = max(0, -(-(self._rows(len(samples)) - end) // (end - first)))
            starts = self.timing.stride * (end - first) * np.arange(1 + more)
        length = (int(starts[-1]) + frames) * self.settings.front_end.hop
        padded = np.pad(samples, (0, max(0, length - len(samples))))
        features = self._features().push(padded)
        blocks = features[starts[:, None] + np.arange(frames)].astype(np.float32)
        axes = graph.encoding.axes or tuple(range(len(graph.encoding.shape)))
        blocks = blocks.reshape(-1, *(graph.encoding.shape[axis] for axis in axes))
        return np.asarray(blocks.transpose(0, *(np.argsort(axes) + 1)))

    def events_from_blocks(self, codes: Codes, samples: Floats) -> list[Event]:
        """The events of `detect`, from the output codes that `model_inputs(samples)` gave."""
        codes = codes.reshape(len(codes), -1, len(self.settings.labels))
        if self.settings.task == "classes":
            kept = self._kept(samples)
            namer = _BlockNamer(self, kept.start)
            return namer.push(self._real(codes[:, 0])) + namer.finish(kept.stop - kept.start)
        first, end = self._whole_rows()
        rows = np.concatenate([codes[0, :end], *codes[1:, first:end]])[: self._rows(len(samples))]
        decider = Decider(self.rules)
        return sorted(self._events(decider.push(rows)[1] + decider.finish(), len(samples)))

    def _features(self) -> Features:
        if not self.integer_front_end:
            return FeatureStream(self.settings.front_end)
        from ..frontend.features import IntegerFeatureStream

        return IntegerFeatureStream(self.settings.front_end, self.graph.input, self.graph.encoding)

    def _whole_rows(self) -> tuple[int, int]:
        """The output rows of one block that see no padding."""
        stride, frames = self.timing.stride, self.graph.input.shape[0]
        first = -(-self.timing.history // stride)
        end = min((frames - 1 - self.timing.lookahead) // stride + 1, self.graph.output.shape[0])
        if end <= first:
            raise SedgenError(
                f"the model's input of {frames} frames is shorter than the context that it needs"
            )
        return first, end

    def _rows(self, samples: int) -> int:
        """The output rows that it takes to answer for all of the audio."""
        return -(-samples // (self.settings.front_end.hop * self.timing.stride)) + self.settings.delay

    def _blocks(self, samples: int) -> int:
        """A last block counts if audio fills half of it."""
        return max(1, int(samples / (self.settings.front_end.hop * self.timing.stride) + 0.5))

    def _kept(self, samples: Floats) -> slice:
        if not self.settings.trim_db:
            return slice(0, len(samples))
        return trim(samples, self.settings.front_end.sample_rate, self.settings.trim_db)

    def _real(self, codes: Codes) -> Reals:
        return np.asarray((codes - self.graph.output.zero_point) * self.scales)

    def _frames(
        self, chunks: Iterable[Floats], needed: Callable[[int], int]
    ) -> Iterator[tuple[Floats | Reals, int]]:
        """Frames and the samples so far. Silence follows the audio, up to `needed(samples)` frames."""
        features, hop = self._features(), self.settings.front_end.hop
        samples = 0
        for chunk in chunks:
            for start in range(0, len(chunk), _FRAMES_AT_ONCE * hop):
                piece = chunk[start : start + _FRAMES_AT_ONCE * hop]
                samples += len(piece)
                yield features.push(piece), samples
        yield features.push(np.zeros(max(0, needed(samples) * hop - samples), np.float32)), samples

    def _encode(self, frames: Floats | Reals) -> Codes:
        return self.graph.encoding.quantize(
            frames.reshape(len(frames), *self.graph.input.shape[1:]), self.graph.input
        )

    def _detect(self, chunks: Iterable[Floats]) -> Iterator[Heard]:
        stream, decider = Stream(self.graph), Decider(self.rules)
        classes, samples = len(self.rules), 0

        def needed(samples: int) -> int:
            return (self._rows(samples) - 1) * self.timing.stride + self.timing.lookahead + 1

        for frames, samples in self._frames(chunks, needed):
            scores, runs = decider.push(stream.push(self._encode(frames)).reshape(-1, classes))
            yield Heard(self._real(scores), self._events(runs, samples))
        yield Heard(np.empty((0, classes)), self._events(decider.finish(), samples))

    def _events(self, runs: list[Run], samples: int) -> list[Event]:
        seconds = samples / self.settings.front_end.sample_rate
        events = []
        for run in runs:
            onset, offset = (round((row - self.settings.delay) * self.row_seconds, 6) for row in run[1:3])
            peak = probability(self._real(np.array(run.peak))[run.index])
            events.append(Event(max(onset, 0.0), min(offset, seconds), self.settings.names[run.index], peak))
        return [event for event in events if event.offset > event.onset]

    def _classify(self, chunks: Iterable[Floats]) -> Iterator[Heard]:
        start = 0
        if self.settings.trim_db:  # what is near-silence depends on the whole clip
            clip = np.concatenate([np.empty(0, np.float32), *chunks])
            kept = self._kept(clip)
            start, chunks = kept.start, [clip[kept]]
        block, namer = self.graph.input.shape[0], _BlockNamer(self, start)
        held, samples = self._encode(np.empty((0, self.settings.front_end.width))), 0
        nothing = np.empty((0, len(self.scales)))
        for frames, so_far in self._frames(chunks, lambda samples: self._blocks(samples) * block):
            samples = so_far
            held = np.concatenate([held, self._encode(frames)])
            ready, held = np.split(held, [len(held) // block * block])
            logits = nothing
            if len(ready):
                outputs = golden.run(self.graph, ready.reshape(-1, *self.graph.input.shape))
                logits = self._real(outputs.reshape(len(outputs), -1))
            yield Heard(logits, namer.push(logits))
        yield Heard(nothing, namer.finish(samples))


class _BlockNamer:
    """Joins a classifier's neighbouring blocks of one class into an event."""

    def __init__(self, detector: Detector, first_sample: int) -> None:
        self._detector = detector
        self._rate = detector.settings.front_end.sample_rate
        self._start = first_sample / self._rate
        self._blocks = 0
        self._open: Event | None = None

    def push(self, logits: Reals) -> list[Event]:
        ended = []
        for chances in softmax(logits):
            onset, offset = (self._start + (self._blocks + n) * self._detector.row_seconds for n in (0, 1))
            event = Event(
                onset, offset, self._detector.settings.names[chances.argmax()], float(chances.max())
            )
            if self._open and self._open.label == event.label:
                event = event._replace(onset=self._open.onset, peak=max(event.peak, self._open.peak))
            elif self._open:
                ended.append(self._open)
            self._open = event
            self._blocks += 1
        return ended

    def finish(self, samples: int) -> list[Event]:
        return (
            [self._open._replace(offset=self._start + samples / self._rate)] if self._open and samples else []
        )


def probability(logit: float) -> float:
    return float(np.exp(-np.logaddexp(0, -logit)))


def softmax(logits: Reals) -> Reals:
    return np.asarray(np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)))


def vote(logits: Reals) -> int:
    """The class that wins most blocks. The mean probability, being under 1, only breaks ties."""
    wins = np.bincount(logits.argmax(axis=1), minlength=logits.shape[1])
    return int((wins + softmax(logits).mean(axis=0)).argmax())


def load_detector(name: str | Path | None = None, *, integer_front_end: bool = False) -> Detector:
    """A detector's folder, a shipped detector by name, or the default one.

    With `integer_front_end` it computes features as a node's gateware does.
    """
    folder = find_detector(name)
    settings = read_settings(folder)
    graph = read_model(folder / settings.model, settings.input_type or None)
    return Detector(settings, graph, folder, integer_front_end)
