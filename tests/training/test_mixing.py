from pathlib import Path

import numpy as np
import pytest
import soundfile

from sedgen.model.audio.levels import trim
from sedgen.model.audio.rooms import reverberate, reverberate_chunks, simulate_room
from sedgen.model.detection.dataset import Recording, read_data
from sedgen.model.detection.decision import Decider
from sedgen.model.detection.detector import DEFAULT_DETECTOR, Label
from sedgen.model.detection.events import Event
from sedgen.model.errors import SedgenError
from sedgen.model.training.mixing import Mixer
from sedgen.model.training.pool import build_pool
from sedgen.model.training.recipe import RECIPES, Augmentation, Data, Layer, Network, Recipe, read_recipe
from sedgen.model.training.splits import Classes, split_data
from sedgen.model.training.thresholds import Scorer, Trial

NETWORK = Network((Layer(4, (3,)),), frames=100)
TONE = np.pad(0.3 * np.sin(2 * np.pi * 3000 * np.arange(16000) / 16000), 12000).astype(np.float32)


def pool_of(recordings, recipe, augment=True):
    return build_pool(recordings, Classes(recipe.data, recordings), recipe, augment, lambda: None)


def test_trim():
    assert trim(TONE + 1e-4, 16000, 30) == slice(11840, 28160)


@pytest.mark.parametrize("seed", range(3))
def test_frame_labels_follow_the_sound_through_pitch_and_stretch(tmp_path, seed):
    soundfile.write(tmp_path / "a.wav", TONE, 16000)
    augmentation = Augmentation(variants=8, snr_db=(30, 30), clean=0, stretch=1.5, equalizer_db=0)
    recipe = Recipe(NETWORK, seed=seed, augmentation=augmentation)
    batch = Mixer(pool_of([Recording(tmp_path / "a.wav", frozenset({"tone"}))], recipe), recipe).batch(0)
    near = np.abs(np.log2(recipe.front_end.band_edges_hz[1:-1] / 3000)) < 0.25
    stands_out = batch.features[..., near].max(axis=2) - batch.features[..., ~near].max(axis=2) > 0.5
    labelled = batch.targets[..., 0] > 0
    assert 0.05 < labelled.mean() < 0.5
    assert stands_out[labelled].mean() > 0.98
    # The window is longer than the hop, so the frame or two after an event still hold some of it.
    edges = np.count_nonzero(np.diff(labelled, axis=1))
    assert np.count_nonzero(stands_out & ~labelled) <= 1.5 * edges


def test_a_recordings_own_times_become_frame_labels(tmp_path):
    soundfile.write(tmp_path / "a.wav", TONE, 16000)
    recording = Recording(tmp_path / "a.wav", frozenset({"tone"}), (Event(0.75, 1.75, "tone"),))
    (scene,) = pool_of([recording], Recipe(NETWORK), augment=False).scenes.sounds
    assert np.flatnonzero(scene.targets).tolist() == list(range(18, 42))


def test_a_weak_label_does_not_cover_digital_silence(tmp_path):
    soundfile.write(tmp_path / "a.wav", TONE, 16000)
    augmentation = Augmentation(variants=1, pitch_semitones=0)
    recipe = Recipe(NETWORK, data=Data(clips="weak"), augmentation=augmentation)
    batch = Mixer(pool_of([Recording(tmp_path / "a.wav", frozenset({"tone"}))], recipe), recipe).batch(0)
    silent = np.ptp(batch.features, axis=2) == 0
    assert 0.3 < silent.mean() < 0.8
    assert batch.somewhere[~silent].all()
    assert batch.somewhere[silent].mean() < 0.05


def test_all_unreadable_audio_is_named(tmp_path):
    (tmp_path / "dog").mkdir()
    for name in "ab":
        (tmp_path / f"dog/{name}.wav").write_text("no")
    with pytest.raises(SedgenError, match=r"(?s)a.wav cannot be read.*b.wav cannot be read"):
        pool_of(read_data([tmp_path]), Recipe(NETWORK))


