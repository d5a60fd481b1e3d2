"""`sedgen report`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "project", metavar="DIR", type=Path, help="an HLS project, or a folder of its reports"
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="DIR",
        type=Path,
        help="where report.json and report.html go (default: the project, if sedgen wrote it)",
    )


def run(args: Namespace) -> None:
    from ..hls_route.comparison import print_comparison, read_hls_report

    print_comparison(read_hls_report(args.project, args.output))
