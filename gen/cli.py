"""The `sedgen` command. Only the chosen command's module is imported, so that it starts quickly."""

import argparse
import gc
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from ..model.errors import SedgenError

COMMANDS = {
    "inspect": "show a model's layers, number formats and work",
    "predict": "run the golden model on an array",
    "build": "generate a streaming Verilog core",
    "sim": "simulate a design, and check it against the golden model",
    "synth": "synthesise, place and route a design",
    "hls": "write an hls4ml project for Vivado HLS, Vitis or Bambu",
    "report": "read the reports of a synthesised HLS project",
    "sweep": "explore speed, area and bit width",
    "quantize": "turn a float Keras model into a quantized one",
    "train": "train a detector from recordings",
    "eval": "score a detector on labelled recordings",
    "detect": "find events in recordings",
    "node": "build a bitstream, from microphone to alarm",
    "listen": "print a board's events and sound levels",
    "level": "measure A-weighted sound levels in recordings",
}


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="sedgen", description="Compile a small quantized audio network into bit-exact FPGA hardware."
    )
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if name == chosen:
            module = import_module(f".commands.{name}", __package__)
            module.configure(command)
            command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    args = _parser(argv[0] if argv else None).parse_args(argv)
    # Amaranth makes millions of small objects, and the default threshold spends a third of its time on them.
    gc.set_threshold(100_000)
    # Unwind on a kill as on Ctrl-C, so that scratch folders and child processes go too.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        args.run(args)
    except SedgenError as error:
        return _fail(str(error))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except KeyboardInterrupt:
        _fail("interrupted")
        return 128 + signal.SIGINT
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


def _fail(message: str) -> int:
    print(f"sedgen: error: {message}", file=sys.stderr)
    return 1
