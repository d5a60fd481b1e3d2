"""Turning hls4ml's Vitis project into one that Bambu synthesises correctly."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from ..model.errors import LayerError
from ..model.graph import Graph
from .dataflow import Dataflow
from .estimate import Estimate, estimate_dataflow
from .fifos import skip_depths
from .lowering import MAX_LAYER_WEIGHTS, lower
from .sources import TEMPLATES, render
from .target import TOP

# Bambu 2024.10 gives every FIFO room for this many beats, whatever the source asks for.
FIFO_DEPTH = 3

_EDITS = (
    # Bambu's clang crashes on some of Xilinx's pragmas, and gives others another meaning.
    (r"(?m)^[ \t]*#pragma HLS(.*\\\n)*.*\n", ""),
    (r"(?m)^[ \t]*PRAGMA_DATA_PACK\(.*\n", ""),
    (r"hls::stream<", "sedgen::packed_stream<"),
    # These serve only layers that sedgen never uses, and need Xilinx's headers.
    (r'#include "utils/x_hls_utils.h"\n', ""),
    (r"hls::numeric_limits", "std::numeric_limits"),
    (r"(?m)^const ap_uint<.*::pixels\[\] = .*\n", ""),
)


@dataclass(frozen=True)
class Port:
    """A stream's C++ name, the type of its beats, and their bits."""

    name: str
    type: str
    width: int


@dataclass(frozen=True)
class Process:
    """A stage: its name, hls4ml's call of it, and the streams that the call names."""

    name: str
    call: str
    ports: list[Port]


def estimate_rolled(graph: Graph) -> Estimate:
    """Without its pragmas a layer makes one product at a time, as it would at the largest reuse factor."""
    return estimate_dataflow(lower(graph, MAX_LAYER_WEIGHTS), FIFO_DEPTH)


def check_fifos(flow: Dataflow) -> None:
    """Refuse an addition whose inputs Bambu's FIFOs could deadlock. Its loops are not pipelined."""
    depths = skip_depths(flow, in_flight=0)
    for stage in flow.stages:
        if (depth := max(depths.get(stream, 0) for stream in stage.inputs)) > FIFO_DEPTH:
            raise LayerError(
                stage.layer,
                f"its skip connection needs a FIFO of {depth:,} beats, and Bambu's hold {FIFO_DEPTH}, so it "
                "could deadlock; use --backend vivado or vitis, or `sedgen build`",
            )


def adapt_to_bambu(folder: Path, processes: list[Process], ports: list[Port]) -> None:
    """Rewrite the project in `folder`. `ports` are all its streams, from the input to the output."""
    firmware = folder / "firmware"
    for header in (firmware / "parameters.h", *(firmware / "nnet_utils").glob("*.h")):
        text = header.read_text(encoding="utf-8")
        for pattern, replacement in _EDITS:
            text = re.sub(pattern, replacement, text)
        header.write_text(text, encoding="utf-8")
    shutil.copy(TEMPLATES / "sedgen_packed.h", firmware / "nnet_utils")
    for script in folder.glob("*.tcl"):
        script.unlink()
    widest = max(1024, *(port.width for port in ports))
    for suffix in ("h", "cpp"):
        source = render(
            f"bambu_top.{suffix}",
            stages=processes,
            input=ports[0],
            output=ports[-1],
            links=ports[1:-1],
            widest=widest,
        )
        (firmware / f"{TOP}.{suffix}").write_text(source)
