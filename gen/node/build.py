"""`sedgen node`: from a detector to a board's bitstream."""

import json
import re
import shutil
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

from ...model.detection.listener import Detector, load_detector
from ...model.errors import SedgenError
from ...model.frontend.meter import DEFAULT_SENSITIVITY
from ...model.frontend.microphone import SETTLE_SAMPLES
from ...model.frontend.node import Microphone, NodeSpec
from ...model.outputs import add_to_folder, new_folder
from ...rtl.block import Format
from ...rtl.convert import converters
from ...rtl.core import Circuit
from ...rtl.frontend.filters import Chain
from ...rtl.frontend.microphone import CLOCK_HZ
from ...rtl.frontend.node import MODULE, Node
from ...rtl.frontend.parts import UNINITIALISED
from ...rtl.verilog import to_verilog
from ..planner import Plan
from ..synthesis.flow import Report, run_flow
from ..synthesis.synthesise import FORMAT as SYNTH_FORMAT
from ..synthesis.tools import ToolError, run_tool
from .boards import TOP, Board, board_files, board_named
from .budget import NodePlan, plan_node
from .folder import SUMMARY_FILE, VERILOG_FILE, write_node

CLOCK_MHZ = CLOCK_HZ / 1e6


@dataclass(frozen=True)
class BuiltNode:
    """`report` has the routed figures, when a bitstream was made."""

    folder: Path
    board: Board
    spec: NodeSpec
    plan: NodePlan
    report: Report | None


def build_node(
    detector: Detector | Path | str | None,
    folder: Path | str,
    *,
    board: str,
    microphone: Microphone = "pdm",
    sensitivity: float = DEFAULT_SENSITIVITY,
    settle: int = SETTLE_SAMPLES,
    bitstream: bool = True,
) -> BuiltNode:
    """Write a node's folder for a detector, or for the default one. Without `bitstream` no tool is run."""
    folder, target = Path(folder), board_named(board)
    loaded = detector if isinstance(detector, Detector) else load_detector(detector)
    spec = NodeSpec(loaded, microphone, sensitivity, settle)
    plan = plan_node(spec, target.device)
    node = Node(target.device.family, spec, one_lane(plan.network))
    sources = {VERILOG_FILE: _verilog(node)} | board_files(target)
    with new_folder(folder, "node", last=SUMMARY_FILE) as scratch:
        for name, text in sources.items():
            (scratch / name).write_text(text, "utf-8")
        write_node(scratch, spec, target.name, plan)
    return BuiltNode(
        folder, target, spec, plan, _make_bitstream(folder, target, sources) if bitstream else None
    )


def _verilog(node: Node) -> str:
    # Amaranth zeroes a memory word by word, and Yosys would take minutes to read that for these large ones.
    zeroing = rf" *initial begin\n(?: *{UNINITIALISED}\[.*\n)+ *end\n"
    return re.sub(zeroing, "", to_verilog(node, MODULE))


def one_lane(network: Plan) -> Chain:
    """The planned circuit behind streams of one code a beat."""
    family, graph = network.request.chip.family, network.graph
    inputs, outputs = (tensor.size // tensor.shape[0] for tensor in (graph.input, graph.output))
    stages = {}
    if before := converters(Format.of(graph.input, 1), network.input.lanes, inputs, family):
        stages["gather"] = Circuit.chain(*before)
    stages["layers"] = network.circuit()
    if after := converters(network.output, 1, outputs, family):
        stages["split"] = Circuit.chain(*after)
    return Chain(**stages)


def _make_bitstream(folder: Path, board: Board, sources: dict[str, str]) -> Report:
    with tempfile.TemporaryDirectory(prefix="sedgen-node-") as scratch:
        work = Path(scratch)
        for name, text in sources.items():
            (work / name).write_text(text, "utf-8")
        summary = {
            "format": SYNTH_FORMAT,
            "board": board.name,
            "device": board.device.name,
            "clock_mhz": CLOCK_MHZ,
        }
        report = None
        try:
            report = _route(work, board)
            summary |= asdict(report) | ({"logic_cells": report.lut} if board.device.family.is_ice40 else {})
            if report.error:
                raise ToolError(f"the node does not route on the {board.title}: {report.error}")
            if (report.fmax_mhz or 0) < CLOCK_MHZ:
                raise ToolError(f"the node reaches only {report.fmax_mhz} MHz, and runs at {CLOCK_MHZ:g} MHz")
            _pack(work, board)
        except ToolError as error:
            report, summary["error"] = None, str(error)
        with add_to_folder(folder) as results:
            (results / "synth").mkdir()
            for path in work.glob("*.log"):
                shutil.copy(path, results / "synth")
            for path in work.glob("node.bi[nt]") if report else ():
                shutil.copy(path, results)
            known = {key: value for key, value in summary.items() if value is not None}
            (results / "synth.json").write_text(json.dumps(known, indent=1) + "\n")
    if not report:
        raise SedgenError(f"{summary['error']}\nThe logs are in {folder / 'synth'}")
    return report


def _route(work: Path, board: Board) -> Report:
    constraints, output = ("--pcf", "--asc") if board.device.family.is_ice40 else ("--lpf", "--textcfg")
    options = [constraints, board.pin_file, output, "routed.txt"]
    return run_flow(
        work, [VERILOG_FILE, f"{TOP}.v"], TOP, board.device, clock_mhz=CLOCK_MHZ, nextpnr_options=options
    )


def _pack(work: Path, board: Board) -> None:
    if board.device.family.is_ice40:
        run_tool("icepack", ["routed.txt", "node.bin"], work, "pack.log")
    else:
        run_tool("ecppack", ["--compress", "routed.txt", "node.bin"], work, "pack.log")
        # Programmers for the ECP5 know the format by this suffix.
        shutil.copy(work / "node.bin", work / "node.bit")
