import json
from collections import defaultdict
from functools import reduce
from operator import add

import numpy as np
import pytest

from sedgen.model.detection.annotations import read_annotations
from sedgen.model.detection.events import Event
from sedgen.model.detection.metrics import Counts, event_scores, roc, segment_scores
from support import shared


def events_by_file(path):
    found = defaultdict(list)
    for row in read_annotations(path):
        found[row.file] += [Event(*row.span, row.labels[0])] if row.span else []
    return found or defaultdict(list, {"": []})


@pytest.mark.parametrize("number", range(12))
def test_scores_equal_sed_evals(number):
    folder = shared("samples/sed-eval-vectors")
    case = json.loads((folder / "expected.json").read_text())[number]
    pairs = [
        [events_by_file(folder / pair[side]) for side in ("reference", "estimated")] for pair in case["pairs"]
    ]
    labels = sorted({e.label for reference, _ in pairs for events in reference.values() for e in events})
    given = case["parameters"]

    def score(reference, estimated):
        if case["metric"] == "segment":
            return segment_scores(reference, estimated, labels, given["time_resolution"])
        return event_scores(
            reference, estimated, labels, given["t_collar"], given.get("percentage_of_length")
        )

    scores = reduce(
        add, [score(events, estimated[file]) for true, estimated in pairs for file, events in true.items()]
    )
    for ours, theirs in {
        "f1": "f_measure",
        "precision": "precision",
        "recall": "recall",
        "error_rate": "error_rate",
    }.items():
        assert getattr(scores.overall, ours) == pytest.approx(case["computed"]["overall"][theirs], abs=1e-12)
    mean_recall = np.mean([counts.recall for counts in scores.by_class.values()])
    assert mean_recall == pytest.approx(case["computed"]["class_wise_average"]["recall"], abs=1e-12)


def test_a_wrong_label_at_the_right_time_is_one_substitution():
    reference, estimated = [Event(1, 2, "a"), Event(5, 6, "a")], [Event(1.1, 2, "b"), Event(5, 6.4, "a")]
    assert event_scores(reference, estimated, ["a", "b"]).overall == Counts(1, 2, 2, 1)
    assert segment_scores(reference, estimated, ["a", "b"]).overall == Counts(1, 2, 3, 1)


def test_matching_is_optimal_and_not_greedy():
    reference, estimated = [Event(1.0, 3, "a"), Event(1.25, 3, "a")], [Event(1.1, 3, "a"), Event(0.9, 3, "a")]
    assert event_scores(reference, estimated, ["a"]).overall.hits == 2


@pytest.mark.parametrize("seed", range(5))
def test_auc_is_the_chance_that_a_positive_outranks_a_negative(seed):
    rng = np.random.default_rng(seed)
    truth = rng.random(200) < 0.3
    scores = rng.integers(0, 8, 200) + 2.0 * truth
    gaps = scores[truth][:, None] - scores[~truth]
    assert roc(truth, scores).auc == pytest.approx(np.mean((gaps > 0) + 0.5 * (gaps == 0)))
