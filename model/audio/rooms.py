"""Reverberation, from simulated or measured rooms."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.random import Generator

from .features import Floats

SMALLEST_METRES, LARGEST_METRES = (3.0, 3.0, 2.0), (30.0, 30.0, 10.0)
RT60_SECONDS = (0.15, 0.7)
_HIGHEST_ORDER = 40  # the number of image sources grows with its cube


def simulate_room(rng: Generator, sample_rate: int) -> Floats:
    """A shoebox with a source and a microphone anywhere in it."""
    import pyroomacoustics

    while True:
        # One draw sets the room's scale, so that small rooms are as common as large ones.
        place = np.clip(rng.random() + rng.normal(0, 0.15, 3), 0, 1)
        size = np.array(SMALLEST_METRES) * np.divide(LARGEST_METRES, SMALLEST_METRES) ** place
        try:
            absorption, order = pyroomacoustics.inverse_sabine(rng.uniform(*RT60_SECONDS), size)
            break
        except ValueError:  # no wall absorbs enough to make so large a room so dry
            continue
    room = pyroomacoustics.ShoeBox(
        size,
        fs=sample_rate,
        materials=pyroomacoustics.Material(absorption),
        max_order=min(order, _HIGHEST_ORDER),
    )
    room.add_source(rng.uniform(0.4, size - 0.4))
    room.add_microphone(rng.uniform(0.4, size - 0.4))
    room.compute_rir()
    return np.asarray(room.rir[0][0][:sample_rate], np.float32)


def reverberate(samples: Floats, response: Floats) -> Floats:
    """The sound in that room with its tail, at about the same level, and not delayed by the distance."""
    from scipy.signal import fftconvolve  # a second to import, and few commands need it

    wet = fftconvolve(samples, response / np.linalg.norm(response))
    return np.asarray(wet[_direct(response) :], np.float32)


def reverberate_chunks(chunks: Iterable[Floats], response: Floats) -> Iterator[Floats]:
    """A recording of any length in that room, without the tail after its end."""
    response = response[_direct(response) :]
    tail = np.empty(0, np.float32)
    for chunk in filter(len, chunks):
        wet = reverberate(chunk, response)
        wet[: len(tail)] += tail
        yield wet[: len(chunk)]
        tail = wet[len(chunk) :]


def _direct(response: Floats) -> int:
    return int(np.argmax(np.abs(response) >= 0.5 * np.abs(response).max()))
