"""`sedgen train`: recordings to a detector's folder."""

import csv
import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import tomli_w
from filelock import FileLock

from ..detection.dataset import Recording, read_data
from ..detection.detector import SETTINGS_FILE, Label, Settings
from ..detection.listener import Detector
from ..errors import SedgenError
from ..outputs import cache_folder, new_folder
from ..readers import read_model
from .imports import import_training_libraries
from .mixing import Mixer
from .pool import Pool, build_pool
from .recipe import FORMAT, Quantization, Recipe, find_recipe, read_recipe, recipe_table
from .splits import Partition, split_data
from .validation import Verdict, classify, judge_classes, judge_events, trials_by_class

if TYPE_CHECKING:
    from .fitting import Pupil

# Called with a stage's name, the work done, the work in all, and the recent loss where there is one.
Progress = Callable[[str, int, int, float | None], None]


@dataclass(frozen=True)
class Trained:
    """`validation` is the integer model's segment F1 for each class, or a classifier's accuracy.

    After a cross-validation it is over all folds together, and `by_fold` has each fold's.
    """

    folder: Path
    settings: Settings
    training_recordings: int
    validation_recordings: int
    macs_a_second: int
    validation: dict[str, float]
    resumed_at: int
    by_fold: dict[str, tuple[float, ...]]


def train(
    recipe: str | Path, data: Iterable[str | Path], output: str | Path, progress: Progress = lambda *_: None
) -> Trained:
    """Train by a recipe file or a shipped recipe's name. A run that was interrupted carries on."""
    plan = read_recipe(recipe)
    partition = split_data(read_data(data), plan.data, plan.seed)
    with new_folder(Path(output), "detector", last=SETTINGS_FILE) as folder:
        import_training_libraries()
        run = _Run(plan, partition, folder, progress)
        detector, verdict = run.validate()
        if plan.training.refit_steps:
            detector = run.refit()
        settings = replace(detector.settings, labels=verdict.labels)
        settings.save(folder)
        table = {"format": FORMAT} | recipe_table(find_recipe(recipe))
        (folder / "recipe.toml").write_text(tomli_w.dumps(table), "utf-8")
        _write_credits(folder / "credits.csv", partition.labelled + run.unlabelled)
    seconds = plan.network.frames * plan.front_end.frame_seconds
    return Trained(
        Path(output),
        settings,
        len({recording for split in partition.splits for recording in split.training}),
        sum(len(split.validation) for split in partition.splits),
        round(detector.graph.total_macs / seconds),
        verdict.scores,
        run.resumed_at,
        verdict.by_fold,
    )


