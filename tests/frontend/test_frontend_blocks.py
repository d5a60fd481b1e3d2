"""Each block against its twin, exactly, under stalls and resets."""

import numpy as np
import pytest
from amaranth import signed, unsigned

from sedgen.model.audio.features import FrontEnd
from sedgen.model.detection import decision
from sedgen.model.frontend import features, filters, meter, microphone, protocol, spectrum
from sedgen.model.tensor import Tensor
from sedgen.rtl.devices import ECP5, ICE40
from sedgen.rtl.frontend.decision import Decider
from sedgen.rtl.frontend.features import MelBands, front_end, front_end_cycles
from sedgen.rtl.frontend.filters import PCM, Chain, Logarithm
from sedgen.rtl.frontend.framer import Framer
from sedgen.rtl.frontend.meter import AWeighting, Energy
from sedgen.rtl.frontend.microphone import Conditioner, pdm_decimator
from sedgen.rtl.frontend.reporter import Reporter
from sedgen.rtl.frontend.spectrum import Fft, Power, Taper
from sedgen.sim.block import BlockBench

LOW, HIGH = filters.PCM_LOW, filters.PCM_HIGH


def exercise(block, beats, expected, cycles=0):
    expected = np.ravel(expected).tolist()
    result = BlockBench(block, cycles=cycles).exercise(beats, len(expected))
    assert result.beats == expected
    return result


def scaled(values, gains, width=16):
    return (values & (1 << width) - 1 | np.reshape(gains, (-1, 1)) << width).ravel()


