from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from .options import add_device, add_model, add_output_folder, positive_number, whole_number

if TYPE_CHECKING:
    from ..planner import Plan


def configure(parser: ArgumentParser) -> None:
    add_model(parser)
    add_output_folder(parser)
    add_device(parser)
    speed = parser.add_argument_group("speed", "With neither, the fastest design that fits.")
    either = speed.add_mutually_exclusive_group()
    either.add_argument(
        "--reuse", metavar="N", type=positive_number, help="about weights / N multipliers a layer"
    )
    either.add_argument(
        "--cycles", metavar="N", type=positive_number, help="the smallest design of at most this latency"
    )
    caps = parser.add_argument_group("caps", "Leave room on the device for other things.")
    caps.add_argument("--max-dsp", metavar="N", type=whole_number, help="DSP blocks")
    caps.add_argument("--max-lut", metavar="N", type=whole_number, help="LUTs, or logic cells on an iCE40")
    caps.add_argument(
        "--max-bram", metavar="N", type=whole_number, help="block RAMs of 18 kbit, or 4 on an iCE40"
    )
    parser.add_argument("--name", metavar="MODULE", default="sedgen_core", help="the top module's name")
    parser.add_argument(
        "--endless", action="store_true", help="take an endless stream of frames, with no clips"
    )
    parser.add_argument("--vhdl", action="store_true", help="also write VHDL-2008, with a VUnit bench")


def run(args: Namespace) -> None:
    from ..build import build
    from ..planner import Request
    from ..terminal import note_approximations

    request = Request(
        args.device, args.reuse, args.cycles, args.max_dsp, args.max_lut, args.max_bram, args.endless
    )
    result = build(
        args.model, args.output, request, input_type=args.input_type, name=args.name, vhdl=args.vhdl
    )
    note_approximations(result.plan.graph)
    _print_plan(result.plan)
    print(f"Wrote {result.folder / 'core.v'}")


def _print_plan(plan: "Plan") -> None:
    from ..terminal import print_table

    chip = plan.request.chip
    logic = "cells" if chip.family.is_ice40 else "LUT"
    rows = [
        [
            layer.name,
            layer.kind,
            "x".join(map(str, layer.shape)),
            layer.multipliers or "",
            layer.cycles,
            f"{layer.busy:.1%}" if layer.multipliers else "",
            layer.memory_bits,
            *(layer.resources.rounded()[field] for field in ("lut", "dsp", "bram")),
        ]
        for layer in plan.layers
    ]
    used, capacity = plan.resources.rounded(), chip.capacity.rounded()
    busy = sum(layer.busy * layer.multipliers for layer in plan.layers) / max(plan.multipliers, 1)
    memory = sum(layer.memory_bits for layer in plan.layers)
    print_table(
        ["layer", "kind", "output", "multipliers", "cycles", "busy", "memory bits", logic, "DSP", "RAM"],
        rows,
        left=3,
        footer=[
            "all",
            "",
            "",
            plan.multipliers,
            plan.interval,
            f"{busy:.1%}",
            memory,
            used["lut"],
            used["dsp"],
            used["bram"],
        ],
    )
    shares = ", ".join(
        f"{used[field]:,} of {capacity[field]:,} {name}"
        for field, name in (("lut", logic), ("dsp", "DSP"), ("bram", "block RAM"))
    )
    print(f"\nPredicted for the {chip.name}: {shares}.")
    print(
        f"Predicted latency: {plan.latency:,} cycles, or {plan.latency / chip.clock_mhz / 1000:.3g} ms at "
        f"{chip.clock_mhz:g} MHz; an input every {plan.interval:,} cycles."
    )