@pytest.mark.parametrize("seed", range(3))
def test_a_room_adds_a_tail_and_no_delay(seed):
    pytest.importorskip("pyroomacoustics")
    click = np.zeros(100, np.float32)
    click[0] = 1
    wet = reverberate(click, simulate_room(np.random.default_rng(seed), 16000))
    assert abs(wet[0]) >= 0.49 * np.abs(wet).max()
    assert 1e-4 < np.sum(wet[800:] ** 2) < 0.9


def test_a_room_is_the_same_in_chunks():
    response = np.random.default_rng(0).normal(size=3000).astype(np.float32) * 0.998 ** np.arange(3000)
    response[0] = 9
    parts = reverberate_chunks(np.split(TONE, [13000, 13000, 13100, 20000]), response)
    np.testing.assert_allclose(
        np.concatenate(list(parts)), reverberate(TONE, response)[: len(TONE)], atol=1e-5
    )


def speakers(folds=lambda speaker: ""):
    return [
        Recording(
            Path(f"{label}_{speaker}_{take}.wav"), frozenset({label}), None, folds(speaker), str(speaker)
        )
        for speaker in range(10)
        for take in range(3)
        for label in ("yes", "no")
    ]


@pytest.mark.parametrize("seed", range(5))
def test_a_split_by_chance_keeps_speakers_together(seed):
    (split,) = split_data(speakers(), Data(), seed).splits
    training, validation = ({r.group for r in part} for part in (split.training, split.validation))
    assert (len(training), len(validation), training & validation) == (8, 2, set())


def test_a_speaker_in_the_test_fold_is_used_nowhere():
    stray = Recording(Path("stray.wav"), frozenset({"yes"}), None, "1", "4")
    (split,) = split_data(
        [*speakers(lambda n: str(n % 5 + 1)), stray], Data(validation_folds=(4,), test_folds=(5,)), 0
    ).splits
    assert {r.group for r in split.training} == set("012567")
    assert {r.group for r in split.validation} == set("38")


def held_out(partition):
    for split in partition.splits:
        assert not {r.group for r in split.training} & {r.group for r in split.validation}
        assert sorted(split.training + split.validation, key=str) == sorted(partition.labelled, key=str)
    return ["".join(sorted({r.group for r in split.validation})) for split in partition.splits]


def test_cross_validation_takes_the_datas_own_folds():
    stray = Recording(Path("stray.wav"), frozenset({"yes"}), None, "3", "0")
    recordings = [*speakers(lambda n: str(n % 5 + 1)), stray]
    partition = split_data(recordings, Data(cross_validation=4, test_folds=(5,)), 0)
    assert held_out(partition) == ["5", "16", "027", "38"]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("fold", [lambda n: "", lambda n: "train" if n else "val"])
def test_cross_validation_holds_each_speaker_out_once(seed, fold):
    folds = held_out(split_data(speakers(fold), Data(cross_validation=4), seed))
    assert (sorted("".join(folds)), sorted(map(len, folds))) == (list("0123456789"), [2, 2, 3, 3])


def test_two_speakers_make_two_folds():
    assert sorted(held_out(split_data(speakers()[:12], Data(cross_validation=4), 0))) == ["0", "1"]


def test_unlabelled_recordings_are_no_class_and_in_no_split():
    partition = split_data(speakers(), Data(cross_validation=2, unlabelled=("No",)), 0)
    assert (partition.classes.names, len(partition.unlabelled)) == (("yes",), 30)
    assert {r.tags for split in partition.splits for r in split.training} == {frozenset({"yes"})}


@pytest.mark.parametrize("folds", [0, 4])
def test_one_source_cannot_be_split(folds):
    with pytest.raises(SedgenError, match="at least two speakers"):
        split_data(speakers()[:6], Data(cross_validation=folds), 0)


