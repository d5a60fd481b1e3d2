"""The sweep's index.html."""

from ..report_page import inline_svg, render_page
from .plots import colours, multiplier_plot, resource_names, resource_plot
from .points import Sweep


def sweep_page(result: Sweep) -> str:
    planned = any(point.latency is not None for point in result.points)
    fitting = [point for point in result.points if point.fits]
    return render_page(
        "sweep.html",
        title=f"Sweep of {result.model}",
        sweep=result,
        names=resource_names(result),
        colours=colours(result),
        fitting=fitting,
        plots=[inline_svg(plot(result)) for plot in (multiplier_plot, resource_plot)] if planned else None,
    )
