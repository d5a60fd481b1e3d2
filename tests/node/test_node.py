"""Whole nodes, from the microphone's pins to the UART's."""

import json
import os
import shutil
import threading
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from amaranth.sim import Simulator

from sedgen.gen.cli import main
from sedgen.gen.node.boards import BOARDS, board_files
from sedgen.gen.node.build import build_node, one_lane
from sedgen.gen.node.folder import read_node
from sedgen.gen.node.options import BOARD_NAMES
from sedgen.gen.node.serial_port import listen
from sedgen.gen.node.simulate import check_pins, simulate_node
from sedgen.gen.planner import Request, plan
from sedgen.model.audio.features import FrontEnd
from sedgen.model.audio.files import read_audio
from sedgen.model.detection.detector import Label, Settings
from sedgen.model.detection.listener import Detector, load_detector
from sedgen.model.errors import SedgenError
from sedgen.model.frontend.meter import sound_levels
from sedgen.model.frontend.node import NodeTwin
from sedgen.model.frontend.protocol import Alarm, Level, Reader
from sedgen.model.graph import GraphBuilder
from sedgen.model.ops import Conv, Slide
from sedgen.model.streaming import Stream
from sedgen.model.tensor import Tensor
from sedgen.rtl.frontend.microphone import I2sReceiver, PdmReceiver
from sedgen.sim.bench import SimulationError
from sedgen.sim.block import run_block
from sedgen.sim.node.pins import decode_uart, run_pins
from support import shared

SMALL = FrontEnd(window=512, hop=512, bands=8)


def loudness_detector(front_end=SMALL, classes=1, rows=None, smoothing=0, **settings):
    """Every class is active while the frames are loud."""
    rows = rows or Slide()
    builder = GraphBuilder(
        Tensor((8 * max(rows.extent, rows.stride), 1, front_end.width), -128, 127, (1 / 16,))
    )
    weights = np.ones((rows.size, 1, front_end.width, classes), np.int64)
    builder.add(Conv("sum", weights, np.arange(classes), (1 / 64,), rows))
    labels = tuple(Label(f"class {n}", 0.6, 0.4, smoothing) for n in range(classes))
    return Detector(Settings(labels, front_end, **settings), builder.finish())


