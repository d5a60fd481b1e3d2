"""The integer twins against floating point and the standards."""

import numpy as np
import pytest
import scipy.signal
from hypothesis import given, settings
from hypothesis import strategies as st

from sedgen.model.audio.features import FrontEnd
from sedgen.model.audio.files import read_audio
from sedgen.model.audio.synthetic import example_clip
from sedgen.model.boundary import Encoding
from sedgen.model.errors import SedgenError
from sedgen.model.frontend import meter, microphone, spectrum
from sedgen.model.frontend.features import IntegerFeatureStream, IntegerFrontEnd, to_pcm
from sedgen.model.frontend.filters import PCM_HIGH, PCM_LOW, HighPass
from sedgen.model.ops import Rounding
from sedgen.model.tensor import Tensor
from sedgen.sim.node.modulator import SigmaDelta
from support import shared

CODES = Tensor((1, 64), -128, 127, (1 / 32,))


def sine(hz, seconds, amplitude=0.5):
    return amplitude * np.sin(2 * np.pi * hz * np.arange(round(16000 * seconds)) / 16000)


@pytest.mark.parametrize(
    "front_end", [FrontEnd(), FrontEnd(window=512, hop=320, bands=40)], ids=["1024", "512"]
)
@pytest.mark.parametrize("gain", [0.03, 1, 30])
def test_bands_are_within_half_a_decibel(front_end, gain):
    paths = sorted(shared("soundscapes/audio").iterdir())[::60]
    clips = [to_pcm(gain * read_audio(path, 16000)) for path in paths]
    errors = np.concatenate([IntegerFrontEnd(front_end, CODES).errors_db(clip) for clip in clips])
    assert len(errors) > 20_000
    assert np.mean(np.abs(errors) < 0.5) > 0.999


@pytest.mark.parametrize(
    ("front_end", "tensor", "options"),
    [
        (FrontEnd(), CODES, {}),
        (FrontEnd(), CODES, {"rounding": Rounding.FLOOR}),
        (FrontEnd(window=256, hop=100, bands=20), Tensor((1, 20), 0, 255, (0.0213,), 120), {"zero": 119.6}),
        (FrontEnd(window=512, hop=256, bands=40, mfccs=13), Tensor((1, 13), -128, 127, (0.11,), 9), {}),
    ],
)
def test_codes_follow_the_float_front_end(front_end, tensor, options):
    clip, encoding = example_clip(seconds=3), Encoding(tensor.shape, **options)
    stream = IntegerFeatureStream(front_end, tensor, encoding)
    values = np.concatenate([stream.push(chunk) for chunk in np.split(clip, [0, 7, 700, 20_000])])
    codes, whole = encoding.quantize(values, tensor), IntegerFrontEnd(front_end, tensor, encoding)
    assert (codes == whole.codes(whole.framer().push(to_pcm(clip)))).all()
    differences = codes - encoding.quantize(front_end.features(clip), tensor)
    assert np.abs(differences).max() == 1
    assert np.mean(differences != 0) < 0.06


def test_silence_gives_the_floor():
    front_end, silence = FrontEnd(), np.zeros(2000, np.float32)
    floor = (front_end.floor_db - front_end.offset_db) / front_end.scale_db
    assert np.unique(IntegerFeatureStream(front_end, CODES).push(silence)).tolist() == [floor]
    # The last bits of a float logarithm depend on the processor.
    np.testing.assert_allclose(front_end.features(silence), floor, rtol=1e-6)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.sampled_from([32, 256, 4096]), st.floats(0, 0.5), st.floats(0, 7), st.floats(0, 24))
def test_the_fft_holds_any_sine_however_clipped(size, frequency, phase, bits):
    wave = 2**bits * np.sin(2 * np.pi * frequency * np.arange(size) + phase)
    tapered, _ = spectrum.apply_taper(np.clip(wave, PCM_LOW, PCM_HIGH).astype(np.int64)[None])
    real, imaginary, gain = spectrum.fft(tapered)
    exact = np.fft.fft(tapered) * 2.0**gain / size
    assert np.abs(exact).max() ** 2 < 2**spectrum.POWER_BITS
    assert np.abs(real + 1j * imaginary - exact).max() < 0.005 * 2**15


