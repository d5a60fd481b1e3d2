import shutil
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sedgen.model import golden
from sedgen.model.audio.synthetic import example_clip
from sedgen.model.detection.decision import Decider, Rule, Run
from sedgen.model.detection.detector import DEFAULT_DETECTOR, Label
from sedgen.model.detection.listener import load_detector, vote
from sedgen.model.errors import SedgenError

CLIP = example_clip(seconds=6)


def jumpy(name):
    """A shipped network with a threshold so low that noise crosses it often, to show any difference."""
    detector = load_detector(name)
    scores = np.concatenate([heard.scores for heard in detector.listen([CLIP])])
    middle = 1 / (1 + np.exp(-np.percentile(scores, 35)))
    label = Label("scream", middle, middle * 0.99, detector.settings.labels[0].smoothing)
    return replace(detector, settings=replace(detector.settings, labels=(label,)))


@pytest.fixture(scope="module", params=["scream", "scream-thesis"])
def detector(request):
    return jumpy(request.param)


def test_the_rule_by_hand():
    decider = Decider((Rule(on=4, off=1, smoothing=1),))
    scores, runs = decider.push(np.array([[6], [6], [0], [-3], [-3], [20]]))
    assert scores[:, 0].tolist() == [3, 4, 2, 0, -2, 9]
    assert (runs, decider.finish()) == ([Run(0, 1, 3, 4)], [Run(0, 5, 6, 9)])


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, len(CLIP)), max_size=20))
def test_chunks_change_nothing(detector, cuts):
    chunks = [CLIP[a:b] for a, b in pairwise([0, *sorted(cuts), len(CLIP)])]
    whole = detector.detect(CLIP)
    assert len(whole) > 1
    assert list(detector.events(chunks)) == whole


@pytest.mark.parametrize("samples", [0, 100, 80000, 160000, 400001])
def test_a_cores_blocks_give_the_events_of_the_stream(detector, samples):
    clip = np.resize(CLIP, samples)
    graph = detector.graph
    codes = golden.run(graph, graph.encoding.encode(detector.model_inputs(clip), graph.input))
    assert detector.events_from_blocks(codes, clip) == detector.detect(clip)


def test_the_default_looks_at_most_300_ms_ahead():
    detector = jumpy("scream")
    assert detector.lookahead_seconds <= 0.3

    def edges(clip, before):
        return [time for event in detector.detect(clip) for time in event[:2] if time < before]

    for cut in (1.5, 2.5, 3.9):
        changed = np.concatenate([CLIP[: int(cut * 16000)], CLIP[38400:] * 3])
        assert edges(changed, cut - 0.3) == edges(CLIP, cut - 0.3)
        assert edges(changed, 99) != edges(CLIP, 99)


def test_the_default_hears_the_example_and_nothing_in_silence():
    detector = load_detector()
    (event,) = detector.detect(example_clip())
    assert (event.onset, event.offset) == pytest.approx((4.0, 5.4), abs=0.35)
    assert detector.detect(np.zeros(160000, np.float32)) == []


def test_most_blocks_win_the_vote_and_probability_breaks_a_tie():
    assert vote(np.array([[0.1, 0], [0.1, 0], [0, 9]])) == 0
    assert vote(np.array([[0.1, 0], [0, 9]])) == 1


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format = 1", "format = 2", "has format 2"),
        ("bands = ", "bends = ", "front_end.bends: no such setting"),
        ("mfccs = 0", "mfccs = 13", "the front end gives 13"),
        ('"model.keras"', '"../model.keras"', "must name a file in the detector's folder"),
        ("delay = ", "delay = = ", "not valid TOML"),
    ],
)
def test_a_damaged_detector_is_refused(tmp_path, old, new, message):
    path = shutil.copytree(DEFAULT_DETECTOR, tmp_path / "d") / "detector.toml"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(SedgenError, match=message):
        load_detector(path.parent)
