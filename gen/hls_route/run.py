"""Writing a project, checking it, and running its tool if there is one."""

import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...hls import vendor
from ...hls.bambu import check_fifos, estimate_rolled
from ...hls.estimate import estimate_dataflow
from ...hls.lowering import lower
from ...hls.reports import BAMBU_LOG, Figure, find_reports, timestamps
from ...hls.simulation import RTL_RESULTS, checked_results, simulate_c, write_vectors
from ...hls.tools import Progress, ToolError, run_logged
from ...model import golden
from ...model.arrays import save_array
from ...model.errors import SedgenError
from ...model.graph import Graph
from ...model.outputs import add_to_folder, new_folder
from ...model.tensor import Ints, Reals
from ...sim.verilator import toolchain
from ..limits import TIME_LIMIT
from .comparison import Comparison, compare, write_comparison
from .record import RECORD, Record, write_record
from .rtl_figures import rtl_figures
from .settings import choose_target, fitting_reuse

RESULTS = "results"
RANDOM_INPUTS = 2
# Bambu's RTL is slow to simulate, so it gets as many inputs as have this many multiplications, or one.
CO_SIMULATED_MACS = 300_000


@dataclass(frozen=True)
class HlsProject:
    """`outputs` are the C simulation's, as real values, if inputs were given to check."""

    comparison: Comparison
    outputs: Reals | None


class HlsError(SedgenError):
    """A check or a tool failed. The project is whole, and `comparison` has what was known by then."""

    def __init__(self, message: str, comparison: Comparison) -> None:
        super().__init__(message)
        self.comparison = comparison


def write_hls(
    graph: Graph,
    folder: Path | str,
    backend: str = "vivado",
    *,
    reuse: int | None = None,
    device: str | None = None,
    part: str | None = None,
    clock_mhz: float | None = None,
    check: NDArray[Any] | None = None,
    run_tool: bool = True,
    synthesise_rtl: bool = False,
    seconds: float = TIME_LIMIT,
    name: str = "model",
    progress: Progress = lambda _: None,
) -> HlsProject:
    """Write an hls4ml project and its table, and run the back end's tool if it is on PATH.

    `check` is a batch of real inputs, on which the C simulation must equal the golden model, and so must
    Bambu's co-simulation. `seconds` limits each program that is run. `name` heads the table.
    """
    from ...hls.project import write_project  # hls4ml takes a second to import.

    folder = Path(folder)
    target, chip = choose_target(backend.lower(), device, part, clock_mhz)
    reuse = fitting_reuse(graph, chip) if reuse is None else reuse
    flow = lower(graph, reuse)
    bambu = target.backend == "bambu"
    if bambu:
        check_fifos(flow)
    inputs = _random_codes(graph) if check is None else graph.encoding.encode(check, graph.input)
    expected = golden.run(graph, inputs)
    guess = estimate_rolled(graph) if bambu else estimate_dataflow(flow)
    names = "latency", "interval", "multipliers", "buffer_bits", "fifo_bits"
    estimates = {key: Figure(getattr(guess, key), "sedgen's estimate") for key in names}
    progress("Planning the RTL")
    rtl, notes = rtl_figures(graph, chip, reuse, synthesise_rtl, seconds)
    if bambu:
        notes += ("Bambu keeps hls4ml's loops rolled, so each layer makes one product at a time.",)
    outdated = timestamps(folder, find_reports(folder))
    record = Record(name, target, chip.name, reuse, guess.layers, estimates, rtl, notes, outdated)

    # Tools run in a scratch folder: they cannot take spaces or quotes in a path, and leave much behind.
    with tempfile.TemporaryDirectory(prefix="sedgen-hls-") as scratch:
        work = Path(scratch) / "project"
        work.mkdir()
        write_project(flow, target, work)
        write_vectors(work, inputs, expected)
        if bambu:
            vendor.write_bambu_script(work, target)
        with new_folder(folder, "project for HLS", last=RECORD) as staging:
            shutil.copytree(work, staging, dirs_exist_ok=True)
            write_record(record, staging)
            write_comparison(compare(folder, record, []), staging)
        session = _Session(graph, folder, work, record, seconds, progress)
        return session.run(inputs if check is not None else None, expected, run_tool)


