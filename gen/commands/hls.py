"""`sedgen hls`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...hls.target import BACKENDS
from .options import add_model, add_output_folder, add_time_limit, positive_number


def configure(parser: ArgumentParser) -> None:
    add_model(parser)
    add_output_folder(parser)
    add = parser.add_argument
    add("--backend", type=str.lower, choices=BACKENDS, default="vivado", help="(default: vivado)")
    add(
        "--reuse",
        metavar="N",
        type=positive_number,
        help="about weights ÷ N multipliers a layer (default: the least power of two that fits the DSPs)",
    )
    add("--device", metavar="NAME", help="the device for both routes (default: xc7z020, or one like --part)")
    add("--part", help="the HLS tool's name for the FPGA (default: the device's)")
    add("--clock", metavar="MHZ", type=float, help="the target clock (default: the device's; Bambu 100)")
    add(
        "--check",
        metavar="INPUT.npy",
        type=Path,
        help="require the C simulation, and Bambu's co-simulation, to equal the golden model",
    )
    add("--no-tool", action="store_true", help="do not run the HLS tool, even if it is on PATH")
    add("--synth-rtl", action="store_true", help="count the RTL's resources with Yosys, not predict them")
    add_time_limit(parser)


def run(args: Namespace) -> None:
    from ...model.arrays import load_array
    from ..hls_route.comparison import print_comparison
    from ..hls_route.run import HlsError, write_hls
    from ..load import load_model
    from ..terminal import progress

    graph = load_model(args.model, args.input_type)
    try:
        with progress() as display:
            task = display.add_task("Writing the project", total=None)
            project = write_hls(
                graph,
                args.output,
                args.backend,
                reuse=args.reuse,
                device=args.device,
                part=args.part,
                clock_mhz=args.clock,
                check=load_array(args.check) if args.check else None,
                run_tool=not args.no_tool,
                synthesise_rtl=args.synth_rtl,
                seconds=args.time_limit,
                name=args.model.name,
                progress=lambda text: display.update(task, description=text),
            )
    except HlsError as error:
        print_comparison(error.comparison)
        raise
    print_comparison(project.comparison)
    print(f"Wrote {args.output}, with this table in report.html and report.json.")
