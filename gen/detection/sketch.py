"""A recording drawn as its spectrogram, the detector's scores and the events."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from scipy.special import expit

from ...model.audio.features import FeatureStream, Floats
from ...model.detection.events import Event
from ...model.detection.listener import Detector, softmax
from ...model.tensor import Reals
from ..report_page import COLOURS

_MOST_COLUMNS = 2048
_RANGE_DB = 70


class _Strip:
    """The rows from `start` to `end` seconds. Neighbours merge by their maximum, to bound the memory."""

    def __init__(self, width: int, row_seconds: float, start: float, end: float, skip: int = 0) -> None:
        self._row_seconds = row_seconds
        self._first = int(start / row_seconds)
        self._end = end / row_seconds
        self._next = -skip
        self._merged = 1
        self._columns = np.full((_MOST_COLUMNS, width), -np.inf)

    def add(self, rows: Floats | Reals) -> None:
        numbers = self._next + np.arange(len(rows))
        self._next += len(rows)
        wanted = (numbers >= self._first) & (numbers < self._end)
        places = numbers[wanted] - self._first
        while places.max(initial=0) // self._merged >= _MOST_COLUMNS:
            halved = np.maximum(self._columns[::2], self._columns[1::2])
            self._columns = np.concatenate([halved, np.full_like(halved, -np.inf)])
            self._merged *= 2
        np.maximum.at(self._columns, places // self._merged, rows[wanted])

    def result(self) -> tuple[Reals, Reals]:
        """The times of the columns' edges, and the columns."""
        columns = self._columns[np.isfinite(self._columns[:, 0])]
        return (self._first + self._merged * np.arange(len(columns) + 1.0)) * self._row_seconds, columns


class Sketch:
    """Listens as the detector does, and keeps what it takes to draw the part from `start` to `end`."""

    def __init__(self, detector: Detector, start: float = 0.0, end: float = math.inf) -> None:
        self._detector = detector
        self._front_end = replace(detector.settings.front_end, mfccs=0, offset_db=0.0, scale_db=1.0)
        self._levels = _Strip(self._front_end.bands, self._front_end.frame_seconds, start, end)
        self._scores = _Strip(len(detector.scales), detector.row_seconds, start, end, detector.settings.delay)
        self._events: list[Event] = []

    def listen(self, chunks: Iterable[Floats]) -> Iterator[Event]:
        features = FeatureStream(self._front_end)

        def watched() -> Iterator[Floats]:
            for chunk in chunks:
                self._levels.add(features.push(chunk))
                yield chunk

        squash = expit if self._detector.settings.task == "events" else softmax
        for heard in self._detector.listen(watched()):
            self._scores.add(squash(heard.scores))
            self._events += heard.events
            yield from heard.events

    def draw(self, figure: FigureBase, title: str = "", reference: Sequence[Event] = ()) -> None:
        above, below = figure.subplots(2, 1, sharex=True, height_ratios=[3, 2])
        above.set_title(title, loc="left", fontsize=10, parse_math=False)
        times, levels = self._levels.result()
        if len(levels):
            top = max(levels.max(), self._front_end.floor_db + 30)
            above.imshow(
                levels.T,
                origin="lower",
                aspect="auto",
                cmap="magma",
                extent=(times[0], times[-1], -0.5, levels.shape[1] - 0.5),
                vmin=max(top - _RANGE_DB, self._front_end.floor_db),
                vmax=top,
            )
        centres = self._front_end.band_edges_hz[1:-1]
        ticks = [hz for hz in (250, 1000, 2000, 4000, 16000) if centres[0] < hz < centres[-1]]
        above.set_yticks(np.interp(ticks, centres, range(len(centres))), [f"{hz / 1000:g}" for hz in ticks])
        above.set_ylabel("kHz")
        self._draw_scores(below, reference)
        below.set(xlabel="seconds", ylabel="score", xlim=(times[0], max(times[-1], times[0] + 0.1)))

    def _draw_scores(self, axes: Axes, reference: Sequence[Event]) -> None:
        settings = self._detector.settings
        times, scores = self._scores.result()
        if settings.task == "classes" and self._events:
            times = times + self._events[0].onset  # after the silence that was trimmed
        shown = np.argsort(-scores.max(axis=0, initial=0), kind="stable")[: len(COLOURS)]
        handles, names = [], []
        for n, colour in zip(sorted(shown), COLOURS, strict=False):
            label = settings.labels[n]
            handles.append(axes.stairs(scores[:, n], times, baseline=None, color=colour, linewidth=1.3))
            names.append(label.name)
            if settings.task == "events":
                axes.axhline(label.on, color=colour, linestyle=":", linewidth=1)
            for events, rows, alpha in ((self._events, (0, 1), 0.2), (reference, (1.06, 0.1), 1.0)):
                spans = [
                    (event.onset, event.offset - event.onset) for event in events if event.label == label.name
                ]
                axes.broken_barh(spans, rows, color=colour, alpha=alpha, linewidth=0.5)
        axes.set(ylim=(-0.03, 1.2 if reference else 1.03), yticks=[0, 0.5, 1])
        legend = axes.legend(
            handles, names, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=8
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
