"""Options that several commands share."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path

from ...rtl.devices import DEFAULT_DEVICE, DEVICES
from ..limits import TIME_LIMIT


def whole_number(text: str) -> int:
    """A count as people type it: 570000, 570_000 or 5.7e5."""
    try:
        value = float(text)
    except ValueError:
        value = -1
    if value < 0 or not float(value).is_integer():
        raise ArgumentTypeError(f"'{text}' is not a whole number")
    return int(value)


def positive_number(text: str) -> int:
    if (value := whole_number(text)) == 0:
        raise ArgumentTypeError("it must be at least 1")
    return value


def add_model(parser: ArgumentParser) -> None:
    parser.add_argument(
        "model",
        metavar="MODEL",
        type=Path,
        help="a .keras, .h5, .onnx, .tflite or .sedgen file, a detector folder, or a shipped detector's name",
    )
    parser.add_argument(
        "--input-type", metavar="TYPE", help="the input's format if the model has none, such as 'fixed<8,4>'"
    )


def add_device(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--device",
        metavar="NAME",
        type=str.lower,
        choices=DEVICES,
        default=DEFAULT_DEVICE,
        help=f"{', '.join(DEVICES)} (default: {DEFAULT_DEVICE})",
    )


def add_time_limit(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--time-limit",
        metavar="SECONDS",
        type=positive_number,
        default=TIME_LIMIT,
        help="for each tool (default: %(default)s)",
    )


def add_output_folder(parser: ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="DIR", type=Path, required=True, help="the folder to write")
