"""`sedgen node`."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from ..node.options import BOARD_NAMES, add_sensitivity
from .options import add_output_folder

if TYPE_CHECKING:
    from ..node.build import BuiltNode


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "detector",
        metavar="DETECTOR",
        nargs="?",
        help="a folder or a shipped detector's name (default: scream)",
    )
    parser.add_argument(
        "--board",
        metavar="NAME",
        type=str.lower,
        choices=BOARD_NAMES,
        required=True,
        help=", ".join(BOARD_NAMES),
    )
    add_output_folder(parser)
    parser.add_argument(
        "--microphone",
        type=str.lower,
        choices=("pdm", "i2s"),
        default="pdm",
        help="its interface (default: pdm)",
    )
    add_sensitivity(parser)
    parser.add_argument(
        "--no-bitstream", action="store_true", help="stop before synthesis, with all that `sedgen sim` needs"
    )


def run(args: Namespace) -> None:
    from ..node.build import build_node
    from ..terminal import progress

    with progress() as display:
        display.add_task(
            "Building the node" if args.no_bitstream else "Running Yosys and nextpnr", total=None
        )
        node = build_node(
            args.detector,
            args.output,
            board=args.board,
            microphone=args.microphone,
            sensitivity=args.sensitivity,
            bitstream=not args.no_bitstream,
        )
    _print_size(node)
    _print_budget(node)
    _print_next_steps(node)


def _print_size(node: "BuiltNode") -> None:
    from ..node.build import CLOCK_MHZ
    from ..terminal import print_table

    device, report = node.board.device, node.report
    names = {"lut": "logic cells" if device.family.is_ice40 else "LUTs", "dsp": "DSP", "bram": "block RAM"}
    columns = {
        "network, predicted": node.plan.network.resources.rounded(),
        "node, predicted": node.plan.resources.rounded(),
    }
    columns |= {"node, routed": vars(report)} if report else {}
    columns |= {"available": device.capacity.rounded()}
    rows = [[name, *(column[key] for column in columns.values())] for key, name in names.items()]
    print_table([node.board.title, *columns], rows)
    if report and report.fmax_mhz:
        print(
            f"\nFmax is {report.fmax_mhz} MHz, routed: "
            f"{report.fmax_mhz / CLOCK_MHZ:.1f} times the {CLOCK_MHZ:g} MHz clock."
        )


def _print_budget(node: "BuiltNode") -> None:
    from ..node.build import CLOCK_MHZ
    from ..node.describe import BUFFERS
    from ..terminal import print_table

    budget = node.plan.budget
    print(
        f"\nOf a frame's {budget.frame:,} cycles, the front end takes at most {budget.front_end:,} "
        f"and the network {budget.network:,}.\n"
        f"The alarm follows within {budget.delay / CLOCK_MHZ / 1000:.0f} ms. "
        f"At its busiest, the UART is in use {budget.uart_load:.0%} of the time.\n"
    )
    rows = [[BUFFERS[name], bound, depth] for name, (bound, depth) in budget.buffers.items()]
    print_table(["buffer", "worst case", "depth"], rows)


def _print_next_steps(node: "BuiltNode") -> None:
    import shlex

    clock, data, select = node.board.labels
    third = f"word select to {select}, L/R to ground" if node.spec.microphone == "i2s" else "select to ground"
    print(f"\nWire the microphone's clock to {clock}, data to {data}, {third}, and supply to 3.3 V.")
    folder = shlex.quote(str(node.folder))
    if node.report:
        print(f"Wrote {node.folder / 'node.bin'}. Flash it with: {node.board.flash.format(folder=folder)}")
    else:
        print(f"Wrote {node.folder}, with no bitstream. Simulate it with: sedgen sim {folder} AUDIO")
