"""`sedgen train`: recordings to a detector's folder."""

import csv
import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from types import ModuleType

import numpy as np
import tomli_w
from filelock import FileLock

from ..audio.features import Floats
from ..detection.dataset import Recording, read_data
from ..detection.detector import SETTINGS_FILE, Label, Settings
from ..detection.evaluation import ClassEvaluation, evaluate
from ..detection.events import label_key
from ..detection.listener import Detector
from ..errors import SedgenError
from ..outputs import cache_folder, new_folder
from ..readers import read_model
from ..streaming import Stream
from .mixing import Batch, Mixer
from .pool import Pool, build_pool
from .recipe import FORMAT, Recipe, find_recipe, read_recipe, recipe_table
from .splits import Split, split_data
from .thresholds import Trial, choose_label

# Called with a stage's name, the work done, the work in all, and the recent loss where there is one.
Progress = Callable[[str, int, int, float | None], None]


@dataclass(frozen=True)
class Trained:
    """`validation` is the integer model's segment F1 for each class, or a classifier's accuracy."""

    folder: Path
    settings: Settings
    training_recordings: int
    validation_recordings: int
    weights: int
    macs_a_second: int
    validation: dict[str, float]
    resumed_at: int


def train(
    recipe: str | Path, data: Iterable[str | Path], output: str | Path, progress: Progress = lambda *_: None
) -> Trained:
    """Train by a recipe file or a shipped recipe's name. A run that was interrupted carries on."""
    plan = read_recipe(recipe)
    split = split_data(read_data(data), plan.data, plan.seed)
    with new_folder(Path(output), "detector", last=SETTINGS_FILE) as folder:
        keras = _import_keras()
        from .fitting import fit
        from .network import float_network, quantized_network, with_fixed_frames

        classes = len(split.classes.names)
        keras.utils.set_random_seed(plan.seed)
        model = float_network(plan, classes)
        held_out = _pool("Reading validation audio", split.validation, split, plan, False, progress)
        mixer = Mixer(_pool("Reading training audio", split.training, split, plan, True, progress), plan)

        def run(stage: str, model: object, steps: int, rate: float, key: str, skip: int) -> int:
            checkpoint = cache_folder("training") / f"{key}.npz"
            with FileLock(checkpoint.with_suffix(".lock")):
                return fit(
                    model,
                    lambda step: mixer.batch(skip + step),
                    plan,
                    steps,
                    rate,
                    checkpoint,
                    lambda done, loss: progress(stage, done, steps, loss),
                )

        key, tuning = _fingerprint(plan, split, mixer.batch(0)), plan.quantization
        resumed_at = run("Training in float", model, plan.training.steps, plan.training.learning_rate, key, 0)
        examples = np.concatenate([mixer.batch(step).features for step in range(4)])
        quantized = quantized_network(model, plan, classes, examples)
        key += hashlib.sha256(repr(tuning).encode()).hexdigest()[:8]
        run("Training quantized", quantized, tuning.steps, tuning.learning_rate, key, plan.training.steps)

        labels = tuple(map(Label, split.classes.names))
        trim_db = plan.data.trim_db if plan.task == "classes" else 0.0
        settings = Settings(labels, plan.front_end, plan.task, delay=plan.network.delay, trim_db=trim_db)
        with_fixed_frames(model, plan.network.frames).save(folder / "float.keras")
        with_fixed_frames(quantized, plan.network.frames).save(folder / settings.model)
        detector = Detector(settings, read_model(folder / settings.model, None))
        if plan.task == "events":
            settings, scores = _tune(detector, held_out, plan, progress)
        else:
            scores = {"accuracy": _accuracy(detector, split)}
        settings.save(folder)
        (folder / "recipe.toml").write_text(
            tomli_w.dumps({"format": FORMAT} | recipe_table(find_recipe(recipe))), "utf-8"
        )
        _write_credits(folder / "credits.csv", split)
        graph = detector.graph
        seconds = plan.network.frames * plan.front_end.frame_seconds
        macs = round(sum(map(graph.macs, range(len(graph.nodes)))) / seconds)
        sizes = len(split.training), len(split.validation), quantized.count_params(), macs
    return Trained(Path(output), settings, *sizes, scores, resumed_at)


