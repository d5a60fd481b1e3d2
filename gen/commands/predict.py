from argparse import ArgumentParser, Namespace
from pathlib import Path

from .options import add_model


def configure(parser: ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("input", metavar="INPUT.npy", type=Path, help="real values, batch axis first")
    parser.add_argument(
        "-o", "--output", metavar="OUTPUT.npy", type=Path, required=True, help="the file to write"
    )


def run(args: Namespace) -> None:
    from ...model.arrays import load_array, save_array
    from ...model.golden import predict
    from ...model.outputs import new_file
    from ..load import load_model
    from ..terminal import note_approximations

    graph = load_model(args.model, args.input_type)
    with new_file(args.output) as scratch:
        outputs = predict(graph, load_array(args.input))
        save_array(outputs, scratch)
    note_approximations(graph)
    print(f"Wrote {args.output}, of shape {outputs.shape}")
