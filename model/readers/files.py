"""Tells the kinds of model file apart, and turns a damaged one into a clear error."""

import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from ..errors import SedgenError
from ..graph import Graph
from ..real.entry import parse_input_type
from ..real.lowering import lower
from ..real.network import Network
from ..storage import INDEX, read_graph
from .limits import check_size

Kind = Literal["Keras", "HDF5", "ONNX", "TFLite", "sedgen"]

# What parsers raise on bytes that stop short, or that hold something else than they expect.
_DAMAGE = (
    *(ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RuntimeError),
    *(OSError, EOFError, struct.error, zlib.error, zipfile.BadZipFile),
)


def read_model(path: Path, input_type: str | None = None) -> Graph:
    """The integer graph of a model file. `input_type`, such as 'fixed<8,4>', is for a model with none."""
    source = read_source(path, input_type)
    if isinstance(source, Graph):
        return source
    return lower(source, None if input_type is None else parse_input_type(input_type))


def read_source(path: Path, input_type: str | None = None) -> Network | Graph:
    """What a file holds: a network on real values, or a graph, which `input_type` must then match."""
    given = None if input_type is None else parse_input_type(input_type)
    kind = _kind(path)
    with _reading(path, kind):
        source = _read(path, kind)
    if given and isinstance(source, Graph) and replace(given, shape=source.input.shape) != source.input:
        raise SedgenError(f"{path} has an input type of its own, which is not {input_type}; leave that out")
    return source


def _read(path: Path, kind: Kind) -> Network | Graph:
    # Each parser takes a while to import.
    if kind == "sedgen":
        return read_graph(path)
    if kind == "TFLite":
        from .tflite.model import read_tflite

        return read_tflite(path.read_bytes())
    if kind == "ONNX":
        if find_spec("onnx") is None:
            raise SedgenError(f"reading {path} needs the onnx package: pip install 'sedgen[onnx]'")
        from .onnx.model import read_onnx

        return read_onnx(path)
    from .keras.container import open_archive, open_hdf5
    from .keras.model import read_keras

    return read_keras(open_archive(path) if kind == "Keras" else open_hdf5(path))


def _kind(path: Path) -> Kind:
    if path.is_dir():
        raise SedgenError(f"{path} is a folder; name a model file, such as one from model.save('NAME.keras')")
    if not path.is_file():
        raise SedgenError(f"{path} is not a file" if path.exists() else f"{path} does not exist")
    check_size(str(path), path.stat().st_size)
    with path.open("rb") as file:
        start = file.read(64)
    if start.startswith(b"\x89HDF"):
        return "HDF5"
    if start.startswith(b"PK"):
        with _reading(path, "model"), zipfile.ZipFile(path) as archive:
            return "sedgen" if INDEX in archive.namelist() else "Keras"
    if start[4:8] == b"TFL3":
        return "TFLite"
    # ONNX has no signature, but begins with its version: field 1, a small integer.
    if start[:1] == b"\x08" and start[1:2] < b"\x20":
        return "ONNX"
    if not start:
        raise SedgenError(f"{path} is empty")
    if start.startswith(b"version https://git-lfs"):
        raise SedgenError(f"{path} is a Git LFS pointer, not the model; run `git lfs pull`")
    raise SedgenError(f"{path} is not a Keras (.keras, .h5), QONNX, TFLite or .sedgen model")


@contextmanager
def _reading(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise SedgenError(f"{path} is cut short or damaged, or is no {kind} file ({error})") from error
