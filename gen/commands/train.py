"""`sedgen train`."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from .detector_options import add_data


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "recipe",
        metavar="RECIPE",
        help="a TOML file, or scream, scream-thesis, emergency, scene or instruments",
    )
    add_data(parser)
    parser.add_argument(
        "-o", "--output", metavar="DETECTOR", type=Path, required=True, help="the folder to write"
    )
    parser.epilog = "After an interruption, the same command carries on from the last checkpoint."


def run(args: Namespace) -> None:
    from rich.progress import TaskID

    from ...model.training.train import train
    from ..terminal import print_table, progress

    tasks: dict[str, TaskID] = {}
    with progress() as bars:

        def show(stage: str, done: int, total: int, loss: float | None) -> None:
            text = stage if loss is None else f"{stage}, loss {loss:.4f}"
            if stage not in tasks:
                tasks[stage] = bars.add_task(text, total=total)
            bars.update(tasks[stage], description=text, completed=done)
            # A log gets a line for each tenth, in place of the bar.
            if bars.disable and 10 * done // total > 10 * (done - 1) // total:
                print(f"{text}: {done} of {total}", file=sys.stderr)

        trained = train(args.recipe, args.data, args.output, show)
    if trained.resumed_at:
        print(f"Resumed from step {trained.resumed_at:,} of an earlier run.")
    folds = len(next(iter(trained.by_fold.values())))
    held_out = f"of them, in {folds} folds" if folds > 1 else "others"
    print(
        f"Trained on {trained.training_recordings:,} recordings, and validated on "
        f"{trained.validation_recordings:,} {held_out}. It takes {trained.macs_a_second:,} MACs a second."
    )

    def score(name: str, form: str) -> str:
        each = ", ".join(format(value, form) for value in trained.by_fold[name])
        return format(trained.validation[name], form) + (f" (by fold: {each})" if folds > 1 else "")

    if trained.settings.task == "classes":
        print(f"Validation accuracy: {score('accuracy', '.1%')}")
    else:
        rows = [
            (
                label.name,
                f"{label.on:.3f}",
                f"{label.off:.3f}",
                label.smoothing,
                score(label.name, ".3f"),
            )
            for label in trained.settings.labels
        ]
        print_table(["class", "on", "off", "smoothing", "validation F1"], rows)
    print(f"Wrote {trained.folder}. `sedgen eval` on recordings that it has not met gives a fair score.")
