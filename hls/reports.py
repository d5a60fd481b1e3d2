"""Reading what Vivado HLS, Vitis and Bambu report."""

import contextlib
import io
import math
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from ..model.errors import SedgenError
from .simulation import RTL_RESULTS
from .target import TOP

BAMBU_LOG = "bambu.log"
MAX_REPORT_BYTES = 1 << 28

_CSYNTH, _COSIM, _VIVADO, _BAMBU = "*_csynth.xml", "*_cosim.rpt", "vivado_synth.rpt", "bambu_results*.xml"
_PATTERNS = _CSYNTH, _COSIM, _VIVADO, _BAMBU, BAMBU_LOG, Path(RTL_RESULTS).name


@dataclass(frozen=True)
class Figure:
    """A number, and where it came from."""

    value: float
    source: str


# Keyed by latency, interval, fmax_mhz, lut, ff, dsp, bram, multipliers and buffer_bits.
Figures = dict[str, Figure]


def find_reports(folder: Path, outdated: Mapping[str, int] | None = None) -> list[Path]:
    """The tools' files anywhere in `folder`, oldest first, less those that `timestamps` once listed."""
    paths = {path for pattern in _PATTERNS for path in folder.rglob(pattern) if path.is_file()}
    times = timestamps(folder, sorted(paths))
    fresh = (name for name, time in times.items() if (outdated or {}).get(name) != time)
    return [folder / name for name in sorted(fresh, key=times.__getitem__)]


def timestamps(folder: Path, paths: list[Path]) -> dict[str, int]:
    return {path.relative_to(folder).as_posix(): path.stat().st_mtime_ns for path in paths}


def read_reports(paths: list[Path]) -> Figures:
    """The figures in the newest report of each kind. A measurement goes ahead of an estimate."""
    readers: dict[str, Callable[[Path], Iterator[tuple[str, Any, str]]]] = {
        _CSYNTH: _c_synthesis,
        _COSIM: _co_simulation,
        _VIVADO: _logic_synthesis,
        BAMBU_LOG: _bambu_log,
        _BAMBU: _bambu_results,
    }
    figures: Figures = {}
    for pattern, reader in readers.items():
        found = [path for path in paths if path.match(pattern)]
        if not found:
            continue
        path = _top_level(found) if pattern == _CSYNTH else found[-1]
        if path.stat().st_size > MAX_REPORT_BYTES:
            raise SedgenError(f"{path} is larger than the limit of {MAX_REPORT_BYTES >> 20} MB for a report")
        try:
            for name, text, source in reader(path):
                # Vivado HLS writes these where a loop's length depends on the data.
                if text not in (None, "undef", "?", "NA", "x"):
                    earlier = f" ({old.source}: {old.value:,})" if (old := figures.get(name)) else ""
                    figures[name] = Figure(_number(text), source + earlier)
        except (ElementTree.ParseError, AttributeError, LookupError, TypeError, ValueError, ArithmeticError):
            raise SedgenError(f"{path} is cut off or damaged; run the tool again") from None
    return figures


def _number(text: Any) -> float:
    if not 0 <= (value := float(text)) < math.inf:
        raise ValueError(text)
    return int(value) if value.is_integer() else round(value, 1)


def _top_level(reports: list[Path]) -> Path:
    """Xilinx's tools write a report for every function; the top's has the name of its project."""
    tops = [
        path
        for path in reports
        if (name := path.name.removesuffix("_csynth.xml")) == TOP or f"{name}_prj" in path.absolute().parts
    ]
    if not tops and len(reports) > 1:
        raise SedgenError(
            f"none of the {len(reports)} reports in {reports[0].parent} is that of the top function"
        )
    return (tops or reports)[-1]


def _parsed_by_hls4ml(report: Path, place: str, section: str) -> dict[str, Any]:
    """hls4ml's parser reads only whole projects, so give it one that holds just this report."""
    from hls4ml.report import parse_vivado_report

    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(io.StringIO()):
        root = Path(scratch)
        for folder in ("syn/report", "sim/report"):
            (root / "top_prj/solution" / folder).mkdir(parents=True)
        (root / "project.tcl").write_text('set project_name "top"\nset backend "vivado"\n')
        (root / "top_prj/hls.app").write_text(
            '<project><solutions><solution name="solution"/></solutions></project>'
        )
        shutil.copy(report, root / place)
        parsed: dict[str, Any] = parse_vivado_report(scratch)[section]
        return parsed


def _c_synthesis(path: Path) -> Iterator[tuple[str, Any, str]]:
    report = _parsed_by_hls4ml(path, "top_prj/solution/syn/report/top_csynth.xml", "CSynthesisReport")
    source = "HLS tool's estimate"
    keys = {"latency": "WorstLatency", "interval": "IntervalMax", "lut": "LUT", "ff": "FF", "dsp": "DSP"}
    yield from ((name, report[key], source) for name, key in (keys | {"bram": "BRAM_18K"}).items())
    if period := float(report["EstimatedClockPeriod"]):
        yield "fmax_mhz", 1000 / period, source


def _co_simulation(path: Path) -> Iterator[tuple[str, Any, str]]:
    report = _parsed_by_hls4ml(path, "top_prj/solution/sim/report/top_cosim.rpt", "CosimReport")
    if report["Status"] != "Pass":
        raise SedgenError(f"{path} says that the co-simulation failed")
    yield "latency", report["LatencyMax"], "co-simulated"
    yield "interval", report["IntervalMax"], "co-simulated"


def _logic_synthesis(path: Path) -> Iterator[tuple[str, Any, str]]:
    report = _parsed_by_hls4ml(path, _VIVADO, "VivadoSynthReport")
    source = "synthesised by Vivado"
    yield from (
        (name, report[key], source) for name, key in {"lut": "LUT", "ff": "FF", "dsp": "DSP48E"}.items()
    )
    # What hls4ml calls BRAM_18K here is a count of 36 kbit tiles.
    yield "bram", 2 * float(report["BRAM_18K"]), source


def _bambu_results(path: Path) -> Iterator[tuple[str, Any, str]]:
    root = ElementTree.parse(path).getroot()
    # Bambu 2024.10 has an element for each figure; 2026.06 has attributes of two elements.
    values = {element.tag: element.get("value") for element in root}
    for element in (*root.iter("evaluation"), *root.iter("resources")):
        values |= element.attrib
    yield "latency", values.get("CYCLES"), "co-simulated"
    source = "vendor tool, run by Bambu"
    keys = {"ff": "REGISTERS", "dsp": "DSPS", "bram": "BRAMS", "fmax_mhz": "FREQUENCY"}
    yield from ((name, values.get(key), source) for name, key in keys.items())
    yield "lut", values.get("LUTS") or values.get("SLICE_LUTS"), source


def _bambu_log(path: Path) -> Iterator[tuple[str, Any, str]]:
    """Bambu's estimates, summed over the stages; those of the top function mean nothing."""
    text = path.read_text(errors="replace")
    binding = r"Module binding information for function (\S+):\n(?:.*\n){0,20}?"
    patterns = {
        "lut": binding + r" *Total estimated area: (\S+)\n",
        "dsp": binding + r" *Estimated number of DSPs: (\S+)\n",
        "ff": r"Total number of flip-flops in function (\S+): (\S+)\n",
    }
    for name, pattern in patterns.items():
        functions = dict(re.findall(pattern, text))
        stages = [value for function, value in functions.items() if TOP not in function]
        # The top function comes last, so a log without it stops short.
        if len(stages) == len(functions):
            raise ValueError(name)
        yield name, round(sum(map(float, stages))), "Bambu's estimate"
