"""Quantizes a model file, and writes the result with a page on what it cost."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..model.errors import SedgenError
from ..model.graph import Graph
from ..model.outputs import new_file
from ..model.quantization import Widths, calibrate
from ..model.quantization.loss import LayerLoss, Quantized, quantize_with_loss
from ..model.storage import write_graph
from .inspection import number_format
from .report_page import COLOURS, inline_svg, render_page

if TYPE_CHECKING:
    from matplotlib.figure import Figure

HEADERS = ("layer", "values", "format", "clipped", "own SNR", "SNR so far")


def quantize_model(
    model: Graph | Path | str,
    data: NDArray[Any],
    output: Path | str,
    *,
    weight_bits: Widths = 8,
    activation_bits: Widths = 8,
    input_type: str | None = None,
) -> Quantized:
    """Write `output`, a .sedgen file, and its report beside it. `data` is a batch of typical inputs."""
    output = Path(output)
    if output.suffix.lower() != ".sedgen":
        raise SedgenError(f"the quantized model is a .sedgen file, so it cannot be named {output}")
    with new_file(output) as graph_file, new_file(report_path(output)) as page:
        calibration = calibrate(model if isinstance(model, Graph) else Path(model), data, input_type)
        result = quantize_with_loss(calibration, weight_bits, activation_bits)
        write_graph(result.graph, graph_file)
        html = render_page(
            "quantize.html",
            title=f"Quantization of {output.stem}",
            result=result,
            headers=HEADERS,
            rows=loss_rows(result),
            plots=[inline_svg(_plot(layer)) for layer in result.layers],
        )
        page.write_text(html, encoding="utf-8")
    return result


def report_path(output: Path) -> Path:
    return output.with_suffix(".html")


def loss_rows(result: Quantized) -> list[list[str]]:
    def ratio(decibels: float) -> str:
        return "exact" if math.isinf(decibels) else f"{decibels:.1f} dB"

    return [
        [
            row.name,
            row.kind,
            number_format(row.format),
            f"{row.clipped:.2%}",
            ratio(row.own),
            ratio(row.so_far),
        ]
        for row in result.layers
    ]


def _plot(layer: LayerLoss) -> "Figure":
    """The source's values over the range of the format. With a step for each filter, they count steps."""
    from matplotlib.figure import Figure

    format, by_channel = layer.format, len(layer.format.scale) > 1
    unit = 1.0 if by_channel else format.scale[0]
    values = layer.values / (np.array(format.scale) if by_channel and layer.values.ndim > 1 else 1)
    low = -(1 << format.bits - 1) if format.signed else 0
    ends = (np.array([low, low + (1 << format.bits) - 1]) - format.zero_point) * unit
    figure = Figure(figsize=(3.4, 1.7))
    axes = figure.add_subplot()
    axes.axvspan(*ends, color=COLOURS[2], alpha=0.15, linewidth=0)
    counts, edges = np.histogram(values, 64, (min(values.min(), ends[0]), max(values.max(), ends[1])))
    axes.stairs(np.log10(counts + 1), edges, fill=True, color=COLOURS[layer.kind == "weights"])
    axes.set_title(f"{layer.name}\n{layer.kind}, {number_format(format)}", fontsize=9, parse_math=False)
    axes.set_yticks([])
    axes.tick_params(labelsize=8)
    axes.spines[["left", "top", "right"]].set_visible(False)
    return figure
