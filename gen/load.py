"""Opening what users name on the command line."""

from pathlib import Path

from ..model.graph import Graph
from ..model.readers import read_model


def load_model(path: Path | str, input_type: str | None = None) -> Graph:
    """The graph of a model file or a detector folder."""
    return read_model(Path(path), input_type)
