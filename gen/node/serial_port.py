"""Listening to a board."""

import os
from collections.abc import Iterator
from pathlib import Path

import serial

from ...model.errors import SedgenError
from ...model.frontend.protocol import BAUD, Message, Reader

# A node sends a line every second, so this much silence means that there is no node.
PATIENCE_SECONDS = 5
_MOST_NOISE = 1 << 15


def listen(
    port: str | Path, *, patience: float = PATIENCE_SECONDS, reader: Reader | None = None
) -> Iterator[Message]:
    """A node's alarms, events and levels as they come, from a serial port or from a file of its bytes."""
    reader = reader or Reader()
    noise = 0
    for data in _file_bytes(Path(port)) if Path(port).is_file() else _port_bytes(str(port), patience):
        messages = reader.push(data)
        noise = 0 if messages else noise + len(data)
        yield from messages
        if noise > _MOST_NOISE and not reader.info:
            break
    if not reader.info:
        raise SedgenError(f"{port} has none of a node's info lines, which come each second at {BAUD} baud")


def _file_bytes(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(lambda: file.read(4096), b"")


def _port_bytes(port: str, patience: float) -> Iterator[bytes]:
    try:
        line = serial.Serial(port, BAUD, timeout=patience, exclusive=True)
    except serial.SerialException as error:
        reason = os.strerror(error.errno) if error.errno else "it is not a serial port"
        if isinstance(error.__context__, BlockingIOError):
            reason = "another program is reading it"
        raise SedgenError(f"{port} cannot be opened: {reason}") from None
    with line:
        try:
            while data := line.read(max(line.in_waiting, 1)):
                yield data
        except OSError:
            raise SedgenError(f"{port} was disconnected") from None
    raise SedgenError(
        f"{port} has been silent for {patience:g} s; is this the board's port, and is it flashed?"
    )