def _random_codes(graph: Graph) -> Ints:
    tensor = graph.input
    return np.random.default_rng(0).integers(tensor.low, tensor.high + 1, (RANDOM_INPUTS, *tensor.shape))


class _Session:
    """The programs run on a scratch copy of a project. Whatever happens, their logs are kept."""

    def __init__(
        self, graph: Graph, folder: Path, work: Path, record: Record, seconds: float, progress: Progress
    ) -> None:
        self.graph, self.folder, self.work, self.record = graph, folder, work, record
        self.seconds, self.progress = seconds, progress
        self.kept = work.with_name("kept")
        self.results = self.kept / RESULTS
        self.results.mkdir(parents=True)
        self.log = self.results / "csim.log"

    def run(self, inputs: Ints | None, expected: Ints, run_tool: bool) -> HlsProject:
        outputs, failure, reports, remarks = None, None, [], []
        try:
            if inputs is not None:
                outputs = self.simulate_c(expected)
            backend = self.record.target.backend
            if tool := vendor.find_tool(backend) if run_tool else None:
                reports = self.run_tool(tool, inputs, expected)
            elif run_tool:
                remarks.append(
                    f"{vendor.tool_name(backend)} is not on PATH, so the HLS figures are estimates."
                )
        except SedgenError as error:
            # A damaged report is named by where it will be.
            failure = str(error).replace(str(self.kept), str(self.folder))
            failure += f"; the log is {self.folder / RESULTS / self.log.name}" if self.log.exists() else ""
        finally:
            comparison = compare(self.folder, self.record, reports, *remarks)
            page = (
                replace(comparison, notes=(*comparison.notes, f"Failed: {failure}"))
                if failure
                else comparison
            )
            with add_to_folder(self.folder) as staging:
                shutil.copytree(self.kept, staging, dirs_exist_ok=True)
                write_record(self.record, staging)
                write_comparison(page, staging)
        if failure:
            raise HlsError(failure, comparison)
        return HlsProject(comparison, outputs)

    def note(self, text: str) -> None:
        """Record a check, which stays true of the project."""
        self.record = replace(self.record, notes=(*self.record.notes, text))

    def simulate_c(self, expected: Ints) -> Reals:
        compiler = Path(shutil.which("g++") or toolchain().compiler)
        codes = simulate_c(self.work, expected, compiler, self.log, self.seconds, self.progress)
        outputs = self.graph.decoding.decode(codes, self.graph.output)
        save_array(outputs, self.kept / "csim.npy")
        self.note(f"The C simulation equals the golden model: {_count(expected)}.")
        return outputs

    def run_tool(self, tool: Path, inputs: Ints | None, expected: Ints) -> list[Path]:
        """Return the tool's reports, once they are known to be readable."""
        target, environment = self.record.target, None
        self.log = self.results / (BAMBU_LOG if target.backend == "bambu" else f"{tool.name}.log")
        co_simulate = target.backend == "bambu" and inputs is not None
        if co_simulate and inputs is not None:
            expected = expected[: max(CO_SIMULATED_MACS // max(self.graph.total_macs, 1), 1)]
            write_vectors(self.work, inputs[: len(expected)], expected)
            environment = toolchain().environment
        command = vendor.prepare_run(tool, target, self.work, co_simulate)
        run_logged(command, self.work, self.log, self.seconds, self.progress, environment)
        if co_simulate:
            checked_results(self.work / RTL_RESULTS, expected, "Bambu's co-simulation")
            self.note(f"Bambu's co-simulation equals the golden model: {_count(expected)}.")
        for path in vendor.products(self.work):
            copy = self.results / path.relative_to(self.work)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(path, copy)
        reports = find_reports(self.results)
        if not compare(self.folder, None, reports).hls:
            raise ToolError(f"{tool.name} ended without writing a report")
        return reports


def _count(codes: Ints) -> str:
    return f"{codes.size:,} values from {len(codes):,} input{'s' * (len(codes) > 1)}"
