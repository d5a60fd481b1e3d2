"""The table of both routes, in the terminal and as JSON and HTML."""

import json
import shlex
from dataclasses import asdict, dataclass
from pathlib import Path

from ...hls.reports import Figures, find_reports, read_reports
from ...hls.simulation import require_passing_bench
from ...hls.vendor import command_by_hand
from ...model.errors import SedgenError
from ...model.outputs import add_to_folder, new_folder
from ..report_page import number, render_page
from ..terminal import print_table
from .record import FORMAT, Record, read_record

ROWS = {
    "latency": "latency (cycles)",
    "interval": "interval (cycles)",
    "lut": "LUT",
    "ff": "FF",
    "dsp": "DSP",
    "bram": "block RAM (18 kbit)",
    "fmax_mhz": "Fmax (MHz)",
    "multipliers": "multipliers",
    "buffer_bits": "buffer bits",
    "fifo_bits": "of them in FIFOs",
}
_ALWAYS = ("latency", "interval", "lut", "ff", "dsp", "bram")


@dataclass(frozen=True)
class Comparison:
    """The HLS route's figures beside the RTL's. `record` is None for a project that sedgen did not write."""

    folder: Path
    record: Record | None
    hls: Figures
    notes: tuple[str, ...]

    @property
    def rtl(self) -> Figures:
        return self.record.rtl if self.record else {}

    @property
    def heading(self) -> str:
        if not self.record:
            return f"HLS reports in {self.folder.resolve().name}"
        record, target = self.record, self.record.target
        made_for = f"{target.backend} for {target.part} at {target.clock_mhz:g} MHz"
        return f"{record.model}: {made_for}, reuse {record.reuse}"

    @property
    def headers(self) -> list[str]:
        return ["", "HLS", "from", *([f"RTL ({self.record.device})", "from"] if self.record else [])]

    @property
    def rows(self) -> list[list[str]]:
        routes = [self.hls, self.rtl] if self.record else [self.hls]
        return [
            [label, *(cell for route in routes for cell in _cells(route, name))]
            for name, label in ROWS.items()
            if name in _ALWAYS or any(name in route for route in routes)
        ]

    @property
    def next_command(self) -> str | None:
        """What gives the figures that are still missing, from the project's folder."""
        if not self.record or "dsp" in self.hls:
            return None
        return f"{command_by_hand(self.record.target.backend)} && sedgen report ."


def _cells(figures: Figures, name: str) -> tuple[str, str]:
    if name not in figures:
        return number(None), ""
    return number(figures[name].value, 1 if figures[name].value % 1 else 0), figures[name].source


def compare(folder: Path, record: Record | None, reports: list[Path], *remarks: str) -> Comparison:
    measured = read_reports(reports)
    notes = (record.notes if record else ()) + remarks
    if record and measured.keys() & {"lut", "ff"}:
        notes += ("The two columns come from different tools, whose counts are different measures.",)
    return Comparison(folder, record, (record.estimates if record else {}) | measured, notes)


def write_comparison(comparison: Comparison, folder: Path) -> None:
    record = comparison.record
    settings = asdict(record) if record else {}
    table = {
        "format": FORMAT,
        **{key: settings[key] for key in ("model", "target", "device", "reuse", "layers") if record},
        "hls": {name: asdict(figure) for name, figure in comparison.hls.items()},
        "rtl": {name: asdict(figure) for name, figure in comparison.rtl.items()},
        "notes": comparison.notes,
        "next_command": comparison.next_command,
    }
    (folder / "report.json").write_text(json.dumps(table, indent=1) + "\n")
    page = render_page("hls.html", title="HLS beside RTL" if record else "HLS report", comparison=comparison)
    (folder / "report.html").write_text(page, encoding="utf-8", errors="replace")


def print_comparison(comparison: Comparison) -> None:
    print(f"{comparison.heading}\n")
    if (record := comparison.record) and record.layers:
        print_table(
            ["layer", "as", "reuse asked", "reuse used", "multipliers", "cycles (estimate)"],
            [(n.layer, n.kind, record.reuse, n.reuse, n.multipliers, n.cycles) for n in record.layers],
            left=2,
        )
        print()
    print_table(comparison.headers, comparison.rows)
    print()
    for note in comparison.notes:
        print(note)
    if command := comparison.next_command:
        print(f"For the HLS tool's own figures, run: cd {shlex.quote(str(comparison.folder))} && {command}")


def read_hls_report(folder: Path | str, output: Path | str | None = None) -> Comparison:
    """Read the reports in a project that was synthesised elsewhere, or in any folder.

    report.json and report.html go into `output`, or else into `folder` if sedgen wrote that project.
    """
    folder = Path(folder)
    if not folder.is_dir():
        raise SedgenError(
            f"{folder} is not a folder; name an HLS project, or the folder that holds its reports"
        )
    record = read_record(folder)
    reports = find_reports(folder, record.outdated if record else None)
    comparison = compare(folder, record, reports)
    if record:
        require_passing_bench(folder, reports)
    elif not comparison.hls:
        raise SedgenError(
            f"{folder} holds no report of Vivado HLS, Vitis or Bambu, such as myproject_csynth.xml or "
            "bambu_results_0.xml"
        )
    if output is not None and Path(output).resolve() != folder.resolve():
        with new_folder(Path(output), "report of an HLS project") as staging:
            write_comparison(comparison, staging)
    elif record or output is not None:
        with add_to_folder(folder) as staging:
            write_comparison(comparison, staging)
    return comparison
