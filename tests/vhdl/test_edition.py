import subprocess
import sys

import pytest
import yaml

from sedgen.gen.build import build
from sedgen.gen.planner import Request
from support import shared


def run_bench(folder, test):
    command = [
        sys.executable,
        str(folder / "vhdl/run.py"),
        "--no-color",
        "-o",
        str(folder.parent / "out"),
        test,
    ]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_bench_passes_with_stalls_and_notices_one_wrong_value(ghdl, tmp_path):
    folder = tmp_path / "my design"
    build(shared("cases/same-stride/model.keras"), folder, Request(reuse=15), name="my_core", vhdl=True)
    assert "SB_MAC16" in (folder / "core.v").read_text()
    run = run_bench(folder, "*.stalls")
    assert "pass 1 of 1" in run.stdout, run.stdout[-2000:]

    expected = folder / "vhdl/expected.txt"
    lines = expected.read_text().split()
    lines[6] = f"{int(lines[6], 16) ^ 1:0{len(lines[6])}x}"
    expected.write_text("\n".join(lines) + "\n")
    run = run_bench(folder, "*.stalls")
    assert run.returncode == 1 and "line 7 of expected.txt" in run.stdout

    core = yaml.safe_load((folder / "my_core.core").read_text())
    assert core["name"] == "sedgen:cores:my_core:0"
    assert all((folder / name).is_file() for files in core["filesets"].values() for name in files["files"])
    assert "| `s_axis` | 10 × 10 × 3 | " in (folder / "core.md").read_text(encoding="utf-8")


@pytest.mark.slow
def test_the_bench_passes_on_scene(ghdl, tmp_path):
    build(shared("cases/scene/model.keras"), tmp_path / "design", Request("xc7z020", reuse=36), vhdl=True)
    # One of its two inputs is enough, at a minute each.
    for path in (tmp_path / "design/vhdl").glob("*.txt"):
        lines = path.read_text().splitlines(keepends=True)
        path.write_text("".join(lines[: len(lines) // 2]))
    run = run_bench(tmp_path / "design", "*.stalls")
    assert "pass 1 of 1" in run.stdout, run.stdout[-2000:]
