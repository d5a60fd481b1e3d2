"""`sedgen quantize`."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from .options import add_model


def widths(text: str) -> dict[str, int]:
    """Such as 8, or 4,conv1=8,input=8."""
    parts = [part.rpartition("=") for part in text.split(",") if part.strip()]
    if not parts or not all(bits.strip().isdecimal() for _, _, bits in parts):
        raise ArgumentTypeError(f"'{text}' is not a width such as 8, or a list such as 4,conv1=8")
    return {name.strip() or "*": int(bits) for name, _, bits in parts}


def configure(parser: ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument(
        "--data",
        metavar="INPUT.npy",
        type=Path,
        required=True,
        help="a batch of typical inputs to calibrate on",
    )
    parser.add_argument(
        "-o", "--output", metavar="NAME.sedgen", type=Path, required=True, help="the report goes in NAME.html"
    )
    parser.add_argument(
        "--bits", metavar="N", type=int, default=8, help="the width of everything (default: 8)"
    )
    for kind in ("weight", "activation"):
        parser.add_argument(
            f"--{kind}-bits",
            metavar="WIDTHS",
            type=widths,
            default={},
            help=f"the {kind}s' width, in all layers or by name: 4, or 4,conv1=8",
        )


def run(args: Namespace) -> None:
    from ...model.arrays import load_array
    from ..load import load_model
    from ..quantization import HEADERS, loss_rows, quantize_model, report_path
    from ..terminal import print_table

    result = quantize_model(
        args.model if args.model.is_file() else load_model(args.model, args.input_type),
        load_array(args.data),
        args.output,
        weight_bits={"*": args.bits} | args.weight_bits,
        activation_bits={"*": args.bits} | args.activation_bits,
        input_type=args.input_type,
    )
    print_table(HEADERS, loss_rows(result), left=3)
    agreement = "" if result.agreement is None else f", and the top class agrees on {result.agreement:.2%}"
    print(f"\nOn the {result.inputs:,} inputs the outputs' RMS error is {result.error:.2%}{agreement}.")
    print(f"Wrote {args.output} and {report_path(args.output)}.")
