import csv
import json
import os
import shlex
import socket

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from sedgen.gen.cli import main
from sedgen.gen.sweep import workers
from sedgen.gen.sweep.grid import Bits
from sedgen.gen.sweep.points import Point, mark_front, unbeaten
from sedgen.gen.sweep.quality import label_score
from sedgen.gen.sweep.run import sweep
from sedgen.model import golden
from sedgen.model.audio.synthetic import example_clip
from sedgen.model.detection.listener import load_detector
from sedgen.model.errors import SedgenError
from sedgen.model.graph import GraphBuilder
from sedgen.model.ops import Conv, Requantize, Reshape, Slide
from sedgen.model.storage import read_graph, write_graph
from sedgen.model.tensor import Tensor

ODD_NAME = "</script><b>$x$"


def classifier():
    rng = np.random.default_rng(0)
    builder = GraphBuilder(Tensor((6, 1, 2), -128, 127, (1 / 32,)))
    builder.add(Conv(ODD_NAME, rng.integers(-127, 128, (3, 1, 2, 4)), [0] * 4, (2**-12,), Slide(3)))
    builder.add(Requantize(ODD_NAME, [1], [0], [7], "half_even", 0, 255, (1 / 32,)))
    builder.add(Reshape("flat", (1, 1, 16)))
    builder.add(Conv("dense", rng.integers(-127, 128, (1, 1, 16, 3)), [0] * 3, (2**-12,)))
    builder.add(Reshape("out", (3,)))
    return builder.finish()


