"""Options that the commands on detectors share."""

from argparse import ArgumentParser
from pathlib import Path


def add_data(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--data",
        metavar="PATH",
        type=Path,
        nargs="+",
        action="extend",
        required=True,
        help="a table of clips or events, or a folder with a table, label tracks or a folder for each class",
    )


def add_integer_front_end(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--integer-front-end", action="store_true", help="compute the features as a node's gateware does"
    )
