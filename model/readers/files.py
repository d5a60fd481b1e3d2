"""Tells the kinds of model file apart, and turns a damaged one into a clear error."""

import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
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
    given = None if input_type is None else parse_input_type(input_type)
    source = read_source(path)
    if isinstance(source, Network):
        return lower(source, given)
    own = source.input
    if given and (given.low, given.high, given.scale, 0) != (own.low, own.high, own.scale, own.zero_point):
        raise SedgenError(
            f"{path} has an input type of its own, which is not {input_type}; leave the option out"
        )
    return source


def read_source(path: Path) -> Network | Graph:
    """What a file holds: a network on real values, or one that is in integers already."""
    kind = _kind(path)
    with _reading(path, kind):
        if kind == "sedgen":
            return read_graph(path)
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
