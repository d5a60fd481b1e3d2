import csv

import pytest

from sedgen.model.training.emogator import main


@pytest.fixture
def arguments(tmp_path):
    """Speaker 1 is in the test fold, speaker 3 in fold 2, and speaker 5 is not in the selection."""
    clips, selection = tmp_path / "checkout/data/mp3", tmp_path / "selection"
    clips.mkdir(parents=True)
    selection.mkdir()
    names = ["000001-12-1", "000003-12-1", "000003-12-3", "000005-11-2"]
    for name in [*names, "000003-31-2", "000003-00-1", "000003-12-1 (copy)", "read-me-first"]:
        (clips / f"{name}.mp3").touch()
    for name in ("000001-13-1", "000003-12-3"):
        (selection / f"{name}.flac").touch()
    (selection / "clips.csv").write_text(
        "file,label,fold\n000001-13-1.flac,scream,5\n000003-12-3.flac,scream,2"
    )
    return [str(tmp_path / "checkout"), str(selection), "-o", str(tmp_path / "more.csv")]


def test_test_speakers_chosen_clips_and_stray_files_are_left_out(arguments, tmp_path):
    main(arguments)
    rows = list(csv.DictReader((tmp_path / "more.csv").read_text().splitlines()))
    assert [(row["file"][-15:], row["label"], row["fold"]) for row in rows] == [
        ("000003-12-1.mp3", "excited_voice", "2"),
        ("000005-11-2.mp3", "distressed_voice", "2"),
    ]


def test_a_missing_selection_is_named(arguments, capsys):
    arguments[1] += "-typo"
    with pytest.raises(SystemExit):
        main(arguments)
    assert "selection-typo" in capsys.readouterr().err
