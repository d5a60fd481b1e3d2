import json
import zipfile

import numpy as np
import pytest
from graphs import random_codes, random_graph

from sedgen.model import golden, storage
from sedgen.model.errors import SedgenError


@pytest.fixture
def saved(tmp_path):
    storage.write_graph(random_graph(1), tmp_path / "model.sedgen")
    return tmp_path / "model.sedgen"


@pytest.mark.parametrize("seed", range(20))
def test_a_graph_comes_back_whole(seed, tmp_path):
    graph = random_graph(seed)
    storage.write_graph(graph, tmp_path / "a")
    again = storage.read_graph(tmp_path / "a")
    storage.write_graph(again, tmp_path / "b")
    codes = random_codes(graph.input, 3)
    assert np.array_equal(golden.run(again, codes), golden.run(graph, codes))
    assert again.tensors == graph.tensors
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


@pytest.mark.parametrize("kept", [0, 10, 300, -1])
def test_a_cut_file_is_refused(saved, kept):
    saved.write_bytes(saved.read_bytes()[:kept])
    with pytest.raises(SedgenError, match="not a whole"):
        storage.read_graph(saved)


def test_a_newer_format_is_named(saved):
    with zipfile.ZipFile(saved, "w") as archive:
        archive.writestr("graph.json", json.dumps({"format": 2}))
    with pytest.raises(SedgenError, match="format 2"):
        storage.read_graph(saved)


def test_a_file_past_the_limit_is_refused(saved, monkeypatch):
    monkeypatch.setattr(storage, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(SedgenError, match="limit"):
        storage.read_graph(saved)
