"""Two MLPerf Tiny models, which other people trained, on the ECP5."""

from collections.abc import Iterator

from ..load import load_model
from ..planner import Request
from .figure import SHARED, Figure
from .hardware import design_figures

MODELS: list[tuple[str, str, str | None, Request, dict[str, float]]] = [
    (
        "keywords",
        "mlperf_kws_dscnn/kws_ref_model.tflite",
        None,
        Request("ecp5-25k", cycles=100_000),
        {"ms": 2},
    ),
    ("RN07", "mlperf_rn07_qkeras/model_best.h5", "ufixed<8,0>", Request("ecp5-25k", cycles=500_000), {}),
]


def measure() -> Iterator[Figure]:
    for name, path, input_type, request, limits in MODELS:
        graph = load_model((SHARED / "models" / path).resolve(strict=True), input_type)
        yield from design_figures(graph, request, limits, name)
