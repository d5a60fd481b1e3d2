"""Decisions and levels as the lines of `model.frontend.protocol`, and the UART that sends them."""

import math

import numpy as np
from amaranth import Cat, Module, Mux, Shape, Signal, Value, unsigned
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ...model.frontend import protocol
from ...model.frontend.filters import SAMPLE_RATE
from ..devices import Family
from .decision import decisions
from .microphone import CLOCK_HZ
from .parts import SinglePortRam, count, rom, shape_for

BYTES = stream.Signature(unsigned(8))
BIT_CYCLES = round(CLOCK_HZ / protocol.BAUD)
BYTE_CYCLES = 10 * BIT_CYCLES + 1
CYCLES_TO_WRITE_A_BYTE = 4

# A template holds ASCII, or `_DIGIT` plus the place of a hex digit among the fields or in a stored onset.
_DIGIT, _STORED = 0x80, 0x40


class Reporter(wiring.Component):
    """Writes an info line, then a line for each event that begins or ends, and two for each second.

    The order depends on no timing. The network gives its first frame once it has `first_samples`, and
    a second's lines follow those of the first frame that needed all of that second's samples.
    """

    def __init__(
        self, family: Family, info: protocol.Info, first_samples: int, score: Shape, level: Shape
    ) -> None:
        self._family, self._info, self._first_samples = family, info, first_samples
        inputs = {"i": In(decisions(len(info.classes), score)), "level": In(stream.Signature(level))}
        super().__init__({**inputs, "overrun": In(1), "o": Out(BYTES)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        i, o, info = self.i, self.o, self._info
        frame, second = Signal(4 * info.frame_digits), Signal(4 * protocol.SECOND_DIGITS)
        checksum, summing = Signal(8), Signal()
        digits: list[Value] = []

        def field(value: Value, length: int) -> bytes:
            padded = Signal(4 * length)
            m.d.comb += padded.eq(value)
            digits.extend(padded.word_select(place, 4) for place in range(length))
            return bytes(_DIGIT | place for place in reversed(range(len(digits) - length, len(digits))))

        now = field(frame, info.frame_digits)
        onset = bytes(code | _STORED for code in now)
        index = field(i.payload.index, protocol.CLASS_DIGITS)
        peak = field(i.payload.peak, protocol.digits_for(len(i.payload.peak)))
        level = field(second, protocol.SECOND_DIGITS), field(self.level.payload, protocol.LEVEL_DIGITS)
        tail = b"*" + field(checksum, 2) + b"\r\n"
        begin_line = b",".join([b"$B", index, now]) + tail
        end_line = b",".join([b"$E", index, onset, now, peak]) + tail
        level_line = b",".join([b"$L", *level, field(self.overrun, 1)]) + tail
        # A zero ends a template, so a level line runs on into the info line.
        templates = b"\0".join([level_line + info.line(), begin_line, end_line, b""])

        pointer = Signal(range(len(templates)), init=len(level_line))
        code = rom(m, "templates", np.frombuffer(templates, np.uint8).astype(np.int64), pointer)
        place = code[: (len(digits) - 1).bit_length()]
        m.submodules.onsets = onsets = SinglePortRam(self._family, 16 << len(i.payload.index), 4)
        digit, shown = Signal(4), Mux(code & _STORED, onsets.q, onsets.d)
        m.d.comb += [
            onsets.address.eq(Cat(code[:4], i.payload.index)),
            onsets.d.eq(Cat(digits).word_select(place, 4)),
        ]
        m.d.comb += o.payload.eq(
            Mux(code & _DIGIT, Mux(digit > 9, digit + ord("A") - 10, digit | ord("0")), code)
        )

        # How far the samples that this frame needed reach past the end of the next second to report.
        unit = math.gcd(SAMPLE_RATE, info.frame_samples, self._first_samples)
        rate, step, first = SAMPLE_RATE // unit, info.frame_samples // unit, self._first_samples // unit
        ahead = Signal(shape_for(-rate, max(first, step)), init=first - rate)
        replying, timing = Signal(), Signal()  # the line in hand is for a decision, or for a second

        with m.FSM(init="fetch"):
            with m.State("idle"):
                m.d.sync += replying.eq(1)
                m.d.sync += pointer.eq(
                    Mux(i.payload.ends, templates.index(end_line), templates.index(begin_line))
                )
                with m.If(i.valid & (i.payload.begins | i.payload.ends)):
                    m.next = "fetch"
                with m.Elif(i.valid):
                    m.next = "release"
            with m.State("fetch"):
                m.next = "select"
            with m.State("select"):
                m.next = "convert"
            with m.State("convert"):
                m.d.sync += digit.eq(shown)
                # The frame number in a begin line is kept for the end line.
                m.d.comb += onsets.write.eq(
                    replying & i.payload.begins & code[7] & (place < info.frame_digits)
                )
                with m.If(code != 0):
                    m.next = "emit"
                with m.Else():
                    m.next = "release"
            with m.State("emit"):
                m.d.comb += o.valid.eq(1)
                with m.If(o.ready):
                    m.d.sync += pointer.eq(pointer + 1)
                    with m.If(code == ord("$")):
                        m.d.sync += [checksum.eq(0), summing.eq(1)]
                    with m.Elif(code == ord("*")):
                        m.d.sync += summing.eq(0)
                    with m.Elif(summing):
                        m.d.sync += checksum.eq(checksum ^ o.payload)
                    m.next = "fetch"
            with m.State("release"):
                m.d.comb += i.ready.eq(replying)
                m.next = "idle"
                with m.If(replying & (i.payload.index == len(info.classes) - 1)):
                    m.d.sync += frame.eq(frame + 1)
                    m.next = "second"
                with m.Elif(timing):
                    m.d.comb += self.level.ready.eq(1)
                    m.d.sync += [second.eq(second + 1), ahead.eq(ahead - rate)]
                    m.next = "second"
            with m.State("second"):
                m.d.sync += [pointer.eq(0), replying.eq(0), timing.eq(~ahead[-1])]
                with m.If(ahead[-1]):
                    m.d.sync += ahead.eq(ahead + step)
                    m.next = "idle"
                with m.Elif(self.level.valid):
                    m.next = "fetch"
        return m


class Transmitter(wiring.Component):
    """Eight data bits, no parity and one stop bit."""

    def __init__(self) -> None:
        super().__init__({"i": In(BYTES), "pin": Out(1, init=1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        # The lone bit at the top is the stop bit, and then marks how much is left.
        bits, phase = Signal(10), Signal(range(BIT_CYCLES))
        m.d.comb += self.i.ready.eq(bits == 0)
        m.d.sync += self.pin.eq(bits[0] | self.i.ready)
        with m.If(~self.i.ready):
            with m.If(count(m, phase, BIT_CYCLES)):
                m.d.sync += bits.eq(bits >> 1)
        with m.Elif(self.i.valid):
            m.d.sync += bits.eq(Cat(0, self.i.payload, 1))
        return m
