"""`sedgen sim`."""

from argparse import ArgumentParser, Namespace
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from .options import positive_number, whole_number

if TYPE_CHECKING:
    from ..simulate import Simulation


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "design", metavar="DIR", type=Path, help="a folder from `sedgen build` or `sedgen node`"
    )
    parser.add_argument(
        "inputs",
        metavar="INPUT",
        type=Path,
        nargs="*",
        help=".npy files, or audio for a detector (default: a synthesised clip, or random values)",
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        type=Path,
        help="save the outputs as .npy, or a node's events as .tsv",
    )
    parser.add_argument(
        "--stalls", action="store_true", help="stall both sides at random, after a reset in mid-stream"
    )
    parser.add_argument(
        "--seed", metavar="N", type=whole_number, default=0, help="of the stalls (default: 0)"
    )
    parser.add_argument(
        "--waves",
        action="store_true",
        help="trace the first cycles, or those before a failure, to DIR/waves.vcd",
    )
    parser.add_argument(
        "--wave-cycles", metavar="N", type=positive_number, default=10_000, help="how many (default: 10000)"
    )


def run(args: Namespace) -> None:
    if (args.design / "node.json").is_file():
        from ..node.simulate import run_command

        run_command(args.design, args.inputs, args.output, args.waves)
        return

    from ...model.arrays import save_array
    from ...model.outputs import new_file
    from ..simulate import WAVES_FILE, simulate
    from ..terminal import progress

    with new_file(args.output) if args.output else nullcontext() as path, progress() as display:
        display.add_task("Simulating", total=None)
        result = simulate(
            args.design,
            args.inputs,
            stalls=args.stalls,
            seed=args.seed,
            waves=args.waves,
            wave_cycles=args.wave_cycles,
        )
        if path:
            save_array(result.outputs, path)
    _print(result, args.stalls)
    if args.waves:
        print(f"Wrote {args.design / WAVES_FILE}")
    if args.output:
        print(f"Wrote {args.output}")


def _print(result: "Simulation", stalls: bool) -> None:
    core, design = result.core, result.design
    if result.made_up:
        print(f"No input was given, so this run uses {result.made_up}.")
    for recording in result.recordings:
        nothing = "" if recording.events else " no events"
        print(f"Heard in {recording.name} ({recording.seconds:.1f} s):{nothing}")
        for event in recording.events:
            print(f"  {event.onset:7.2f} to {event.offset:.2f} s  {event.label}, peak {event.peak:.2f}")
    inputs = "1 input" if len(core.codes) == 1 else f"{len(core.codes):,} inputs"
    conditions = ", under stalls and after a reset" if stalls else ""
    print(f"Equal to the golden model: all {core.codes.size:,} output values of {inputs}{conditions}.")
    clock = design.device.clock_mhz
    print(
        f"Latency: {core.latency:,} cycles simulated, {design.latency:,} predicted; "
        f"{core.latency / clock / 1000:.3g} ms if clocked at {clock:g} MHz."
    )
    if core.interval:
        print(f"Interval: {core.interval:,} cycles simulated, {design.interval:,} predicted.")
    print(f"Simulated {core.cycles:,} cycles in {core.seconds:.1f} s.")
