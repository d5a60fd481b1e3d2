"""The `.sedgen` file: a zip of `graph.json` and little-endian int64 arrays. It holds no code."""

import json
import zipfile
import zlib
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, get_args

import numpy as np

from .boundary import Decoding, Encoding
from .errors import SedgenError
from .graph import Approximation, Graph, Node
from .ops import Op, Slide
from .tensor import Tensor

FORMAT = 1
MAX_UNPACKED_BYTES = 256 << 20
INDEX = "graph.json"

_TYPES = {
    t.__name__: t for t in (Graph, Node, Tensor, Slide, Encoding, Decoding, Approximation, *get_args(Op))
}


def write_graph(graph: Graph, path: Path) -> None:
    """Write to a scratch path from `outputs`. Equal graphs give equal bytes."""
    members: dict[str, bytes] = {}

    def plain(value: Any) -> Any:
        if is_dataclass(value):
            items = {f.name: plain(getattr(value, f.name)) for f in fields(value) if f.init}
            return {"type": type(value).__name__, **items}
        if isinstance(value, np.ndarray):
            name = f"arrays/{len(members)}"
            members[name] = value.astype("<i8").tobytes()
            return {"type": "array", "member": name, "shape": value.shape}
        if isinstance(value, tuple | list):
            return [plain(item) for item in value]
        return value.item() if isinstance(value, np.generic) else value

    index = json.dumps({"format": FORMAT, "graph": plain(graph)}, indent=1)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in {INDEX: index.encode(), **members}.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)


def read_graph(path: Path) -> Graph:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
            if size > MAX_UNPACKED_BYTES:
                raise SedgenError(
                    f"{path} unpacks to {size >> 20} MiB; the limit is {MAX_UNPACKED_BYTES >> 20}"
                )
            index = json.loads(archive.read(INDEX))
            if index["format"] != FORMAT:
                raise SedgenError(
                    f"{path} has format {index['format']}; this sedgen reads {FORMAT}. Upgrade it"
                )
            graph = _restore(index["graph"], archive, set())
            if not isinstance(graph, Graph):
                raise ValueError("it holds no graph")
            return graph
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        KeyError,
        TypeError,
        ValueError,
        AttributeError,
    ) as error:
        raise SedgenError(f"{path} is not a whole .sedgen file: {error}") from None


def _restore(value: Any, archive: zipfile.ZipFile, seen: set[str]) -> Any:
    if isinstance(value, list):
        return tuple(_restore(item, archive, seen) for item in value)
    if not isinstance(value, dict):
        return value
    if value["type"] != "array":
        return _TYPES[value["type"]](
            **{k: _restore(v, archive, seen) for k, v in value.items() if k != "type"}
        )
    # Reading a member only once keeps the size limit true.
    if value["member"] in seen:
        raise ValueError(f"{value['member']} is used twice")
    seen.add(value["member"])
    return np.frombuffer(archive.read(value["member"]), dtype="<i8").reshape(value["shape"])
