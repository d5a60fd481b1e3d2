import re

import numpy as np
import pytest
import soundfile
from toy_core import toy_design

from sedgen.gen.build import build
from sedgen.gen.cli import main
from sedgen.gen.simulate import simulate
from sedgen.model.audio.synthetic import example_clip
from sedgen.model.detection.listener import load_detector

VALUES = np.arange(-12.0, 12).reshape(3, 4, 2, 1)


@pytest.fixture
def files(tmp_path):
    np.save(tmp_path / "input.npy", VALUES)
    return str(tmp_path / "design"), str(tmp_path / "input.npy")


def test_sim_joins_its_inputs_and_saves_the_outputs(tmp_path, files, capsys):
    design, array = files
    toy_design(tmp_path / "design")
    assert main(["sim", design, array, array, "-o", str(tmp_path / "out"), "--stalls", "--waves"]) == 0
    np.testing.assert_array_equal(np.load(tmp_path / "out"), np.maximum(3 * np.vstack([VALUES] * 2) + 1, 0))
    assert "all 48 output values of 6 inputs, under stalls" in capsys.readouterr().out
    assert "relu_data" in (tmp_path / "design" / "waves.vcd").read_text()


def test_made_up_input_is_said_to_be(tmp_path, capsys):
    assert main(["sim", str(toy_design(tmp_path))]) == 0
    assert "uses random values" in capsys.readouterr().out


def test_a_wrong_answer_fails_and_saves_only_the_waves(tmp_path, files, capsys):
    toy_design(tmp_path / "design", "9'd0", "9'd1")
    assert main(["sim", *files, "-o", str(tmp_path / "out.npy"), "--waves"]) == 1
    assert "layer 'relu' is the first that differs" in capsys.readouterr().err
    assert (tmp_path / "design" / "waves.vcd").exists()
    assert not (tmp_path / "out.npy").exists()


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("x.npy", lambda path: np.save(path, np.zeros((2, 5))), "x.npy: the input has shape (2, 5)"),
        ("x.npy", lambda path: np.save(path, VALUES * np.nan), "NaN"),
        ("x.npy", lambda path: np.save(path, np.array([None])), "not a whole .npy file"),
        ("x.npy", lambda path: path.write_bytes(b""), "not a whole .npy file"),
        (
            "x.npy",
            lambda path: path.write_bytes(path.with_name("input.npy").read_bytes()[:-8]),
            "not a whole",
        ),
        ("x.npy", lambda path: None, "is not a file"),
        ("x.wav", lambda path: path.touch(), "no front end for audio"),
    ],
)
def test_bad_input_gets_one_message(tmp_path, files, capsys, name, write, message):
    toy_design(tmp_path / "design")
    write(tmp_path / name)
    assert main(["sim", files[0], str(tmp_path / name)]) == 1
    assert message in capsys.readouterr().err


def test_a_detector_hears_in_hardware_what_it_hears_in_software(tmp_path, capsys):
    """The cry lies across the end of the first clip."""
    samples = np.concatenate([example_clip()[:48000], example_clip()[:40000], example_clip()[:110000]])
    soundfile.write(tmp_path / "long.wav", samples, 16000, "FLOAT")
    soundfile.write(tmp_path / "short.flac", np.zeros((300, 2)), 44100)
    build("scream", tmp_path / "design")
    long, short = simulate(tmp_path / "design", [tmp_path / "long.wav", tmp_path / "short.flac"]).recordings
    assert long.events == load_detector().detect(samples)
    assert any(event.onset < 10 < event.offset for event in long.events)
    assert short.events == []

    assert main(["sim", str(tmp_path / "design")]) == 0
    assert re.search(r"uses a synthesised clip(.|\n)* s  scream, peak", capsys.readouterr().out)
