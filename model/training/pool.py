"""Recordings as band powers, each in several variants, ready to be mixed.

What needs the waveform (pitch, distortion, a room) is done here once. Everything else is done afresh for
each example on band powers, where it costs a hundredth as much.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import scipy.ndimage
import soxr
from numpy.random import Generator

from ..audio.features import Floats
from ..audio.files import read_audio
from ..audio.levels import sounding, trim
from ..audio.rooms import reverberate, simulate_room
from ..audio.synthetic import SOUNDS
from ..detection.dataset import Recording, listed
from ..detection.events import label_key
from ..errors import SedgenError
from .recipe import Recipe
from .splits import Classes

_MOST_VARIANTS = 48
_MOST_VARIANT_SECONDS = 300  # of one recording in all, so that long ones do not fill the memory
_PAUSE_SECONDS = 0.3  # a shorter pause does not end an event
_KEPT_DB = 15  # an event keeps this much more of its rise and decay than is labelled


@dataclass(frozen=True)
class Sound:
    """`power` is (frames, bands), with a mean of 1 where it sounds; `level` is what that mean was.

    `targets` is (frames, classes). `somewhere` marks the classes that are in it at unknown times.
    """

    source: Recording
    power: Floats
    level: float
    targets: Floats
    somewhere: Floats


@dataclass
class Shelf:
    """Sounds with one part to play in a mixture, and how often each should be drawn."""

    sounds: list[Sound] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)

    @cached_property
    def _cumulative(self) -> np.typing.NDArray[np.float64]:
        return np.asarray(np.cumsum(self.weights) / sum(self.weights))

    def __len__(self) -> int:
        return len(self.sounds)

    def without(self, sources: set[Recording]) -> "Shelf":
        kept = [at for at, sound in enumerate(self.sounds) if sound.source not in sources]
        return Shelf([self.sounds[at] for at in kept], [self.weights[at] for at in kept])

    def draw(self, rng: Generator) -> Sound:
        return self.sounds[min(int(self._cumulative.searchsorted(rng.random())), len(self) - 1)]


@dataclass
class Pool:
    """`events` are isolated examples by class, and `scenes` whole recordings with labels of their own."""

    events: list[Shelf]
    distractors: Shelf = field(default_factory=Shelf)
    backgrounds: Shelf = field(default_factory=Shelf)
    scenes: Shelf = field(default_factory=Shelf)

    def without(self, sources: set[Recording]) -> "Pool":
        others = self.distractors, self.backgrounds, self.scenes
        return Pool([shelf.without(sources) for shelf in self.events], *(s.without(sources) for s in others))


def build_pool(
    recordings: list[Recording], classes: Classes, recipe: Recipe, augment: bool, advance: Callable[[], None]
) -> Pool:
    """`advance` is called for each recording. Without `augment`, each gives one sound, as it is."""
    rng = np.random.default_rng([recipe.seed, augment])
    rate, augmentation = recipe.front_end.sample_rate, recipe.augmentation
    pool = Pool([Shelf() for _ in classes.names])
    rooms = augmentation.rooms if augment and augmentation.reverberation else 0
    maker = _Maker(recipe, classes, rng, [simulate_room(rng, rate) for _ in range(rooms)])
    # Made-up sounds teach, but they have no say in the thresholds.
    made = {"noise": 8} | (augmentation.synthetic if augment else {})
    sources = recordings + [
        Recording(Path(kind), frozenset({f"synthetic_{kind}"})) for kind, n in made.items() for _ in range(n)
    ]
    shelves = [_shelf(pool, source, classes, recipe) for source in sources]
    weights = _weights(sources, recipe)
    totals: defaultdict[int, float] = defaultdict(float)
    for shelf, weight in zip(shelves, weights, strict=True):
        totals[id(shelf)] += weight
    unreadable = []
    for at, (source, shelf, weight) in enumerate(zip(sources, shelves, weights, strict=True)):
        if at >= len(recordings):
            samples = 0.05 * SOUNDS[source.path.name](rng, rate).astype(np.float32)
        else:
            advance()
            try:
                samples = read_audio(source.path, rate)
                source.check_length(len(samples) / rate)
                if not len(samples):
                    raise SedgenError(f"{source.path} holds no samples")
            except SedgenError as error:
                unreadable.append(str(error))
                continue
        if unreadable:
            continue
        whole = shelf is pool.backgrounds or shelf is pool.scenes
        if not whole and not samples.any():
            continue
        wanted = augmentation.variants / len(totals) * weight / totals[id(shelf)] if augment else 1
        most = 2 if shelf is pool.backgrounds else _MOST_VARIANTS
        count = max(1, round(min(wanted, most, _MOST_VARIANT_SECONDS * rate / len(samples))))
        shelf.sounds += maker.variants(source, samples, whole, count, augment)
        shelf.weights += [weight * (len(samples) / rate if shelf is pool.scenes else 1) / count] * count
    if unreadable:
        raise SedgenError(listed(unreadable, separator="\n"))
    return pool


def _shelf(pool: Pool, recording: Recording, classes: Classes, recipe: Recipe) -> Shelf:
    target = classes.target(recording.tags)
    if recipe.task == "classes" and (recording.events or np.count_nonzero(target) > 1):
        raise SedgenError(
            f"a classifier needs one label for each clip, and no times, unlike {recording.path}"
        )
    if (
        target.any()
        and recording.events is None
        and (recipe.task == "classes" or recipe.data.clips != "weak")
    ):
        return pool.events[int(target.argmax())]
    if recording.tags and recording.tags <= classes.backgrounds | {"synthetic_noise"}:
        return pool.backgrounds
    isolated = recording.events is None and recipe.data.clips == "isolated"
    return (
        pool.distractors
        if isolated or any(t.startswith("synthetic_") for t in recording.tags)
        else pool.scenes
    )


def _weights(recordings: list[Recording], recipe: Recipe) -> list[float]:
    """A label is drawn by the square root of its number of clips, times the recipe's weight for it."""
    counts = Counter(recording.tags for recording in recordings)
    factors = {label_key(label): factor for label, factor in recipe.data.weights.items()}
    return [
        max((factors.get(tag, 1.0) for tag in recording.tags), default=1.0) / counts[recording.tags] ** 0.5
        for recording in recordings
    ]


