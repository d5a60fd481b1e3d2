"""An evaluation's figures, for the terminal and the report alike."""

import math
from typing import NamedTuple

from ...model.detection.evaluation import ClassEvaluation, EventEvaluation
from ...model.detection.metrics import Counts


class Table(NamedTuple):
    headers: list[str]
    rows: list[list[str]]
    text_columns: int


def headline(result: EventEvaluation | ClassEvaluation) -> dict[str, str]:
    figures = {}
    if isinstance(result, ClassEvaluation):
        figures["accuracy of the vote"] = f"{result.accuracy:.1%}"
        figures["accuracy by block"] = f"{result.block_accuracy:.1%}"
    else:
        for name, scores in (("segment", result.segments), ("event", result.events), ("clip", result.clips)):
            if scores:
                figures[f"{name} F1"] = _figure(scores.overall.f1)
        figures["false alarms an hour"] = _figure(result.false_alarms_an_hour, 1)
    if result.rocs:
        mean = sum(curve.auc for curve in result.rocs.values()) / len(result.rocs)
        figures["AUC" if len(result.rocs) == 1 else "mean AUC"] = _figure(mean)
    return figures


def score_table(result: EventEvaluation | ClassEvaluation) -> Table:
    headers = ["class", "true", "found", "precision", "recall", "F1", "error rate", "AUC"]

    def row(label: str, counts: Counts, ranked: bool = True) -> list[str]:
        auc = result.rocs[label].auc if ranked and label in result.rocs else math.nan
        ratios = counts.precision, counts.recall, counts.f1, counts.error_rate, auc
        return [label, f"{counts.reference:,}", f"{counts.estimated:,}", *map(_figure, ratios)]

    if isinstance(result, ClassEvaluation):
        sums = zip(result.confusion.diagonal(), result.confusion.sum(1), result.confusion.sum(0), strict=True)
        return Table(headers, [row(name, Counts(*s)) for name, s in zip(result.labels, sums, strict=True)], 1)
    rows = []
    units = {
        f"{result.segment_seconds:g} s segment": result.segments,
        "event": result.events,
        "clip": result.clips,
    }
    for unit, scores in units.items():
        if scores:
            ranked = scores is (result.segments or result.clips)
            rows += [[unit, *row(label, counts, ranked)] for label, counts in scores.by_class.items()]
            if len(scores.by_class) > 1:
                rows.append([unit, *row("(all)", scores.overall, ranked=False)])
    return Table(["by", *headers], rows, 2)


def confusion_table(result: ClassEvaluation) -> Table:
    numbers = [str(n + 1) for n in range(len(result.labels))]
    rows = [
        [f"{number} {label}", *(str(count or "·") for count in counts)]
        for number, label, counts in zip(numbers, result.labels, result.confusion, strict=True)
    ]
    return Table(["true class, and its votes", *numbers], rows, 1)


def _figure(value: float, decimals: int = 3) -> str:
    return "–" if math.isnan(value) else f"{value:.{decimals}f}"
