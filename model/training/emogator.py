"""Lists more of EmoGator for the `scream` recipe.

    python -m sedgen.model.training.emogator CHECKOUT SELECTION -o more.csv

CHECKOUT is a clone of https://github.com/fredbuhl/EmoGator, and SELECTION the labelled clips that were
taken from it. A speaker keeps the fold that the selection gives them, and those of fold 5 are left out.
"""

import csv
import re
from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path

from ..detection.dataset import read_data
from ..errors import SedgenError
from ..outputs import new_file

_NAME = re.compile(r"(\d+)-(0[1-9]|[12]\d|30)-(\d+)")  # speaker, emotion, take
# EmoGator numbers the emotion that each burst was prompted with. Too many bursts of distress, fear, pain
# and unpleasant surprise are screams for them to be counter-examples, so the recipe takes them as unlabelled.
_LABELS = {
    **dict.fromkeys((1, 4, 5, 6, 7, 8, 9, 14, 16, 17, 18, 20, 21, 22, 23, 25, 26, 29), ("calm_voice", 13)),
    **dict.fromkeys((2, 10, 24), ("emotional_voice", 2)),
    **dict.fromkeys((3, 12, 13, 28, 30), ("excited_voice", 2)),
    **dict.fromkeys((11, 15, 19, 27), ("distressed_voice", 2)),
}


def more_clips(checkout: Path, selection: Path) -> Iterator[list[str]]:
    """Rows of a clip table. Of each label one clip in so many is taken, spread over all speakers."""
    chosen = read_data([selection])
    folds = {recording.path.stem.split("-")[0]: recording.fold for recording in chosen}
    taken = {recording.path.stem for recording in chosen}
    for path in sorted((checkout / "data" / "mp3").resolve().glob("*.mp3")):
        if not (name := _NAME.fullmatch(path.stem)):
            continue
        speaker, emotion, take = name.groups()
        fold = folds.get(speaker, str(1 + int(speaker) % 4))
        if fold == "5" or path.stem in taken:
            continue
        label, one_in = _LABELS[int(emotion)]
        if (int(speaker) + 3 * int(emotion) + int(take)) % one_in == 0:
            yield [
                str(path),
                label,
                fold,
                f"emogator:{speaker}",
                f"EmoGator contributor {speaker}",
                "Apache-2.0",
            ]


def main(arguments: list[str] | None = None) -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("selection", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    args = parser.parse_args(arguments)
    try:
        if not (rows := list(more_clips(args.checkout, args.selection))):
            raise SedgenError(f"{args.checkout} has no recordings in data/mp3")
        with new_file(args.output) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([["file", "label", "fold", "source_id", "author", "licence"], *rows])
    except SedgenError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
