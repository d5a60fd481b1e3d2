"""Scores by segment and by event, as Mesaros, Heittola and Virtanen (2016) define them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from scipy.sparse.csgraph import maximum_bipartite_matching

from .events import Event

Roll = NDArray[np.bool_]


@dataclass(frozen=True)
class Counts:
    """A substitution is a miss and a false alarm at the same time, with different labels."""

    hits: int = 0
    reference: int = 0
    estimated: int = 0
    substitutions: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    @property
    def precision(self) -> float:
        return _ratio(self.hits, self.estimated)

    @property
    def recall(self) -> float:
        return _ratio(self.hits, self.reference)

    @property
    def f1(self) -> float:
        return _ratio(2 * self.hits, self.reference + self.estimated)

    @property
    def error_rate(self) -> float:
        return _ratio(self.reference + self.estimated - 2 * self.hits - self.substitutions, self.reference)


@dataclass(frozen=True)
class Scores:
    overall: Counts
    by_class: dict[str, Counts]

    def __add__(self, other: "Scores") -> "Scores":
        by_class = {label: counts + other.by_class[label] for label, counts in self.by_class.items()}
        return Scores(self.overall + other.overall, by_class)


@dataclass(frozen=True)
class Roc:
    false_rates: NDArray[np.float64]
    true_rates: NDArray[np.float64]

    @property
    def auc(self) -> float:
        return float(np.trapezoid(self.true_rates, self.false_rates))


def event_roll(events: Iterable[Event], labels: Sequence[str], segments: int, seconds: float) -> Roll:
    """For each segment of `seconds` and each label, whether an event touches it."""
    roll = np.zeros((segments, len(labels)), bool)
    for event in events:
        roll[
            math.floor(event.onset / seconds) : math.ceil(event.offset / seconds), labels.index(event.label)
        ] = True
    return roll


def roll_scores(reference: Roll, estimated: Roll, labels: Sequence[str]) -> Scores:
    hits = reference & estimated
    swapped = np.minimum(reference.sum(axis=1), estimated.sum(axis=1)).sum() - hits.sum()
    sums = np.array([hits.sum(axis=0), reference.sum(axis=0), estimated.sum(axis=0)])
    by_class = {label: Counts(*column) for label, column in zip(labels, sums.T.tolist(), strict=True)}
    return Scores(Counts(*sums.sum(axis=1).tolist()) + Counts(substitutions=int(swapped)), by_class)


def segment_scores(
    reference: Sequence[Event], estimated: Sequence[Event], labels: Sequence[str], seconds: float = 1.0
) -> Scores:
    """One recording's counts over segments."""
    segments = math.ceil(max((event.offset for event in [*reference, *estimated]), default=0) / seconds)
    rolls = [event_roll(events, labels, segments, seconds) for events in (reference, estimated)]
    return roll_scores(rolls[0], rolls[1], labels)


def event_scores(
    reference: Sequence[Event],
    estimated: Sequence[Event],
    labels: Sequence[str],
    collar: float = 0.2,
    length_share: float | None = 0.5,
) -> Scores:
    """One recording's counts over events, matched one to one in the best way.

    Onsets must agree within `collar`, and offsets within that or `length_share` of the true length, if
    that is more. With no `length_share`, offsets are not compared.
    """
    order = np.argsort([event.onset for event in estimated])
    onsets = np.array([estimated[at].onset for at in order])

    def timely(true: Event) -> list[int]:
        slack = math.inf if length_share is None else max(collar, length_share * (true.offset - true.onset))
        nearby = order[slice(*onsets.searchsorted([true.onset - collar - 1e-6, true.onset + collar + 1e-6]))]
        return [
            at
            for at in sorted(nearby.tolist())
            if abs(estimated[at].onset - true.onset) <= collar
            and abs(estimated[at].offset - true.offset) <= slack
        ]

    candidates = [timely(true) for true in reference]
    pairs = scipy.sparse.lil_array((len(reference), len(estimated)), dtype=bool)
    for row, columns in enumerate(candidates):
        for column in columns:
            pairs[row, column] = reference[row].label == estimated[column].label
    matches = maximum_bipartite_matching(pairs.tocsr(), perm_type="column").tolist()
    used = set(matches) - {-1}
    hits = len(used)
    for match, columns in zip(matches, candidates, strict=True):
        if match < 0:
            used.update([column for column in columns if column not in used][:1])
    by_class = {
        label: Counts(
            sum(match >= 0 and true.label == label for true, match in zip(reference, matches, strict=True)),
            sum(event.label == label for event in reference),
            sum(event.label == label for event in estimated),
        )
        for label in labels
    }
    return Scores(Counts(hits, len(reference), len(estimated), len(used) - hits), by_class)


def roc(truth: Roll, scores: NDArray[np.float64]) -> Roc | None:
    """The curve over all thresholds, or None unless `truth` has both answers."""
    if truth.all() or not truth.any():
        return None
    _, rank = np.unique(-scores, return_inverse=True)
    false, true = (np.cumsum([0, *np.bincount(rank, weights=side)]) for side in (~truth, truth))
    return Roc(false / false[-1], true / true[-1])


def _ratio(part: int, whole: int) -> float:
    return part / whole if whole else math.nan
