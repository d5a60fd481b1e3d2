"""`sedgen eval`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from .detector_options import add_data, add_integer_front_end


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("detector", metavar="DETECTOR", help="a detector's folder, or scream or scream-thesis")
    add_data(parser)
    add("--fold", metavar="FOLD", nargs="+", action="extend", default=[], help="score only these folds")
    add("--ignore", metavar="LABEL", nargs="+", default=[], help="leave out recordings with these labels")
    add(
        "-o",
        "--report",
        metavar="REPORT.html",
        type=Path,
        default=Path("sedgen-eval.html"),
        help="the report to write (default: sedgen-eval.html)",
    )
    add("--no-report", dest="report", action="store_const", const=None, help="only print the scores")
    add("--segment", metavar="SECONDS", type=float, default=1.0, help="the length of a segment (default: 1)")
    add(
        "--collar",
        metavar="SECONDS",
        type=float,
        default=0.2,
        help="an event's leeway in time (default: 0.2)",
    )
    add("--gain", metavar="DB", type=float, default=0.0, help="change the level of the audio first")
    add(
        "--room",
        metavar="PATH",
        nargs="+",
        default=[],
        help="impulse responses to play the recordings through",
    )
    add_integer_front_end(parser)


def run(args: Namespace) -> None:
    from ...model.detection.evaluation import ClassEvaluation
    from ..detection.api import evaluate
    from ..detection.tables import confusion_table, headline, score_table
    from ..terminal import print_table, progress

    with progress() as bars:
        task = bars.add_task("Listening", total=None)
        result = evaluate(
            args.detector,
            args.data,
            folds=args.fold,
            ignore=args.ignore,
            report=args.report,
            segment_seconds=args.segment,
            collar=args.collar,
            gain_db=args.gain,
            rooms=args.room,
            integer_front_end=args.integer_front_end,
            progress=lambda done, total: bars.update(task, completed=done, total=total),
        )
    print(f"{result.recordings:,} recordings, {result.seconds / 60:,.1f} minutes, on the integer model\n")
    for table in [score_table(result)] + (
        [confusion_table(result)] if isinstance(result, ClassEvaluation) else []
    ):
        print_table(table.headers, table.rows, left=table.text_columns)
        print()
    for name, value in headline(result).items():
        print(f"{name}: {value}")
    if args.report:
        print(f"Wrote {args.report}")
