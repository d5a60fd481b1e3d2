"""Sounds made from a seed: scream-like cries, things that are mistaken for them, and noise."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from .features import Floats

Curve = NDArray[np.float64]


def example_clip(sample_rate: int = 16000, seconds: float = 10.0) -> Floats:
    """Quiet noise, with one scream-like cry that starts 40% of the way through."""
    rng = np.random.default_rng(0)
    clip = 0.004 * _noise(rng, round(seconds * sample_rate), tilt=1.0)
    start = round(0.4 * len(clip))
    cry = 0.08 * scream(rng, sample_rate, seconds=1.4, pitch_hz=950)[: len(clip) - start]
    clip[start : start + len(cry)] += cry
    return clip.astype(np.float32)


def scream(rng: Generator, rate: int, seconds: float | None = None, pitch_hz: float | None = None) -> Curve:
    """A strained open vowel, from a yell to a shriek, whose pitch rises, holds and sags."""
    n = round((seconds or _log_uniform(rng, 0.5, 2.5)) * rate)
    knots = [0, rng.uniform(0.03, 0.15), rng.uniform(0.3, 0.6), rng.uniform(0.8, 0.95), 1]
    arc = _line(n, knots, [rng.uniform(0.65, 0.95), 0.97, 1, rng.uniform(0.85, 1), rng.uniform(0.6, 0.95)])
    pitch = (pitch_hz or _log_uniform(rng, 380, 2600)) * arc
    if rng.random() < 0.2:  # the voice breaks into another register
        pitch[round(rng.uniform(0.2, 0.8) * n) :] *= rng.choice([0.67, 0.8, 1.25])
    roughness = np.exp(0.6 * _wander(rng, n, rate / 4)) * _log_uniform(rng, 0.006, 0.05)
    pitch *= np.exp(0.014 * _wander(rng, n, rate / 12) + roughness * _wander(rng, n, rate / 250))
    formants = [
        (rng.uniform(*hz), rng.uniform(120, 400), _log_uniform(rng, *gain))
        for hz, gain in (((750, 1200), (0.5, 1)), ((1250, 2000), (0.4, 1)), ((2600, 3600), (0.1, 0.7)))
    ]
    voice = _voiced(pitch, rate, lambda hz: _resonances(hz, formants))
    voice *= 1 + rng.uniform(0.1, 0.5) * _wander(rng, n, rate / 120)
    if rng.random() < 0.4:  # subharmonics, which come and go
        depth = np.clip(0.5 * _wander(rng, n, rate / 4), 0, 0.7)
        voice *= 1 + depth * np.sin(2 * np.pi * np.cumsum(pitch / rate) / rng.choice([2, 2, 3, 5]))
    breath = _filtered(rng.standard_normal(n), _resonances(np.fft.rfftfreq(n, 1 / rate), formants))
    sound = _unit(voice) + _log_uniform(rng, 0.04, 0.7) * _unit(breath)
    return _unit(sound * _line(n, knots, [0, rng.uniform(0.6, 1), 1, rng.uniform(0.4, 1), 0]))


def siren(rng: Generator, rate: int) -> Curve:
    """A wail, a yelp or two alternating tones, often with an echo and traffic."""
    n = round(rng.uniform(2, 4) * rate)
    slow = rng.random() < 0.6
    sweeps_a_second = _log_uniform(rng, 0.06, 0.4) if slow else _log_uniform(rng, 0.4, 8)
    sweep = np.sin(2 * np.pi * (sweeps_a_second * np.arange(n) / rate + rng.random()))
    if not slow and rng.random() < 0.4:
        sweep = 0.4 * np.sign(sweep)
    pitch = _log_uniform(rng, 450, 1500) * (1 + rng.uniform(0.15, 0.45) * sweep)
    sound = _unit(_voiced(pitch, rate, _timbre(rng)))
    sound += rng.uniform(0, 0.7) * np.roll(sound, round(_log_uniform(rng, 0.02, 0.5) * rate))
    sound *= np.exp(rng.uniform(0, 0.4) * _wander(rng, n, rate / 8))
    sound += _log_uniform(rng, 0.01, 1) * _noise(rng, n, tilt=rng.uniform(1, 2))
    return _unit(sound * _line(n, [0, rng.uniform(0.002, 0.05), 0.95, 1], [0, 1, 1, 0]))


def horn(rng: Generator, rate: int) -> Curve:
    """A steady chord or tone, held or pulsed: car horns, buzzers and beepers."""
    n = round(rng.uniform(0.3, 2.5) * rate)
    chord = rng.random() < 0.6
    root = _log_uniform(rng, 280, 560) if chord else _log_uniform(rng, 400, 3500)
    pitches = [root, root * rng.uniform(1.15, 1.3)] if chord else [root]
    sound = np.sum([_voiced(np.full(n, hz), rate, _timbre(rng)) for hz in pitches], axis=0)
    if rng.random() < 0.4:
        sound *= np.sin(2 * np.pi * rng.uniform(1, 6) * np.arange(n) / rate) > -0.2
    return _unit(sound * _line(n, [0, 0.02, 0.97, 1], [0, 1, 1, 0]))


def meow(rng: Generator, rate: int) -> Curve:
    """One or two smooth calls from a small mouth that opens and closes."""
    centre, widest, timbre = _log_uniform(rng, 300, 950), rng.uniform(1200, 2400), _timbre(rng)
    peaks = [(1, rng.uniform(0.1, 0.4), 1), (rng.uniform(1.8, 2.6), 0.3, 0.5), (rng.uniform(3, 4), 0.5, 0.3)]

    def call(pitch: Curve, mouth: Curve) -> Curve:
        return _voiced(pitch, rate, lambda hz: _resonances(hz / mouth, peaks) * timbre(hz) ** 0.5)

    parts = []
    for _ in range(rng.integers(1, 3)):
        n = round(_log_uniform(rng, 0.4, 1.8) * rate)
        knots = [0, rng.uniform(0.1, 0.4), rng.uniform(0.5, 0.85), 1]
        arc = _line(n, knots, [rng.uniform(0.7, 1), 1, rng.uniform(0.9, 1.03), rng.uniform(0.65, 0.95)])
        pitch = centre * arc * (1 + rng.uniform(0.002, 0.012) * _wander(rng, n, rate / 15))
        mouth = widest * _line(
            n, knots, [rng.uniform(0.5, 1), 1, rng.uniform(0.75, 1), rng.uniform(0.4, 0.9)]
        )
        voice = call(pitch, mouth)
        loudness = _line(n, knots, [rng.uniform(0, 0.4), 1, rng.uniform(0.4, 1), 0])
        parts += [_unit(voice) * loudness, np.zeros(round(rng.uniform(0.2, 0.8) * rate))]
    return _unit(np.concatenate(parts[:-1]))


def birdsong(rng: Generator, rate: int) -> Curve:
    """A run of short, high whistles."""
    centre, length = _log_uniform(rng, 1500, 5000), _log_uniform(rng, 0.04, 0.4)
    parts = []
    for _ in range(int(rng.uniform(0.8, 2) / length / 2) + 1):
        n = round(length * rng.uniform(0.7, 1.3) * rate)
        pitch = centre * np.exp(0.15 * _wander(rng, n, n / 3))
        whistle = np.sin(2 * np.pi * np.cumsum(pitch) / rate) * np.hanning(n)
        parts += [whistle, np.zeros(round(n * rng.uniform(0.1, 1.5)))]
    return _unit(np.concatenate(parts))


def melody(rng: Generator, rate: int) -> Curve:
    """A few notes, held or plucked, with some vibrato."""
    root, timbre, decay = _log_uniform(rng, 220, 1300), _timbre(rng), rng.choice([0, 0, 4])
    notes = []
    for _ in range(rng.integers(2, 6)):
        time = np.arange(round(_log_uniform(rng, 0.15, 1.2) * rate)) / rate
        vibrato = 1 + rng.uniform(0, 0.01) * np.sin(2 * np.pi * 5.5 * time)
        note = _voiced(root * 2 ** (rng.integers(-5, 8) / 12) * vibrato, rate, timbre)
        notes.append(note * np.exp(-decay * time) * _line(len(time), [0, 0.05, 0.9, 1], [0, 1, 1, 0]))
    return _unit(np.concatenate(notes))


def noise(rng: Generator, rate: int) -> Curve:
    """Steady noise, from white to brown."""
    return _noise(rng, 6 * rate, tilt=rng.uniform(0, 2))


SOUNDS: dict[str, Callable[[Generator, int], Curve]] = {
    make.__name__: make for make in (scream, siren, horn, meow, birdsong, melody, noise)
}


def _voiced(pitch: Curve, rate: int, gain: Callable[[Curve], Curve]) -> Curve:
    phase = (2 * np.pi * (np.cumsum(pitch / rate) % 1)).astype(np.float32)
    sound = np.zeros(len(pitch))
    for harmonic in range(1, int(rate / 2 / pitch.min()) + 2):
        hz = harmonic * pitch
        sound += np.sin(harmonic * phase) * gain(hz) * (hz < rate / 2)
    return sound


def _resonances(hz: NDArray[np.floating], peaks: Sequence[tuple[float, float, float]]) -> Curve:
    return np.asarray(sum(gain / (1 + ((hz - centre) / width) ** 2) for centre, width, gain in peaks))


def _timbre(rng: Generator) -> Callable[[Curve], Curve]:
    centre, slope = _log_uniform(rng, 500, 3000), rng.uniform(1, 4)
    return lambda hz: 1 / (1 + (hz / centre) ** slope)


def _noise(rng: Generator, n: int, tilt: float) -> Curve:
    return _unit(_filtered(rng.standard_normal(n), (np.fft.rfftfreq(n) + 0.003) ** (-tilt / 2)))


def _filtered(sound: Curve, gains: NDArray[np.floating]) -> Curve:
    return np.fft.irfft(np.fft.rfft(sound) * gains, len(sound))


def _line(n: int, knots: list[float], values: list[float]) -> Curve:
    return np.asarray(np.interp(np.linspace(0, 1, n), knots, values))


def _wander(rng: Generator, n: int, step: float) -> Curve:
    """A random curve of about unit size that turns every `step` samples."""
    points = rng.standard_normal(int(n / step) + 2)
    return np.asarray(np.interp(np.arange(n) / step, np.arange(len(points)), points))


def _log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _unit(sound: Curve) -> Curve:
    return np.asarray(sound / np.sqrt(np.mean(sound**2)))
