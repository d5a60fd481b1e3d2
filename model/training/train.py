"""`sedgen train`: recordings to a detector's folder."""

import csv
import hashlib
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
from .mixing import Mixer
from .pool import Pool, build_pool
from .recipe import FORMAT, Quantization, Recipe, find_recipe, read_recipe, recipe_table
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
        _import_keras().utils.set_random_seed(plan.seed)
        run = _Run(plan, split, folder, progress)
        held_out = run.pool("Reading validation audio", split.validation, augment=False)
        run.use(split.training)
        resumed_at = run.learn(
            run.model, "Training in float", plan.training.steps, plan.training.learning_rate
        )
        # Before a refit, 8 bits are close enough to float to choose thresholds on as they are.
        narrow = min(plan.quantization.weight_bits, plan.quantization.activation_bits) < 8
        detector = run.export(tune=narrow or not plan.training.refit_steps)
        if plan.task == "events":
            settings, scores = _tune(detector, held_out, plan, progress)
        else:
            settings, scores = detector.settings, {"accuracy": _accuracy(detector, split)}
        if plan.training.refit_steps:
            run.use(split.training + split.validation + split.doubtful, "Reading all audio")
            run.learn(
                run.model,
                "Refitting on all audio",
                plan.training.refit_steps,
                plan.training.learning_rate / 2,
            )
            detector = run.export(tune=True)
        settings.save(folder)
        table = {"format": FORMAT} | recipe_table(find_recipe(recipe))
        (folder / "recipe.toml").write_text(tomli_w.dumps(table), "utf-8")
        _write_credits(folder / "credits.csv", split)
    graph = detector.graph
    macs = sum(map(graph.macs, range(len(graph.nodes)))) / (
        plan.network.frames * plan.front_end.frame_seconds
    )
    return Trained(
        Path(output), settings, len(split.training), len(split.validation), round(macs), scores, resumed_at
    )


class _Run:
    """The stages of one training. Each has a checkpoint, named by a hash of all that led up to it."""

    def __init__(self, plan: Recipe, split: Split, folder: Path, progress: Progress) -> None:
        from .network import float_network

        self._plan, self._classes, self._folder, self._progress = plan, split.classes, folder, progress
        self.model = float_network(plan, len(split.classes.names))
        # Widths are left out here, so that trying others does not repeat the training in float.
        self._history = hashlib.sha256(repr(replace(plan, quantization=Quantization())).encode())
        self._steps = 0

    def pool(self, stage: str, recordings: list[Recording], augment: bool) -> Pool:
        done = count(1)
        pool = build_pool(
            recordings,
            self._classes,
            self._plan,
            augment,
            lambda: self._progress(stage, next(done), len(recordings), None),
        )
        if not pool.scenes and not any(pool.events):
            raise SedgenError("every example of the classes is silent")
        return pool

    def use(self, recordings: list[Recording], stage: str = "Reading training audio") -> None:
        self._mixer = Mixer(self.pool(stage, recordings, augment=True), self._plan)
        for recording in recordings:
            file = recording.path.stat()
            facts = (
                recording.path.resolve(),
                file.st_size,
                file.st_mtime_ns,
                sorted(recording.tags),
                recording.events,
            )
            self._history.update(repr(facts).encode())
        self._history.update(self._mixer.batch(0).features.tobytes())

    def learn(self, model: object, stage: str, steps: int, learning_rate: float, salt: str = "") -> int:
        from .fitting import fit

        history, before = self._history.copy(), self._steps
        history.update(f"{stage} {salt}".encode())
        if model is self.model:  # a quantized copy is a side branch
            self._history, self._steps = history, before + steps
        checkpoint = cache_folder("training") / f"{history.hexdigest()[:32]}.npz"
        with FileLock(checkpoint.with_suffix(".lock")):
            return fit(
                model,
                lambda step: self._mixer.batch(before + step),
                self._plan,
                steps,
                learning_rate,
                checkpoint,
                lambda done, loss: self._progress(stage, done, steps, loss),
            )

    def export(self, tune: bool) -> Detector:
        """Quantize and save the network, and read it back as any other model is read."""
        from .network import quantized_network, with_fixed_frames

        plan, widths = self._plan, self._plan.quantization
        examples = np.concatenate([self._mixer.batch(step).features for step in range(4)])
        quantized = quantized_network(self.model, plan, len(self._classes.names), examples)
        if tune and widths.steps:
            self.learn(quantized, "Training quantized", widths.steps, widths.learning_rate, repr(widths))
        labels = tuple(map(Label, self._classes.names))
        trim_db = plan.data.trim_db if plan.task == "classes" else 0.0
        settings = Settings(labels, plan.front_end, plan.task, delay=plan.network.delay, trim_db=trim_db)
        with_fixed_frames(self.model, plan.network.frames).save(self._folder / "float.keras")
        with_fixed_frames(quantized, plan.network.frames).save(self._folder / settings.model)
        return Detector(settings, read_model(self._folder / settings.model, None))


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
    credited = [r for r in [*split.training, *split.validation, *split.doubtful] if r.author or r.licence]
    if rows := sorted({(r.author, r.licence, r.group) for r in credited}):
        with path.open("w", encoding="utf-8", newline="") as file:
            # The apostrophe keeps a spreadsheet from running a name as a formula.
            text = [[f"'{cell}" if cell.startswith(tuple("=+-@")) else cell for cell in row] for row in rows]
            csv.writer(file, lineterminator="\n").writerows([["author", "licence", "source"], *text])
