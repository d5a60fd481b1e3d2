import json
import re
import subprocess
import sys

import numpy as np
import pytest
from graphs import random_codes

from sedgen.gen import api
from sedgen.gen.bench.networks import benchmark_shape
from sedgen.gen.cli import COMMANDS, main
from sedgen.model.storage import write_graph

GRAPH = benchmark_shape(frames=4, filters=(2, 2, 2))


@pytest.fixture
def model(tmp_path):
    write_graph(GRAPH, tmp_path / "model.sedgen")
    return tmp_path / "model.sedgen"


def sedgen(*arguments):
    return main([str(argument) for argument in arguments])


def test_a_design_stands_alone_behind_the_fixed_ports(model, tmp_path, capsys):
    assert sedgen("build", model, "-o", tmp_path / "out", "--cycles", "1e5", "--name", "ear") == 0
    assert re.search(r"conv 3x3 +4x64x2 +\d+ +[\d,]+ +[\d.]+%", capsys.readouterr().out)
    text = (tmp_path / "out/core.v").read_text()
    ports = re.search(r"module ear\((.*?)\);", text, re.DOTALL)[1].replace(",", " ").split()
    axis = {f"{side}_axis_t{wire}" for side in "sm" for wire in ("data", "valid", "ready", "last")}
    assert set(ports) == {"clk", "rst", *axis}
    assert set(re.findall(r"\bSB_\w+|\$readmem|\.py\b", text)) <= {"SB_MAC16"}
    # A wire named like a bit of another makes Yosys abort.
    assert not re.search(r"\\\S*\[", text)
    design = json.loads((tmp_path / "out/design.json").read_text())
    assert design["input"].items() >= {"shape": [4, 64, 1], "bits": 8, "signed": True, "lanes": 1}.items()
    assert design["cycles"]["interval"] < design["cycles"]["latency"] <= 100_000


def test_building_twice_gives_the_same_verilog(model, tmp_path):
    for name in "ab":
        command = [sys.executable, "-m", "sedgen.gen", "build", model, "-o", tmp_path / name, "--reuse", "9"]
        subprocess.run(command, check=True, capture_output=True)
    assert (tmp_path / "a/core.v").read_bytes() == (tmp_path / "b/core.v").read_bytes()


@pytest.mark.parametrize("name", ["a b", "x;endmodule", "1st", "", "module", "logic", "SB_MAC16"])
def test_a_module_name_that_verilog_cannot_take_is_refused(name, tmp_path):
    with pytest.raises(api.SedgenError, match="cannot name a module"):
        api.build(GRAPH, tmp_path / "out", name=name)
    assert not (tmp_path / "out").exists()


def test_predict_writes_the_golden_models_outputs(model, tmp_path):
    inputs = random_codes(GRAPH.input, 3).astype(np.float32)
    np.save(tmp_path / "in.npy", inputs)
    for _ in range(2):
        assert sedgen("predict", model, tmp_path / "in.npy", "-o", tmp_path / "out.npy") == 0
    assert np.array_equal(np.load(tmp_path / "out.npy"), api.predict(GRAPH, inputs))


@pytest.mark.parametrize(
    ("inputs", "output", "cause"),
    [
        (np.zeros((2, 64, 4, 1)), "out.npy", r"\(2, 64, 4, 1\).*\(batch, 4, 64, 1\)"),
        (np.full((1, 4, 64, 1), np.nan), "out.npy", "NaN"),
        (np.zeros((1, 4, 64, 1)), "in.npy", "sedgen did not write it"),
        (None, "out.npy", "in.npy: No such file"),
    ],
)
def test_bad_input_gets_one_line_and_no_output(model, tmp_path, capsys, inputs, output, cause):
    if inputs is not None:
        np.save(tmp_path / "in.npy", inputs)
    assert sedgen("predict", model, tmp_path / "in.npy", "-o", tmp_path / output) == 1
    assert re.fullmatch(f"sedgen: error: .*{cause}.*\n", capsys.readouterr().err)
    assert not (tmp_path / "out.npy").exists()


@pytest.mark.parametrize("command", COMMANDS)
def test_help_imports_nothing_heavy(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "sedgen.gen", command, "--help"]
    result = subprocess.run(arguments, check=True, capture_output=True, text=True)
    assert f"usage: sedgen {command}" in result.stdout
    assert not re.search(r"\| +(numpy|amaranth|rich|h5py)$", result.stderr, re.MULTILINE)
