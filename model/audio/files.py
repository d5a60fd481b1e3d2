"""Audio from files and pipes, as mono samples in ±1 at the rate that the caller asks for."""

import io
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile
import soxr

from ..errors import SedgenError
from .features import Floats

AUDIO_SUFFIXES = frozenset(
    {
        ".aif",
        ".aifc",
        ".aiff",
        ".au",
        ".caf",
        ".flac",
        ".mp3",
        ".oga",
        ".ogg",
        ".opus",
        ".rf64",
        ".w64",
        ".wav",
    }
    # soundfile cannot read these, but a recording should be named as unreadable and not passed over.
    | {".aac", ".amr", ".m4a", ".webm", ".wma"}
)
LOWEST_RATE, HIGHEST_RATE = 1000, 1_000_000
_LOUDEST = 16.0  # float files may pass full scale, but not by 24 dB
_CHUNK_VALUES = 1 << 19


def is_audio(path: Path) -> bool:
    return path.suffix.lower() in AUDIO_SUFFIXES


def files_under(folder: Path) -> list[Path]:
    """The files at any depth in order, through links too, but for hidden ones such as macOS's `._` twins."""
    found: list[Path] = []
    seen: set[str] = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if os.path.realpath(parent) in seen:
            folders.clear()
            continue
        seen.add(os.path.realpath(parent))
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(found)


@contextmanager
def open_audio(path: Path) -> Iterator[soundfile.SoundFile]:
    if not path.is_file():
        raise SedgenError(f"{path} is not an audio file" if path.exists() else f"{path} does not exist")
    try:
        with path.open("rb") as raw, soundfile.SoundFile(raw.fileno(), closefd=False) as file:
            yield file
    except soundfile.LibsndfileError as error:
        raise SedgenError(f"{path} cannot be read as audio: {error.error_string}") from None
    except OSError as error:
        raise SedgenError(f"{path} cannot be read: {error.strerror}") from None


def stream_audio(path: Path, sample_rate: int) -> Iterator[Floats]:
    """A file of any length in chunks, with its channels averaged."""
    with open_audio(path) as file:
        yield from _resampled(_mono_chunks(file, path), file.samplerate, sample_rate, str(path))


def read_audio(path: Path, sample_rate: int) -> Floats:
    """A whole file, with its channels averaged."""
    return np.concatenate([np.empty(0, np.float32), *stream_audio(path, sample_rate)])


def stream_pcm(pipe: io.BufferedIOBase, pipe_rate: int, channels: int, sample_rate: int) -> Iterator[Floats]:
    """Raw 16-bit little-endian samples, passed on as soon as they arrive."""
    if not 1 <= channels <= 1024:
        raise SedgenError(f"the number of channels must be from 1 to 1024, not {channels}")

    def chunks() -> Iterator[Floats]:
        held = pipe.read(4)
        if held in (b"RIFF", b"fLaC", b"OggS"):
            raise SedgenError("standard input holds an audio file, not raw PCM; pass the file's name instead")
        while data := pipe.read1(_CHUNK_VALUES):
            held += data
            whole = len(held) - len(held) % (2 * channels)
            codes = np.frombuffer(held[:whole], "<i2").reshape(-1, channels)
            held = held[whole:]
            yield _mono(np.divide(codes, 32768, dtype=np.float32))

    return _resampled(chunks(), pipe_rate, sample_rate, "standard input")


def _mono(frames: Floats) -> Floats:
    # Column by column, since NumPy is ten times slower at a mean over a short last axis.
    return np.asarray(sum(frames.T[1:], frames.T[0]) / frames.shape[1])


def _mono_chunks(file: soundfile.SoundFile, path: Path) -> Iterator[Floats]:
    while len(frames := file.read(_CHUNK_VALUES // file.channels, "float32", always_2d=True)):
        peak = np.abs(frames).max()
        if not np.isfinite(peak):
            raise SedgenError(f"{path} holds samples that are NaN or infinite")
        if peak > _LOUDEST:
            raise SedgenError(f"{path} has samples of {peak:.0f} where full scale is 1; scale it down")
        yield _mono(frames)


def _resampled(chunks: Iterable[Floats], rate: int, new_rate: int, name: str) -> Iterator[Floats]:
    if not LOWEST_RATE <= rate <= HIGHEST_RATE:
        raise SedgenError(f"{name} has a sample rate of {rate} Hz, outside {LOWEST_RATE} to {HIGHEST_RATE}")
    if rate == new_rate:
        yield from chunks
        return
    resampler = soxr.ResampleStream(rate, new_rate, 1, "float32")
    yield from map(resampler.resample_chunk, chunks)
    yield resampler.resample_chunk(np.empty(0, np.float32), last=True)
