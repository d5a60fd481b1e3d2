"""Gradient descent that can be interrupted."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from ..errors import SedgenError
from .mixing import Batch
from .network import Model
from .recipe import Recipe

_STEPS_BETWEEN_CHECKPOINTS = 50
_TEMPERATURE = 1.5  # softens the teachers' answers, so that their doubts about unlikely sounds count too


class Muon(keras.optimizers.AdamW):
    """Muon (Jordan and others, 2024) for kernels, and AdamW for the rest.

    A kernel moves along its momentum with every singular value set to one. Networks this small are hard
    to fit, and get much further that way. Their kernels are small enough for an exact decomposition.
    """

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        if len(variable.shape) < 2 or variable.shape[-1] == 1:
            super().update_step(gradient, variable, learning_rate)
            return
        momentum = self._momentums[self._get_variable_index(variable)]
        momentum.assign(self.beta_1 * momentum + gradient)
        matrix = tf.reshape(gradient + self.beta_1 * momentum, (-1, variable.shape[-1]))
        _, left, right = tf.linalg.svd(matrix)
        direction = tf.reshape(tf.matmul(left, right, transpose_b=True), variable.shape)
        # Scaled to the size of a usual Adam step, so that one learning rate serves both.
        variable.assign_sub(learning_rate * 0.2 * max(matrix.shape) ** 0.5 * direction)


@dataclass(frozen=True)
class Pupil:
    """A model, and its batch for each step. With `teachers`, it learns their mean logits and no labels."""

    model: Model
    batches: Callable[[int], Batch]
    teachers: Sequence[Model] = ()


def fit(
    pupils: Sequence[Pupil],
    recipe: Recipe,
    steps: int,
    learning_rate: float,
    checkpoint: Path,
    report: Callable[[int, float], None],
) -> int:
    """Train in place, from the checkpoint if there is one, and return the step at which this began.

    `report` gets the number of steps done and the recent loss. The pupils share nothing but a graph, whose
    branches TensorFlow runs side by side: one network this small cannot keep two cores busy.
    """
    warm_up = steps // 20
    schedule = keras.optimizers.schedules.CosineDecay(
        learning_rate / 10, max(1, steps - warm_up), 0.01, warmup_target=learning_rate, warmup_steps=warm_up
    )
    learned = [variable for pupil in pupils for variable in pupil.model.trainable_variables]
    optimizer = Muon(schedule, weight_decay=recipe.training.weight_decay)
    optimizer.exclude_from_weight_decay(var_names=["bias", "beta"])
    optimizer.build(learned)
    state = [*(variable for pupil in pupils for variable in pupil.model.variables), *optimizer.variables]
    if checkpoint.exists():
        with np.load(checkpoint) as saved:
            for variable, name in zip(state, saved.files, strict=True):
                variable.assign(saved[name])

    def descend(batches: list[Batch]) -> Any:
        with tf.GradientTape() as tape:
            loss = tf.add_n([_loss(*lesson, recipe) for lesson in zip(pupils, batches, strict=True)])
        optimizer.apply(tape.gradient(loss, learned), learned)
        return loss / len(pupils)

    compiled = tf.function(descend, autograph=False)
    first = int(optimizer.iterations.numpy())
    recent = 0.0
    for step, batches in _one_ahead(pupils, range(first, steps)):
        loss = float(compiled(batches))
        if not np.isfinite(loss):
            raise SedgenError(f"training diverged at step {step}; lower the recipe's learning_rate")
        recent += (loss - recent) / min(step - first + 1, 100)
        if (step + 1) % _STEPS_BETWEEN_CHECKPOINTS == 0 or step + 1 == steps:
            partial = checkpoint.with_suffix(".partial.npz")
            np.savez(partial, *[variable.numpy() for variable in state])
            partial.replace(checkpoint)
        report(step + 1, recent)
    return first


def _one_ahead(pupils: Sequence[Pupil], steps: range) -> Iterator[tuple[int, list[Batch]]]:
    """Each step's batches are mixed while TensorFlow works on those before."""

    def mix(step: int) -> list[Batch]:
        return [pupil.batches(step) for pupil in pupils]

    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(mix, steps.start)
        for step in steps:
            batches, coming = coming.result(), thread.submit(mix, step + 1)
            yield step, batches


def _loss(pupil: Pupil, batch: Batch, recipe: Recipe) -> Any:
    features = batch.features[..., None]
    logits = pupil.model(features, training=True)
    if answers := [teacher(features, training=False) for teacher in pupil.teachers]:
        return _distillation_loss(logits, tf.stop_gradient(tf.add_n(answers) / len(answers)), recipe.task)
    if recipe.task == "events":
        return _event_loss(logits, batch.targets, batch.somewhere, recipe.network.delay)
    return tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(batch.targets, logits))


def _distillation_loss(logits: Any, answers: Any, task: str) -> Any:
    """The Kullback-Leibler divergence, which is zero where the logits equal the answers."""
    logits, answers = logits / _TEMPERATURE, answers / _TEMPERATURE
    if task == "events":
        chances, cross_entropy = tf.sigmoid(answers), tf.nn.sigmoid_cross_entropy_with_logits
    else:
        chances, cross_entropy = tf.nn.softmax(answers), tf.nn.softmax_cross_entropy_with_logits
    return tf.reduce_mean(cross_entropy(chances, logits) - cross_entropy(chances, answers))


def _event_loss(logits: Any, targets: Any, somewhere: Any, delay: int) -> Any:
    """Cross-entropy on frames where their labels are known, and on the whole example where they are not."""
    answered = targets.shape[1] - delay
    logits, targets, somewhere = logits[:, delay:], targets[:, :answered], somewhere[:, :answered]
    unknown = tf.cast(somewhere > 0, tf.float32)
    by_frame = (1 - unknown) * tf.nn.sigmoid_cross_entropy_with_logits(targets, logits)
    # Linear softmax pooling pushes each frame towards 0 or 1, which is what places an event in time.
    chances = unknown * tf.sigmoid(logits)
    pooled = tf.reduce_sum(chances**2, axis=1) / (tf.reduce_sum(chances, axis=1) + 1e-7)
    by_example = -tf.reduce_max(somewhere, axis=1) * tf.math.log(pooled + 1e-7)
    return tf.reduce_mean(by_frame) + tf.reduce_mean(by_example)
