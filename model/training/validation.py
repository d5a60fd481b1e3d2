"""Judging networks on the recordings that each did not learn from."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..audio.features import Floats
from ..detection.dataset import Recording
from ..detection.detector import Label
from ..detection.evaluation import ClassEvaluation, evaluate
from ..detection.events import label_key
from ..detection.listener import Detector
from ..streaming import Stream
from .mixing import Mixer, by_answer
from .pool import Pool
from .recipe import Recipe
from .splits import Classes
from .thresholds import Scorer, Trial

# Each network's codes have a scale of their own. On this finer one they can share thresholds.
_LOGIT_STEP = 2.0**-12


@dataclass(frozen=True)
class Verdict:
    """Each class's segment F1 with these `labels`, or `accuracy`: over all folds together, and in each."""

    labels: tuple[Label, ...]
    scores: dict[str, float]
    by_fold: dict[str, tuple[float, ...]]


def trials_by_class(detector: Detector, pool: Pool, plan: Recipe) -> list[list[Trial]]:
    graph, weak = detector.graph, plan.data.clips == "weak"
    trials: list[list[Trial]] = [[] for _ in detector.scales]
    for features, targets, somewhere in _examples(pool, plan):
        stream = Stream(graph)
        parts = stream.push(graph.encoding.quantize(features[..., None], graph.input)), stream.flush()
        codes = np.concatenate(parts).reshape(len(targets), -1)
        logits = np.rint(codes * detector.scales / _LOGIT_STEP).astype(np.int64)
        for n, column in enumerate(trials):
            truth = np.maximum(targets[:, n], somewhere[n])
            column.append(Trial(logits[:, n], truth, weak or bool(somewhere[n])))
    return trials


def judge_events(
    folds: list[list[list[Trial]]], classes: Classes, plan: Recipe, advance: Callable[[], None]
) -> Verdict:
    """One rule for each class, from the `trials_by_class` of all folds. `advance` is called after each."""

    def scorer(trials: list[Trial]) -> Scorer:
        seconds = plan.network.stride * plan.front_end.frame_seconds
        return Scorer(trials, _LOGIT_STEP, seconds, plan.network.delay)

    labels, scores, by_fold = [], {}, {}
    for name, parts in zip(classes.names, zip(*folds, strict=True), strict=True):
        together = scorer([trial for part in parts for trial in part])
        label = together.best_label(name, plan.training.most_smoothing)
        labels.append(label)
        scores[name], by_fold[name] = together.f1(label), tuple(scorer(part).f1(label) for part in parts)
        advance()
    return Verdict(tuple(labels), scores, by_fold)


def classify(detector: Detector, recordings: list[Recording], classes: Classes) -> ClassEvaluation:
    names = [label_key(name) for name in classes.names]
    named = [
        replace(recording, tags=frozenset({names[target.argmax()]}))
        for recording in recordings
        if (target := classes.target(recording.tags)).any()
    ]
    result = evaluate(detector, named)
    assert isinstance(result, ClassEvaluation)
    return result


def judge_classes(folds: list[ClassEvaluation], classes: Classes) -> Verdict:
    together = np.average([fold.accuracy for fold in folds], weights=[fold.recordings for fold in folds])
    by_fold = tuple(fold.accuracy for fold in folds)
    return Verdict(tuple(map(Label, classes.names)), {"accuracy": float(together)}, {"accuracy": by_fold})


def _examples(pool: Pool, plan: Recipe) -> Iterator[tuple[Floats, Floats, Floats]]:
    """Whole recordings as they are, and mixtures of the isolated events."""
    stride = plan.network.stride
    for scene in pool.scenes.sounds:
        silence = ((0, -len(scene.power) % stride + plan.network.delay * stride), (0, 0))
        features = plan.front_end.from_power(np.pad(scene.power * scene.level, silence))
        yield features, by_answer(np.pad(scene.targets, silence), stride), scene.somewhere
    if any(pool.events):
        batch = Mixer(pool, plan).validation()
        yield from zip(batch.features, batch.targets, batch.somewhere.max(axis=1), strict=True)
