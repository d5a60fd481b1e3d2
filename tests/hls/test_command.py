"""`sedgen hls` from end to end. Scripts stand in for the vendors' tools."""

import json
import os
import re
import shutil
import time
from pathlib import Path

import numpy as np
import pytest

from sedgen.gen.cli import main
from sedgen.gen.hls_route.comparison import read_hls_report
from sedgen.gen.hls_route.run import write_hls
from sedgen.gen.load import load_model
from sedgen.model.ops import Slide
from sedgen.model.storage import write_graph
from support import shared

AWKWARD = "a \"b\" $HOME [exit] 'c' <i> */ \\"
REPORTS = "myproject_prj/solution1/syn/report"
CASES = """reference thesis-listing scene zero-integer-bits rounding-ties channel-scales inline-activation
    same-stride"""

needs_bambu = pytest.mark.skipif(not shutil.which("bambu"), reason="bambu is not on PATH")


@pytest.fixture
def model(network, tmp_path):
    net = network((6, 5, 2))
    net.conv(3, Slide(3), Slide(3), name=AWKWARD + "\nnewline")
    write_graph(net.finish(), tmp_path / "model.sedgen")
    np.save(tmp_path / "input.npy", net.inputs())
    return tmp_path / "model.sedgen"


@pytest.fixture
def tool(tmp_path, monkeypatch):
    """Put a shell script on PATH under a tool's name."""

    def install(name, script):
        (tmp_path / "bin").mkdir(exist_ok=True)
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin" / name).chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)

    return install


def hls(*arguments):
    return main(["hls", *map(str, arguments)])


def table(folder):
    return json.loads((folder / "report.json").read_text())


def check_case(name, backend, folder, *options):
    case = shared(f"cases/{name}")
    facts = json.loads((case / "case.json").read_text())
    options += ("--input-type", facts["input_type"]) if facts.get("input_type") else ()
    options += "--backend", backend, "--reuse", 16, "--check", case / "input.npy"
    assert hls(next(case.glob("model.*")), "-o", folder, *options) == 0
    expected = np.load(case / "expected.npy")
    np.testing.assert_allclose(
        np.load(folder / "csim.npy"), expected, rtol=0, atol=facts.get("tolerance") or 0
    )


@pytest.mark.parametrize(
    ("name", "backend"),
    [
        pytest.param(
            name, backend, marks=() if (name, backend) == ("thesis-listing", "vitis") else pytest.mark.slow
        )
        for name in CASES.split()
        for backend in ("vivado", "vitis", "bambu")
    ],
)
def test_c_simulation_equals_qkeras(name, backend, tmp_path):
    check_case(name, backend, tmp_path, "--no-tool")


@needs_bambu
@pytest.mark.slow
def test_bambu_co_simulation_equals_the_golden_model(tmp_path):
    check_case("rounding-ties", "bambu", tmp_path / AWKWARD)
    assert table(tmp_path / AWKWARD)["hls"]["latency"]["source"] == "co-simulated"


@needs_bambu
@pytest.mark.slow
def test_bambu_synthesises_each_of_sedgens_own_stages(network, tmp_path):
    net = network((7, 4, 2))
    net.conv(2, Slide(2, dilation=2, before=2), Slide(2), pad_value=-7)
    net.narrow(leaky=True)
    net.pool("max", Slide(2, stride=2, after=1), Slide(1))
    net.pool("mean", Slide(3, before=1, after=1), Slide(2))
    net.narrow()
    net.look_up()
    net.staircase()
    project = write_hls(net.finish(), tmp_path, "bambu", check=net.inputs())
    top = (tmp_path / "firmware/myproject.cpp").read_text()
    assert all(f"sedgen::{stage}<" in top for stage in ("pad", "taps", "reduce", "requantize", "look_up"))
    assert (
        "Bambu's co-simulation equals the golden model: 48 values from 3 inputs." in project.comparison.notes
    )


def test_the_benchmarks_fifos_are_small(tmp_path):
    write_hls(load_model(shared("cases/reference/model.keras")), tmp_path, reuse=16, run_tool=False)
    top, defines = ((tmp_path / "firmware" / name).read_text() for name in ("myproject.cpp", "defines.h"))
    widths = {
        n: int(b) * int(lanes) for b, lanes, n in re.findall(r"int<(\d+)>, (\d+)\*1> (\w+)_t;", defines)
    }
    fifos = re.findall(r"STREAM variable=(\w+)_out depth=(\d+)", top)
    assert len(fifos) == top.count('_out("')
    bits = sum(widths[name] * int(depth) for name, depth in fifos)
    assert bits == table(tmp_path)["hls"]["fifo_bits"]["value"] <= 136_000


