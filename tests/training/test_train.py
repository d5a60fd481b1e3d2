import re
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from sedgen.gen.cli import main
from sedgen.gen.detection.api import evaluate
from sedgen.model import golden
from sedgen.model.audio.synthetic import birdsong, noise, siren
from sedgen.model.detection.listener import load_detector
from sedgen.model.training.train import train

pytest.importorskip("qkeras")

COMMON = """
[front_end]
window = 512
hop = 512
bands = 16
{front_end}
[augmentation]
variants = 40
snr_db = [10, 25]
[quantization]
steps = 10
[training]
steps = 150
batch = 16
validation_mixtures = 20
"""
EVENTS = (
    COMMON.format(front_end="")
    + """
[network]
frames = 64
delay = 1
layers = [{ channels = 4, kernel = [2, 3], pool = [1, 2] }, { channels = 8, kernel = [2], dilation = 2 }]
[data]
classes = { bird = [] }
"""
)
POOLING = (
    EVENTS.replace("hop = 512", "hop = 256")
    .replace("pool = [1, 2]", "pool = [3, 1], band_stride = 2")
    .replace("frames = 64", "frames = 129")
    .replace("batch =", "most_smoothing = 0\nbatch =")  # smoothing makes every onset late
)
CLASSES = (
    'task = "classes"'
    + COMMON.format(front_end="mfccs = 8")
    + """
[network]
frames = 16
padding = "valid"
layers = [{ channels = 6, kernel = [3, 3], pool = [7, 2] }, { channels = 8 }]
"""
)


def whistle(rng):
    return birdsong(rng, 16000)[:16000]


def write(path, samples):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, 0.05 * samples, 16000)