INPUTS = np.random.default_rng(1).normal(size=(200, 6, 1, 2))


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    """In a working folder of its own, and with no results kept from other tests."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kept").mkdir()
    monkeypatch.setattr(workers, "cache_folder", lambda name: tmp_path / "kept")
    write_graph(classifier(), tmp_path / "model.sedgen")
    np.save("inputs.npy", INPUTS)
    return "model.sedgen"


def rows(folder):
    with (folder / "sweep.csv").open() as file:
        return list(csv.DictReader(file))


def test_every_row_is_true_of_the_design_that_its_command_builds(tmp_path, model):
    wanted = golden.predict(classifier(), INPUTS).argmax(axis=1)
    labels = np.where(np.arange(200) < 150, wanted, (wanted + 1) % 3)
    np.save("labels.npy", labels)
    options = "--reuse 2,8 --cycles 400 --bits 3,8 --data inputs.npy --labels labels.npy --jobs 1"
    assert main(["sweep", model, "-o", "my sweep", *options.split()]) == 0

    table = rows(tmp_path / "my sweep")
    speeds = [("2", ""), ("8", ""), ("", "400")]
    assert [(r["bits"], r["reuse"], r["cycles"]) for r in table] == [(b, *s) for b in "38" for s in speeds]
    assert not any(row["error"] for row in table)
    assert [bool(row["hls_latency"]) for row in table] == [True, True, False] * 2
    assert float(table[0]["agreement"]) < float(table[3]["agreement"]) == 1
    assert float(table[3]["score"]) == 0.75
    for row in table[0], table[5]:
        command = shlex.split(row["command"])
        assert main(command[1:]) == 0
        folder = tmp_path / command[command.index("-o") + 1]
        design, graph = json.loads((folder / "design.json").read_text()), read_graph(folder / "model.sedgen")
        assert design["cycles"]["latency"] == int(row["latency"])
        assert design["resources"] == {name: int(row[name]) for name in ("lut", "ff", "dsp", "bram")}
        assert (
            max(abs(n.op.weights).max() for n in graph.nodes if isinstance(n.op, Conv))
            <= 2 ** int(row["bits"]) / 2
        )
        said = golden.predict(graph, INPUTS).argmax(axis=1)
        assert (float(row["agreement"]), float(row["score"])) == (
            (said == wanted).mean(),
            (said == labels).mean(),
        )


def test_widths_by_layer_and_a_page_that_keeps_names_as_text(tmp_path, model):
    result = sweep(model, "out", bits=["source"], layer_bits={ODD_NAME: ["w2", "source"]}, reuse=[4], jobs=1)
    assert [point.bits for point in result.points] == [f"source {ODD_NAME}=w2", f"source {ODD_NAME}=source"]
    graph = read_graph(tmp_path / "out/models/bits-source-w2.sedgen")
    first, second = (abs(node.op.weights).max() for node in graph.nodes if isinstance(node.op, Conv))
    assert first <= 2 < 64 < second
    assert result.points[1].output_error == 0
    page = (tmp_path / "out/index.html").read_text()
    assert ODD_NAME not in page
    assert "&lt;/script&gt;&lt;b&gt;$x$" in page
    assert "random values, since no data was given" in page
    assert 'href="#point-1"' in page
    assert "src=" not in page


def test_a_failed_point_is_a_row_and_one_that_does_not_fit_is_no_failure(model):
    builder = GraphBuilder(Tensor((2, 1, 64), -128, 127))
    builder.add(Conv("wide", np.random.default_rng(0).integers(-127, 128, (1, 1, 64, 16)), [0] * 16, (1.0,)))
    write_graph(builder.finish(), "wide.sedgen")
    large, impossible = sweep("wide.sedgen", "out", bits=[8], reuse=[1], cycles=[1], jobs=1).points
    assert (large.fits, large.error, large.pareto) == (False, "", False)
    assert impossible.error.startswith("planning: ")
    assert impossible.latency is None


def test_an_interrupted_sweep_resumes_with_nothing_lost(tmp_path, model):
    def interrupt(title, done, total):
        if (title, done) == ("Planning", 3):
            raise KeyboardInterrupt

    options = {"bits": [4, 8], "reuse": [1, 2, 4], "jobs": 1}
    with pytest.raises(KeyboardInterrupt):
        sweep(model, "out", data=INPUTS, progress=interrupt, **options)
    assert not (tmp_path / "out").exists()
    resumed = sweep(model, "out", data=INPUTS, **options)
    assert (resumed.reused, resumed.computed) == (2 + 3, 3)
    assert sweep(model, "out", data=INPUTS[:50] / 4, **options).computed >= 2


def test_processes_and_a_cluster_give_the_same_points(tmp_path, model):
    from distributed import LocalCluster

    def points(**options):
        for kept in (tmp_path / "kept").iterdir():
            kept.unlink()
        return sweep(model, "out", bits=[4, 8], reuse=[2, 8], data=INPUTS, **options).points

    alone = points(jobs=1)
    assert not any(point.error for point in alone)
    assert points(jobs=2) == alone
    loopback = {
        "host": "127.0.0.1",
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None, **loopback) as cluster:
        assert points(scheduler=cluster.scheduler_address) == alone
        assert cluster.scheduler.n_tasks == 2 + 4


def test_a_scheduler_that_does_not_answer_is_named(model, monkeypatch):
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(SedgenError, match="no Dask scheduler answers"):
            sweep(model, "out", scheduler=f"127.0.0.1:{silent.getsockname()[1]}")


def test_a_worker_that_dies_fails_only_its_own_job():
    def job(number):
        return os._exit(1) if number == 0 else {"number": number}

    pool = workers.Workers(2, None, lambda *progress: None)
    results = pool.map("", job, [(number,) for number in range(6)])
    assert "worker died" in results[0]["error"]
    assert results[1:] == [{"number": number} for number in range(1, 6)]


@pytest.mark.slow
def test_verify_simulates_and_routes_the_front(model):
    (point,) = sweep(model, "out", bits=[4], cycles=[400], verify=True, jobs=1).points
    assert (point.error, point.verified) == ("", "routed")
    assert point.simulated_latency == pytest.approx(point.latency, rel=0.01)
    assert (point.synth_dsp, point.synth_bram) == (point.dsp, point.bram)
    assert point.fmax_mhz > 20


def test_a_detector_is_scored_on_recordings_and_stays_a_detector(tmp_path):
    soundfile.write("clip.wav", example_clip(), 16000)
    (tmp_path / "clip.txt").write_text("4.0\t5.4\tscream\n")
    result = sweep("scream", "out", bits=["source"], reuse=[64], labels="clip.wav", jobs=1)
    assert result.score_name == "segment F1"
    assert result.points[0].score == result.source_score > 0.5
    saved = load_detector(tmp_path / "out/models/bits-source")
    assert saved.detect(example_clip()) == load_detector().detect(example_clip())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--bits 1", "must be 2 to 16 bits"),
        ("--bits four", "is no width"),
        ("--layer-bits nowhere=4", "no layer 'nowhere'"),
        ("--data model.sedgen", "only a detector has a front end"),
        ("--data short.npy", "the input has shape"),
        ("--data inputs.npy --labels short.npy", "200 inputs, but 5 labels"),
        ("--data inputs.npy --labels inputs.npy", "do not suit outputs"),
        ("--labels short.npy", "need data in .npy files"),
        (f"--reuse {','.join(map(str, range(1, 8000)))}", "more than 20,000 points"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_request_gets_one_message_and_writes_nothing(tmp_path, model, capsys, options, message):
    np.save("short.npy", np.arange(5))
    assert main(["sweep", model, "-o", "out", "--jobs", "1", *options.split()]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("cycles", ["50,000", "552,960,1,200,000"])
def test_thousands_separators_are_not_taken_for_lists(model, capsys, cycles):
    with pytest.raises(SystemExit):
        main(["sweep", model, "-o", "out", "--cycles", cycles])
    assert "commas separate" in capsys.readouterr().err


def test_widths_are_spelled_one_way():
    assert [str(Bits.parse(text)) for text in (4, " W4A8", "w6a6", "a8", "Source")] == [
        "4",
        "w4a8",
        "6",
        "a8",
        "source",
    ]


def test_labels_may_be_numbers_one_hot_or_yes_and_no():
    outputs = np.array([[0.9, 0.6], [0.2, 0.7], [0.6, 0.1]])
    assert label_score(np.array([0, 1, 1]), outputs, "softmax") == ("accuracy", 2 / 3)
    assert label_score(np.eye(2)[[0, 1, 1]], outputs, "softmax") == ("accuracy", 2 / 3)
    assert label_score(np.eye(2)[[0, 1, 1]], outputs, "sigmoid") == ("F1", 4 / 7)


def test_a_wider_point_that_agrees_no_better_stays_on_the_front_if_its_outputs_are_closer():
    common = {"reuse": 1, "cycles": None, "latency": 9, "dsp": 0, "bram": 0, "fits": True, "agreement": 1.0}
    points = [Point("", lut=lut, output_error=error, **common) for lut, error in ((4, 0.3), (6, 0.4), (8, 0))]
    mark_front(points)
    assert [point.pareto for point in points] == [True, False, True]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(*[st.integers(0, 4)] * 3), max_size=20))
def test_the_front_is_what_nothing_beats(costs):
    front = {
        row for row in costs if not any(other != row and min(np.subtract(row, other)) >= 0 for other in costs)
    }
    assert sorted(costs[index] for index in unbeaten(costs)) == sorted(front)