def test_unsupported_settings_are_refused():
    with pytest.raises(SedgenError, match="up to 4096"):
        IntegerFrontEnd(FrontEnd(window=8192), CODES)
    with pytest.raises(SedgenError, match="one scale"):
        IntegerFrontEnd(FrontEnd(bands=2), Tensor((1, 2), -128, 127, (0.5, 0.25)))


def test_the_decimator_is_flat_and_stops_aliases():
    coarse, fine = microphone.coarse_filter(), microphone.fine_filter()
    hz = np.arange(0, 1e6, 50)
    response = scipy.signal.freqz(coarse.weights[0] / 2**20, worN=hz, fs=2e6)[1]
    response *= scipy.signal.freqz(fine.weights[0] / 2**fine.shift, worN=hz, fs=8e4)[1]
    decibels = 20 * np.log10(np.abs(response))
    assert np.abs(decibels[hz <= 7000]).max() < 0.03
    assert decibels[hz >= 8700].max() < -64


def test_a_tone_survives_modulation_and_decimation():
    tone, modulator = sine(1000, 0.25).astype(np.float32), SigmaDelta()
    bits = np.concatenate([modulator.push(tone), modulator.push(np.zeros(400, np.float32))])
    heard = microphone.PdmDecimator().push(np.r_[np.arange(microphone.PDM_DELAY) % 2, bits]) / 2**15
    assert 10 * np.log10(np.mean((heard[500:3500] - tone[500:3500]) ** 2) / np.mean(tone**2)) < -60


@pytest.mark.parametrize("level", [0, 1])
def test_a_stuck_pin_is_silence_once_the_microphone_has_settled(level):
    samples = microphone.PdmDecimator().push(np.full(1_100_000, level))
    assert abs(samples[0]) > 32_700
    heard = microphone.Conditioner().push(samples)
    assert len(heard) > 500
    assert not heard.any()


def standard_a_weighting(hz):
    poles = np.array([20.6, 20.6, 107.7, 737.9, 12194, 12194])
    return 20 * np.log10(12194**2 * hz**4 / np.sqrt(hz**2 + poles**2).prod()) + 2.0


@pytest.mark.parametrize("band", range(-15, 9))
def test_a_weighting_in_each_third_octave(band):
    """From 31.5 Hz to 6.3 kHz. IEC 61672 class 2 allows at least ±1 dB in every band."""
    hz = 1000 * 10 ** (band / 10)
    level = meter.Meter(-26).push(microphone.Conditioner(0).push(to_pcm(sine(hz, 2))))[1] / 10
    assert level == pytest.approx(120 - 6.02 + standard_a_weighting(hz), abs=0.7)


@pytest.mark.parametrize("dbfs", range(0, -81, -20))
def test_the_meter_is_linear_and_calibrated(dbfs):
    samples = to_pcm(sine(997, 2, 10 ** (dbfs / 20)))
    rounded_dbfs = 10 * np.log10(2 * np.mean((samples / PCM_LOW) ** 2))
    assert meter.Meter(-35).push(samples)[1] / 10 == pytest.approx(94 + 35 + rounded_dbfs, abs=0.15)


def test_no_input_can_overflow_the_meter():
    response = meter.AWeighting().push(np.r_[PCM_HIGH, np.zeros(3999, int)]) / PCM_HIGH
    assert np.abs(response).sum() * -PCM_LOW < 2 ** (meter.WEIGHTED_BITS - 1)
    # What the filters remember from the second before counts too.
    energy = (np.abs(np.fft.rfft(response)).max() * PCM_LOW) ** 2 * (16000 + len(response))
    assert energy < 2**meter.ENERGY_BITS


@pytest.mark.parametrize("pole", [microphone.DC_POLE, *meter.A_POLES[1:]])
def test_a_high_pass_gives_the_same_in_lanes_as_sample_by_sample(pole):
    rng = np.random.default_rng(0)
    samples = np.concatenate([rng.integers(-size, size + 1, 40_001) + 7 for size in (3, 30_000, 0, 200)] * 2)
    total, expected = 0, []
    for sample in samples.tolist():
        expected.append((total >> pole.shift) - sample)
        total -= pole.gain * expected[-1]
    high_pass = HighPass(pole)
    chunks = np.split(samples, [0, 77, 77 + 33 * 4096])
    assert np.concatenate([high_pass.push(chunk) for chunk in chunks]).tolist() == expected