@dataclass(frozen=True)
class _Maker:
    recipe: Recipe
    classes: Classes
    rng: Generator
    rooms: list[Floats]

    def variants(
        self, recording: Recording, samples: Floats, whole: bool, count: int, augment: bool
    ) -> Iterator[Sound]:
        front, trim_db = self.recipe.front_end, self.recipe.data.trim_db
        rate, isolated = front.sample_rate, not whole and self.recipe.task == "events"
        if trim_db and not whole:
            samples = samples[trim(samples, rate, trim_db + _KEPT_DB * isolated)]
        for _ in range(count):
            speed = 2 ** (self.rng.uniform(-1, 1) * self.recipe.augmentation.pitch_semitones * augment / 12)
            dry = samples if speed == 1 else soxr.resample(samples, rate * speed, rate, "LQ")
            if isolated:
                dry = np.pad(dry, (int(self.rng.integers(front.hop)), front.window))
            dry = np.pad(dry, (0, max(0, front.hop - len(dry))))
            wet = self._colour(dry) if augment else dry
            power = front.power(wet if isolated else wet[: len(dry)])
            target = self.classes.target(recording.tags)
            targets = np.zeros((len(power), len(target)), np.float32)
            heard = np.ones(len(power), bool)
            if isolated:
                heard = self._heard(dry, len(power))
            if not whole:
                targets[heard] = target
            for event in recording.events or ():
                first, end = (time / speed / front.frame_seconds for time in event[:2])
                frames = targets[round(first) : max(round(end), round(first) + (end > first))]
                np.maximum(frames, self.classes.target([event.label]), out=frames)
            level = max(float(power[heard].sum(axis=1).mean()), 1e-12)
            yield Sound(
                recording, power / level, level, targets, target * (whole and recording.events is None)
            )

    def _colour(self, samples: Floats) -> Floats:
        augmentation = self.recipe.augmentation
        if self.rng.random() < augmentation.reverberation:
            samples = reverberate(samples, self.rooms[self.rng.integers(len(self.rooms))])
        if self.rng.random() < augmentation.distortion and samples.any():
            limit = float(np.abs(samples).max()) / self.rng.uniform(1, 5)
            samples = limit * np.tanh(samples / limit)
        return samples

    def _heard(self, dry: Floats, frames: int) -> np.typing.NDArray[np.bool_]:
        """The frames in which the sound itself, and not its echo, is near its loudest."""
        front = self.recipe.front_end
        loud = sounding(dry, front.sample_rate, self.recipe.data.trim_db or 200)
        heard = np.pad(loud, (0, max(0, frames * front.hop - len(loud))))[: frames * front.hop]
        share = heard.reshape(frames, front.hop).mean(axis=1)
        pause = max(1, round(_PAUSE_SECONDS / front.frame_seconds))
        padded = np.pad(share >= min(0.5, share.max()), pause)
        return np.asarray(scipy.ndimage.binary_closing(padded, np.ones(pause))[pause:-pause])