def hard_frames(size):
    """Silence, both rails, full-scale squares and sines, an impulse, and noise at every level."""
    rng, n = np.random.default_rng(size), np.arange(size)
    frames = [0 * n, 0 * n + LOW, 0 * n + HIGH, (n == size // 2) * LOW, rng.choice([LOW, HIGH], size)]
    frames += [np.where(n // half % 2, LOW, HIGH) for half in (1, 2, 4)]
    frames += [np.rint(HIGH * np.sin(2 * np.pi * 5.3 * n / size))]
    return np.array(frames + [rng.integers(-(2**bits), 2**bits, size) for bits in range(0, 16, 2)], np.int64)


@pytest.mark.parametrize(
    ("length", "hop", "lead", "passes", "single_port"),
    [(11, 4, 0, 1, None), (8, 3, 5, 2, ICE40), (1, 1, 0, 1, ECP5), (5, 5, 0, 3, None)],
)
def test_framer(length, hop, lead, passes, single_port):
    values = np.random.default_rng(0).integers(LOW, HIGH, length - lead + 40 * hop)
    windows = filters.Framer(length, hop, lead).push(values)
    block = Framer(PCM, length, hop, 16, lead=lead, passes=passes, single_port=single_port)
    exercise(block, values, np.tile(windows, passes))


@pytest.mark.parametrize("family", [ICE40, ECP5], ids=lambda family: family.name)
def test_pdm_decimator(family):
    rng = np.random.default_rng(1)
    bits = np.concatenate([rng.integers(0, 2, 2121), np.ones(6500, int), np.zeros(6500, int)])
    expected = microphone.PdmDecimator().push(bits)
    assert (expected.min(), expected.max()) == (LOW, HIGH)
    exercise(pdm_decimator(family), bits, expected, cycles=80_000)


def test_conditioner():
    samples = np.concatenate([np.full(900, LOW), np.full(900, HIGH), hard_frames(32).ravel()])
    expected = microphone.Conditioner(settle=21).push(samples)
    assert expected.max() == HIGH
    exercise(Conditioner(settle=21), samples, expected)


def test_taper():
    frames = hard_frames(32)
    exercise(Taper(32), np.tile(frames, 2).ravel(), scaled(*spectrum.apply_taper(frames)), cycles=15_000)


@pytest.mark.parametrize(("family", "size", "bins"), [(ICE40, 64, range(1, 32)), (ECP5, 32, range(3, 9))])
def test_fft(family, size, bins):
    frames, boosts = spectrum.apply_taper(hard_frames(size))
    real, imaginary, gains = spectrum.fft(frames)
    expected = scaled(
        np.stack([real[:, bins], imaginary[:, bins]], -1).reshape(len(frames), -1), gains + boosts
    )
    exercise(Fft(family, size, bins), scaled(frames, boosts), expected, cycles=60_000)


def test_power():
    rng = np.random.default_rng(2)
    parts, gains = rng.integers(-23170, 23170, (200, 2)), rng.integers(0, 32, 200)
    expected = scaled((parts**2).sum(1, keepdims=True), gains, spectrum.POWER_BITS)
    exercise(Power(ICE40), scaled(parts, gains), expected)


@pytest.mark.parametrize(
    "settings",
    [
        FrontEnd(window=512, hop=256, bands=64, low_hz=20),
        FrontEnd(window=64, hop=64, bands=1, low_hz=0, high_hz=8000),
    ],
)
def test_mel_bands(settings):
    mel = features.IntegerFrontEnd(settings, Tensor((1, settings.bands), -128, 127)).mel
    top = (1 << spectrum.POWER_BITS) - 1
    powers, gains = np.random.default_rng(3).integers(0, top, (3, len(mel.bins))), np.array([0, 17, 5])
    powers[1] = top
    beats = scaled(powers, gains, spectrum.POWER_BITS)
    exercise(MelBands(mel), beats, scaled(mel(powers), gains, mel.width), cycles=12_000)


def test_logarithm():
    spec, rng = filters.Logarithm(40, 6.02, -100, low=-70, high=127), np.random.default_rng(4)
    powers = np.r_[0, 0, (1 << 40) - 1, rng.integers(0, 1 << 40, 300) >> rng.integers(0, 40, 300)][:, None]
    gains = np.r_[0, 31, 0, rng.integers(0, 8, 300)]
    expected = spec(powers, gains[:, None])
    assert (expected.min(), expected.max()) == (spec.low, spec.high)
    exercise(Logarithm(spec), scaled(powers, gains, 40), expected, cycles=12_000)


@pytest.mark.parametrize(
    ("settings", "tensor"),
    [
        (FrontEnd(window=128, hop=50, bands=12), Tensor((1, 12), -128, 127, (1 / 32,))),
        (FrontEnd(window=64, hop=64, bands=7, mfccs=4), Tensor((1, 4), 0, 255, (0.047,), zero_point=131)),
    ],
    ids=["log-mel", "mfcc"],
)
def test_front_end(settings, tensor):
    spec = features.IntegerFrontEnd(settings, tensor)
    samples = hard_frames(settings.hop).ravel()
    result = exercise(
        front_end(ICE40, spec), samples, spec.codes(spec.framer().push(samples)), cycles=200_000
    )
    # Here all samples come at once, and each takes the ring's port for a cycle.
    first_frame = result.cycles[settings.width - 1] - result.input_cycles[0][settings.hop - 1] - len(samples)
    assert 0.85 * front_end_cycles(spec) < first_frame <= front_end_cycles(spec)


def test_a_weighting():
    impulse = meter.AWeighting().push(np.r_[HIGH, np.zeros(1499, int)])
    loudest = np.where(impulse[::-1] > 0, HIGH, LOW)
    samples = np.concatenate([loudest, ~loudest, hard_frames(32).ravel()])
    exercise(AWeighting(), samples, meter.AWeighting().push(samples))


def test_energy_and_level():
    rng, logarithm = np.random.default_rng(5), meter.level_logarithm(-26)
    values = rng.integers(1 - 2**19, 2**19, (21, 5)) >> np.arange(21)[:, None]
    values[-1] = 0
    exercise(Chain(energy=Energy(5), log=Logarithm(logarithm)), values.ravel(), logarithm((values**2).sum(1)))


@pytest.mark.parametrize(
    ("rules", "low", "high"),
    [
        ([(10, -30, 2)], -512, 511),
        ([(0, 0, 0), (90, 60, 1), (40, -300, 3)], -200, 255),
        ([(140, 120, 1)] * 2, 0, 255),
    ],
)
def test_decider(rules, low, high):
    rules = tuple(decision.Rule(*rule) for rule in rules)
    logits = np.random.default_rng(6).integers(low, high + 1, (200, len(rules)))
    logits[:30], logits[30:60] = low, high
    twin = decision.Decider(rules)
    ended = twin.push(logits)[1]
    block = Decider(rules, low, high)
    layout = block.o.payload.shape()
    beats = [layout.from_bits(beat) for beat in BlockBench(block).exercise(logits.ravel(), logits.size).beats]
    seen = [(n // len(rules), beat) for n, beat in enumerate(beats)]
    assert len(ended) > 5
    assert [(b.index, frame, b.peak) for frame, b in seen if b.ends] == [
        (r.index, r.end, r.peak) for r in ended
    ]
    begun = sorted((run.first, run.index) for run in ended + twin.finish())
    assert [(frame, beat.index) for frame, beat in seen if beat.begins] == begun


@pytest.mark.parametrize(
    ("family", "names", "frame_samples"), [(ICE40, ["scream"], 664), (ECP5, ["a,*$", "é", "c"], 96)]
)
def test_reporter(family, names, frame_samples):
    info = protocol.Info(frame_samples, 3, tuple(protocol.ClassInfo(name, 1 / 64, -2) for name in names))
    rng, first_samples = np.random.default_rng(7), 13_000
    block = Reporter(family, info, first_samples, signed(18), unsigned(11))
    beats, levels, expected, onsets = [], [], info.line(), {}
    for frame in range(210):
        for index in range(len(names)):
            beat = {"index": index, "peak": int(rng.integers(-(2**17), 2**17))}
            if rng.random() < 0.1:
                if index in onsets:
                    beat["ends"] = 1
                    expected += info.end_line(index, onsets.pop(index), frame, beat["peak"], 5)
                else:
                    beat["begins"], onsets[index] = 1, frame
                    expected += info.begin_line(index, frame)
            beats.append(block.i.payload.shape().const(beat).as_bits())
        if (first_samples + frame * frame_samples) // 16000 > len(levels):
            levels.append(int(rng.integers(2048)))
            expected += protocol.level_line(len(levels) - 1, levels[-1]) + info.line()
    assert len(levels) >= 2
    assert bytes(BlockBench(block).exercise([beats, levels], len(expected)).beats) == expected
