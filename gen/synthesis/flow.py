"""Each device's plain flow: no chosen seed, and no option that a user would not type."""

import json
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from ...rtl.devices import Device
from ..limits import TIME_LIMIT
from . import xilinx
from .tools import ToolError, run_tool, tool_version

Stage = Literal["synthesised", "packed", "routed"]
NETLIST = "netlist.json"

_NEXTPNR_PARTS = {
    "ice40up5k": ("--up5k", "--package", "sg48"),
    "ecp5-25k": ("--25k", "--package", "CABGA381"),
    "ecp5-85k": ("--85k", "--package", "CABGA381"),
}
# By family: nextpnr's names for the sites that count as `lut`, `dsp` and `bram`.
_SITES = {
    "ice40": {"lut": "ICESTORM_LC", "dsp": "ICESTORM_DSP", "bram": "ICESTORM_RAM"},
    "ecp5": {"lut": "TRELLIS_COMB", "dsp": "MULT18X18D", "bram": "DP16KD"},
}
# By family and resource: what each of Yosys's cells takes, by the start of its name.
_CELLS = {
    "ice40": {"lut": {"SB_LUT4": 1}, "ff": {"SB_DFF": 1}, "dsp": {"SB_MAC16": 1}, "bram": {"SB_RAM40": 1}},
    "ecp5": {
        "lut": {"LUT4": 1, "CCU2C": 2, "TRELLIS_DPR16X4": 6},
        "ff": {"TRELLIS_FF": 1},
        "dsp": {"MULT18X18D": 1},
        "bram": {"DP16KD": 1, "PDPW16KD": 1},
    },
    "xc7": xilinx.CELLS,
    "xcup": xilinx.CELLS,
}


@dataclass(frozen=True)
class Report:
    """The tools' own counts at the last `stage` that succeeded, in the units of `Resources`.

    `cells` are Yosys's, and `sites` nextpnr's as (used, available). On an iCE40, `lut` counts LUTs
    until the design is packed, and logic cells from then on. `error` says why the next stage failed.
    """

    stage: Stage
    lut: int
    ff: int
    dsp: int
    bram: int
    cells: dict[str, int]
    tools: dict[str, str]
    commands: list[str]
    sites: dict[str, tuple[int, int]] = field(default_factory=dict)
    fmax_mhz: float | None = None
    critical_path: dict[str, Any] | None = None
    error: str | None = None


def run_flow(
    folder: Path,
    sources: Sequence[str],
    top: str,
    device: Device,
    *,
    stop: Stage = "routed",
    clock_mhz: float | None = None,
    nextpnr_options: Sequence[str] = (),
    seconds: float = TIME_LIMIT,
) -> Report:
    """Take Verilog files in `folder` as far as `stop`, or as far as open tools go for the device.

    Leaves `NETLIST`, yosys.log and nextpnr.log there. Only a failure of Yosys raises.
    """
    report = _synthesise(folder, sources, top, device, seconds)
    if stop == "synthesised" or device.family.is_xilinx:
        return report
    options = [
        *_NEXTPNR_PARTS[device.name],
        "--freq",
        f"{clock_mhz or device.clock_mhz:g}",
        "--json",
        NETLIST,
    ]
    options += ["--pack-only"] if stop == "packed" else ["--timing-allow-fail", "--report", "timing.json"]
    return _place_and_route(folder, device, [*options, *nextpnr_options], report, stop, seconds)


def measure(
    verilog: str, top: str, device: Device, stop: Stage = "packed", keep: Path | None = None
) -> Report:
    """The size of any module, with no wrapper. The tools' files are copied to `keep`, if given."""
    with tempfile.TemporaryDirectory(prefix="sedgen-synth-") as scratch:
        (Path(scratch) / "top.v").write_text(verilog)
        report = run_flow(Path(scratch), ["top.v"], top, device, stop=stop)
        if keep:
            shutil.copytree(scratch, keep, dirs_exist_ok=True)
        return report


def synthesis_command(device: Device, top: str) -> str:
    if device.family.is_xilinx:
        return f"synth_xilinx -family {device.family.name} -flatten -noiopad -top {top}"
    return f"synth_{device.family.name} -top {top}"


def _synthesise(folder: Path, sources: Sequence[str], top: str, device: Device, seconds: float) -> Report:
    script = f"read_verilog {' '.join(sources)}; {synthesis_command(device, top)}; write_json {NETLIST}"
    run_tool("yosys", ["-p", script], folder, "yosys.log", seconds)
    module = json.loads((folder / NETLIST).read_bytes())["modules"][top]
    cells = Counter(cell["type"] for cell in module["cells"].values() if cell["type"] != "$scopeinfo")

    def count(resource: str) -> int:
        sizes = _CELLS[device.family.name][resource]
        return sum(
            n * next((sizes[key] for key in sizes if cell.startswith(key)), 0) for cell, n in cells.items()
        )

    return Report(
        "synthesised",
        count("lut"),
        count("ff"),
        count("dsp"),
        count("bram"),
        cells=dict(sorted(cells.items())),
        tools={"yosys": tool_version("yosys")},
        commands=[f"yosys -p '{script}'"],
        critical_path=xilinx.deepest_path(module) if device.family.is_xilinx else None,
    )


def _place_and_route(
    folder: Path, device: Device, options: list[str], report: Report, stop: Stage, seconds: float
) -> Report:
    tool = f"nextpnr-{device.family.name}"
    report = replace(
        report,
        tools=report.tools | {tool: tool_version(tool)},
        commands=[*report.commands, " ".join([tool, *options])],
    )
    try:
        run_tool(tool, options, folder, "nextpnr.log", seconds)
    except ToolError as error:
        report = replace(report, error=str(error))
    # The log has the counts even when the design does not fit, and there is no report file.
    table = re.findall(r"(\w+): +(\d+)/ *(\d+) +\d+%", (folder / "nextpnr.log").read_text(errors="replace"))
    if sites := {name: (int(used), int(available)) for name, used, available in table if int(used)}:
        lut, dsp, bram = (sites.get(site, (0, 0))[0] for site in _SITES[device.family.name].values())
        report = replace(report, stage="packed", sites=sites, lut=lut, dsp=dsp, bram=bram)
    over = [f"{used:,} {name} of {most:,}" for name, (used, most) in sites.items() if used > most]
    if report.error and over:
        return replace(report, error=f"it does not fit {device.name}: it needs {', and '.join(over)}")
    if report.error or stop == "packed":
        return report
    timing = json.loads((folder / "timing.json").read_bytes())
    clock = min(timing["fmax"], key=lambda name: timing["fmax"][name]["achieved"], default=None)
    if clock is None:
        return replace(report, stage="routed")
    fmax = round(timing["fmax"][clock]["achieved"], 2)
    return replace(report, stage="routed", fmax_mhz=fmax, critical_path=_critical_path(timing, clock))


def _critical_path(timing: dict[str, Any], clock: str) -> dict[str, Any] | None:
    for path in timing["critical_paths"]:
        if path["from"].endswith(clock) and path["to"].endswith(clock):
            steps = path["path"]
            nets = [step["net"] for step in steps if "net" in step]
            routing = sum(step["delay"] for step in steps if step["type"] == "routing")
            logic = sum(step["delay"] for step in steps) - routing
            summary = f"{logic:.1f} ns of logic and {routing:.1f} ns of routing"
            return {"from": nets[0], "to": steps[-1]["to"]["cell"], "summary": summary, "nets": nets}
    return None
