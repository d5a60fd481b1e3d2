"""A detector: a folder with a model file and `detector.toml`, which says how to feed and read it."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

import tomli_w

from ..audio.features import FrontEnd
from ..errors import SedgenError
from .decision import Rule
from .settings import from_table, read_toml

FORMAT = 1
SETTINGS_FILE = "detector.toml"
SHIPPED = Path(__file__).parent / "shipped"
DEFAULT_DETECTOR = SHIPPED / "scream"
MOST_SMOOTHING = 8


@dataclass(frozen=True)
class Label:
    """One output of the network. An event starts at probability `on`, and lasts until it is under `off`.

    The logit is first averaged over about `2 ** smoothing` frames. A classifier uses the name alone.
    """

    name: str
    on: float = 0.5
    off: float = 0.5
    smoothing: int = 0

    def __post_init__(self) -> None:
        if not self.name.strip() or not self.name.isprintable():
            raise SedgenError(f"a label's name must be printable text, not {self.name!r}")
        if not 0 < self.off <= self.on < 1:
            raise SedgenError(f"label '{self.name}' needs 0 < off <= on < 1, not {self.off} and {self.on}")
        if not 0 <= self.smoothing <= MOST_SMOOTHING:
            raise SedgenError(f"label '{self.name}' needs a smoothing from 0 to {MOST_SMOOTHING}")

    def rule(self, scale: float, zero_point: int = 0) -> Rule:
        """The same thresholds for a logit of `(code - zero_point) * scale`."""
        on, off = (math.ceil(math.log(p / (1 - p)) / scale) + zero_point for p in (self.on, self.off))
        return Rule(on, off, self.smoothing)


@dataclass(frozen=True)
class Settings:
    """What `detector.toml` holds.

    For `events` the network gives a logit for each label and frame, `delay` frames after the sound. For
    `classes` it gives one for each label and block of frames, and the blocks of a clip vote. With
    `trim_db`, sound that far under a clip's loudest is dropped first.
    """

    labels: tuple[Label, ...]
    front_end: FrontEnd
    task: Literal["events", "classes"] = "events"
    model: str = "model.keras"
    input_type: str = ""
    delay: int = 0
    trim_db: float = 0.0

    def __post_init__(self) -> None:
        if not self.labels or len(set(self.names)) < len(self.labels):
            raise SedgenError("a detector needs at least one label, and no two with the same name")
        if Path(self.model).name != self.model:
            raise SedgenError(f"model must name a file in the detector's folder, not {self.model!r}")
        if not 0 <= self.delay <= 1000:
            raise SedgenError(f"delay must be from 0 to 1000 frames, not {self.delay}")
        if not 0 <= self.trim_db <= 200 or (self.trim_db and self.task == "events"):
            raise SedgenError("trim_db must be from 0 to 200, and serves classifiers only")

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(label.name for label in self.labels)

    def save(self, folder: Path) -> None:
        (folder / SETTINGS_FILE).write_text(tomli_w.dumps({"format": FORMAT} | asdict(self)), "utf-8")


def is_detector(path: Path) -> bool:
    return (path / SETTINGS_FILE).is_file()


def find_detector(name: str | Path | None) -> Path:
    """The folder that a user means: a path, a shipped detector's name, or None for the default."""
    if name is None:
        return DEFAULT_DETECTOR
    path = Path(name)
    if path.name == SETTINGS_FILE:
        path = path.parent
    if is_detector(path):
        return path
    shipped = sorted(folder.name for folder in SHIPPED.glob("*") if is_detector(folder))
    if str(name) in shipped:
        return SHIPPED / name
    problem = f"has no {SETTINGS_FILE}" if path.is_dir() else "is not a detector's folder"
    raise SedgenError(f"{name} {problem}; the shipped detectors are {', '.join(shipped)}")


def read_settings(folder: Path) -> Settings:
    path = folder / SETTINGS_FILE
    table = read_toml(path)
    if (found := table.pop("format", None)) != FORMAT:
        raise SedgenError(f"{path} has format {found}, and this sedgen reads format {FORMAT}")
    return from_table(Settings, table, path)
