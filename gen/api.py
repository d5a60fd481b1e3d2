"""The Python API: the command line's steps as functions. Each raises `SedgenError` for bad input."""

from ..model.errors import LayerError, SedgenError
from ..model.frontend.meter import sound_levels
from ..model.golden import predict
from ..model.graph import Graph
from ..model.training.train import train
from .build import build
from .detection.api import detect, evaluate
from .hls_route.comparison import read_hls_report
from .hls_route.run import write_hls
from .inspection import inspect_graph
from .load import load_model
from .node.build import build_node
from .node.serial_port import listen
from .node.simulate import simulate_node
from .planner import Plan, Request, plan
from .quantization import quantize_model
from .simulate import simulate
from .sweep.run import sweep
from .synthesis.synthesise import synthesise

__all__ = [
    "Graph",
    "LayerError",
    "Plan",
    "Request",
    "SedgenError",
    "build",
    "build_node",
    "detect",
    "evaluate",
    "inspect_graph",
    "listen",
    "load_model",
    "plan",
    "predict",
    "quantize_model",
    "read_hls_report",
    "simulate",
    "simulate_node",
    "sound_levels",
    "sweep",
    "synthesise",
    "train",
    "write_hls",
]
