"""`sedgen synth`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from .options import add_time_limit

_STAGES = {"yosys": "synthesised", "pack": "packed", "route": "routed"}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("design", metavar="DIR", type=Path, help="a folder that `sedgen build` wrote")
    parser.add_argument(
        "--stop-after", choices=_STAGES, default="route", help="stop early, with counts but no Fmax"
    )
    parser.add_argument(
        "--check", action="store_true", help="also simulate the iCE40 netlist against the golden model"
    )
    add_time_limit(parser)


def run(args: Namespace) -> None:
    from typing import cast

    from ..synthesis.flow import Stage
    from ..synthesis.synthesise import synthesise
    from ..terminal import print_table, progress

    with progress() as display:
        display.add_task("Running Yosys and nextpnr", total=None)
        stop = cast(Stage, _STAGES[args.stop_after])
        result = synthesise(args.design, stop=stop, check=args.check, seconds=args.time_limit)
    design, report = result.design, result.report
    ice40 = design.device.family.is_ice40
    names = {
        "lut": "logic cells" if ice40 and report.sites else "LUTs",
        "ff": "flip-flops",
        "dsp": "DSP",
        "bram": f"block RAM ({4 if ice40 else 18} kbit)",
    }
    capacity = design.device.capacity.rounded()
    rows = []
    for key, name in names.items():
        used = getattr(report, key)
        rows.append([name, used, design.resources[key], capacity[key], f"{used / capacity[key]:.0%}"])
    print_table([design.device.name, report.stage, "predicted", "available", "used"], rows)
    print()
    if result.wrapper_registers:
        print(f"The tools' counts include the {result.wrapper_registers} flip-flops of the pin wrapper.")
    if result.latency_ms is not None:
        print(
            f"Fmax is {report.fmax_mhz} MHz, routed. The predicted {design.latency:,} cycles take "
            f"{result.latency_ms:.3g} ms at {result.clock_mhz:g} MHz."
        )
    if path := report.critical_path:
        kind = "Critical path" if report.fmax_mhz else "Not routed, so there is no Fmax. Deepest logic path"
        print(f"{kind}: {path['summary']}, from {path['from']} to {path['to']}.")
    if result.checked_values:
        print(f"The simulated netlist's {result.checked_values:,} output values equal the golden model's.")
    print(f"Wrote {design.folder / 'synth.json'}, with the logs in {design.folder / 'synth'}.")
