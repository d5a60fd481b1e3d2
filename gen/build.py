"""`sedgen build`: a plan, written out as a design folder that stands alone."""

import json
import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from amaranth.back import rtlil, verilog
from amaranth.hdl import Module

from ..model.errors import SedgenError
from ..model.graph import Graph
from ..model.outputs import new_folder
from ..model.storage import write_graph
from ..model.tensor import Tensor
from ..rtl.verilog import to_verilog
from ..sim.design import FORMAT
from .design_files import write_design_files
from .load import detector_folder, load_model
from .planner import Plan, Request, plan
from .vhdl.edition import write_vhdl

DEFAULT_MODULE = "sedgen_core"
MODEL_FILE = "model.sedgen"
# Amaranth would take many minutes and gigabytes over more.
MAX_MULTIPLIERS = 50_000


@dataclass(frozen=True)
class Build:
    folder: Path
    plan: Plan


def build(
    model: Graph | Plan | Path | str,
    folder: Path | str,
    request: Request | None = None,
    *,
    input_type: str | None = None,
    name: str = DEFAULT_MODULE,
    vhdl: bool = False,
) -> Build:
    """Write the design for a model file, a detector or a graph, or one that is already planned."""
    _check_module_name(name)
    detector = detector_folder(model) if isinstance(model, Path | str) else None
    if not isinstance(model, Plan):
        model = plan(model if isinstance(model, Graph) else load_model(model, input_type), request)
    if model.multipliers > MAX_MULTIPLIERS:
        raise SedgenError(
            f"the design has {model.multipliers:,} multipliers, and the limit is {MAX_MULTIPLIERS:,}; "
            "ask for a larger --reuse or more --cycles"
        )
    with new_folder(Path(folder), "design", last="design.json") as scratch:
        (scratch / "core.v").write_text(to_verilog(model.core(), name))
        (scratch / "design.json").write_text(json.dumps(_description(model, name), indent=2) + "\n")
        write_graph(model.graph, scratch / MODEL_FILE)
        if detector:
            _copy_detector(detector, model.graph, scratch / "detector")
        top = (
            write_vhdl(scratch, rtlil.convert(model.core(portable=True), name, emit_src=False))
            if vhdl
            else None
        )
        write_design_files(scratch, top)
    return Build(Path(folder), model)


def _copy_detector(source: Path, graph: Graph, folder: Path) -> None:
    from ..model.detection.detector import read_settings

    folder.mkdir()
    replace(read_settings(source), model=MODEL_FILE, input_type="").save(folder)
    write_graph(graph, folder / MODEL_FILE)


def _check_module_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
        raise SedgenError(
            f"{name!r} cannot name a module: use up to 64 letters, digits and _, a letter first"
        )
    if name != DEFAULT_MODULE and _is_reserved(name):
        raise SedgenError(f"{name!r} cannot name a module: it is a Verilog keyword or an iCE40 primitive")


def _is_reserved(name: str) -> bool:
    # Yosys escapes exactly the names that Verilog and SystemVerilog reserve.
    return name.startswith("SB_") or "module \\" in verilog.convert(Module(), name, ports=[])


def _port(tensor: Tensor, lanes: int) -> dict[str, Any]:
    return {
        "shape": tensor.shape,
        "bits": tensor.bits,
        "signed": tensor.signed,
        "scale": tensor.scale[0] if len(tensor.scale) == 1 else tensor.scale,
        "zero_point": tensor.zero_point,
        "lanes": lanes,
        "range": [tensor.low, tensor.high],
    }


def _description(design: Plan, name: str) -> dict[str, Any]:
    graph, formats = design.graph, [design.input, *(cell.block.o for cell in design.cells)]
    # A reshape shares its input's stream, and the first tensor on a stream names the layer that drives it.
    tensors = {stream: tensor for tensor, stream in sorted(design.streams.items(), reverse=True)}
    return {
        "format": FORMAT,
        "device": design.request.device,
        "module": name,
        "endless": design.request.endless,
        "input": _port(graph.input, design.input.lanes),
        "output": _port(graph.output, design.output.lanes),
        "cycles": {"latency": design.latency, "interval": design.interval},
        "resources": design.resources.rounded(),
        "request": asdict(design.request),
        "layers": [asdict(layer) | {"resources": layer.resources.rounded()} for layer in design.layers],
        "streams": [
            {"layer": graph.producer_name(tensor), "tensor": tensor, "signal": f"stream_{stream}"}
            | asdict(formats[stream])
            for stream, tensor in sorted(tensors.items())
        ],
    }
