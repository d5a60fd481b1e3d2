"""The lines of text that a node sends, and how to read them from any point in the stream.

A line is `$`, comma-separated fields, `*`, the XOR of the bytes between them in hex, and CR LF.
"""

import math
import re
from collections import deque
from dataclasses import dataclass
from functools import reduce
from operator import xor
from typing import NamedTuple
from urllib.parse import quote, unquote

from ..detection.events import Event
from ..errors import SedgenError
from .filters import SAMPLE_RATE

FORMAT = 1
BAUD = 115_200
CLASS_DIGITS, SECOND_DIGITS, LEVEL_DIGITS = 2, 7, 3
MOST_CLASSES = 16**CLASS_DIGITS
_YEAR_SECONDS = 366 * 24 * 3600
_LONGEST_LINE = 1 << 14
_LINE = re.compile(rb"\$([^$*]*)\*([0-9A-F]{2})\r?$")


class ClassInfo(NamedTuple):
    """A score's logit is `(score - zero_point) * scale`."""

    name: str
    scale: float
    zero_point: int


@dataclass(frozen=True)
class Info:
    """What a reader needs to turn frames into seconds and scores into probabilities."""

    frame_samples: int
    delay: int
    classes: tuple[ClassInfo, ...]

    @property
    def frame_digits(self) -> int:
        """Enough for a frame number to last a year, and at least eight."""
        return max(8, digits_for((_YEAR_SECONDS * SAMPLE_RATE // self.frame_samples).bit_length()))

    def seconds(self, frame: int) -> float:
        return max(frame - self.delay, 0) * self.frame_samples / SAMPLE_RATE

    def probability(self, index: int, score: int) -> float:
        _, scale, zero_point = self.classes[index]
        return (1 + math.tanh((score - zero_point) * scale / 2)) / 2

    def line(self) -> bytes:
        classes = (f"{quote(name, safe='')},{scale:.7g},{zero}" for name, scale, zero in self.classes)
        return _line("I", str(FORMAT), str(self.frame_samples), str(self.delay), *classes)

    def begin_line(self, index: int, frame: int) -> bytes:
        return _line("B", _hex(index, CLASS_DIGITS), _hex(frame, self.frame_digits))

    def end_line(self, index: int, first: int, end: int, peak: int, peak_digits: int) -> bytes:
        frames = (_hex(frame, self.frame_digits) for frame in (first, end))
        return _line("E", _hex(index, CLASS_DIGITS), *frames, _hex(peak, peak_digits))


def level_line(second: int, tenths: int, overrun: bool = False) -> bytes:
    return _line("L", _hex(second, SECOND_DIGITS), _hex(tenths, LEVEL_DIGITS), _hex(overrun, 1))


def digits_for(bits: int) -> int:
    return -(-bits // 4)


def _hex(value: int, digits: int) -> str:
    return f"{value % 16**digits:0{digits}X}"


def _line(*fields: str) -> bytes:
    body = ",".join(fields).encode()
    return b"$%s*%02X\r\n" % (body, reduce(xor, body))


class Alarm(NamedTuple):
    """An event has begun. The whole `Event` follows when it ends."""

    onset: float
    label: str


class Level(NamedTuple):
    """The A-weighted level of the second from `start`. `overrun` says that a sample has been lost."""

    start: int
    decibels: float
    overrun: bool


Message = Alarm | Event | Level


class Reader:
    """Decodes bytes in chunks of any size. Events wait for the first info line, which comes each second.

    `damaged` counts the lines that could not be read, but for the first, which may have been cut.
    """

    def __init__(self) -> None:
        self.info: Info | None = None
        self.damaged = 0
        self._rest = b""
        self._joined = False
        self._waiting: deque[list[str]] = deque(maxlen=1024)

    def push(self, data: bytes) -> list[Message]:
        *lines, rest = (self._rest + data).split(b"\n")
        self._rest = rest[-_LONGEST_LINE:]
        messages: list[Message] = []
        for line in lines:
            found = _LINE.search(line)
            if found and reduce(xor, found[1], 0) == int(found[2], 16):
                self._waiting.append(found[1].decode("ascii", "replace").split(","))
                messages += self._decode_waiting()
            else:
                self.damaged += self._joined and bool(line.strip())
            self._joined = True
        return messages

    def _decode_waiting(self) -> list[Message]:
        messages = []
        if self._waiting[-1][0] == "I":
            self._waiting.rotate()
        while self._waiting and (self.info or self._waiting[0][0] not in ("B", "E")):
            try:
                if message := self._decode(self._waiting.popleft()):
                    messages.append(message)
            except (ValueError, IndexError, OverflowError):
                self.damaged += 1
        return messages

    def _decode(self, fields: list[str]) -> Message | None:
        match fields, self.info:
            case ["I", version, *_], _ if int(version) != FORMAT:
                raise SedgenError(f"the node speaks format {version}, and this sedgen reads format {FORMAT}")
            case ["I", _, frame_samples, delay, *rest], _:
                triples = zip(rest[::3], rest[1::3], rest[2::3], strict=True)
                classes = tuple(
                    ClassInfo(_name(name), float(scale), int(zero)) for name, scale, zero in triples
                )
                self.info = Info(int(frame_samples), int(delay), classes)
                return None
            case ["L", second, tenths, flags], _:
                return Level(int(second, 16), int(tenths, 16) / 10, bool(int(flags, 16) & 1))
            case ["B", index, frame], Info() as info:
                return Alarm(info.seconds(int(frame, 16)), info.classes[int(index, 16)].name)
            case ["E", index, first, end, peak], Info() as info:
                sign = 8 << 4 * (len(peak) - 1)
                probability = info.probability(int(index, 16), (int(peak, 16) ^ sign) - sign)
                onset, offset = info.seconds(int(first, 16)), info.seconds(int(end, 16))
                return Event(onset, offset, info.classes[int(index, 16)].name, probability)
        raise ValueError("unknown line")


def _name(field: str) -> str:
    if not (name := unquote(field)).isprintable():
        raise ValueError("a label holds a control character")
    return name
