"""`sedgen synth`: a design folder through its device's flow, into synth.json."""

import json
import shutil
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from ...model.errors import SedgenError
from ...model.outputs import add_to_folder
from ...sim.core import check_netlist
from ...sim.design import Design, read_design
from ..limits import TIME_LIMIT
from .flow import Report, Stage, run_flow, synthesis_command
from .tools import ToolError, run_tool
from .wrapper import TOP, pin_wrapper, wrapper_registers

FORMAT = 1
NETLIST_CYCLES = 50_000


@dataclass(frozen=True)
class Synthesis:
    """`checked_values` counts the outputs of the simulated netlist, which equal the golden model's."""

    design: Design
    report: Report
    checked_values: int | None = None

    @property
    def wrapper_registers(self) -> int:
        return 0 if self.design.device.family.is_xilinx else wrapper_registers(self.design)

    @property
    def clock_mhz(self) -> float | None:
        """The routed Fmax. On an iCE40 it is capped, since nextpnr does not time the inside of a DSP."""
        fmax, device = self.report.fmax_mhz, self.design.device
        return min(fmax, device.clock_mhz) if fmax and device.family.is_ice40 else fmax

    @property
    def latency_ms(self) -> float | None:
        """The predicted cycles at `clock_mhz`."""
        return self.design.latency / self.clock_mhz / 1000 if self.clock_mhz else None


def synthesise(
    folder: Path | str, *, stop: Stage = "routed", check: bool = False, seconds: float = TIME_LIMIT
) -> Synthesis:
    """Write synth.json and the tools' logs into a design folder. A design that does not route raises.

    With `check`, the iCE40 netlist is also simulated on a random input.
    """
    design = read_design(folder)
    if check and not design.device.family.is_ice40:
        raise SedgenError(
            f"only iCE40 netlists can be simulated, and this design is for {design.device.name}"
        )
    sources, top = {"core.v": design.verilog}, design.module
    if not design.device.family.is_xilinx:
        sources["pins.v"], top = pin_wrapper(design), TOP

    with tempfile.TemporaryDirectory(prefix="sedgen-synth-") as scratch:
        work = Path(scratch)
        for name, text in sources.items():
            (work / name).write_text(text)
        result = None
        try:
            report = run_flow(work, list(sources), top, design.device, stop=stop, seconds=seconds)
            checked = _check(design, work, seconds) if check and not report.error else None
            result, error = Synthesis(design, report, checked), report.error
        except ToolError as failure:
            error = str(failure)
        with add_to_folder(design.folder) as results:
            (results / "synth").mkdir()
            for path in [*work.glob("*.log"), *work.glob("pins.v")]:
                shutil.copy(path, results / "synth")
            figures = _figures(result) if result else {"error": error}
            summary = {"format": FORMAT, "device": design.device.name, **figures}
            (results / "synth.json").write_text(json.dumps(summary, indent=1) + "\n")
    if error or not result:
        raise SedgenError(f"{error}\nThe logs are in {design.folder / 'synth'}")
    return result


def _figures(result: Synthesis) -> dict[str, object]:
    extras = ("clock_mhz", "latency_ms", "wrapper_registers", "checked_values")
    table = asdict(result.report) | {name: getattr(result, name) for name in extras}
    if result.design.device.family.is_ice40 and result.report.sites:
        table["logic_cells"] = result.report.lut
    table["predicted"] = result.design.resources
    return {key: value for key, value in table.items() if value is not None}


def _check(design: Design, work: Path, seconds: float) -> int:
    # Split into single bits, or Verilator sees false loops through the vectors and crawls.
    script = f"read_verilog core.v; {synthesis_command(design.device, design.module)}; "
    script += "splitnets; opt_clean -purge; write_verilog -noattr netlist.v"
    run_tool("yosys", ["-p", script], work, "netlist.log", seconds)
    tensor = design.graph.input
    inputs = min(max(NETLIST_CYCLES // design.interval, 1), 32)
    codes = np.random.default_rng(0).integers(tensor.low, tensor.high + 1, (inputs, *tensor.shape))
    return check_netlist(design, (work / "netlist.v").read_text(), codes, cycles=NETLIST_CYCLES)
