"""How fast `sedgen detect` is, and how much memory it takes."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import soundfile

from ...model.audio.synthetic import example_clip
from ...model.frontend.features import to_pcm
from .figure import COMMAND, Figure, seconds, sedgen


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        short, hour = Path(scratch, "short.wav"), Path(scratch, "hour.wav")
        soundfile.write(short, example_clip(), 16000)
        yield Figure("detect, 10 s of audio", seconds(lambda: sedgen("detect", short)), "s")
        stereo = np.repeat(example_clip(44100)[:, None], 2, axis=1)
        with soundfile.SoundFile(hour, "w", 44100, 2) as file:
            for _ in range(360):
                file.write(stereo)
        taken, megabytes = _detect(str(hour))
        yield Figure("detect, an hour of 44.1 kHz stereo", taken, "s", at_most=15)
        yield Figure("detect, peak memory for that hour", megabytes, "MB", at_most=500)
    pcm = to_pcm(example_clip()).astype("<i2").tobytes()
    for hours in (1, 10):
        taken, megabytes = _detect("-", "--rate", "16000", piped=[pcm] * 360 * hours)
        yield Figure(f"detect, {hours} h of 16 kHz PCM from a pipe", taken, "s", at_most=15 * hours)
        yield Figure(f"detect, peak memory for those {hours} h", megabytes, "MB", at_most=500)


def _detect(*arguments: str, piped: Iterable[bytes] = ()) -> tuple[float, float]:
    """The command's seconds and peak megabytes."""
    start = time.perf_counter()
    command = [COMMAND, "detect", *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        assert process.stdin
        with process.stdin as pipe:
            pipe.writelines(piped)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command)
    return time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
