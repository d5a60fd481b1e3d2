"""The integer front end's accuracy and speed, and the speed of the node's commands."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

from ...model.audio.files import files_under, read_audio
from ...model.detection.listener import load_detector
from ...model.frontend.features import to_pcm
from ...model.frontend.filters import SAMPLE_RATE
from ...model.frontend.node import NodeSpec
from .figure import SHARED, Figure, seconds, sedgen


def measure() -> Iterator[Figure]:
    paths = files_under(SHARED / "soundscapes" / "audio")
    if not paths:
        raise FileNotFoundError(SHARED / "soundscapes")
    clips = [read_audio(path, SAMPLE_RATE) for path in paths]
    front_end = NodeSpec(load_detector()).front_end
    errors = np.abs(np.concatenate([front_end.errors_db(to_pcm(clip)) for clip in clips]))
    yield Figure(
        "integer mel bands within 0.5 dB of float", 100 * np.mean(errors < 0.5), "%", "simulated", at_least=99
    )
    yield Figure("integer mel bands, 99th percentile of error", np.percentile(errors, 99), "dB", "simulated")

    with tempfile.TemporaryDirectory() as scratch:
        audio, node = Path(scratch, "long.wav"), Path(scratch, "node")
        soundfile.write(audio, np.concatenate(clips[:60]), SAMPLE_RATE)
        yield Figure("level, ten minutes of audio", seconds(lambda: sedgen("level", audio), 1), "s")
        options = "--board", "icebreaker", "-o", node, "--no-bitstream"
        yield Figure("node --no-bitstream", seconds(lambda: sedgen("node", *options), 1), "s")