def bursts(length, period):
    noise = np.random.default_rng(0).normal(0, 0.2, length)
    return (noise * np.where(np.arange(length) // period % 2, 1, 0.002)).astype(np.float32)


@pytest.fixture(scope="module")
def busiest(tmp_path_factory):
    """An I2S node whose twelve classes all change in every frame."""
    folder = tmp_path_factory.mktemp("busiest")
    node = build_node(
        loudness_detector(classes=12), folder, board="upduino", microphone="i2s", settle=5, bitstream=False
    )
    soundfile.write(folder / "bursts.wav", bursts(16384, 512), 16000)
    return node, simulate_node(folder, folder / "bursts.wav")


def test_nothing_is_dropped_with_the_uart_at_its_busiest(busiest):
    node, result = busiest
    assert node.plan.budget.uart_load > 0.8
    assert len(result.events) == 12 * 16
    assert len(result.delays) == 32
    bound, depth = node.plan.budget.buffers["text"]
    assert bound / 2 < result.pins.peaks["text"] <= bound < depth
    assert result.pins.peaks["samples"] <= node.plan.budget.buffers["samples"][0]


def test_detect_and_level_say_what_the_chip_says(busiest):
    node, result = busiest
    audio = node.folder / "bursts.wav"
    expected = replace(node.spec.detector, integer_front_end=True).detect(read_audio(audio, 16000))
    assert [event[:3] for event in result.events] == [event[:3] for event in expected]
    assert [event.peak for event in result.events] == pytest.approx([e.peak for e in expected], abs=0.01)
    assert [m.decibels for m in result.messages if isinstance(m, Level)] == sound_levels(audio)


def test_listen_joins_a_serial_port_in_mid_stream(busiest):
    pty = pytest.importorskip("pty")
    data = busiest[1].pins.uart
    # Join after the first info line, so that events must wait for the next one.
    start = data.index(b"$E") + 5
    expected = Reader().push(data)[13:]
    board, port = pty.openpty()
    opened = threading.Event()

    class WatchedReader(Reader):
        def push(self, chunk):
            opened.set()
            return super().push(chunk)

    def send():
        # Opening the port discards what came before.
        while not opened.wait(0.02):
            os.write(board, b"0")
        with os.fdopen(board, "wb", closefd=False) as line:
            line.write(data[start:])

    sender = threading.Thread(target=send, daemon=True)
    sender.start()
    messages = listen(os.ttyname(port), patience=60, reader=WatchedReader())
    assert [next(messages) for _ in expected] == expected
    sender.join()
    os.close(board)
    with pytest.raises(SedgenError, match="disconnected"):
        list(messages)
    os.close(port)


def test_listen_prints_a_capture(busiest, tmp_path, capsys):
    (tmp_path / "capture").write_bytes(busiest[1].pins.uart)
    assert main(["listen", str(tmp_path / "capture")]) == 0
    assert "0.06 s  class 11 ends: from 0.03 s, peak 0." in capsys.readouterr().out
    assert main(["listen", "--json", str(tmp_path / "capture")]) == 0
    first = json.loads(capsys.readouterr().out.splitlines()[0])
    assert first == {"type": "alarm", "onset": 0.032, "label": "class 0"}


@pytest.fixture(scope="module")
def pdm_node(tmp_path_factory):
    """MFCCs, a network that looks ahead and strides, smoothing and a delay, with no iCE40 primitive."""
    front_end = FrontEnd(window=128, hop=80, bands=8, mfccs=2)
    detector = loudness_detector(front_end, 2, Slide(3, 2, before=1, after=1), smoothing=1, delay=1)
    return build_node(detector, tmp_path_factory.mktemp("pdm"), board="ulx3s", settle=70, bitstream=False)


def test_sim_saves_a_pdm_nodes_events(pdm_node, tmp_path, capsys):
    soundfile.write(tmp_path / "two bursts.wav", bursts(3200, 800), 16000)
    arguments = [str(tmp_path / "two bursts.wav"), "-o"]
    assert main(["sim", str(pdm_node.folder), *arguments, str(tmp_path / "chip.tsv")]) == 0
    assert "Equal to the twin" in capsys.readouterr().out
    detector = str(pdm_node.folder / "detector")
    assert main(["detect", "--detector", detector, *arguments, str(tmp_path / "host.tsv")]) == 0
    chip, host = (sorted((tmp_path / name).read_text().splitlines()) for name in ("chip.tsv", "host.tsv"))
    assert len(chip) == 5
    assert chip == host


def test_a_pin_stuck_at_either_rail_follows_the_twin(pdm_node):
    node, bits = read_node(pdm_node.folder), np.repeat([1, 0, 1], 120_000)
    twin = NodeTwin(node.spec)
    twin.push(bits)
    pins = run_pins(node.verilog, "pdm", [bits])
    check_pins(node, pins, twin, len(node.spec.info.line()))
    assert b"$B" in pins.uart
    for fault, message in (
        ({"uart": pins.uart[:20]}, "line 1 on the UART"),
        ({"alarm_cycles": []}, "the alarm changed 0 times"),
        ({"alarm_cycles": [cycle + 2_000_000 for cycle in pins.alarm_cycles]}, "the alarm took"),
        ({"peaks": pins.peaks | {"samples": 9999}}, "held 9999"),
        ({"overrun": True}, "dropped a sample"),
    ):
        with pytest.raises(SimulationError, match=message):
            check_pins(node, replace(pins, **fault), twin, len(pins.uart))


def test_sim_fails_when_the_twin_has_another_threshold(pdm_node, tmp_path):
    folder = shutil.copytree(pdm_node.folder, tmp_path / "moved")
    settings = folder / "detector" / "detector.toml"
    settings.write_text(settings.read_text().replace("on = 0.6", "on = 0.999999"))
    with pytest.raises(SimulationError, match="line 2 on the UART"):
        simulate_node(folder, bursts(1600, 800))


@pytest.mark.parametrize("receiver", [PdmReceiver, I2sReceiver])
@pytest.mark.parametrize("ready", [0, 1])
def test_a_value_that_is_not_taken_in_time_is_an_overrun(receiver, ready):
    block = receiver()

    async def bench(context):
        context.set(block.o.ready, ready)
        await context.tick().repeat(1000)
        assert context.get(block.overrun) != ready

    simulator = Simulator(block)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()


def test_the_uart_decoder_checks_stop_bits():
    assert decode_uart(np.array([50, 154, 258, 986]), 2000) == b"\x01"
    with pytest.raises(SimulationError, match="stop bit"):
        decode_uart(np.array([50, 1500]), 2000)


def test_a_network_with_wide_beats_is_narrowed():
    graph = loudness_detector(classes=6).graph
    network = plan(graph, Request("ecp5-25k", reuse=1, endless=True))
    assert min(network.input.lanes, network.output.lanes) > 1
    codes = np.random.default_rng(0).integers(-128, 128, (20, 1, 8))
    expected = Stream(graph).push(codes).ravel() % 2**network.output.bits
    assert (
        run_block(one_lane(network), codes.ravel(), len(expected), stalls="both").beats == expected.tolist()
    )


def wide_detector():
    builder = GraphBuilder(Tensor((8, 1, 8), -128, 127))
    weights = np.random.default_rng(0).integers(-127, 128, (500, 1, 8, 8))
    builder.add(Conv("long", weights, np.zeros(8, np.int64), (1.0,), Slide(500, before=499)))
    return Detector(Settings(tuple(Label(name) for name in "abcdefgh"), SMALL), builder.finish())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: loudness_detector(FrontEnd(hop=160, bands=8)), "too slow.*hop of at least 1[78]"),
        (lambda: loudness_detector(classes=16), "UART is too slow for 16 classes"),
        (lambda: loudness_detector(rows=Slide(1, 40)), "answers every 1.28 s"),
        (lambda: loudness_detector(rows=Slide(70)), "first after 2.24 s"),
        (lambda: loudness_detector(replace(SMALL, sample_rate=22050)), "listens at 16000 Hz"),
        (wide_detector, "too large for the ice40up5k: .* needs [0-9,]+ logic cells"),
    ],
)
def test_a_detector_that_does_not_suit_is_refused(make, message, tmp_path):
    with pytest.raises(SedgenError, match=message):
        build_node(make(), tmp_path / "node", board="icebreaker")
    assert not (tmp_path / "node").exists()


