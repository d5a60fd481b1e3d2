"""The work of a sweep, as pure functions that any process or machine can run.

A job returns its figures by the names of `Point`'s fields, and they must survive JSON.
"""

import base64
import tempfile
from functools import lru_cache
from pathlib import Path

from ...hls.estimate import estimate
from ...model import golden
from ...model.errors import SedgenError
from ...model.graph import Graph
from ...model.quantization import narrow
from ...model.storage import read_graph, write_graph
from ...sim.core import run_core
from ...sim.design import read_design
from ..build import build
from ..planner import Request, plan
from ..synthesis.synthesise import synthesise
from . import quality
from .grid import Variant
from .subject import Subject
from .workers import Figures

_calibration = lru_cache(maxsize=1)(Subject.calibrate)


def narrow_model(subject: Subject, variant: Variant) -> Figures:
    """The narrowed model, as a `.sedgen` file in base 64, and its quality."""
    calibration = _calibration(subject)
    graph = narrow(calibration, variant.widths("weights"), variant.widths("activations"))
    outputs = golden.predict(graph, subject.inputs)
    with tempfile.TemporaryDirectory(prefix="sedgen-sweep-") as scratch:
        write_graph(graph, path := Path(scratch) / "model.sedgen")
        model = base64.b64encode(path.read_bytes()).decode()
    figures = quality.against_source(subject, calibration, outputs)
    return figures | {"model": model, "score": quality.score(subject, graph, outputs)[1]}


def score_source(subject: Subject) -> Figures:
    calibration = _calibration(subject)
    graph = calibration.graph or narrow(calibration, {}, {})
    name, score = quality.score(subject, graph, calibration.outputs)
    return {"name": name, "score": score}


def predict_point(model: str, request: Request) -> Figures:
    """The planner's figures and, at a reuse factor, the HLS route's estimate."""
    graph = _graph(model)
    result = plan(graph, request, must_fit=False)
    figures: Figures = result.resources.rounded() | {
        "latency": result.latency,
        "interval": result.interval,
        "multipliers": result.multipliers,
        "fits": result.fits,
    }
    if request.reuse is not None:
        try:
            hls = estimate(graph, request.reuse)
        except SedgenError as error:
            return figures | {"hls_error": str(error)}
        figures |= {f"hls_{name}": getattr(hls, name) for name in ("latency", "multipliers", "buffer_bits")}
    return figures


def verify_point(model: str, request: Request, subject: Subject) -> Figures:
    """Build the design, simulate it under stalls on the first input, and synthesise it."""
    graph = _graph(model)
    with tempfile.TemporaryDirectory(prefix="sedgen-sweep-") as scratch:
        build(graph, Path(scratch), request)
        codes = graph.encoding.encode(subject.inputs[:1], graph.input)
        latency = run_core(read_design(scratch), codes, stalls=True).latency
        try:
            report = synthesise(scratch).report
        except SedgenError as error:  # its later lines point into the scratch folder
            raise SedgenError(str(error).splitlines()[0]) from None
    return {f"synth_{name}": getattr(report, name) for name in ("lut", "ff", "dsp", "bram")} | {
        "simulated_latency": latency,
        "fmax_mhz": report.fmax_mhz,
        "verified": report.stage,
    }


@lru_cache(maxsize=4)
def _graph(model: str) -> Graph:
    """The same object for the same model, by which the planner knows its own earlier work."""
    with tempfile.TemporaryDirectory(prefix="sedgen-sweep-") as scratch:
        (path := Path(scratch) / "model.sedgen").write_bytes(base64.b64decode(model))
        return read_graph(path)