class _Run:
    """The stages of one training. Each has a checkpoint, named by a hash of all that it depends on."""

    def __init__(self, plan: Recipe, partition: Partition, folder: Path, progress: Progress) -> None:
        self._plan, self._partition, self._folder, self._progress = plan, partition, folder, progress
        self._classes, self._distils = partition.classes, len(partition.splits) > 1
        self._networks: list[Any] = []
        self.resumed_at = 0
        self.unlabelled = partition.unlabelled if self._distils and plan.training.refit_steps else []
        self._recordings = partition.labelled + self.unlabelled
        if not self._distils and not plan.training.refit_steps:
            self._recordings = partition.splits[0].training
        self._held_out = [
            self._read(f"Reading validation audio{self._fold(n)}", split.validation, augment=False)
            for n, split in enumerate(partition.splits)
        ]
        self._pool = self._read("Reading training audio", self._recordings, augment=True)
        # Widths are left out here, so that trying others does not repeat the training in float.
        facts = replace(plan, quantization=Quantization()), list(map(_facts, self._recordings))
        self._inputs = hashlib.sha256(repr(facts).encode())

    def validate(self) -> tuple[Detector, Verdict]:
        """Train and judge a network for each split. The last one is left in the folder."""
        plan, splits = self._plan, self._partition.splits
        pupils = [
            self._pupil(_audible(self._pool.without(set(self._recordings) - set(split.training))), n)
            for n, split in enumerate(splits)
        ]
        stage = f"Training {len(splits)} folds in float" if self._distils else "Training in float"
        self.resumed_at = self._learn(pupils, stage, plan.training.steps, plan.training.learning_rate)
        self._networks = [pupil.model for pupil in pupils]
        # Before a refit, 8 bits are close enough to float to choose thresholds on as they are.
        narrow = min(plan.quantization.weight_bits, plan.quantization.activation_bits) < 8
        if narrow or not plan.training.refit_steps:
            quantized = self._tuned(pupils, "Training quantized")
        else:
            quantized = list(map(self._quantized, pupils))
        trials, votes, advance = [], [], self._counter("Validating", len(splits))
        for n, (pupil, model) in enumerate(zip(pupils, quantized, strict=True)):
            detector = self._export(pupil.model, model)
            if plan.task == "events":
                trials.append(trials_by_class(detector, self._held_out[n], plan))
            else:
                votes.append(classify(detector, splits[n].validation, self._classes))
            advance()
        if votes:
            return detector, judge_classes(votes, self._classes)
        advance = self._counter("Choosing thresholds", len(self._classes.names))
        return detector, judge_events(trials, self._classes, plan, advance)

    def refit(self) -> Detector:
        """Train on with all the audio. After a cross-validation, its networks are the teachers."""
        training = self._plan.training
        pupil = self._pupil(self._pool, len(self._networks), self._networks if self._distils else [])
        pupil.model.set_weights(self._networks[-1].get_weights())
        stage = "Distilling the folds' networks" if self._distils else "Refitting on all audio"
        self._learn([pupil], stage, training.refit_steps, training.learning_rate / 2)
        return self._export(pupil.model, *self._tuned([pupil], "Training the last network quantized"))

    def _fold(self, n: int) -> str:
        return f", fold {n + 1}/{len(self._partition.splits)}" if self._distils else ""

    def _counter(self, stage: str, total: int) -> Callable[[], None]:
        """Announce a stage. Each call of the result reports one more part of it as done."""
        done = count(1)
        self._progress(stage, 0, total, None)
        return lambda: self._progress(stage, next(done), total, None)

    def _read(self, stage: str, recordings: list[Recording], augment: bool) -> Pool:
        advance = self._counter(stage, len(recordings))
        return _audible(build_pool(recordings, self._classes, self._plan, augment, advance))

    def _pupil(self, pool: Pool, number: int, teachers: Sequence[Any] = ()) -> "Pupil":
        """A new network. Its `number` gives it first weights and examples that no other has."""
        from .fitting import Pupil
        from .network import float_network

        network = float_network(self._plan, len(self._classes.names), self._plan.seed + number)
        return Pupil(network, partial(Mixer(pool, self._plan).batch, series=number), teachers)

    def _learn(self, pupils: list["Pupil"], stage: str, steps: int, rate: float, *facts: object) -> int:
        """`facts` are what else the result depends on."""
        from .fitting import fit

        inputs = self._inputs.copy()
        inputs.update(repr((stage, facts)).encode())
        for pupil in pupils:
            weights = [array for model in (pupil.model, *pupil.teachers) for array in model.get_weights()]
            for array in (pupil.batches(0).features, *weights):
                inputs.update(array.tobytes())
        checkpoint = cache_folder("training") / f"{inputs.hexdigest()[:32]}.npz"

        def report(done: int, loss: float) -> None:
            self._progress(stage, done, steps, loss)

        with FileLock(checkpoint.with_suffix(".lock")):
            return fit(pupils, self._plan, steps, rate, checkpoint, report)

    def _quantized(self, pupil: "Pupil") -> Any:
        from .network import quantized_network

        examples = np.concatenate([pupil.batches(step).features for step in range(4)])
        return quantized_network(pupil.model, self._plan, len(self._classes.names), examples)

    def _tuned(self, pupils: list["Pupil"], stage: str) -> list[Any]:
        """The pupils' networks, quantized, and trained on that way."""
        widths = self._plan.quantization
        quantized = [replace(pupil, model=self._quantized(pupil)) for pupil in pupils]
        if widths.steps:
            self._learn(quantized, stage, widths.steps, widths.learning_rate, widths)
        return [pupil.model for pupil in quantized]

    def _export(self, network: Any, quantized: Any) -> Detector:
        """Save a network in both forms, and read it back as any other model is."""
        from .network import with_fixed_frames

        plan, labels = self._plan, tuple(map(Label, self._classes.names))
        trim_db = plan.data.trim_db if plan.task == "classes" else 0.0
        settings = Settings(labels, plan.front_end, plan.task, delay=plan.network.delay, trim_db=trim_db)
        with_fixed_frames(network, plan.network.frames).save(self._folder / "float.keras")
        with_fixed_frames(quantized, plan.network.frames).save(self._folder / settings.model)
        return Detector(settings, read_model(self._folder / settings.model, None))


def _audible(pool: Pool) -> Pool:
    if not pool.scenes and not any(pool.events):
        raise SedgenError("every example of the classes is silent")
    return pool


def _facts(recording: Recording) -> tuple[object, ...]:
    file = recording.path.stat()
    labels = sorted(recording.tags), recording.events
    return recording.path.resolve(), file.st_size, file.st_mtime_ns, labels, recording.fold, recording.group


def _write_credits(path: Path, recordings: list[Recording]) -> None:
    """Whose recordings made the detector, as far as the data says. Attribution licences ask for this."""
    if rows := sorted({(r.author, r.licence, r.group) for r in recordings if r.author or r.licence}):
        with path.open("w", encoding="utf-8", newline="") as file:
            # The apostrophe keeps a spreadsheet from running a name as a formula.
            text = [[f"'{cell}" if cell.startswith(tuple("=+-@")) else cell for cell in row] for row in rows]
            csv.writer(file, lineterminator="\n").writerows([["author", "licence", "source"], *text])