def test_names_stay_text_and_a_missing_tool_leaves_estimates(model, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("sedgen.hls.vendor.find_tool", lambda _: None)
    folder = tmp_path / AWKWARD
    assert hls(model, "-o", folder, "--reuse", 5, "--check", tmp_path / "input.npy") == 0
    assert np.load(folder / "csim.npy").shape == (3, 4, 3, 3)
    for path in (*folder.glob("*.tcl"), *folder.rglob("*.cpp"), *folder.glob("firmware/*.h")):
        assert "$HOME" not in path.read_text()
    assert "<i>" not in (folder / "report.html").read_text()
    report, printed = table(folder), capsys.readouterr().out
    assert (report["reuse"], report["layers"][0]["reuse"]) == (5, 6)
    assert report["hls"]["multipliers"] == {"value": 9, "source": "sedgen's estimate"}
    assert "lut" not in report["hls"] and report["rtl"]["lut"]["source"] == "predicted"
    assert "vivado_hls is not on PATH" in printed and "vivado_hls -f build_prj.tcl" in printed


@pytest.mark.parametrize(("backend", "name"), [("vivado", "vivado_hls"), ("vitis", "vitis_hls")])
def test_a_tools_figures_reach_the_table(backend, name, model, tool, tmp_path):
    report = shared("samples/hls-reports/vivado-2020.1/myproject_csynth.xml")
    tool(name, f"echo \"$@\"; cat build_opt.tcl project.tcl; mkdir -p {REPORTS}; cp '{report}' {REPORTS}")
    folder = tmp_path / AWKWARD
    assert (
        hls(model, "-o", folder, "--backend", backend, "--part", "xcvu9p-flga2104-2-e", "--clock", 250) == 0
    )
    assert table(folder)["hls"]["lut"] == {"value": 2532, "source": "HLS tool's estimate"}
    assert (table(folder)["device"], table(folder)["next_command"]) == ("xcu250", None)
    log = (folder / f"results/{name}.log").read_text()
    assert re.search("cosim[= ]0", log) and '"xcvu9p-flga2104-2-e"' in log and "clock_period 4.0" in log
    assert read_hls_report(folder).hls["dsp"].value == 73


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo 'ERROR: no licence'; exit 3", "failed with status 3 (ERROR: no licence)"),
        ("echo done", "ended without writing a report"),
        (f"echo done; mkdir -p {REPORTS}; echo '<profile>' > {REPORTS}/myproject_csynth.xml", "is cut off"),
    ],
)
def test_a_failure_names_the_log(script, message, model, tool, tmp_path, capsys):
    tool("vivado_hls", script)
    assert hls(model, "-o", tmp_path / "out") == 1
    printed, log = capsys.readouterr(), tmp_path / "out/results/vivado_hls.log"
    assert message in printed.err and str(log) in printed.err and log.read_text()
    assert "latency" in printed.out and table(tmp_path / "out")["notes"][-1].startswith("Failed")


def test_a_time_out_stops_the_tools_children_too(model, tool, tmp_path, capsys):
    tool("vivado_hls", "sleep 600 & echo $!; wait")
    assert hls(model, "-o", tmp_path / "out", "--time-limit", 2) == 1
    assert "time limit of 2 s" in capsys.readouterr().err
    state = Path("/proc", (tmp_path / "out/results/vivado_hls.log").read_text().strip(), "cmdline")
    for _ in range(100):
        if not (state.exists() and state.read_bytes()):
            return
        time.sleep(0.1)
    pytest.fail("the tool's child is still running")


def test_reports_from_elsewhere_count_until_the_project_is_rewritten(model, tmp_path):
    folder = tmp_path / "out"
    assert hls(model, "-o", folder, "--no-tool") == 0
    (folder / REPORTS).mkdir(parents=True)
    shutil.copy2(shared("samples/hls-reports/vivado-2020.1/myproject_csynth.xml"), folder / REPORTS)
    assert main(["report", str(folder)]) == 0
    assert table(folder)["hls"]["ff"]["value"] == 7969 and "ff" in table(folder)["rtl"]
    assert hls(model, "-o", folder, "--no-tool", "--reuse", 18) == 0
    assert "ff" not in read_hls_report(folder).hls and any((folder / REPORTS).iterdir())


def test_a_wrong_co_simulation_is_not_reported_as_good(model, tmp_path, capsys):
    folder = tmp_path / "out"
    assert hls(model, "-o", folder, "--backend", "bambu", "--no-tool") == 0
    shutil.copy(folder / "tb_data/tb_output_predictions.dat", folder / "tb_data/rtl_cosim_results.log")
    assert main(["report", str(folder)]) == 0
    (folder / "tb_data/rtl_cosim_results.log").write_text("123456 ")
    assert main(["report", str(folder)]) == 1
    assert "the co-simulation differs" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--part", "x; exec"], "is not a part name"),
        (["--clock", "nan"], "the clock must be"),
        (["--device", "ice40up5k"], "vivado cannot target the ice40up5k"),
    ],
)
def test_a_bad_target_writes_nothing(options, message, model, tmp_path, capsys):
    assert hls(model, "-o", tmp_path / "out", *options) == 1
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_bambu_refuses_a_skip_that_its_fifos_cannot_hold(network, tmp_path, capsys):
    net = network((8, 8, 2))
    net.residual(1)
    write_graph(net.finish(), tmp_path / "model.sedgen")
    assert hls(tmp_path / "model.sedgen", "-o", tmp_path / "out", "--backend", "bambu") == 1
    assert "layer 'add': its skip connection" in capsys.readouterr().err
