import io
from itertools import pairwise

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from sedgen.model.audio.features import FeatureStream, FrontEnd
from sedgen.model.audio.files import read_audio, stream_pcm
from sedgen.model.audio.synthetic import example_clip
from sedgen.model.errors import SedgenError

CLIP = example_clip(seconds=2.5)


@pytest.mark.parametrize("front", [FrontEnd(), FrontEnd(window=512, hop=160, bands=26, mfccs=13, low_hz=0)])
def test_features_equal_librosas(front):
    librosa = pytest.importorskip("librosa")
    power = librosa.feature.melspectrogram(
        y=np.pad(CLIP, (front.window - front.hop, 0)) * 4 / front.window,
        sr=16000,
        n_fft=front.window,
        hop_length=front.hop,
        center=False,
        n_mels=front.bands,
        fmin=front.low_hz,
        fmax=front.high_hz,
        htk=True,
        norm=None,
    )
    levels = librosa.power_to_db(power, amin=10 ** (front.floor_db / 10), top_db=None)
    expected = (levels - front.offset_db) / front.scale_db
    if front.mfccs:
        expected = librosa.feature.mfcc(S=expected, n_mfcc=front.mfccs)
    np.testing.assert_allclose(front.features(CLIP), expected.T, atol=1e-3)


def test_the_scale_is_dbfs_and_silence_is_the_floor():
    front = FrontEnd()
    sine = np.sin(2 * np.pi * 4000 * np.arange(4000) / 16000).astype(np.float32)
    # Hann's noise bandwidth is 1.5 bins, and neighbouring triangles sum to 1.
    assert front.power(sine)[-1].sum() == pytest.approx(1.5, rel=1e-3)
    np.testing.assert_allclose(front.decibels(front.power(0 * sine)), front.floor_db, atol=1e-4)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(
    st.lists(st.integers(0, len(CLIP)), max_size=12), st.sampled_from([0, 20]), st.sampled_from([664, 1024])
)
def test_chunks_change_nothing(cuts, mfccs, hop):
    front = FrontEnd(mfccs=mfccs, hop=hop)
    stream = FeatureStream(front)
    parts = [stream.push(CLIP[a:b]) for a, b in pairwise([0, *sorted(cuts), len(CLIP)])]
    np.testing.assert_array_equal(np.concatenate(parts), front.features(CLIP))


@pytest.mark.parametrize("samples", [0, 1, 663, 664, 160000])
def test_any_length(samples):
    assert FrontEnd().features(np.zeros(samples, np.float32)).shape == (samples // 664, 64)


@pytest.mark.parametrize(
    ("rate", "channels", "name"), [(44100, 2, "a.wav"), (48000, 6, "a.flac"), (8000, 1, "a.aiff")]
)
def test_any_rate_and_channel_count(tmp_path, rate, channels, name):
    def tone(rate):
        return 0.5 * np.sin(2 * np.pi * 1000 * np.arange(rate) / rate)

    soundfile.write(tmp_path / name, np.tile(tone(rate)[:, None], channels), rate)
    np.testing.assert_allclose(read_audio(tmp_path / name, 16000)[500:-500], tone(16000)[500:-500], atol=1e-3)


class Trickle(io.BytesIO):
    def read1(self, size):
        return super().read1(333)


def test_a_trickling_pipe_equals_the_file(tmp_path):
    codes = np.random.default_rng(0).integers(-9000, 9000, (30000, 2)).astype("<i2")
    soundfile.write(tmp_path / "a.wav", codes, 44100)
    piped = np.concatenate(list(stream_pcm(Trickle(codes.tobytes()), 44100, 2, 16000)))
    np.testing.assert_array_equal(piped, read_audio(tmp_path / "a.wav", 16000))


def test_bad_audio_is_named(tmp_path):
    (tmp_path / "text.wav").write_text("not audio")
    soundfile.write(tmp_path / "nan.wav", [0, np.nan], 16000, "FLOAT")
    soundfile.write(tmp_path / "loud.wav", [0, 32767.0], 16000, "FLOAT")
    causes = {
        "text": "cannot be read",
        "nan": "holds samples that are NaN",
        "loud": "has samples",
        "no": "does not",
    }
    for name, cause in causes.items():
        with pytest.raises(SedgenError, match=f"{name}.wav {cause}"):
            read_audio(tmp_path / f"{name}.wav", 16000)


@pytest.mark.parametrize("bad", [{"window": 1000}, {"hop": 0}, {"high_hz": 9000}, {"window": 64, "hop": 64}])
def test_bad_settings_are_refused(bad):
    with pytest.raises(SedgenError):
        FrontEnd(**bad)
