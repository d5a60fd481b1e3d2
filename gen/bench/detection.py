"""How fast `sedgen detect` is, and how much memory it takes."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

from ...model.audio.synthetic import example_clip
from .figure import Figure, seconds, sedgen


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        short, hour = Path(scratch, "short.wav"), Path(scratch, "hour.wav")
        soundfile.write(short, example_clip(), 16000)
        yield Figure("detect, 10 s of audio", seconds(lambda: sedgen("detect", short)), "s")
        stereo = np.repeat(example_clip(44100)[:, None], 2, axis=1)
        with soundfile.SoundFile(hour, "w", 44100, 2) as file:
            for _ in range(360):
                file.write(stereo)
        start = time.perf_counter()
        command = [str(Path(sys.executable).with_name("sedgen")), "detect", str(hour)]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise subprocess.CalledProcessError(status, command)
        yield Figure("detect, an hour of 44.1 kHz stereo", time.perf_counter() - start, "s", at_most=15)
        megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
        yield Figure("detect, peak memory for that hour", megabytes, "MB", at_most=500)
