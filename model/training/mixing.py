"""Examples with exact frame labels, mixed from a pool.

Independent sounds add in power, so the mixing is done on band powers.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ..audio.features import Floats
from .pool import Pool, Sound
from .recipe import Recipe

_DISTRACTORS_A_SECOND = 0.4
_EVENTS_A_SECOND = 0.15
_CLEAN_SNR_DB = (35.0, 70.0)
_RIPPLES = 6
_PLACES_TRIED = 3
_MUTED_SHARE = 0.25
_LONGEST_DISTRACTOR_SECONDS = 3


class Batch(NamedTuple):
    """`features` is (examples, frames, width). A classifier's `targets` is (examples, classes).

    An event detector's is (examples, answers, classes). So is `somewhere`, which marks the answers among
    which a class is at an unknown time.
    """

    features: Floats
    targets: Floats
    somewhere: Floats


class Mixer:
    def __init__(self, pool: Pool, recipe: Recipe) -> None:
        self._pool = pool
        self._recipe = recipe
        self._augmentation = recipe.augmentation
        self._events = [shelf for shelf in pool.events if shelf]
        self._longest = round(_LONGEST_DISTRACTOR_SECONDS / recipe.front_end.frame_seconds)
        self._longest_mute = 3 * (recipe.network.delay + 1) * recipe.network.stride
        orders = np.arange(1, _RIPPLES + 1)[:, None]
        across = np.linspace(0, np.pi, recipe.front_end.bands)
        self._ripples = np.cos(orders * across) / orders**0.7
        self._centres_hz = recipe.front_end.band_edges_hz[1:-1]

    def batch(self, step: int, series: int = 0) -> Batch:
        """A step of a series always gives the same batch, so that a resumed run equals an unbroken one."""
        rng = np.random.default_rng([self._recipe.seed, 2, series, step])
        make = self._mixture if self._recipe.task == "events" else self._block
        return self._stack([make(rng) for _ in range(self._recipe.training.batch)])

    def validation(self) -> Batch:
        """Ten seconds each of a background and two distractors; every other one holds an event too."""
        rng = np.random.default_rng([self._recipe.seed, 3])
        frames = round(10 / self._recipe.front_end.frame_seconds)
        examples = []
        for index in range(self._recipe.training.validation_mixtures):
            power, targets = self._stretch_of(self._pool.backgrounds.draw(rng), frames, rng)
            distractors = self._pool.distractors
            sounds = [
                _excerpt(distractors.draw(rng), self._longest, rng) for _ in range(2 * bool(distractors))
            ]
            if index % 2:
                sounds.append(self._events[index // 2 % len(self._events)].draw(rng))
            loudest = 1.0
            for sound in sounds:
                gain = _from_db(rng.uniform(*self._augmentation.snr_db))
                start = int(rng.integers(max(1, frames - len(sound.power))))
                _add(power, targets, gain * sound.power, sound.targets, start)
                loudest = max(loudest, gain)
            power *= _from_db(rng.uniform(*self._augmentation.level_db)) / loudest
            examples.append((power, targets, np.zeros_like(targets[0])))
        return self._stack(examples)

    def _stack(self, examples: list[tuple[Floats, Floats, Floats]]) -> Batch:
        power, targets, somewhere = map(np.stack, zip(*examples, strict=True))
        if self._recipe.task == "events":
            stride = self._recipe.network.stride
            targets = by_answer(targets, stride)
            # Whatever is somewhere in a recording is not in its digital silence.
            somewhere = somewhere[:, None] * (by_answer(power.max(axis=2, keepdims=True), stride) > 0)
        return Batch(self._recipe.front_end.from_power(power), targets, somewhere)

    def _mixture(self, rng: Generator) -> tuple[Floats, Floats, Floats]:
        pool, frames = self._pool, self._recipe.example_frames
        seconds = frames * self._recipe.front_end.frame_seconds
        is_scene = bool(pool.scenes) and (not self._events or rng.random() < 0.5)
        bed = (pool.scenes if is_scene else pool.backgrounds).draw(rng)
        power, targets = self._stretch_of(bed, frames, rng)
        power *= self._equalizer(rng)
        if rng.random() < 0.3:
            other = self._stretch_of(pool.backgrounds.draw(rng), frames, rng)[0]
            power += other * _from_db(-rng.uniform(*self._augmentation.snr_db))
        clean = not is_scene and rng.random() < self._augmentation.clean
        quieter = _from_db(-rng.uniform(*_CLEAN_SNR_DB) + self._augmentation.snr_db[1]) if clean else 1.0
        power *= quieter
        count = rng.poisson(_DISTRACTORS_A_SECOND * seconds * (0.2 if is_scene else 1))
        sounds = [
            _excerpt(pool.distractors.draw(rng), self._longest, rng)
            for _ in range(count * bool(pool.distractors))
        ]
        if self._events:
            count = rng.poisson(_EVENTS_A_SECOND * seconds * len(self._events) ** 0.5)
            sounds += [self._events[at].draw(rng) for at in rng.integers(len(self._events), size=count)]
        loudest = 1.0
        for sound in sounds:
            stretch = self._augmentation.stretch ** rng.uniform(-1, 1)
            kept = np.arange(0, len(sound.power) - 0.5, stretch).round().astype(int)
            shaped = sound.power[kept] * self._equalizer(rng)
            shaped *= sound.power[kept].sum() / max(shaped.sum(), 1e-12)
            # The quietest of a few places, so that sounds overlap now and then and not as a rule.
            starts = rng.integers(-len(kept) // 4, max(1, frames - 3 * len(kept) // 4), _PLACES_TRIED)
            levels = power.sum(axis=1)
            under, start = min(
                (float(levels[max(0, at) : at + len(kept) + 1].mean()), int(at)) for at in starts
            )
            low, high = self._augmentation.snr_db
            gain = _from_db(rng.uniform(high - 15 if clean else low, high))
            if sound.targets.any():  # to call a buried event present would teach guessing
                gain = max(gain, under * _from_db(min(low, 0)))
            _add(power, targets, gain * shaped, sound.targets[kept], start)
            loudest = max(loudest, gain)
        power *= self._microphone(rng) * (_from_db(rng.uniform(*self._augmentation.level_db)) / loudest)
        if rng.random() < _MUTED_SHARE:
            # Silence follows every recording. A network that has never heard sound stop may fire at it.
            start = int(rng.integers(frames))
            muted = slice(start, start + rng.integers(1, 1 + self._longest_mute))
            power[muted], targets[muted] = 0, 0
        return power, targets, bed.somewhere

    def _block(self, rng: Generator) -> tuple[Floats, Floats, Floats]:
        sound, frames = self._events[rng.integers(len(self._events))].draw(rng), self._recipe.example_frames
        power = np.zeros((frames, sound.power.shape[1]), np.float32)
        # A clip's first block, with the attack in it, is always one of those that vote.
        start = 0 if rng.random() < 0.25 else rng.integers(max(1, len(sound.power) - frames // 2))
        part = sound.power[start : start + frames]
        power[: len(part)] = part * self._equalizer(rng)
        if rng.random() >= self._augmentation.clean:
            bed = self._stretch_of(self._pool.backgrounds.draw(rng), frames, rng)[0]
            power[: len(part)] += bed[: len(part)] * _from_db(-rng.uniform(*self._augmentation.snr_db))
        power *= _from_db(rng.uniform(*self._augmentation.level_db))
        return power, sound.targets[0], sound.somewhere

    def _stretch_of(self, sound: Sound, frames: int, rng: Generator) -> tuple[Floats, Floats]:
        """`frames` from anywhere in the sound, which repeats if it is too short."""
        spare = len(sound.power) - frames
        kept = (np.arange(frames) + rng.integers(spare + 1 if spare >= 0 else len(sound.power))) % len(
            sound.power
        )
        return sound.power[kept], sound.targets[kept]

    def _equalizer(self, rng: Generator) -> Floats:
        curve_db = rng.normal(0, self._augmentation.equalizer_db, _RIPPLES) @ self._ripples
        return np.asarray(10 ** (curve_db / 10), np.float32)

    def _microphone(self, rng: Generator) -> Floats:
        """Now and then no bass, or no treble, as from a small microphone or a codec."""
        response = np.ones_like(self._centres_hz)
        if self._augmentation.equalizer_db:
            if rng.random() < 0.3:
                response /= 1 + (rng.uniform(80, 400) / self._centres_hz) ** 4
            if rng.random() < 0.2:
                response /= 1 + (self._centres_hz / rng.uniform(3400, 7500)) ** 24
        return response.astype(np.float32)


def by_answer(targets: Floats, stride: int) -> Floats:
    """Targets of (..., frames, classes) for a network that answers once for every `stride` whole frames."""
    *examples, frames, classes = targets.shape
    whole = targets[..., : frames - frames % stride, :]
    return np.asarray(whole.reshape(*examples, -1, stride, classes).max(axis=-2))


def _excerpt(sound: Sound, frames: int, rng: Generator) -> Sound:
    """At most `frames` of a sound, from its start as often as not."""
    start = rng.integers(max(1, len(sound.power) - frames)) * rng.integers(2)
    return replace(
        sound, power=sound.power[start : start + frames], targets=sound.targets[start : start + frames]
    )


def _add(power: Floats, targets: Floats, more_power: Floats, more_targets: Floats, start: int) -> None:
    inside = slice(max(0, -start), len(power) - start)
    place = slice(max(0, start), max(0, start) + len(more_power[inside]))
    power[place] += more_power[inside]
    np.maximum(targets[place], more_targets[inside], out=targets[place])


def _from_db(decibels: float) -> float:
    return float(10 ** (decibels / 10))
