"""The RTL's column of the table."""

import tempfile

from ...hls.reports import Figure, Figures
from ...model.errors import SedgenError
from ...model.graph import Graph
from ...rtl.devices import Device
from ..build import build
from ..planner import Request, plan
from ..synthesis.synthesise import synthesise


def rtl_figures(
    graph: Graph, device: Device, reuse: int, with_yosys: bool, seconds: float
) -> tuple[Figures, tuple[str, ...]]:
    """The figures of `sedgen build --reuse`, whether or not it fits, and what is worth saying about them."""
    try:
        design = plan(graph, Request(device.name, reuse=reuse), must_fit=False)
    except SedgenError as error:
        return {}, (f"The RTL has no design: {error}",)
    counts = {"latency": design.latency, "interval": design.interval, "multipliers": design.multipliers}
    counts |= design.resources.rounded()
    figures = {name: Figure(count, "predicted") for name, count in counts.items()}
    if with_yosys:
        with tempfile.TemporaryDirectory(prefix="sedgen-rtl-") as scratch:
            report = synthesise(build(design, scratch).folder, stop="synthesised", seconds=seconds).report
        for name in design.resources.rounded():
            figures[name] = Figure(getattr(report, name), "synthesised by Yosys")
    return figures, () if design.fits else (f"At this reuse factor the RTL does not fit the {device.name}.",)
