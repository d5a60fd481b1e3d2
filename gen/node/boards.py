"""The boards: their pins, clocks and flashing commands, and the top level that joins a node to them."""

import re
from dataclasses import dataclass

from amaranth import C, ClockDomain, ClockSignal, Elaboratable, Instance, Module, ResetSignal, Signal
from amaranth.build import Attrs, Pins, PinsN, Platform, Resource
from amaranth.lib import io
from amaranth.lib.cdc import ResetSynchronizer
from amaranth_boards.icebreaker import ICEBreakerPlatform
from amaranth_boards.ulx3s import ULX3S_25F_Platform, ULX3S_85F_Platform
from amaranth_boards.upduino_v3 import UpduinoV3Platform

from ...model.errors import SedgenError
from ...rtl.devices import DEVICES, Device
from ...rtl.frontend.microphone import CLOCK_HZ
from ...rtl.frontend.node import MODULE

TOP = "top"


class _Upduino(UpduinoV3Platform):
    # The chip's own oscillator is only good to 10%, which would shift every pitch and break the UART.
    default_clk = "clk12"


@dataclass(frozen=True)
class Board:
    """`microphone` has the clock, data and word select pins on `connector`, and `labels` their names.

    `uart` and `alarm` are package pins. The pins in `held_high` keep other chips off the lines.
    """

    name: str
    title: str
    platform: type[Platform]
    device: Device
    connector: tuple[str, int]
    microphone: tuple[str, str, str]
    labels: tuple[str, str, str]
    uart: str
    alarm: Pins
    flash: str
    held_high: tuple[str, ...] = ()

    @property
    def pin_file(self) -> str:
        return f"{TOP}.pcf" if self.device.family.is_ice40 else f"{TOP}.lpf"


def _ulx3s(name: str, size: str, platform: type[Platform]) -> Board:
    return Board(
        name, f"ULX3S {size}F", platform, DEVICES[f"ecp5-{size}k"],
        ("gpio", 0), ("0+", "1+", "2+"), ("GP0", "GP1", "GP2"),
        uart="L4", alarm=Pins("B2", dir="o"), flash="openFPGALoader -b ulx3s {folder}/node.bit",
        # The ESP32's GPIO0, which must be high to keep the board from rebooting.
        held_high=("L2",),
    )  # fmt: skip


BOARDS = {
    board.name: board
    for board in (
        Board(
            "icebreaker", "iCEBreaker", ICEBreakerPlatform, DEVICES["ice40up5k"],
            ("pmod", 0), ("1", "2", "3"), ("P1A1", "P1A2", "P1A3"),
            uart="9", alarm=PinsN("11", dir="o"), flash="iceprog {folder}/node.bin",
        ),
        Board(
            "upduino", "UPduino 3", _Upduino, DEVICES["ice40up5k"],
            ("j", 0), ("7", "8", "9"), ("23", "25", "26"),
            # The USB serial line shares a pin with the flash, so the flash must stay deselected.
            uart="14", alarm=PinsN("41", dir="o"), flash="iceprog {folder}/node.bin", held_high=("16",),
        ),
        _ulx3s("ulx3s", "85", ULX3S_85F_Platform),
        _ulx3s("ulx3s-25f", "25", ULX3S_25F_Platform),
    )
}  # fmt: skip


def board_named(name: str) -> Board:
    if name.lower() not in BOARDS:
        raise SedgenError(f"unknown board '{name}'; choose one of {', '.join(BOARDS)}")
    return BOARDS[name.lower()]


def board_files(board: Board) -> dict[str, str]:
    """The Verilog of the top level, and its pin constraints."""
    files = board.platform().prepare(_Top(board), TOP, debug_verilog=True).files
    # Without the source locations, the same detector gives the same files on any machine.
    top = re.sub(r"\(\* src = .*? \*\)\s*", "", files[f"{TOP}.debug.v"])
    return {f"{TOP}.v": top, board.pin_file: files[board.pin_file]}


class _Top(Elaboratable):
    def __init__(self, board: Board) -> None:
        self._board = board

    def elaborate(self, platform: Platform) -> Module:
        m, board = Module(), self._board
        ice40 = board.device.family.is_ice40
        standard = Attrs(IO_STANDARD="SB_LVCMOS") if ice40 else Attrs(IO_TYPE="LVCMOS33")

        def pin(name: str, pins: Pins) -> Signal:
            platform.add_resources([Resource(f"node_{name}", 0, pins, standard)])
            m.submodules[name] = buffer = io.Buffer(pins.dir, platform.request(f"node_{name}", dir="-"))
            return buffer.i if pins.dir == "i" else buffer.o

        if not ice40:
            _add_pll(m, platform)
        clock, data, select = (
            Pins(name, dir=way, conn=board.connector)
            for name, way in zip(board.microphone, "oio", strict=True)
        )
        m.submodules.node = Instance(
            MODULE,
            i_clk=ClockSignal(),
            i_rst=ResetSignal(),
            o_mic_clock=pin("mic_clock", clock),
            i_mic_data=pin("mic_data", data),
            o_mic_select=pin("mic_select", select),
            o_uart=pin("uart", Pins(board.uart, dir="o")),
            o_alarm=pin("alarm", board.alarm),
        )
        m.d.comb += [pin(f"high_{name}", Pins(name, dir="o")).eq(1) for name in board.held_high]
        return m


def _add_pll(m: Module, platform: Platform) -> None:
    """The ECP5's PLL holds its oscillator at 600 MHz, 24 times the board's clock, and divides that down."""
    oscillator_hz, board_hz = 600_000_000, round(platform.default_clk_frequency)
    m.domains.sync = ClockDomain()
    m.submodules.board_clock = source = io.Buffer("i", platform.request(platform.default_clk, dir="-"))
    feedback, locked = Signal(), Signal()
    feedback_divider, divider = oscillator_hz // board_hz, oscillator_hz // CLOCK_HZ
    phase = feedback_divider // 2 - 1  # as ecppll sets it
    unused = "RST STDBY PHASESEL0 PHASESEL1 PLLWAKESYNC ENCLKOP"
    m.submodules.pll = Instance(
        "EHXPLLL",
        a_ICP_CURRENT="12", a_LPF_RESISTOR="8", a_MFG_ENABLE_FILTEROPAMP="1", a_MFG_GMCREF_SEL="2",
        p_CLKI_DIV=1, p_CLKFB_DIV=1, p_FEEDBK_PATH="CLKOP",
        p_CLKOP_ENABLE="ENABLED", p_CLKOP_DIV=feedback_divider, p_CLKOP_CPHASE=phase,
        p_CLKOS_ENABLE="ENABLED", p_CLKOS_DIV=divider, p_CLKOS_CPHASE=phase,
        i_CLKI=source.i, i_CLKFB=feedback, o_CLKOP=feedback, o_CLKOS=ClockSignal(), o_LOCK=locked,
        i_PHASEDIR=C(1), i_PHASESTEP=C(1), i_PHASELOADREG=C(1),
        **{f"i_{name}": C(0) for name in unused.split()},
    )  # fmt: skip
    m.submodules.reset = ResetSynchronizer(~locked)
