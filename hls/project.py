"""Writing a dataflow as an hls4ml project, with every type, reuse factor and FIFO depth given."""

import re
import shutil
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from hls4ml.backends import get_backend
from hls4ml.model import ModelGraph
from hls4ml.model.flow import get_flow, register_flow
from hls4ml.model.layers import Layer, register_layer
from hls4ml.writer import VitisWriter, VivadoWriter

from .bambu import Port, Process, adapt_to_bambu
from .dataflow import Dataflow, Integer, Stage
from .fifos import fifo_depths
from .sources import TEMPLATES, render
from .target import TOP, Target

_INPUT = "input_codes"


class SedgenStage(Layer):
    """A function in `sedgen_stages.h`, as a layer of hls4ml's graph."""

    def initialize(self) -> None:
        self.add_output_variable(self.get_attr("target_shape"))


class _FirmwareOnly:
    """Leaves out the parts of a project that pass floats, or serve only hls4ml's Python bridge."""

    def _skip(self, model: Any) -> None:
        pass

    write_test_bench = write_bridge = write_yml = _skip


class _VivadoWriter(_FirmwareOnly, VivadoWriter):
    pass


class _VitisWriter(_FirmwareOnly, VitisWriter):
    pass


def write_project(flow: Dataflow, target: Target, folder: Path) -> None:
    """Write the sources, scripts and test bench into an empty folder."""
    model = _model(flow, target, folder)
    layers = [model.graph[_name(n, stage)] for n, stage in enumerate(flow.stages)]
    variables = {0: model.get_input_variables()[0]}
    for stage, layer in zip(flow.stages, layers, strict=True):
        variables |= {stream: layer.get_output_variable(_wire(stream)) for stream in stage.outputs}
    # hls4ml takes a stream's lanes from its last axis.
    for stream, variable in variables.items():
        beats, lanes = flow.streams[stream].beats, flow.streams[stream].lanes
        if (np.prod(variable.shape), variable.shape[-1]) != (beats * lanes, lanes):
            variable.shape = [beats, lanes]
    model.apply_flow(_passes())
    for stream, depth in fifo_depths(flow).items():
        variables[stream].pragma = ("stream", depth)
    for stage, layer in zip(flow.stages, layers, strict=True):
        for weights in layer.get_weights():
            weights.precision_fmt = "{:d}"  # hls4ml's format goes through a float.
        if not stage.is_hls4ml_layer:
            _add_code(stage, layer)

    (_VivadoWriter() if target.backend == "vivado" else _VitisWriter()).write_hls(model)
    (folder / "build_lib.sh").unlink()
    shutil.copy(TEMPLATES / "sedgen_stages.h", folder / "firmware" / "nnet_utils")
    bambu = target.backend == "bambu"
    bench = render(f"{TOP}_test.cpp", input=flow.streams[0], output=flow.streams[-1], bambu=bambu)
    (folder / f"{TOP}_test.cpp").write_text(bench)
    if bambu:
        ports = {n: Port(v.name, v.type.name, flow.streams[n].width) for n, v in variables.items()}
        processes = [
            Process(
                layer.name, layer.get_attr("function_cpp"), [ports[n] for n in stage.inputs + stage.outputs]
            )
            for stage, layer in zip(flow.stages, layers, strict=True)
        ]
        adapt_to_bambu(folder, processes, list(ports.values()))


@cache
def _passes() -> str:
    """A flow of hls4ml's passes that write code, without those that would rewrite the graph."""
    register_layer("SedgenStage", SedgenStage)
    names = [
        *get_flow("vivado:init_layers").optimizers,
        "vivado:transform_types",
        "vivado:apply_resource_strategy",
        "vivado:set_pipeline_style",
        *get_flow("vivado:apply_templates").optimizers,
    ]
    return str(register_flow("sedgen", names))


def _name(index: int, stage: Stage) -> str:
    """A C++ identifier, which keeps only the letters and digits of the user's name."""
    return "_".join([f"s{index}", *re.findall("[a-z0-9]+", f"{stage.layer[:32]} {stage.kind}".lower())])


def _wire(stream: int) -> str:
    return f"stream{stream}" if stream else _INPUT


def _model(flow: Dataflow, target: Target, folder: Path) -> Any:
    _passes()
    first = flow.streams[0]
    layers: list[dict[str, object]] = [
        {"class_name": "InputLayer", "name": _INPUT, "input_shape": [first.beats, first.lanes]}
    ]
    settings: dict[str, object] = {_INPUT: {"Precision": {"result": str(first.type)}}}
    for n, stage in enumerate(flow.stages):
        result = flow.streams[stage.outputs[0]]
        layers.append(
            {
                **(stage.attributes if stage.is_hls4ml_layer else {}),
                "class_name": stage.kind if stage.is_hls4ml_layer else "SedgenStage",
                "name": _name(n, stage),
                "inputs": [_wire(stream) for stream in stage.inputs],
                "outputs": [_wire(stream) for stream in stage.outputs],
                "data_format": "channels_last",
                "size": result.beats * result.lanes,
                "target_shape": [result.beats, result.lanes],
            }
        )
        types = {"result": result.type, "accum": result.type, **stage.types}
        settings[_name(n, stage)] = {
            "Precision": {role: str(type) for role, type in types.items()},
            "ReuseFactor": stage.reuse or 1,
        }
    # Bambu starts from the Vitis sources, which have no streams inside a layer.
    backend = "Vivado" if target.backend == "vivado" else "Vitis"
    config = get_backend(backend).create_initial_config(
        part=target.part,
        clock_period=target.period_ns,
        io_type="io_stream",
        # Weights read from text files compile far faster, but Bambu needs them in the source.
        write_weights_txt=target.backend != "bambu",
    )
    config |= {"Backend": backend, "ProjectName": TOP, "OutputDir": str(folder), "Stamp": "sedgen"}
    config["HLSConfig"] = {
        "Model": {"Precision": str(first.type), "ReuseFactor": 1, "Strategy": "Resource"},
        "LayerName": settings,
        "Flows": [],
    }
    return ModelGraph.from_layer_list(config, layers)


def _add_code(stage: Stage, layer: Any) -> None:
    config = f"config{layer.index}"
    tables = {
        key: (Integer.holding(value.min(), value.max()), value.tolist())
        for key, value in stage.attributes.items()
        if isinstance(value, np.ndarray)
    }
    constants = {key: value for key, value in stage.attributes.items() if key not in tables}
    source, result = layer.get_input_variable(), layer.get_output_variable()
    arguments = f"<{source.type.name}, {result.type.name}, {config}>({source.name}, {result.name})"
    layer.set_attr("function_cpp", f"sedgen::{stage.kind}{arguments};")
    layer.set_attr("include_header", ["nnet_utils/sedgen_stages.h"])
    layer.set_attr(
        "config_cpp",
        render("stage_config.h", name=config, types=stage.types, constants=constants, tables=tables),
    )
