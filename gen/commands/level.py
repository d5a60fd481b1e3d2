"""`sedgen level`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..node.options import add_sensitivity


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("audio", metavar="AUDIO", type=Path, nargs="+", help="recordings, at any sample rate")
    add_sensitivity(parser)


def run(args: Namespace) -> None:
    import csv
    import sys

    from ...model.frontend.meter import equivalent_level, sound_levels

    rows = csv.writer(sys.stdout, delimiter="\t", lineterminator="\n")
    for number, path in enumerate(args.audio):
        levels = sound_levels(path, args.sensitivity)
        if number == 0:
            rows.writerow(["filename", "onset", "offset", "laeq_db"])
        # The leading ./ keeps a spreadsheet from taking a name for a formula.
        name = f"./{path}" if str(path)[0] in "=+-@" else str(path)
        rows.writerows([name, second, second + 1, f"{level:.1f}"] for second, level in enumerate(levels))
        sys.stdout.flush()
        print(f"{path}: {equivalent_level(levels):.1f} dB(A) over {len(levels):,} s", file=sys.stderr)