@pytest.fixture(autouse=True)
def own_checkpoints(tmp_path, monkeypatch):
    monkeypatch.setattr("sedgen.model.training.train.cache_folder", lambda name: tmp_path)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Isolated clips by class, and recordings in which a whistle starts at 0.5 s or does not come."""
    folder, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    for n in range(12):
        write(folder / f"clips/bird/{n}.wav", whistle(rng))
        write(folder / f"clips/horn/{n}.wav", np.sin(np.arange(16000) * rng.uniform(0.1, 0.2)))
    for name in ("tracks", "test"):
        for n in range(24):
            sound, call = 0.1 * noise(rng, 16000)[:32000], whistle(rng) * (n % 2)
            sound[8000 : 8000 + len(call)] += call
            write(folder / f"{name}/{n}.wav", sound)
            (folder / f"{name}/{n}.txt").write_text(f"0.5\t{0.5 + len(call) / 16000}\tbird\n" * (n % 2))
    rows = [f"tracks/{n}.wav,{'bird' if n % 2 else 'wind'}\n" for n in range(24)]
    (folder / "weak.csv").write_text("file,label\n" + "".join(rows))
    return folder


def recipe(folder, text):
    (folder / "recipe.toml").write_text(text)
    return folder / "recipe.toml"


def test_from_audio_files_to_equal_rtl_outputs(data, tmp_path):
    import keras

    detector, core = tmp_path / "detector", tmp_path / "core"
    assert (
        main(["train", str(recipe(tmp_path, EVENTS)), "--data", str(data / "clips"), "-o", str(detector)])
        == 0
    )
    assert evaluate(detector, [data / "test"]).segments.overall.f1 > 0.8
    loaded = load_detector(detector)
    inputs = loaded.model_inputs(soundfile.read(data / "test/1.wav", dtype="float32")[0])
    expected = np.asarray(keras.models.load_model(detector / "model.keras")(inputs))
    np.testing.assert_array_equal(golden.predict(loaded.graph, inputs), expected)
    unquantized = np.asarray(keras.models.load_model(detector / "float.keras")(inputs))
    assert np.corrcoef(unquantized.ravel(), expected.ravel())[0, 1] > 0.99
    assert main(["build", str(detector), "-o", str(core), "--reuse", "16"]) == 0
    assert (
        main(["sim", str(core), str(data / "test/1.wav"), "--stalls", "-o", str(tmp_path / "rtl.npy")]) == 0
    )
    np.testing.assert_array_equal(np.load(tmp_path / "rtl.npy"), expected)


def test_standard_error_holds_only_the_progress_of_every_stage(data, tmp_path, monkeypatch):
    monkeypatch.setenv("SEDGEN_CACHE", str(tmp_path / "cache"))
    arguments = [recipe(tmp_path, EVENTS), "--data", data / "clips", "-o", tmp_path / "detector"]
    command = [sys.executable, "-m", "sedgen.gen", "train", *arguments]
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stderr.splitlines()
    stages = dict.fromkeys(re.sub(r"(, loss [\d.]+)?: \d+ of \d+$", "", line) for line in lines)
    assert list(stages) == [
        "Reading validation audio",
        "Reading training audio",
        "Training in float",
        "Training quantized",
        "Validating",
        "Choosing thresholds",
    ]


@pytest.mark.parametrize("source", ["clips", "tracks"])
def test_a_detector_that_pools_in_time_places_its_events(data, tmp_path, source):
    assert train(recipe(tmp_path, POOLING), [data / source], tmp_path / "d").validation["bird"] > 0.8
    detector = load_detector(tmp_path / "d")
    assert (detector.row_seconds, detector.graph.output.shape) == (0.048, (43, 1))
    clips = [soundfile.read(data / f"test/{n}.wav", dtype="float32")[0] for n in range(1, 24, 2)]
    onsets = [events[0].onset for events in map(detector.detect, clips) if events]
    assert len(onsets) >= 10
    assert np.median(onsets) == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize("seed", [0, 4])
@pytest.mark.parametrize(("source", "more"), [("clips", ""), ("tracks", ""), ("weak.csv", 'clips = "weak"')])
def test_the_end_of_a_recording_and_a_mute_are_no_events(data, tmp_path, source, more, seed):
    text = f"seed = {seed}{POOLING}{more}".replace("steps = 150", "steps = 400")
    train(recipe(tmp_path, text), [data / source], tmp_path / "d")
    detector = load_detector(tmp_path / "d")
    for n in range(0, 24, 2):
        hiss = soundfile.read(data / f"test/{n}.wav", dtype="float32")[0]
        assert detector.detect(np.concatenate([hiss, np.zeros(8000, np.float32), hiss])) == []


@pytest.mark.parametrize(("source", "more"), [("tracks", ""), ("weak.csv", 'clips = "weak"')])
def test_learning_from_whole_recordings(data, tmp_path, source, more):
    train(recipe(tmp_path, EVENTS + more), [data / source], tmp_path / "detector")
    result = evaluate(tmp_path / "detector", [data / "test"])
    assert result.segments.overall.f1 > 0.75


@pytest.mark.slow
def test_the_scene_recipe_trains_and_builds(tmp_path):
    rng = np.random.default_rng(0)
    for n in range(6):
        write(tmp_path / f"scenes/forest/{n}.wav", np.tile(whistle(rng), 4))
        write(tmp_path / f"scenes/street/{n}.wav", noise(rng, 16000))
        write(tmp_path / f"scenes/yard/{n}.wav", siren(rng, 16000))
    short = recipe(tmp_path, 'base = "scene"\n[training]\nsteps = 100\n[quantization]\nsteps = 10')
    detector, core = tmp_path / "detector", tmp_path / "core"
    assert train(short, [tmp_path / "scenes"], detector).validation["accuracy"] > 0.6
    assert main(["build", str(detector), "-o", str(core), "--cycles", "1000000"]) == 0
    assert main(["sim", str(core), str(tmp_path / "scenes/yard/0.wav"), "--stalls"]) == 0


def test_each_fold_is_kept_from_its_network_and_the_last_learns_from_them(
    data, tmp_path, monkeypatch, capsys
):
    from sedgen.model.training import fitting
    from sedgen.model.training import train as training

    heard, taught = [], []

    class Listening(training.Mixer):
        def __init__(self, pool, recipe):
            super().__init__(pool, recipe)
            sources = {sound.source.path for sound in pool.events[0].sounds + pool.distractors.sounds}
            heard.append({path.relative_to(data / "clips").as_posix() for path in sources})

    def fit(*arguments, fit=fitting.fit):
        taught.append([len(pupil.teachers) for pupil in arguments[0]])
        return fit(*arguments)

    monkeypatch.setattr(training, "Mixer", Listening)
    monkeypatch.setattr(fitting, "fit", fit)
    text = (
        EVENTS.replace("batch =", "refit_steps = 150\nbatch =")
        + 'cross_validation = 2\nunlabelled = ["horn"]'
    )
    arguments = ["--data", str(data / "clips"), "-o", str(tmp_path / "detector")]
    assert main(["train", str(recipe(tmp_path, text)), *arguments]) == 0
    birds, horns = ({f"{name}/{n}.wav" for n in range(12)} for name in ("bird", "horn"))
    assert (len(heard[0]), heard[1], heard[2]) == (6, birds - heard[0], birds | horns)
    assert taught == [[0, 0], [2], [2]]
    assert "12 of them, in 2 folds" in capsys.readouterr().out
    assert evaluate(tmp_path / "detector", [data / "test"]).segments.overall.f1 > 0.8


@pytest.mark.parametrize(("folds", "interrupted", "done"), [(0, "Training", 50), (2, "Distilling", 150)])
def test_an_interrupted_classifier_resumes_to_the_same_weights(data, tmp_path, folds, interrupted, done):
    def interrupt(stage, step, total, loss):
        if stage.startswith(interrupted) and step == 70:
            raise KeyboardInterrupt

    text = CLASSES.replace("batch =", f"refit_steps = {40 * folds}\nbatch =")
    arguments = recipe(tmp_path, f"{text}[data]\ncross_validation = {folds}"), [data / "clips"]
    with pytest.raises(KeyboardInterrupt):
        train(*arguments, tmp_path / "resumed", interrupt)
    assert not (tmp_path / "resumed").exists()
    assert train(*arguments, tmp_path / "resumed").resumed_at == done
    for checkpoint in tmp_path.glob("*.npz"):
        checkpoint.unlink()
    assert train(*arguments, tmp_path / "unbroken").resumed_at == 0
    resumed, unbroken = (load_detector(tmp_path / name) for name in ("resumed", "unbroken"))
    clip = soundfile.read(data / "clips/bird/0.wav", dtype="float32")[0]
    inputs = resumed.model_inputs(clip)
    np.testing.assert_array_equal(
        golden.predict(resumed.graph, inputs), golden.predict(unbroken.graph, inputs)
    )

    codes = golden.run(resumed.graph, resumed.graph.encoding.encode(inputs, resumed.graph.input))
    assert resumed.events_from_blocks(codes, clip) == resumed.detect(clip)
    assert [event.label for event in resumed.detect(clip)] == ["bird"]
    result = evaluate(tmp_path / "resumed", [data / "clips"], report=tmp_path / "report.html")
    assert result.confusion.tolist() == [[12, 0], [0, 12]]
    assert "Confusion matrix" in (tmp_path / "report.html").read_text()