def _import_keras() -> ModuleType:
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # oneDNN is over twice as fast on small convolutions, and is off by default on some processors.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    try:
        import keras
        import pyroomacoustics  # noqa: F401
        import qkeras  # noqa: F401
    except ImportError as error:
        raise SedgenError(f"training needs {error.name}: pip install 'sedgen[train]'") from None
    module: ModuleType = keras
    return module


def _pool(
    stage: str, recordings: list[Recording], split: Split, plan: Recipe, augment: bool, progress: Progress
) -> Pool:
    done = count(1)
    pool = build_pool(
        recordings, split.classes, plan, augment, lambda: progress(stage, next(done), len(recordings), None)
    )
    if not pool.scenes and not any(pool.events):
        raise SedgenError("every example of the classes is silent")
    return pool


def _fingerprint(plan: Recipe, split: Split, first: Batch) -> str:
    """Names a checkpoint by all that leads to it, so that other data or settings never resume from it."""
    files = [(r.path.resolve(), r.path.stat(), sorted(r.tags), r.events) for r in split.training]
    listing = [(str(path), stat.st_size, stat.st_mtime_ns, *labels) for path, stat, *labels in files]
    text = json.dumps([repr(replace(plan, quantization=type(plan.quantization)())), listing])
    return hashlib.sha256(text.encode() + first.features.tobytes()).hexdigest()[:32]


def _tune(
    detector: Detector, pool: Pool, plan: Recipe, progress: Progress
) -> tuple[Settings, dict[str, float]]:
    graph, delay = detector.graph, plan.network.delay
    outputs = []
    for features, targets, somewhere in _validation_examples(pool, plan):
        stream = Stream(graph)
        logits = np.concatenate(
            [stream.push(graph.encoding.quantize(features[..., None], graph.input)), stream.flush()]
        )
        outputs.append((logits.reshape(len(features), -1), targets, somewhere))
    labels, scores = [], {}
    for n, name in enumerate(detector.settings.names):
        progress("Choosing thresholds", n, len(detector.scales), None)
        weak = plan.data.clips == "weak"
        trials = [
            Trial(logits[:, n], np.maximum(targets[:, n], somewhere[n]), weak or bool(somewhere[n]))
            for logits, targets, somewhere in outputs
        ]
        label, scores[name] = choose_label(
            name, trials, detector.scales[n], detector.row_seconds, delay, plan.training.most_smoothing
        )
        labels.append(label)
    return replace(detector.settings, labels=tuple(labels)), scores


def _validation_examples(pool: Pool, plan: Recipe) -> Iterator[tuple[Floats, Floats, Floats]]:
    """Whole recordings as they are, and mixtures of the isolated events."""
    silence = ((0, plan.network.delay), (0, 0))
    for scene in pool.scenes.sounds:
        features = plan.front_end.from_power(np.pad(scene.power * scene.level, silence))
        yield features, np.pad(scene.targets, silence), scene.somewhere
    if any(pool.events):
        yield from zip(*Mixer(pool, plan).validation(), strict=True)


def _accuracy(detector: Detector, split: Split) -> float:
    names = [label_key(name) for name in split.classes.names]
    recordings = [
        replace(recording, tags=frozenset({names[target.argmax()]}))
        for recording in split.validation
        if (target := split.classes.target(recording.tags)).any()
    ]
    result = evaluate(detector, recordings)
    assert isinstance(result, ClassEvaluation)
    return result.accuracy


def _write_credits(path: Path, split: Split) -> None:
    """Whose recordings made the detector, as far as the data says. Attribution licences ask for this."""
    credited = [r for r in [*split.training, *split.validation] if r.author or r.licence]
    if rows := sorted({(r.author, r.licence, r.group) for r in credited}):
        with path.open("w", encoding="utf-8", newline="") as file:
            # The apostrophe keeps a spreadsheet from running a name as a formula.
            text = [[f"'{cell}" if cell.startswith(tuple("=+-@")) else cell for cell in row] for row in rows]
            csv.writer(file, lineterminator="\n").writerows([["author", "licence", "source"], *text])
