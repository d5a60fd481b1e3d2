"""Opening what users name on the command line.

The detector's modules take half a second to import, so a plain model file does without them.
"""

from pathlib import Path

from ..model.graph import Graph
from ..model.readers import read_model


def detector_folder(path: Path | str) -> Path | None:
    """The detector that a MODEL argument names, or None if it names a model file."""
    path = Path(path)
    if path.is_file() and path.suffix != ".toml":
        return None
    from ..model.detection.detector import SETTINGS_FILE, SHIPPED, find_detector, is_detector

    shipped = len(path.parts) == 1 and is_detector(SHIPPED / path)
    return find_detector(path) if shipped or is_detector(path) or path.name == SETTINGS_FILE else None


def load_model(path: Path | str, input_type: str | None = None) -> Graph:
    """The graph of a model file, a detector's folder or a shipped detector."""
    if folder := detector_folder(path):
        from ..model.detection.detector import read_settings

        settings = read_settings(folder)
        return read_model(folder / settings.model, input_type or settings.input_type or None)
    return read_model(Path(path), input_type)
