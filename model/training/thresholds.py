"""The thresholds and smoothing with the best segment F1 on validation data."""

from dataclasses import dataclass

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
        self._segments = _segment_of_each_frame(trials, lengths, frame_seconds)
        targets = np.concatenate([t.targets[:n] for t, n in zip(trials, lengths, strict=True)])
        self._truth = _any_by_segment(targets > 0, self._segments)
        starts = np.cumsum([0] + [len(trial.logits) for trial in trials])
        self._kept = np.concatenate(
            [at + delay + np.arange(n) for at, n in zip(starts, lengths, strict=False)]
        )
        self._frames = np.arange(starts[-1])
        self._trial_start = np.repeat(starts[:-1], np.diff(starts))

    def f1(self, label: Label) -> float:
        on, off = scipy.special.logit([label.on, label.off])
        return self._f1(self._smoothed(label.smoothing), on, off)

    def best_label(self, name: str, most_smoothing: int) -> Label:
        best = (-1.0, Label(name))
        for smoothing in range(most_smoothing + 1):
            scores = self._smoothed(smoothing)
            f1 = [[self._f1(scores, on, on - gap) for gap in _HYSTERESIS_LOGITS] for on in _ON_LOGITS]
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

    def _smoothed(self, smoothing: int) -> Reals:
        lowest = round(_ON_LOGITS[0] / self._scale)
        rule = Rule(lowest, lowest, smoothing)
        scores = [Decider((rule,)).push(trial.logits[:, None])[0][:, 0] for trial in self._trials]
        return np.asarray(np.concatenate(scores) * self._scale, np.float64)

    def _f1(self, scores: Reals, on: float, off: float) -> float:
        # A frame is active when the score has reached `on` since it was last under `off`, in this trial.
        last_on = np.maximum.accumulate(np.where(scores >= on, self._frames, -1))
        last_off = np.maximum.accumulate(np.where(scores < off, self._frames, self._trial_start - 1))
        heard = _any_by_segment((last_on > last_off)[self._kept], self._segments)
        return float(2 * (heard & self._truth).sum() / max(1, heard.sum() + self._truth.sum()))


def _segment_of_each_frame(trials: list[Trial], lengths: list[int], frame_seconds: float) -> NDArray[np.intp]:
    parts, first = [], 0
    for trial, length in zip(trials, lengths, strict=True):
        seconds = (np.arange(length) + 0.5) * frame_seconds * (not trial.weak)
        parts.append(first + seconds.astype(np.intp))
        first += int(seconds.max(initial=0)) + 1
    return np.concatenate(parts)


def _any_by_segment(active: NDArray[np.bool_], segments: NDArray[np.intp]) -> NDArray[np.bool_]:
    found = np.zeros(segments[-1] + 1, bool)
    found[segments[active]] = True
    return found
