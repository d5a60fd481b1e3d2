import shutil

import pytest

from sedgen.model.errors import SedgenError
from sedgen.model.outputs import add_to_folder, new_file, new_folder


def write_file(path, text):
    with new_file(path) as scratch:
        scratch.write_text(text)


def write_folder(path, kind="design", **files):
    with new_folder(path, kind) as scratch:
        for name, text in files.items():
            (scratch / name).write_text(text)


def contents(folder):
    return {
        path.name: path.read_text() for path in folder.iterdir() if not path.name.startswith(".sedgen-files")
    }


def test_a_file_is_replaced_only_while_it_is_as_sedgen_left_it(tmp_path):
    write_file(tmp_path / "out", "first")
    write_file(tmp_path / "out", "second")
    (tmp_path / "out").write_text("edited")
    (tmp_path / "theirs").write_text("precious")
    for name in ("out", "theirs"):
        with pytest.raises(SedgenError, match=name):
            write_file(tmp_path / name, "third")
    assert contents(tmp_path) == {"out": "edited", "theirs": "precious"}


def test_a_failure_leaves_the_old_result_and_nothing_else(tmp_path):
    write_folder(tmp_path / "old", core="whole")
    for writer in (new_folder(tmp_path / "old", "design"), new_folder(tmp_path / "new", "design")):
        with pytest.raises(KeyboardInterrupt), writer as scratch:
            (scratch / "core").write_text("half")
            raise KeyboardInterrupt
    assert contents(tmp_path / "old") == {"core": "whole"}
    assert not (tmp_path / "new").exists()


def test_a_rebuild_drops_stale_results_and_keeps_the_users_files(tmp_path):
    write_folder(tmp_path / "a", core="1")
    with add_to_folder(tmp_path / "a") as scratch:
        (scratch / "synth").write_text("of 1")
    (tmp_path / "a" / "notes").write_text("mine")
    shutil.move(tmp_path / "a", tmp_path / "b")
    write_folder(tmp_path / "b", core="2")
    assert contents(tmp_path / "b") == {"core": "2", "notes": "mine"}


def test_a_clash_in_a_folder_changes_nothing(tmp_path):
    write_folder(tmp_path, core="1")
    (tmp_path / "page").write_text("mine")
    with pytest.raises(SedgenError, match="did not write"):
        write_folder(tmp_path, core="2", page="ours")
    with pytest.raises(SedgenError, match="holds a design"):
        write_folder(tmp_path, "sweep", table="x")
    assert contents(tmp_path) == {"core": "1", "page": "mine"}
