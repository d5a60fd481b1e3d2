"""A recipe: all that decides what `sedgen train` makes of the data. docs/training.md explains each key."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from ..audio.features import FrontEnd
from ..audio.synthetic import SOUNDS
from ..detection.detector import MOST_SMOOTHING
from ..detection.settings import from_table, read_toml
from ..errors import SedgenError

FORMAT = 1
RECIPES = Path(__file__).parent / "recipes"

Share = Annotated[float, Field(ge=0, le=1)]
Size = Annotated[int, Field(ge=1, le=4096)]
Count = Annotated[int, Field(ge=0, le=10_000_000)]
Decibels = Annotated[float, Field(ge=-120, le=120)]
Bits = Annotated[int, Field(ge=2, le=12)]


@dataclass(frozen=True)
class Data:
    classes: dict[str, tuple[str, ...]] = field(default_factory=dict)
    similar: dict[str, tuple[str, ...]] = field(default_factory=dict)
    similar_target: Share = 1.0
    backgrounds: tuple[str, ...] = ("background",)
    unlabelled: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    skip_licences: tuple[str, ...] = ()
    weights: dict[str, Annotated[float, Field(gt=0, le=1000)]] = field(default_factory=dict)
    clips: Literal["isolated", "weak"] = "isolated"
    trim_db: Annotated[float, Field(ge=0, le=200)] = 25.0
    validation_folds: tuple[int | str, ...] = ("val", "valid", "validation")
    test_folds: tuple[int | str, ...] = ("test", "testing", "eval", "evaluation")
    validation_share: Annotated[float, Field(gt=0, lt=1)] = 0.2
    cross_validation: Annotated[int, Field(ge=0, le=20)] = 0
    group_pattern: re.Pattern[str] | None = None

    def __post_init__(self) -> None:
        if self.cross_validation == 1:
            raise SedgenError("cross_validation needs 2 or more folds, or 0 for a single split")


@dataclass(frozen=True)
class Augmentation:
    variants: Count = 4000
    snr_db: tuple[Decibels, Decibels] = (0.0, 25.0)
    level_db: tuple[Decibels, Decibels] = (-50.0, -12.0)
    clean: Share = 0.1
    pitch_semitones: Annotated[float, Field(ge=0, le=12)] = 2.0
    stretch: Annotated[float, Field(ge=1, le=4)] = 1.0
    equalizer_db: Annotated[float, Field(ge=0, le=30)] = 4.0
    distortion: Share = 0.0
    reverberation: Share = 0.0
    rooms: Size = 40
    synthetic: dict[str, Count] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if unknown := self.synthetic.keys() - SOUNDS.keys():
            raise SedgenError(f"sedgen cannot synthesise {min(unknown)}, only {', '.join(SOUNDS)}")
        if self.snr_db[0] > self.snr_db[1] or self.level_db[0] > self.level_db[1]:
            raise SedgenError("snr_db and level_db are ranges, with the lower end first")


@dataclass(frozen=True)
class Layer:
    """A kernel of (frames, bands) is a 2-D convolution, one of (frames) is 1-D, and none is dense."""

    channels: Size
    kernel: Annotated[tuple[Size, ...], Field(max_length=2)] = ()
    dilation: Size = 1
    pool: Annotated[tuple[Size, ...], Field(max_length=2)] = ()
    band_stride: Size = 1

    def __post_init__(self) -> None:
        if self.band_stride > 1 and (len(self.kernel) < 2 or self.dilation > 1):
            raise SedgenError("band_stride needs a kernel of [frames, bands], and no dilation")
        if self.pool and len(self.pool) != len(self.kernel):
            raise SedgenError(f"a pool of {list(self.pool)} does not suit a kernel of {list(self.kernel)}")


@dataclass(frozen=True)
class Network:
    layers: Annotated[tuple[Layer, ...], Field(min_length=1, max_length=64)]
    frames: Size = 240
    padding: Literal["causal", "same", "valid"] = "causal"
    output_kernel: Size = 1
    output_dilation: Size = 1
    delay: Annotated[int, Field(ge=0, le=1000)] = 0

    @property
    def stride(self) -> int:
        """The frames that an event detector takes for each answer."""
        return math.prod(layer.pool[0] for layer in self.layers if layer.pool)


@dataclass(frozen=True)
class Training:
    steps: Annotated[int, Field(ge=1, le=10_000_000)] = 2000
    refit_steps: Count = 0
    batch: Size = 32
    frames: Size | None = None
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 0.02
    weight_decay: Share = 0.05
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    validation_mixtures: Annotated[int, Field(ge=2, le=100_000)] = 600
    most_smoothing: Annotated[int, Field(ge=0, le=MOST_SMOOTHING)] = 3


@dataclass(frozen=True)
class Quantization:
    weight_bits: Bits = 8
    activation_bits: Bits = 8
    input_bits: Bits = 8
    steps: Count = 200
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 0.0001


@dataclass(frozen=True)
class Recipe:
    network: Network
    task: Literal["events", "classes"] = "events"
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    front_end: FrontEnd = field(default_factory=FrontEnd)
    data: Data = Data()
    augmentation: Augmentation = Augmentation()
    training: Training = Training()
    quantization: Quantization = Quantization()

    def __post_init__(self) -> None:
        layers = self.network.layers
        ranks = [len(layer.kernel) for layer in layers]
        if ranks != sorted(ranks, reverse=True):
            raise SedgenError("2-D layers must come first, then 1-D layers, then dense ones")
        if self.task == "classes":
            return
        if self.network.padding == "valid":
            raise SedgenError("an event detector answers from the first frame on, so no valid padding")
        stride = self.network.stride
        if self.network.frames % stride:
            raise SedgenError(f"the network's frames must be a multiple of {stride}, as it pools that many")
        if self.network.delay >= self.example_frames // stride // 2:
            raise SedgenError(
                f"examples of {self.example_frames} frames are too short for that delay and those pools"
            )

    @property
    def example_frames(self) -> int:
        """An event detector is the same at any length, so it can learn from shorter examples."""
        return (self.task == "events" and self.training.frames) or self.network.frames


def read_recipe(name: str | Path) -> Recipe:
    """A recipe file, or a shipped recipe by name."""
    path = find_recipe(name)
    return from_table(Recipe, recipe_table(path), path)


def find_recipe(name: str | Path) -> Path:
    shipped = {path.stem: path for path in sorted(RECIPES.glob("*.toml"))}
    if Path(name).is_file():
        return Path(name)
    if str(name) not in shipped:
        raise SedgenError(f"{name} is not a recipe file; the shipped recipes are {', '.join(shipped)}")
    return shipped[str(name)]


def recipe_table(path: Path) -> dict[str, Any]:
    """A recipe's keys, over those of the shipped recipe that its `base` names."""
    table = read_toml(path)
    if (found := table.pop("format", FORMAT)) != FORMAT:
        raise SedgenError(f"{path} has format {found}, and this sedgen reads format {FORMAT}")
    if "base" not in table:
        return table
    name = table.pop("base")
    if name not in [recipe.stem for recipe in RECIPES.glob("*.toml")]:
        raise SedgenError(f"{path}: base must name a shipped recipe, not {name!r}")
    merged = recipe_table(RECIPES / f"{name}.toml")
    for key, value in table.items():
        both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merged[key] | value if both_tables else value
    return merged
