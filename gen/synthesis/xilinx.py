"""Reading Yosys's Xilinx netlists, which no open tool here can route."""

from collections import Counter
from collections.abc import Iterator
from graphlib import TopologicalSorter
from typing import Any

# What each cell takes, by the start of its name. Longer names come before their own beginnings.
CELLS = {
    "lut": {
        **{"LUT": 1, "INV": 1, "SRL": 1},
        **{"RAM32M16": 8, "RAM64M8": 8, "RAM32X16DR8": 8, "RAM64X8SW": 8, "RAM32M": 4, "RAM64M": 4},
        **{"RAM32X1S": 1, "RAM64X1S": 1, "RAM128X1S": 2, "RAM256X1S": 4, "RAM512X1S": 8},
        **{"RAM32X1D": 2, "RAM64X1D": 2, "RAM128X1D": 4, "RAM256X1D": 8},
    },
    "ff": {"FD": 1, "LD": 1},
    "dsp": {"DSP48": 1},
    "bram": {"RAMB18": 1, "RAMB36": 2},
}
# Rough delays, in LUTs with their routing. They only choose which path is reported.
_WEIGHTS = {"LUT": 1.0, "MUXF": 0.25, "CARRY": 0.2, "DSP": 5.0}


def deepest_path(module: dict[str, Any]) -> dict[str, Any] | None:
    """The longest path between registers or ports of a flat netlist, as the cells along it."""
    drivers = {bit: (kind, inputs) for cell in module["cells"].values() for kind, inputs, bit in _arcs(cell)}
    if not drivers:
        return None
    depth: dict[int, float] = {}
    before: dict[int, int] = {}
    for bit in TopologicalSorter({bit: inputs for bit, (_, inputs) in drivers.items()}).static_order():
        kind, inputs = drivers.get(bit, ("", []))
        if inputs:
            before[bit] = max(inputs, key=depth.__getitem__)
        depth[bit] = depth[before[bit]] + _WEIGHTS[kind] if inputs else 0
    path = [max(depth, key=depth.__getitem__)]
    while path[0] in before:
        path.insert(0, before[path[0]])

    named = sorted(module["netnames"].items(), key=lambda item: -len(item[0]))
    names = {bit: name for name, net in named if not net["hide_name"] for bit in net["bits"]}
    nets = list(dict.fromkeys(names[bit] for bit in path if bit in names)) or ["?"]
    levels = Counter(drivers[bit][0] for bit in path[1:])
    summary = ", ".join(f"{levels[kind]} {kind}" for kind in _WEIGHTS if levels[kind])
    return {"from": nets[0], "to": nets[-1], "summary": summary, "levels": dict(levels), "nets": nets}


def _arcs(cell: dict[str, Any]) -> Iterator[tuple[str, list[int], int]]:
    """For each output bit that follows inputs within a cycle: the cell's kind, those inputs and the bit."""
    name, wires = cell["type"], cell["connections"]
    directions = cell.get("port_directions", {})
    inputs = [port for port in wires if directions.get(port) == "input"]
    outputs = [port for port in wires if directions.get(port) == "output"]

    def nets(bits: list[int | str]) -> list[int]:
        return [bit for bit in bits if isinstance(bit, int)]  # a constant is a string

    def registered(part: str) -> bool:
        return "1" in str(cell["parameters"].get(f"{part}REG", 1))

    if name.startswith("CARRY"):
        carry_in = [bit for port in inputs if port not in ("S", "DI") for bit in wires[port]]
        for port in outputs:
            for place, bit in enumerate(wires[port]):
                yield "CARRY", nets(carry_in + wires["S"][: place + 1] + wires["DI"][: place + 1]), bit
        return
    if name.startswith("DSP48"):
        kind, outputs = "DSP", [] if registered("P") else [port for port in outputs if port.startswith("P")]
        inputs = [port for port in "ABD" if not (registered(port) or registered("M"))]
        inputs += ["PCIN"] if registered("C") else ["PCIN", "C"]
    elif name.startswith(("LUT", "INV", "MUXF")):
        kind = "MUXF" if name.startswith("MUXF") else "LUT"
    elif name.startswith(("RAM", "SRL")) and not name.startswith("RAMB"):
        kind, inputs = "LUT", [port for port in inputs if port.startswith(("A", "DPRA"))]
    else:
        return
    sources = nets([bit for port in inputs for bit in wires.get(port, [])])
    for port in outputs:
        for bit in nets(wires[port]):
            yield kind, sources, bit
