"""The shipped default against its targets. `pytest -s` prints the figures."""

from functools import cache, reduce
from operator import add

import numpy as np
import pytest

from sedgen.gen.detection.api import detect, evaluate
from sedgen.gen.planner import Request, plan
from sedgen.model.audio.files import read_audio
from sedgen.model.detection.dataset import read_data
from sedgen.model.detection.listener import load_detector
from sedgen.model.detection.metrics import segment_scores
from support import shared


@cache
def f1(name="scream", **conditions):
    score = evaluate(name, [shared("soundscapes")], **conditions).segments.overall.f1
    print(f"{name} {conditions}: F1 {score:.3f}")
    return score


def test_the_default_fits_beside_the_front_end():
    detector = load_detector()
    graph = detector.graph
    seconds = graph.input.shape[0] * detector.row_seconds
    assert sum(map(graph.macs, range(len(graph.nodes)))) * 10 / seconds <= 13_274_880
    real_time = Request(cycles=int(12e6 * seconds), max_lut=2400, max_dsp=5, max_bram=18, endless=True)
    assert plan(graph, real_time).fits


def test_a_real_scream_is_heard_and_speech_is_not():
    scream = shared("audio/freesound-extras/audio/female_scream_1.flac")
    speech = shared("audio/librispeech/audio/103-1240-0000.ogg")
    assert [len(events) for events in detect(scream, speech).values()] == [1, 0]


@pytest.mark.slow
def test_the_default_beats_the_baseline():
    assert f1() >= f1("scream-thesis") + 0.1


@pytest.mark.slow
@pytest.mark.parametrize("gain_db", [-10, 10])
def test_the_level_matters_little(gain_db):
    assert f1(gain_db=gain_db) >= f1() - 0.05


@pytest.mark.slow
def test_quantization_costs_little():
    keras = pytest.importorskip("keras")
    detector = load_detector()
    model = keras.models.load_model(detector.folder / "float.keras")
    scores = []
    for recording in read_data([shared("soundscapes")]):
        samples = read_audio(recording.path, 16000)
        codes = np.rint(model.predict_on_batch(detector.model_inputs(samples)) / detector.scales).astype(
            np.int64
        )
        scores.append(
            segment_scores(recording.events, detector.events_from_blocks(codes, samples), ["scream"])
        )
    in_float = reduce(add, scores).overall.f1
    print(f"float: F1 {in_float:.3f}")
    assert f1() >= in_float - 0.01
