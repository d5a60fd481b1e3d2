"""`sedgen sweep`."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from ...model.errors import SedgenError
from .options import add_device, add_model, add_output_folder, positive_number

if TYPE_CHECKING:
    from ..sweep.points import Sweep

MOST_ROWS = 40


def _words(text: str) -> list[str]:
    if not (words := text.replace(",", " ").split()):
        raise ArgumentTypeError("the list is empty")
    return words


def _numbers(text: str) -> list[int]:
    if any(len(word) > 1 and word.startswith("0") for word in _words(text)):
        raise ArgumentTypeError(f"commas separate the values in '{text}'; write 50000 or 50_000, not 50,000")
    return [positive_number(word) for word in _words(text)]


def _layer(text: str) -> tuple[str, list[str]]:
    name, _, widths = text.rpartition("=")
    if not name:
        raise ArgumentTypeError(f"write '{text}' as LAYER=4,8")
    return name, _words(widths)


def configure(parser: ArgumentParser) -> None:
    add_model(parser)
    add_output_folder(parser)
    add_device(parser)
    grid = parser.add_argument_group(
        "points", "Every speed meets every width. With no speeds, a range is chosen."
    )
    for option, kind, text in (
        ("--reuse", _numbers, "uniform reuse factors, such as 4,16"),
        ("--cycles", _numbers, "latency targets for balanced layers, such as 50000,500000"),
        (
            "--bits",
            _words,
            "widths: 4 for both, w4a8 for weights and activations, or source (default: 4,6,8)",
        ),
    ):
        grid.add_argument(option, metavar="LIST", type=kind, action="extend", default=[], help=text)
    grid.add_argument(
        "--layer-bits",
        metavar="LAYER=LIST",
        type=_layer,
        action="append",
        default=[],
        help="widths for one layer; may be repeated",
    )
    quality = parser.add_argument_group("quality")
    for option, text in (
        ("--data", ".npy inputs, or audio for a detector (default: synthesised)"),
        (
            "--labels",
            "a .npy file for each of --data, or a detector's labelled recordings as `eval` takes them",
        ),
    ):
        quality.add_argument(
            option, metavar="PATH", type=Path, nargs="+", action="extend", default=[], help=text
        )
    quality.add_argument(
        "--folds", metavar="LIST", type=_words, default=[], help="only these folds of the recordings"
    )
    work = parser.add_argument_group("work")
    work.add_argument("--verify", action="store_true", help="simulate and synthesise the Pareto front")
    work.add_argument(
        "--jobs", metavar="N", type=positive_number, help="points at a time (default: one for each core)"
    )
    work.add_argument("--scheduler", metavar="ADDRESS", help="run on a Dask cluster")


def run(args: Namespace) -> None:
    from ..sweep.run import sweep
    from ..terminal import progress

    layer_bits: dict[str, list[str]] = {}
    for name, widths in args.layer_bits:
        layer_bits.setdefault(name, []).extend(widths)
    with progress() as display:
        task = display.add_task("Reading the model and data", total=None)
        result = sweep(
            args.model,
            args.output,
            bits=args.bits or (["source"] if layer_bits else [4, 6, 8]),
            layer_bits=layer_bits,
            progress=lambda title, done, total: display.update(
                task, description=title, completed=done, total=total
            ),
            **{
                name: getattr(args, name)
                for name in (
                    "reuse",
                    "cycles",
                    "device",
                    "input_type",
                    "data",
                    "labels",
                    "folds",
                    "verify",
                    "jobs",
                    "scheduler",
                )
            },
        )
    _print(result)
    failed = [point for point in result.points if point.error]
    if unverified := [point for point in failed if point.pareto]:
        raise SedgenError(
            f"{len(unverified)} points of the Pareto front failed; the first in {unverified[0].error}"
        )
    if len(failed) == len(result.points):
        raise SedgenError(f"every point failed; the first in {failed[0].error}")


def _print(result: "Sweep") -> None:
    from ..report_page import number
    from ..sweep.plots import resource_names
    from ..terminal import print_table

    points = result.points
    front = sorted((point for point in points if point.pareto), key=lambda point: point.latency or 0)
    if front:
        verified = any(point.verified for point in front)
        names = resource_names(result)
        headers = ["bits", "request", "latency", *names.values(), "RMS error", "agreement"]
        headers += [result.score_name] * bool(result.score_name)
        headers += ["simulated", f"synthesised {names['lut']}", "Fmax"] * verified
        rows = []
        for p in front[:MOST_ROWS]:
            row = [
                p.bits,
                f"--reuse {p.reuse}" if p.reuse else f"--cycles {p.cycles}",
                p.latency,
                p.lut,
                p.dsp,
                p.bram,
            ]
            row += [f"{share:.1%}" for share in (p.output_error, p.agreement, p.score) if share is not None]
            rows.append(
                row + [number(p.simulated_latency), number(p.synth_lut), number(p.fmax_mhz, 1)] * verified
            )
        some = f" (the fastest {MOST_ROWS} of {len(front)})" if len(front) > MOST_ROWS else ""
        print(f"The Pareto front on the {result.device.name}, predicted{some}:")
        print_table(headers, rows, left=2)
        print()
    fitting, failed = sum(bool(p.fits) for p in points), sum(bool(p.error) for p in points)
    print(f"Points: {len(points):,} in all, {fitting:,} within the device, {failed:,} failed.")
    print(f"Calibrated, and compared with the source, on {result.data}.")
    if result.reused:
        print(f"{result.reused:,} of {result.reused + result.computed:,} jobs were kept from an earlier run.")
    print(f"Wrote {result.folder / 'index.html'} and {result.folder / 'sweep.csv'}")
