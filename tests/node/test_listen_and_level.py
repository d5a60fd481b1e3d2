"""The UART's lines as a reader meets them, and levels from files."""

import os

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from sedgen.gen.cli import main
from sedgen.gen.node.describe import describe
from sedgen.gen.node.serial_port import listen
from sedgen.model.detection.events import Event
from sedgen.model.errors import SedgenError
from sedgen.model.frontend import protocol
from sedgen.model.frontend.protocol import Alarm, ClassInfo, Info, Level, Reader, level_line

INFO = Info(640, 6, (ClassInfo("scream", 1 / 256, 0), ClassInfo("a,b*$ é\\", 0.5, -3)))
LINES = [
    INFO.line(),
    INFO.begin_line(1, 31),
    INFO.end_line(1, 31, 56, -3, 5),
    level_line(7, 655),
    INFO.line(),
]
MESSAGES = [Alarm(1.0, "a,b*$ é\\"), Event(1.0, 2.0, "a,b*$ é\\", 0.5), Level(7, 65.5, False)]


def test_lines_are_as_documented():
    assert LINES[2] == b"$E,01,0000001F,00000038,FFFFD*7C\r\n"
    assert LINES[3] == b"$L,0000007,28F,0*2B\r\n"


@given(st.integers(0, len(b"".join(LINES[:4]))), st.integers(1, 50))
def test_a_reader_may_join_at_any_byte(start, step):
    data, reader = b"".join(LINES), Reader()
    heard = [message for at in range(start, len(data), step) for message in reader.push(data[at : at + step])]
    offsets = np.cumsum([len(line) for line in LINES[:3]])
    assert heard == [message for message, offset in zip(MESSAGES, offsets, strict=True) if offset >= start]
    assert reader.damaged == 0


def test_no_flipped_bit_gives_a_wrong_message():
    for place in range(len(LINES[2]) - 2):
        for bit in range(8):
            line, reader = bytearray(LINES[2]), Reader()
            line[place] ^= 1 << bit
            assert reader.push(LINES[0] + line + LINES[3]) == MESSAGES[2:]
            assert reader.damaged


def test_another_format_is_named():
    with pytest.raises(SedgenError, match="format 2"):
        Reader().push(protocol._line("I", "2"))


@pytest.mark.parametrize("frame_samples", [8, 117, 118, 640])
def test_time_stamps_last_a_year(frame_samples):
    info, year = Info(frame_samples, 0, INFO.classes), 366 * 24 * 3600
    data = info.line() + info.begin_line(0, year * 16000 // frame_samples) + level_line(year, 0)
    alarm, level = Reader().push(data)
    assert year - 0.1 < alarm.onset <= year == level.start


def test_a_dead_microphone_and_lost_samples_are_said():
    (level,) = Reader().push(level_line(0, 0, overrun=True))
    assert describe(level).endswith("0.0 dB(A); no signal from the microphone; samples were lost")


def test_ports_with_no_node(tmp_path):
    pty = pytest.importorskip("pty")
    (tmp_path / "text").write_text("hello\n")
    board, port = pty.openpty()
    for name, message in (
        (tmp_path / "ttyUSB9", "cannot be opened: No such file"),
        (tmp_path / "text", "none of a node's info lines"),
        (os.ttyname(port), "silent for 0.1 s"),
    ):
        with pytest.raises(SedgenError, match=message):
            list(listen(name, patience=0.1))
    os.close(board)
    os.close(port)


@pytest.mark.parametrize(("rate", "channels"), [(16000, 1), (44100, 2)])
def test_level_reads_a_calibrator(rate, channels, tmp_path, capsys):
    tone = 10 ** (-38 / 20) * np.sin(2 * np.pi * 1000 * np.arange(round(2.5 * rate)) / rate)
    soundfile.write(tmp_path / "tone.flac", np.tile(tone[:, None], channels), rate)
    assert main(["level", str(tmp_path / "tone.flac"), "--sensitivity", "-38"]) == 0
    out, err = capsys.readouterr()
    rows = [line.split("\t")[1:] for line in out.splitlines()]
    assert rows == [["onset", "offset", "laeq_db"], ["0", "1", "94.0"], ["1", "2", "94.0"]]
    assert "94.0 dB(A) over 2 s" in err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "shorter than the one second"),
        (["--sensitivity", "26"], "such as -26"),
        (["--sensitivity", "nan"], "outside"),
    ],
)
def test_level_names_what_is_wrong(options, message, tmp_path, capsys):
    soundfile.write(tmp_path / "short.wav", np.zeros(8000), 16000)
    assert main(["level", str(tmp_path / "short.wav"), *options]) == 1
    assert message in capsys.readouterr().err