def test_the_chosen_rule_has_the_f1_that_is_claimed():
    rng = np.random.default_rng(0)
    targets = np.repeat(rng.random((30, 10)) < 0.2, 25, axis=1)
    logits = (np.roll(targets, 3, axis=1) * 60 - 40 + rng.normal(0, 25, targets.shape)).astype(np.int64)
    scorer = Scorer(list(map(Trial, logits, targets)), 1 / 16, 0.04, 3)
    label = scorer.best_label("a", 3)
    heard = np.zeros((30, 250), bool)
    for row, column in zip(heard, logits, strict=True):
        decider = Decider((label.rule(1 / 16),))
        for run in decider.push(column[:, None])[1] + decider.finish():
            row[max(0, run.first - 3) : max(0, run.end - 3)] = True
    heard, truth = (frames.reshape(-1, 25).any(axis=1) for frames in (heard, targets))
    assert label.smoothing > 0
    assert (
        0.7
        < scorer.f1(label)
        == pytest.approx(2 * (heard & truth).sum() / (heard.sum() + truth.sum()), abs=0.02)
    )


@pytest.mark.parametrize("seed", range(20))
def test_without_smoothing_the_scorer_counts_exactly_what_the_decider_hears(seed):
    rng = np.random.default_rng(seed)
    delay, (off, on) = int(rng.integers(4)), np.sort(rng.uniform(0.2, 0.95, 2))
    label, trials, heard, truth = Label("a", on, off), [], [], []
    for frames in rng.integers(1, 60, 12):
        trial = Trial(
            rng.integers(-20, 50, frames + delay), rng.random(frames + delay) < 0.1, rng.random() < 0.2
        )
        decider, active = Decider((label.rule(1 / 16),)), np.zeros(frames + delay, bool)
        for run in decider.push(trial.logits[:, None])[1] + decider.finish():
            active[run.first : run.end] = True
        seconds = [] if trial.weak else range(4, frames, 4)
        heard += map(np.any, np.split(active[delay:], seconds))
        truth += map(np.any, np.split(trial.targets[:frames], seconds))
        trials.append(trial)
    expected = 2 * np.logical_and(heard, truth).sum() / (sum(heard) + sum(truth))
    assert Scorer(trials, 1 / 16, 0.25, delay).f1(label) == expected


@pytest.mark.parametrize(("absent", "present"), [(-9, 9), (-9, 0), (1, 9), (-3, 4)])
def test_a_clean_split_puts_the_threshold_midway(absent, present):
    trials = [Trial(np.full(25, logit), np.full(25, float(logit == present))) for logit in (absent, present)]
    label = Scorer(trials, 1, 0.04, 0).best_label("a", 0)
    middle = (max(absent, -4) + min(present, 5)) / 2
    assert np.log(label.on / (1 - label.on)) == pytest.approx(middle, abs=0.3)


def test_the_default_detector_was_made_by_its_recipe():
    assert read_recipe(DEFAULT_DETECTOR / "recipe.toml") == read_recipe("scream")


def test_shipped_recipes_keep_fold_5_for_testing():
    recipes = {path.stem: read_recipe(path.stem) for path in RECIPES.glob("*.toml")}
    assert recipes.keys() == {"scream", "scream-thesis", "emergency", "scene", "instruments"}
    assert all(5 in recipe.data.test_folds for recipe in recipes.values())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[training]\nstep = 5", "training.step: no such setting"),
        ("[quantization]\nweight_bits = 40", "quantization.weight_bits: .* 12"),
        ("[network]\nlayers = [{ channels = 4, kernel = [3], pool = [2] }]", "a multiple of 2"),
        ("[network]\nlayers = [{ channels = 4, kernel = [3], band_stride = 2 }]", "band_stride needs"),
        ("[network]\npadding = 'valid'", "no valid padding"),
        ("[data]\ncross_validation = 1", "2 or more folds"),
        ("[augmentation]\nsynthetic = { tuba = 1 }", "cannot synthesise tuba"),
    ],
)
def test_a_wrong_recipe_names_the_key(tmp_path, text, message):
    (tmp_path / "r.toml").write_text(f'base = "scream"\n{text}')
    with pytest.raises(SedgenError, match=message):
        read_recipe(tmp_path / "r.toml")
