"""The HTML report of an evaluation."""

from collections.abc import Iterator
from itertools import cycle, islice, product

import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure

from ...model.audio.features import Floats
from ...model.detection.evaluation import ClassEvaluation, EventEvaluation, Mistake
from ...model.detection.listener import Detector
from ...model.detection.metrics import Roc
from ..report_page import COLOURS, inline_svg, render_page
from .sketch import Sketch
from .tables import confusion_table, headline, score_table

_MISTAKES_OF_A_KIND = 4
_MARGIN_SECONDS = 4


def report_page(
    detector: Detector, result: EventEvaluation | ClassEvaluation, data: str, conditions: str
) -> str:
    if isinstance(result, ClassEvaluation):
        confusion, groups = confusion_table(result), {"mistakes": result.mistakes}
    else:
        kinds = {"false alarms": "false alarm", "misses": "miss"}
        confusion, groups = (
            None,
            {name: [m for m in result.mistakes if m.kind == kind] for name, kind in kinds.items()},
        )
    return render_page(
        "evaluation.html",
        title=f"Evaluation of {detector.folder.resolve().name}",
        detector=detector,
        result=result,
        data=data,
        conditions=conditions,
        headline=headline(result),
        scores=score_table(result),
        confusion=confusion,
        roc=_roc_plot(result.rocs) if result.rocs else None,
        mistakes=[
            (
                name,
                len(found),
                [(m, _mistake_plot(detector, m)) for m in islice(found, _MISTAKES_OF_A_KIND)],
            )
            for name, found in groups.items()
        ],
    )


def _roc_plot(rocs: dict[str, Roc]) -> Markup:
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    whole, corner = figure.subplots(1, 2, sharey=True)
    for curve, (style, colour) in zip(rocs.values(), cycle(product(("-", "--", ":"), COLOURS))):
        for axes in (whole, corner):
            axes.plot(curve.false_rates, curve.true_rates, style, color=colour, linewidth=1.4)
    whole.plot([0, 1], [0, 1], color="#bbbbbb", linewidth=0.8)
    whole.set(xlabel="false positive rate", ylabel="true positive rate", xlim=(-0.01, 1), ylim=(0, 1.01))
    rarest = min(np.min(curve.false_rates[curve.false_rates > 0]) for curve in rocs.values())
    corner.set(xlabel="false positive rate, on a log scale", xscale="log", xlim=(min(rarest, 0.01), 1))
    names = [f"{label}: {curve.auc:.3f}" for label, curve in rocs.items()]
    legend = figure.legend(
        corner.lines, names, title="AUC", loc="outside right upper", frameon=False, fontsize=8
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    for axes in (whole, corner):
        axes.grid(alpha=0.3)
    return inline_svg(figure)


def _mistake_plot(detector: Detector, mistake: Mistake) -> Markup:
    rate = detector.settings.front_end.sample_rate
    start = max(0.0, mistake.event.onset - _MARGIN_SECONDS)
    end = min(mistake.event.offset + _MARGIN_SECONDS, start + 30)

    def chunks() -> Iterator[Floats]:
        heard = 0
        for chunk in mistake.audio.chunks(rate):
            yield chunk
            if (heard := heard + len(chunk)) > (end + _MARGIN_SECONDS) * rate:
                return

    sketch = Sketch(detector, start, end)
    list(sketch.listen(chunks()))
    figure = Figure(figsize=(9, 2.9), layout="constrained")
    sketch.draw(figure, reference=mistake.reference)
    return inline_svg(figure)
