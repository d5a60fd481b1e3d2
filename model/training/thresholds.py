"""The thresholds and smoothing with the best segment F1 on validation data."""

from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import scipy.ndimage
import scipy.special
from numpy.typing import NDArray

from ..audio.features import Floats
from ..detection.decision import Codes, Decider, Rule
from ..detection.detector import Label
from ..tensor import Reals

_ON_LOGITS = np.arange(-4, 5.01, 0.25)
_HYSTERESIS_LOGITS = (0.0, 0.5, 1.0, 1.5, 2.0)


@dataclass(frozen=True)
class Trial:
    """One class on one recording. With `weak`, the class is in it somewhere, and it is a single segment."""

    logits: Codes
    targets: Floats
    weak: bool = False


class Scorer:
    """The segment F1 of any rule on some trials. Logits are codes of `scale`, `delay` frames late."""

    def __init__(self, trials: list[Trial], scale: float, frame_seconds: float, delay: int) -> None:
        self._trials, self._scale = trials, scale
        lengths = [len(trial.logits) - delay for trial in trials]
        segments = _segment_of_each_frame(trials, lengths, frame_seconds)
        self._segment_starts = np.flatnonzero(np.diff(segments, prepend=-1))
        targets = np.concatenate([t.targets[:n] for t, n in zip(trials, lengths, strict=True)])
        self._truth = np.maximum.reduceat(targets, self._segment_starts) > 0
        starts = np.cumsum([0] + [len(trial.logits) for trial in trials])
        self._kept = np.concatenate(
            [at + delay + np.arange(n) for at, n in zip(starts, lengths, strict=False)]
        )
        self._starts_trial = np.isin(np.arange(starts[-1]), starts)

    def f1(self, label: Label) -> float:
        on, off = scipy.special.logit([label.on, label.off])
        return self._f1(self._peaks(self._smoothed(label.smoothing), off) >= on)

    def best_label(self, name: str, most_smoothing: int) -> Label:
        best = (-1.0, Label(name))
        for smoothing in range(most_smoothing + 1):
            peaks = cache(partial(self._peaks, self._smoothed(smoothing)))
            f1 = [[self._f1(peaks(on - gap) >= on) for gap in _HYSTERESIS_LOGITS] for on in _ON_LOGITS]
            # The middle of a plateau carries over to new data better than a lucky peak does. The wide blur
            # only breaks ties, which is all there is to choose from when a few clean clips score perfectly.
            near, wide = (scipy.ndimage.gaussian_filter1d(f1, s, axis=0, mode="constant") for s in (1.5, 8))
            steady = near + 1e-6 * wide
            row, column = map(int, np.unravel_index(steady.argmax(), steady.shape))
            if steady[row, column] > best[0]:
                logits = _ON_LOGITS[row], _ON_LOGITS[row] - _HYSTERESIS_LOGITS[column]
                on, off = (round(float(scipy.special.expit(logit)), 4) for logit in logits)
                best = steady[row, column], Label(name, on, off, smoothing)
        return best[1]

    def _smoothed(self, smoothing: int) -> Codes:
        lowest = round(_ON_LOGITS[0] / self._scale)
        rule = Rule(lowest, lowest, smoothing)
        return np.concatenate([Decider((rule,)).push(t.logits[:, None])[0][:, 0] for t in self._trials])

    def _peaks(self, scores: Codes, off: float) -> Reals:
        """For each segment, the highest `on` at which it is heard."""
        # A frame is active when the score has reached `on` since it was last under `off`, in this trial.
        # Each such stretch is lifted above all before it, so that one running maximum serves them all.
        lift = np.cumsum((scores * self._scale < off) | self._starts_trial) * np.ptp(scores)
        highest = np.maximum.accumulate(scores + lift) - lift
        return np.asarray(np.maximum.reduceat(highest[self._kept], self._segment_starts) * self._scale)

    def _f1(self, heard: NDArray[np.bool_]) -> float:
        return float(2 * (heard & self._truth).sum() / max(1, heard.sum() + self._truth.sum()))


def _segment_of_each_frame(trials: list[Trial], lengths: list[int], frame_seconds: float) -> NDArray[np.intp]:
    parts, first = [], 0
    for trial, length in zip(trials, lengths, strict=True):
        seconds = (np.arange(length) + 0.5) * frame_seconds * (not trial.weak)
        parts.append(first + seconds.astype(np.intp))
        first += int(seconds.max(initial=0)) + 1
    return np.concatenate(parts)