def test_a_damaged_folder_is_named(pdm_node, tmp_path):
    folder = shutil.copytree(pdm_node.folder, tmp_path / "copy")
    for text, message in ("{", "damaged"), ('{"format": 1}', "damaged"), ('{"format": 2}', "has format 2"):
        (folder / "node.json").write_text(text)
        with pytest.raises(SedgenError, match=message):
            read_node(folder)


@pytest.mark.parametrize("name", BOARD_NAMES)
def test_pins_are_those_of_the_board_definition(name):
    assert tuple(BOARDS) == BOARD_NAMES
    board = BOARDS[name]

    def pin(resource, part=None):
        ios = board.platform().lookup(resource).ios
        pins = next(io for io in ios if io.name == part).ios[0] if part else ios[0]
        return pins.names[0], pins.invert

    upduino = name == "upduino"
    assert (board.alarm.names[0], board.alarm.invert) == (pin("rgb_led", "r") if upduino else pin("led"))
    assert board.uart == (pin("spi_flash_1x", "copi") if upduino else pin("uart", "tx"))[0]
    assert board_files(board)[board.pin_file].count("node_mic_") >= 3


@pytest.mark.slow
def test_the_default_node_routes_hears_a_scream_and_ignores_speech(tmp_path):
    scream = read_audio(shared("audio/freesound-extras/audio/female_scream_1.flac"), 16000)
    speech = read_audio(sorted(shared("audio/librispeech/audio").iterdir())[0], 16000)[8000:32000]
    background = read_audio(sorted(shared("audio/ambience/audio").iterdir())[0], 16000)
    sound = np.concatenate([0.05 * speech / speech.std(), np.zeros(4000), 0.08 * scream / scream.std()])
    sound += 0.01 * np.resize(background, len(sound)) / background.std()

    node = build_node(load_detector(), tmp_path, board="icebreaker", settle=100)
    routed = json.loads((tmp_path / "synth.json").read_text())
    assert routed["fmax_mhz"] >= 24
    assert routed["logic_cells"] <= 4800
    assert routed["logic_cells"] == pytest.approx(node.plan.resources.lut, rel=0.1)
    assert (tmp_path / "node.bin").stat().st_size == 104_090

    result = simulate_node(tmp_path, sound.astype(np.float32))
    onsets = [message.onset for message in result.messages if isinstance(message, Alarm)]
    assert onsets
    assert min(onsets) > len(speech) / 16000
    assert max(result.delays) < 0.15
