"""How each back end's tool is found and run, and which of its files are worth keeping."""

import shlex
import shutil
from pathlib import Path

from .reports import BAMBU_LOG
from .target import TOP, Target

BAMBU_SCRIPT = "run_bambu.sh"

_ARGUMENTS: dict[str, dict[str, list[str]]] = {
    "vivado": {"vivado_hls": ["-f", "build_prj.tcl"]},
    # Vitis 2025.1 dropped `vitis_hls`.
    "vitis": {"vitis_hls": ["-f", "build_prj.tcl"], "vitis-run": ["--mode", "hls", "--tcl", "build_prj.tcl"]},
    "bambu": {"bambu": []},
}
_SYNTHESIS_ONLY = {
    "reset": 1,
    "csim": 0,
    "synth": 1,
    "cosim": 0,
    "validation": 0,
    "export": 0,
    "vsynth": 0,
    "fifo_opt": 0,
}
_BAMBU_SIMULATION = [
    f"--generate-tb={TOP}_test.cpp",
    "--simulate",
    "--simulator=VERILATOR",
    # The bench compares the outputs itself; Bambu's comparator gives false alarms.
    "-DCUSTOM_VERIFICATION",
    "--max-sim-cycles=2000000000",
]


def tool_name(backend: str) -> str:
    return next(iter(_ARGUMENTS[backend]))


def find_tool(backend: str) -> Path | None:
    found = next(filter(None, map(shutil.which, _ARGUMENTS[backend])), None)
    return Path(found).absolute() if found else None


def command_by_hand(backend: str) -> str:
    """What synthesises and co-simulates a project, from inside its folder."""
    name = tool_name(backend)
    return f"sh {BAMBU_SCRIPT}" if backend == "bambu" else shlex.join([name, *_ARGUMENTS[backend][name]])


def write_bambu_script(folder: Path, target: Target) -> None:
    lines = " \\\n    ".join(map(shlex.quote, ["bambu", *_bambu_arguments(target), *_BAMBU_SIMULATION]))
    (folder / BAMBU_SCRIPT).write_text(
        "#!/bin/sh\n# Synthesises and co-simulates. Bambu needs a path with no spaces or quotes.\n"
        f'cd "$(dirname "$0")" || exit\n{lines} \\\n    "$@" > {BAMBU_LOG} 2>&1\n'
    )


def prepare_run(tool: Path, target: Target, work: Path, co_simulate: bool) -> list[str]:
    """Set up a scratch copy of a project for a run, and return the command."""
    command = [str(tool), *_ARGUMENTS[target.backend][tool.name]]
    if target.backend == "bambu":
        return [*command, *_bambu_arguments(target), *(_BAMBU_SIMULATION if co_simulate else [])]
    if target.backend == "vivado":
        return [*command, " ".join(f"{key}={value}" for key, value in _SYNTHESIS_ONLY.items())]
    options = " ".join(f"{key} {value}" for key, value in _SYNTHESIS_ONLY.items())
    (work / "build_opt.tcl").write_text(f"array set opt {{ {options} }}\n")
    return command


def products(work: Path) -> list[Path]:
    """The reports and the RTL that a run left."""
    patterns = (
        "*_prj/*/syn/**/*",
        "*_prj/*/sim/report/*",
        "vivado_synth.rpt",
        "bambu_results*.xml",
        "*.v",
        "*.mem",
    )
    return [path for pattern in patterns for path in work.glob(pattern) if path.is_file()]


def _bambu_arguments(target: Target) -> list[str]:
    return [
        f"firmware/{TOP}.cpp",
        f"--top-fname={TOP}",
        "--compiler=I386_CLANG16",
        "-D__SYNTHESIS__",
        "--generate-interface=INFER",
        f"--device-name={target.part}",
        f"--clock-period={target.period_ns:g}",
        "-v3",
    ]
