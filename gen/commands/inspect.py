"""`sedgen inspect`."""

from argparse import ArgumentParser, Namespace

from .options import add_model


def configure(parser: ArgumentParser) -> None:
    add_model(parser)


def run(args: Namespace) -> None:
    from ...model.streaming import Timing
    from ..inspection import inspect_graph, number_format, shape_text
    from ..load import load_model
    from ..terminal import print_table

    found = inspect_graph(load_model(args.model, args.input_type))
    print_table(
        ["layer", "operation", "output", "format", "weights", "bits", "MACs"],
        [
            [op.layer, op.description, shape_text(op.output.shape), number_format(op.output)]
            + ([op.weights, op.weight_bits, op.macs] if op.weights else [""] * 3)
            for op in found.operations
        ],
        left=4,
        footer=["total", "", "", "", found.weights, "", found.macs],
    )
    encoding, decoding, timing = found.graph.encoding, found.graph.decoding, found.timing
    print(f"\nArrays go in as {shape_text(encoding.shape)} and come out as {shape_text(decoding.shape)}.")
    if encoding.axes or decoding.axes:
        print("The core streams them channels last; the host transposes.")
    if decoding.activation:
        print(f"The core emits logits; the host applies the {decoding.activation}.")
    if isinstance(timing, Timing):
        print(
            f"On an endless stream, in input frames: an output every {timing.stride}, "
            f"history {timing.history}, look-ahead {timing.lookahead}."
        )
    else:
        print(f"It takes whole clips only: {timing}.")
    if not found.approximations:
        print("No layer is approximated.")
        return
    print("\nThese layers are approximated. The error is a bound, in steps of the layer's output.\n")
    rows = [[note.layer, note.what, f"{note.error:.2g}"] for note in found.approximations]
    print_table(["layer", "how", "error"], rows, left=2)
