"""The thresholds and smoothing with the best segment F1 on validation data."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import scipy.ndimage
import scipy.special
from numpy.typing import NDArray

from ..audio.features import Floats
from ..detection.decision import Codes, Decider, Rule
from ..detection.detector import Label

_ON_LOGITS = np.arange(-4, 5.01, 0.25)
_HYSTERESIS_LOGITS = (0.0, 0.5, 1.0, 1.5, 2.0)


@dataclass(frozen=True)
class Trial:
    """One class on one recording. With `weak`, the class is in it somewhere, and it is a single segment."""

    logits: Codes
    targets: Floats
    weak: bool = False


def choose_label(
    name: str, trials: list[Trial], scale: float, frame_seconds: float, delay: int, most_smoothing: int
) -> tuple[Label, float]:
    """The best settings and their F1. Logits are codes of `scale`, `delay` frames behind the targets."""
    lengths = [len(trial.logits) - delay for trial in trials]
    segments = _segment_of_each_frame(trials, lengths, frame_seconds)
    truth = _any_by_segment(
        np.concatenate([t.targets[:n] for t, n in zip(trials, lengths, strict=True)]) > 0, segments
    )
    starts = np.cumsum([0] + [len(trial.logits) for trial in trials[:-1]])
    kept = np.concatenate([start + delay + np.arange(n) for start, n in zip(starts, lengths, strict=True)])
    lowest = round(_ON_LOGITS[0] / scale)
    best = (-1.0, 0.0, Label(name))
    for smoothing in range(most_smoothing + 1):
        rule = Rule(lowest, lowest, smoothing)
        scores = np.concatenate([Decider((rule,)).push(t.logits[:, None])[0][:, 0] for t in trials]) * scale
        frames = np.arange(len(scores))
        # A frame is active when the score has reached `on` since it was last under `off`, in this trial.
        trial_start = np.repeat(starts, np.diff([*starts, len(scores)]))
        f1 = np.zeros((len(_ON_LOGITS), len(_HYSTERESIS_LOGITS)))
        for (row, on), (column, gap) in product(enumerate(_ON_LOGITS), enumerate(_HYSTERESIS_LOGITS)):
            last_on = np.maximum.accumulate(np.where(scores >= on, frames, -1))
            last_off = np.maximum.accumulate(np.where(scores < on - gap, frames, trial_start - 1))
            heard = _any_by_segment((last_on > last_off)[kept], segments)
            f1[row, column] = 2 * (heard & truth).sum() / max(1, heard.sum() + truth.sum())
        # The middle of a plateau carries over to new data better than a lucky peak does.
        steady = scipy.ndimage.gaussian_filter1d(f1, 1.5, axis=0, mode="nearest")
        row, column = map(int, np.unravel_index(steady.argmax(), steady.shape))
        if steady[row, column] > best[0]:
            logits = _ON_LOGITS[row], _ON_LOGITS[row] - _HYSTERESIS_LOGITS[column]
            on, off = (round(float(scipy.special.expit(logit)), 4) for logit in logits)
            best = steady[row, column], float(f1[row, column]), Label(name, on, off, smoothing)
    return best[2], best[1]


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
