"""`sedgen listen`."""

from argparse import ArgumentParser, Namespace


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "port", metavar="PORT", help="such as /dev/ttyUSB1 or COM4, or a file of a node's bytes"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")


def run(args: Namespace) -> None:
    import json
    import sys
    from contextlib import suppress

    from ...model.frontend.protocol import Reader
    from ..node.describe import describe
    from ..node.serial_port import listen

    reader, damaged = Reader(), 0
    # Ctrl-C is the ordinary way to stop.
    with suppress(KeyboardInterrupt):
        for message in listen(args.port, reader=reader):
            if reader.damaged > damaged:
                print(f"sedgen: damaged lines skipped: {reader.damaged - damaged}", file=sys.stderr)
                damaged = reader.damaged
            record = {"type": type(message).__name__.lower()} | message._asdict()
            print(json.dumps(record) if args.json else describe(message), flush=True)
