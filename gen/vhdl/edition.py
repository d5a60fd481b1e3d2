"""A design folder's `vhdl/`: the core, a VUnit bench, and the bench's vectors."""

from pathlib import Path

import numpy as np

from ...model import golden
from ...model.tensor import Ints
from ...sim.design import Design, Port, read_design
from ..design_files import render_file
from .netlist import translate

# Inputs follow each other, so that the boundary between two is tested; more while they are cheap.
LEAST_INPUTS, MOST_INPUTS, BENCH_CYCLES = 2, 8, 500


def write_vhdl(folder: Path, rtlil: str) -> str:
    """Add `vhdl/` to a design folder, and return the top entity's name.

    `rtlil` is the folder's design with portable multipliers, as `amaranth.back.rtlil` converts it.
    """
    design, vhdl = read_design(folder), translate(rtlil)
    tensor = design.graph.input
    count = min(max(BENCH_CYCLES // design.interval, LEAST_INPUTS), MOST_INPUTS)
    inputs = np.random.default_rng(0).integers(tensor.low, tensor.high + 1, (count, *tensor.shape))
    files = {
        "core.vhd": f"-- Written by sedgen from the same design as core.v.\n\n{vhdl.text}",
        "core_tb.vhd": render_file("core_tb.vhd", design=design, top=vhdl.top, cycles=_patience(design)),
        "run.py": render_file("run.py"),
        "input.txt": _beats(inputs, design.input),
        "expected.txt": _beats(golden.run(design.graph, inputs), design.output),
    }
    (folder / "vhdl").mkdir()
    for name, text in files.items():
        (folder / "vhdl" / name).write_text(text)
    return vhdl.top


def _patience(design: Design) -> int:
    """The cycles without a beat on either port after which the bench calls it a hang."""
    return min(2 * (design.latency + design.interval) + 1000, 2**31 - 1)


def _beats(codes: Ints, port: Port) -> str:
    """One beat to a line, in hexadecimal."""
    lanes = codes.reshape(-1, port.packing.lanes)[:, ::-1].astype(">i8")
    octets = lanes.view(np.uint8).reshape(len(lanes), -1, 8)[:, :, -port.packing.bits // 8 :]
    return octets.tobytes().hex("\n", port.packing.width // 8) + "\n"
