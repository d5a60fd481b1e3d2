"""The sweep's plots. In a page, each marker links to its row of the table."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from ..report_page import COLOURS
from .points import Point, Sweep, unbeaten

INK, LIMIT, CLEAR = "#1c2329", "#b3261e", "#ffffff00"
# Up to this many blocks are drawn on a linear axis.
FEW_BLOCKS = 60


@dataclass(frozen=True)
class _Family:
    name: str
    marker: str
    line: Literal["-", "--", ":"]
    holds: Callable[[Point], bool]

    def key(self, colour: str) -> Line2D:
        return Line2D([], [], linewidth=0.8, linestyle=self.line, color=colour, marker=self.marker, ms=5)


BALANCED = _Family("RTL, balanced layers (--cycles)", "o", "-", lambda point: point.reuse is None)
UNIFORM = _Family("RTL, uniform reuse (--reuse)", "s", "--", lambda point: point.reuse is not None)
HLS = _Family("HLS, uniform reuse (estimated)", "^", ":", lambda point: point.hls_latency is not None)


def multiplier_plot(result: Sweep) -> Figure:
    """Both families of the RTL route, beside the HLS route."""
    figure = Figure(figsize=(7, 3.5), layout="constrained")
    axes = figure.subplots()
    keys = {}
    for family, colour, prefix in zip((BALANCED, UNIFORM, HLS), COLOURS, ("", "", "hls_"), strict=False):
        if _draw(axes, result, family, f"{prefix}latency", f"{prefix}multipliers", colour):
            keys[family.name] = family.key(colour)
    _label(axes, "latency in cycles, predicted", "multipliers")
    axes.legend(keys.values(), keys.keys(), loc="upper right", frameon=False)
    return figure


def resource_plot(result: Sweep) -> Figure:
    """Latency against each resource with the device's limit, and quality against logic."""
    figure = Figure(figsize=(13, 7), layout="constrained")
    *panels, last = figure.subplots(2, 2).flat
    capacity, names = result.device.capacity.rounded(), resource_names(result)
    families = [family for family in (BALANCED, UNIFORM) if any(map(family.holds, result.points))]
    for axes, (key, name) in zip(panels, names.items(), strict=True):
        for family in families:
            _draw(axes, result, family, "latency", key)
        axes.axhline(capacity[key], color=LIMIT, linewidth=1, zorder=1)
        axes.set_title(f"the {result.device.name} has {capacity[key]:,}", loc="right", color=LIMIT, size=10)
        _label(axes, "latency in cycles", name, "log" if key == "lut" else "linear")
        if key != "lut":
            _count_axis(axes, capacity[key])

    for family in families:
        _draw(last, result, family, "lut", "quality")
    last.axvline(capacity["lut"], color=LIMIT, linewidth=1, zorder=1)
    if result.source_score is not None:
        last.axhline(result.source_score, color=COLOURS[-1], linewidth=1, zorder=1)
        last.set_title(
            f"the source scores {result.source_score:.1%}", loc="right", color=COLOURS[-1], size=10
        )
    _label(last, names["lut"], result.score_name or "agreement with the source", "linear")
    bottom, top = last.get_ylim()
    last.set_ylim(bottom, min(top, 1 + 0.04 * (1 - bottom)))
    last.yaxis.set_major_formatter(PercentFormatter(1))
    _legend(figure, result, families)
    return figure


def resource_names(result: Sweep) -> dict[str, str]:
    if result.device.family.is_ice40:
        return {"lut": "logic cells", "dsp": "DSP", "bram": "block RAM"}
    return {"lut": "LUTs", "dsp": "DSP", "bram": "BRAM18"}


def colours(result: Sweep) -> dict[str, str]:
    """A colour for each width."""
    names = list(dict.fromkeys(point.bits for point in result.points))
    if len(names) <= len(COLOURS):
        return dict(zip(names, COLOURS, strict=False))
    return {name: to_hex(colormaps["viridis"](0.9 * n / len(names))) for n, name in enumerate(names)}


def _draw(axes: Axes, result: Sweep, family: _Family, x: str, y: str, colour: str | None = None) -> bool:
    """A family's markers and a line through its front, if it has any points.

    With no `colour` of its own, a marker shows its width, and is hollow and off the line unless it fits.
    """
    rows = {n: p for n, p in enumerate(result.points) if family.holds(p) and p.latency is not None}
    if not rows:
        return False
    palette = colours(result)
    xs, ys = ([getattr(point, name) for point in rows.values()] for name in (x, y))
    edges = [colour or palette[point.bits] for point in rows.values()]
    solid = [bool(colour or point.fits) for point in rows.values()]
    faces = [edge if filled else CLEAR for edge, filled in zip(edges, solid, strict=True)]
    markers = axes.scatter(xs, ys, 26, marker=family.marker, facecolors=faces, edgecolors=edges, zorder=3)
    markers.set_urls([f"#point-{row}" for row in rows])
    spots = [(across, up) for across, up, filled in zip(xs, ys, solid, strict=True) if filled]
    front = [spots[n] for n in unbeaten([(across, -up if y == "quality" else up) for across, up in spots])]
    if front:
        axes.plot(*zip(*front, strict=True), family.line, color=colour or INK, linewidth=0.8, zorder=2)
    return True


def _label(axes: Axes, across: str, up: str, scale: str = "log") -> None:
    axes.set(xlabel=across, ylabel=up, xscale="log", yscale=scale)
    axes.autoscale()
    for axis in (axes.xaxis, axes.yaxis) if scale == "log" else (axes.xaxis,):
        low, high = axis.get_view_interval()
        steps = (1,) if high > 1000 * low else (1, 2, 5)
        axis.set_major_locator(LogLocator(subs=steps) if high > 5 * low else MaxNLocator(5))
        axis.set_major_formatter(EngFormatter(sep=""))
        axis.set_minor_formatter(NullFormatter())
    axes.grid(color="#e6eaed", linewidth=0.6)
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)


def _count_axis(axes: Axes, capacity: int) -> None:
    """Blocks come in whole numbers, and a design may use none."""
    if capacity <= FEW_BLOCKS:
        axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.set_ylim(-0.04 * capacity, 1.06 * capacity)
    else:
        axes.set_yscale("symlog", linthresh=1, linscale=0.3)
        axes.yaxis.set_major_formatter(EngFormatter(sep=""))
        axes.set_ylim(-0.4, 1.5 * capacity)


def _legend(figure: Figure, result: Sweep, families: list[_Family]) -> None:
    keys = {family.name: family.key(INK) for family in families}
    if any(point.fits is False for point in result.points):
        keys["does not fit"] = Line2D([], [], linestyle="", color=INK, marker="o", ms=5, fillstyle="none")
    if len(palette := colours(result)) <= 2 * len(COLOURS):
        for name, colour in palette.items():
            keys[f"{name} bits" if name.isdigit() else name] = Line2D([], [], color=colour, linewidth=5)
    legend = figure.legend(keys.values(), keys.keys(), loc="outside right upper", frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
