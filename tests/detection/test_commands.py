import io
import sys

import numpy as np
import pytest
import soundfile

from sedgen.gen.cli import main
from sedgen.gen.detection.api import detect, evaluate
from sedgen.model.audio.synthetic import example_clip
from sedgen.model.detection.dataset import read_data
from sedgen.model.detection.metrics import Counts


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "audio").mkdir()
    soundfile.write("audio/=cry <b>$.wav", example_clip(), 16000)
    soundfile.write("audio/quiet.flac", example_clip()[:48000], 16000)
    return tmp_path


def test_a_folder_to_an_event_list_that_sedgen_reads_back(folder):
    assert main(["detect", "audio", "-o", "events.tsv", "--plot", "events.png"]) == 0
    found = detect("audio")
    (event,) = found["=cry <b>$.wav"]
    assert found["quiet.flac"] == []
    assert (folder / "events.tsv").read_text().splitlines() == [
        "filename\tonset\toffset\tevent_label",
        f"./=cry <b>$.wav\t{event.onset:.3f}\t{event.offset:.3f}\tscream",
    ]
    assert (folder / "events.png").read_bytes().startswith(b"\x89PNG")
    assert evaluate(None, ["events.tsv"]).events.overall == Counts(1, 1, 1)


def test_standard_input_equals_the_file(folder, monkeypatch, capsys):
    main(["detect", "audio/=cry <b>$.wav", "--format", "audacity"])
    expected = capsys.readouterr().out
    pcm = soundfile.read("audio/=cry <b>$.wav", dtype="int16")[0]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(np.repeat(pcm, 2).tobytes())))
    main(["detect", "-", "--channels", "2", "--format", "audacity"])
    assert capsys.readouterr().out == expected != ""


def test_label_tracks_land_beside_their_audio(folder):
    assert main(["detect", "audio", "--format", "audacity", "-o", "audio"]) == 0
    assert [len(recording.events) for recording in read_data(["audio"])] == [1, 0]


def test_bad_audio_is_named_and_nothing_is_written(folder, capsys):
    (folder / "audio/broken.wav").write_text("no")
    assert main(["detect", "audio", "lost.wav", "-o", "events.tsv"]) == 1
    error = capsys.readouterr().err
    assert "broken.wav cannot be read" in error and "lost.wav does not exist" in error
    assert not (folder / "events.tsv").exists()


def test_mistakes_are_counted_and_reported(folder):
    (folder / "truth.csv").write_text("=cry <b>$.wav,0,1,dog\nquiet.flac,1,2,Scream\n")
    result = evaluate("scream", ["truth.csv"], report="report.html")
    assert (result.segments.overall.hits, result.segments.overall.reference) == (0, 1)
    assert result.false_alarms_an_hour == pytest.approx(3600 / 13)
    assert {(m.kind, m.audio.path.suffix) for m in result.mistakes} == {
        ("false alarm", ".wav"),
        ("miss", ".flac"),
    }
    page = (folder / "report.html").read_text()
    assert "=cry &lt;b&gt;$.wav" in page
    assert page.count("<svg") == 3


def test_clip_labels_are_scored_by_clip(folder):
    (folder / "truth.csv").write_text("file,label\n=cry <b>$.wav,scream\nquiet.flac,wind\n")
    result = evaluate("scream", ["truth.csv"])
    assert (result.segments, result.clips.overall, result.rocs["scream"].auc) == (None, Counts(1, 1, 1), 1)
    assert evaluate("scream", ["truth.csv"], ignore=["Wind"]).recordings == 1


def test_times_in_another_unit_are_refused(folder, capsys):
    (folder / "truth.csv").write_text("quiet.flac,1000,2000,scream\n")
    assert main(["eval", "scream", "--data", "truth.csv"]) == 1
    assert "lasts 3.0 s, but has an event at 1000 s" in capsys.readouterr().err
