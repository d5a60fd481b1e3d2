"""How good a narrowed model still is."""

from typing import Any

import numpy as np
from scipy.special import expit

from ...model.detection.evaluation import ClassEvaluation, evaluate
from ...model.detection.listener import Detector
from ...model.detection.metrics import Counts
from ...model.errors import SedgenError
from ...model.graph import Graph
from ...model.quantization import Calibration
from ...model.quantization.agreement import agreement, relative_error
from ...model.tensor import Reals
from .subject import Array, Subject

# An output that is neither a class nor a probability agrees within this share of the outputs' range.
TOLERANCE = 0.05


def against_source(subject: Subject, calibration: Calibration, outputs: Reals) -> dict[str, Any]:
    wanted, activation = calibration.outputs, calibration.network.decoding.activation
    if subject.settings and subject.settings.task == "events" and activation is None:
        # A detector's outputs are logits, whether or not its model ends in a sigmoid.
        share = agreement(expit(wanted), expit(outputs), "sigmoid")
    else:
        share = agreement(wanted, outputs, activation)
    if share is None:
        share = float((np.abs(outputs - wanted) <= TOLERANCE * np.ptp(wanted)).mean())
    return {"agreement": share, "output_error": relative_error(wanted, outputs)}


def score(subject: Subject, graph: Graph, outputs: Reals) -> tuple[str, float | None]:
    """The name and value of the task's own score, if there are labels."""
    if subject.recordings and subject.settings:
        result = evaluate(Detector(subject.settings, graph), subject.recordings)
        if isinstance(result, ClassEvaluation):
            return "accuracy", result.accuracy
        name, scores = ("segment F1", result.segments) if result.segments else ("clip F1", result.clips)
        return name, scores.overall.f1 if scores else None
    if subject.labels is None:
        return "", None
    return label_score(subject.labels, outputs, graph.decoding.activation)


def label_score(labels: Array, outputs: Reals, activation: str | None) -> tuple[str, float]:
    """F1 for independent yes-or-no outputs, and accuracy for classes, given by number or one-hot."""
    classes = outputs.shape[-1]
    if labels.dtype.kind not in "fiub":
        raise SedgenError(f"the labels hold {labels.dtype} values, where class numbers are needed")
    if labels.size == outputs.size and np.isin(labels, (0, 1)).all():
        truth = labels.reshape(outputs.shape).astype(bool)
        if activation == "sigmoid" or classes == 1:
            said = outputs > (0.5 if activation == "sigmoid" else 0)
            return "F1", Counts(int((truth & said).sum()), int(truth.sum()), int(said.sum())).f1
        labels = truth.argmax(axis=-1)
    if classes == 1 or labels.size * classes != outputs.size or not np.isin(labels, range(classes)).all():
        numbers = f"a class from 0 to {classes - 1} for each, or " if classes > 1 else ""
        raise SedgenError(
            f"labels of shape {labels.shape[1:]} do not suit outputs of shape {outputs.shape[1:]}: "
            f"give {numbers}0s and 1s in the outputs' shape"
        )
    return "accuracy", float((outputs.argmax(axis=-1).ravel() == labels.ravel()).mean())
