"""What the command line needs to know of nodes. It imports nothing heavy, so that `--help` is quick."""

from argparse import ArgumentParser

BOARD_NAMES = "icebreaker", "upduino", "ulx3s", "ulx3s-25f"


def add_sensitivity(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--sensitivity",
        metavar="DBFS",
        type=float,
        default=-26.0,
        help="the microphone's output for a 1 kHz tone at 94 dB SPL, from its data sheet (default: -26)",
    )
