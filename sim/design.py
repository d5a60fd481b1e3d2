"""Reading a design folder, as `sedgen build` writes it."""

import json
import math
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from ..model.errors import SedgenError
from ..model.graph import Graph
from ..model.storage import read_graph
from ..rtl.devices import Device, device_named

FORMAT = 1
T = TypeVar("T")


@dataclass(frozen=True)
class Packing:
    """How a stream carries values: `lanes` to a beat, lane 0 lowest, at `bits` each."""

    lanes: int
    bits: int
    signed: bool

    @property
    def width(self) -> int:
        return self.lanes * self.bits


@dataclass(frozen=True)
class Port:
    """An AXI4-Stream port. Each value has `bits`, and is extended to whole bytes."""

    shape: tuple[int, ...]
    bits: int
    packing: Packing

    @property
    def beats(self) -> int:
        return math.prod(self.shape) // self.packing.lanes


@dataclass(frozen=True)
class InnerStream:
    """Tensor number `tensor` of the graph, on the wires `signal`_valid, _ready and _data."""

    layer: str
    tensor: int
    signal: str
    packing: Packing


@dataclass(frozen=True)
class Design:
    """`latency`, `interval` and `resources` are the planner's predictions."""

    folder: Path
    module: str
    device: Device
    input: Port
    output: Port
    latency: int
    interval: int
    endless: bool
    resources: dict[str, int]
    streams: tuple[InnerStream, ...]

    @cached_property
    def verilog(self) -> str:
        return self._file("core.v").read_text(errors="replace")

    @cached_property
    def graph(self) -> Graph:
        graph = read_graph(self._file("model.sedgen"))
        sizes = [math.prod(port.shape) for port in (self.input, self.output)]
        tensors = range(len(graph.tensors))
        if sizes != [graph.input.size, graph.output.size] or any(
            s.tensor not in tensors for s in self.streams
        ):
            raise SedgenError(f"model.sedgen in {self.folder} does not match design.json; build it again")
        return graph

    @property
    def detector_folder(self) -> Path | None:
        return self.folder / "detector" if (self.folder / "detector").is_dir() else None

    def _file(self, name: str) -> Path:
        if not (self.folder / name).is_file():
            raise SedgenError(f"the design in {self.folder} has no {name}; build it again")
        return self.folder / name


def read_design(folder: Path | str) -> Design:
    folder = Path(folder)
    path = folder / "design.json"
    if not path.is_file():
        problem = "holds no design.json" if folder.is_dir() else "is not a folder"
        raise SedgenError(f"{folder} {problem}; make a design with `sedgen build MODEL -o DIR`")
    try:
        table = json.loads(path.read_bytes())
        if _field(table, "format", int) != FORMAT:
            raise SedgenError(f"{path} has format {table['format']}; this sedgen reads {FORMAT}. Upgrade it")
        cycles, resources = _field(table, "cycles", dict), _field(table, "resources", dict)
        return Design(
            folder,
            module=_identifier(table, "module"),
            device=device_named(_field(table, "device", str)),
            input=_port(_field(table, "input", dict)),
            output=_port(_field(table, "output", dict)),
            latency=_count(cycles, "latency", least=0),
            interval=_count(cycles, "interval"),
            endless=_field(table, "endless", bool),
            resources={name: _count(resources, name, least=0) for name in ("lut", "ff", "dsp", "bram")},
            streams=tuple(
                InnerStream(
                    _field(s, "layer", str), _field(s, "tensor", int), _identifier(s, "signal"), _packing(s)
                )
                for s in _field(table, "streams", list)
            ),
        )
    except ValueError as error:
        raise SedgenError(f"{path} is damaged: {error}") from None


def _field(table: Any, key: str, kind: type[T]) -> T:
    if not isinstance(table, dict) or key not in table:
        raise ValueError(f"'{key}' is missing")
    value = table[key]
    if not isinstance(value, kind):
        raise ValueError(f"'{key}' is {value!r}, which is no {kind.__name__}")
    return value


def _count(table: Any, key: str, least: int = 1, most: int = 2**48) -> int:
    if not least <= (value := _field(table, key, int)) <= most:
        raise ValueError(f"'{key}' is {value}, outside {least} to {most}")
    return value


def _identifier(table: Any, key: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name := _field(table, key, str), re.ASCII):
        raise ValueError(f"'{key}' is {name!r}, which is no Verilog name")
    return name


def _packing(table: Any) -> Packing:
    return Packing(_count(table, "lanes"), _count(table, "bits", most=64), _field(table, "signed", bool))


def _port(table: dict[str, Any]) -> Port:
    shape = tuple(_count({"shape": size}, "shape") for size in _field(table, "shape", list))
    bare = _packing(table)
    if math.prod(shape) % bare.lanes:
        raise ValueError(f"{bare.lanes} lanes do not divide the shape {shape}")
    return Port(shape, bare.bits, Packing(bare.lanes, -(-bare.bits // 8) * 8, bare.signed))
