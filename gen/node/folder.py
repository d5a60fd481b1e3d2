"""A node's folder, which stands alone: its Verilog, its detector, and node.json."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from ...model.detection.listener import load_detector
from ...model.errors import SedgenError
from ...model.frontend.node import NodeSpec
from ...model.storage import write_graph
from .budget import Budget, NodePlan

FORMAT = 1
SUMMARY_FILE, VERILOG_FILE, DETECTOR_FOLDER = "node.json", "node.v", "detector"


@dataclass(frozen=True)
class StoredNode:
    spec: NodeSpec
    budget: Budget
    verilog: str


def write_node(folder: Path, spec: NodeSpec, board: str, plan: NodePlan) -> None:
    (folder / DETECTOR_FOLDER).mkdir()
    settings = replace(spec.detector.settings, model="model.sedgen", input_type="")
    settings.save(folder / DETECTOR_FOLDER)
    write_graph(spec.detector.graph, folder / DETECTOR_FOLDER / settings.model)
    summary = {
        "format": FORMAT,
        "board": board,
        "microphone": spec.microphone,
        "sensitivity": spec.sensitivity,
        "settle": spec.settle,
        "budget": asdict(plan.budget),
        "predicted": plan.resources.rounded(),
    }
    (folder / SUMMARY_FILE).write_text(json.dumps(summary, indent=1) + "\n")


def read_node(folder: Path) -> StoredNode:
    path = folder / SUMMARY_FILE
    if not path.is_file():
        raise SedgenError(f"{folder} has no {SUMMARY_FILE}; make a node's folder with `sedgen node`")
    try:
        summary = json.loads(path.read_bytes())
        if summary["format"] != FORMAT:
            raise SedgenError(f"{path} has format {summary['format']}, and this sedgen reads format {FORMAT}")
        detector = load_detector(folder / DETECTOR_FOLDER)
        spec = NodeSpec(
            detector, summary["microphone"], float(summary["sensitivity"]), int(summary["settle"])
        )
        return StoredNode(spec, Budget(**summary["budget"]), (folder / VERILOG_FILE).read_text("utf-8"))
    except (ValueError, KeyError, TypeError):
        raise SedgenError(f"{folder} is damaged; run `sedgen node` again") from None
