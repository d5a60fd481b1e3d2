"""From integer logits to events, by a causal rule that gateware copies exactly.

For each class and frame, with `>>` rounding down:

    total = total - (total >> smoothing) + logit      # starts at (off - 1) << smoothing
    score = total >> smoothing
    active = score >= (off if active else on)

A run of active frames from `first` up to, but without, `end` is an event over the frames from
`first - delay` to `end - delay`, since a network is trained to answer `delay` frames late.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Codes = NDArray[np.int64]


@dataclass(frozen=True)
class Rule:
    """One class's thresholds, in the codes of the network's output, with `off <= on`."""

    on: int
    off: int
    smoothing: int

    @property
    def first_total(self) -> int:
        return (self.off - 1) << self.smoothing


class Run(NamedTuple):
    """Frames `first` up to `end` of one class were active. `delay` has not been taken off."""

    index: int  # type: ignore[assignment]  # hides tuple.index, which nothing needs
    first: int
    end: int
    peak: int


class Decider:
    """Applies one rule to each column of the logits, which may come in chunks of any size."""

    def __init__(self, rules: tuple[Rule, ...]) -> None:
        self._rules = rules
        self._totals = [rule.first_total for rule in rules]
        self._open: list[tuple[int, int] | None] = [None] * len(rules)
        self._frames = 0

    def push(self, logits: Codes) -> tuple[Codes, list[Run]]:
        """The smoothed scores of these (frames, classes) logits, and the runs that they end."""
        scores = np.empty(logits.shape, np.int64)
        runs = []
        for index, rule in enumerate(self._rules):
            total, run, column = self._totals[index], self._open[index], []
            for frame, logit in enumerate(logits[:, index].tolist(), self._frames):
                total += logit - (total >> rule.smoothing)
                score = total >> rule.smoothing
                column.append(score)
                if run is None:
                    run = (frame, score) if score >= rule.on else None
                elif score >= rule.off:
                    run = (run[0], max(run[1], score))
                else:
                    runs.append(Run(index, run[0], frame, run[1]))
                    run = None
            self._totals[index], self._open[index], scores[:, index] = total, run, column
        self._frames += len(logits)
        return scores, sorted(runs, key=lambda run: (run.end, run.index))

    def finish(self) -> list[Run]:
        """The runs that are still open when the audio ends."""
        return [Run(index, run[0], self._frames, run[1]) for index, run in enumerate(self._open) if run]
