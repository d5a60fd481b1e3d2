"""The sweep's plots. In a page, each marker links to its row of the table."""

from collections.abc import Callable
from dataclasses import dataclass

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter, PercentFormatter

from ..report_page import COLOURS
from .points import Point, Sweep, unbeaten

Measure = Callable[[Point], float | None]
INK, LIMIT = "#1c2329", "#b3261e"


@dataclass(frozen=True)
class _Family:
    name: str
    marker: str
    line: str
    holds: Callable[[Point], bool]


BALANCED = _Family("balanced layers (--cycles)", "o", "-", lambda point: point.reuse is None)
UNIFORM = _Family("uniform reuse (--reuse)", "s", "--", lambda point: point.reuse is not None)
HLS = _Family("HLS route, estimated", "^", ":", lambda point: point.hls_latency is not None)


def multiplier_plot(result: Sweep) -> Figure:
    """Both families of the RTL route, beside the HLS route."""
    figure = Figure(figsize=(8, 3.6), layout="constrained")
    axes = figure.subplots()
    for family in (BALANCED, UNIFORM):
        _draw(axes, result, family, lambda p: p.latency, lambda p: p.multipliers)
    _draw(axes, result, HLS, lambda p: p.hls_latency, lambda p: p.hls_multipliers)
    _label(axes, "latency in cycles, predicted", "multipliers")
    _legend(figure, result, (BALANCED, UNIFORM, HLS))
    return figure


def resource_plot(result: Sweep) -> Figure:
    """Latency against each resource with the device's limit, and quality against logic."""
    figure = Figure(figsize=(11, 6.6), layout="constrained")
    *panels, last = figure.subplots(2, 2).flat
    capacity = result.device.capacity.rounded()
    names = resource_names(result)
    for axes, key in zip(panels, ("lut", "dsp", "bram"), strict=True):
        for family in (BALANCED, UNIFORM):
            _draw(axes, result, family, lambda p: p.latency, lambda p, key=key: getattr(p, key))  # type: ignore[misc]
        _label(axes, "latency in cycles", names[key])
        if key != "lut":
            _count_axis(axes, capacity[key])
        axes.axhline(capacity[key], color=LIMIT, linewidth=1, zorder=1)
        note = f"{result.device.name}: {capacity[key]:,}"
        axes.annotate(
            note,
            (0.99, capacity[key]),
            (0, 3),
            ("axes fraction", "data"),
            "offset points",
            ha="right",
            color=LIMIT,
        )
        axes.set_ylim(top=max(axes.get_ylim()[1], capacity[key] * (1.15 if capacity[key] <= 60 else 1.6)))
    for family in (BALANCED, UNIFORM):
        _draw(last, result, family, lambda p: p.lut, lambda p: p.quality, sign=-1)
    _label(last, names["lut"], result.score_name or "agreement with the source")
    last.set_yscale("linear")
    last.yaxis.set_major_formatter(PercentFormatter(1))
    last.axvline(capacity["lut"], color=LIMIT, linewidth=1, zorder=1)
    if result.source_score is not None:
        last.axhline(result.source_score, color=INK, linewidth=0.6, zorder=1)
    _legend(figure, result, (BALANCED, UNIFORM))
    return figure


def resource_names(result: Sweep) -> dict[str, str]:
    ice40 = result.device.family.is_ice40
    return {
        "lut": "logic cells" if ice40 else "LUTs",
        "dsp": "DSP",
        "bram": "block RAM" if ice40 else "BRAM18",
    }


def colours(result: Sweep) -> dict[str, str]:
    names = list(dict.fromkeys(point.bits for point in result.points))
    if len(names) <= len(COLOURS):
        return dict(zip(names, COLOURS, strict=False))
    return {name: to_hex(colormaps["viridis"](0.9 * n / len(names))) for n, name in enumerate(names)}


def _draw(axes: Axes, result: Sweep, family: _Family, x: Measure, y: Measure, sign: int = 1) -> None:
    """A family's markers, and a line through its front. `sign` is -1 where more of `y` is better."""
    shown = [
        (row, point, across, up)
        for row, point in enumerate(result.points)
        if family.holds(point) and (across := x(point)) is not None and (up := y(point)) is not None
    ]
    if not shown:
        return
    palette = colours(result)
    edges = [palette[point.bits] for _, point, _, _ in shown]
    faces = [palette[p.bits] if p.fits and family is not HLS else "#ffffff00" for _, p, _, _ in shown]
    xs, ys = [across for _, _, across, _ in shown], [up for _, _, _, up in shown]
    markers = axes.scatter(xs, ys, 26, marker=family.marker, facecolors=faces, edgecolors=edges, zorder=3)
    markers.set_urls([f"#point-{row}" for row, _, _, _ in shown])
    front = unbeaten([(across, sign * up) for across, up in zip(xs, ys, strict=True)])
    axes.plot([xs[n] for n in front], [ys[n] for n in front], family.line, color=INK, linewidth=0.8, zorder=2)


def _label(axes: Axes, across: str, up: str) -> None:
    axes.set(xlabel=across, ylabel=up, xscale="log", yscale="log")
    for axis in (axes.xaxis, axes.yaxis):
        low, high = axis.get_view_interval()
        if high > 3 * low:
            axis.set_major_locator(LogLocator(subs=(1,) if high > 1000 * low else (1, 2, 5)))
        else:
            axis.set_major_locator(LogLocator(subs="all"))
        axis.set_major_formatter(EngFormatter(sep=""))
        axis.set_minor_formatter(NullFormatter())
    axes.grid(color="#e6eaed", linewidth=0.6)
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)


def _count_axis(axes: Axes, capacity: int) -> None:
    """Blocks come in whole numbers, and a design may use none."""
    if capacity <= 60:
        axes.set_yscale("linear")
        axes.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    else:
        axes.set_yscale("symlog", linthresh=1, linscale=0.3)
        axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    axes.set_ylim(bottom=-0.4)


def _legend(figure: Figure, result: Sweep, families: tuple[_Family, ...]) -> None:
    entries = {
        family.name: Line2D(
            [],
            [],
            color=INK,
            linewidth=0.8,
            linestyle=family.line,
            marker=family.marker,
            markersize=5,
            fillstyle="none" if family is HLS else "full",
        )
        for family in families
        if any(map(family.holds, result.points))
    }
    if any(point.fits is False for point in result.points):
        entries[f"too large for {result.device.name}"] = Line2D(
            [], [], color=INK, linestyle="", marker="o", markersize=5, fillstyle="none"
        )
    if len(palette := colours(result)) <= 2 * len(COLOURS):
        for name, colour in palette.items():
            entries[f"{name} bits" if name.isdigit() else name] = Line2D([], [], color=colour, linewidth=5)
    legend = figure.legend(entries.values(), entries.keys(), loc="outside right upper", frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
