"""The FPGAs that sedgen plans for, and what their families are made of."""

import math
from dataclasses import dataclass

from ..model.errors import SedgenError


@dataclass(frozen=True)
class Resources:
    """A count of FPGA resources.

    `lut` counts logic cells on an iCE40, where a lone flip-flop takes one too, and elsewhere LUTs,
    with those used as RAM or shift registers. `bram` counts 4 kbit blocks on an iCE40, else 18 kbit.
    """

    lut: float = 0
    ff: float = 0
    dsp: int = 0
    bram: int = 0

    def __add__(self, other: "Resources") -> "Resources":
        return Resources(
            self.lut + other.lut, self.ff + other.ff, self.dsp + other.dsp, self.bram + other.bram
        )

    def __mul__(self, count: int) -> "Resources":
        return Resources(self.lut * count, self.ff * count, self.dsp * count, self.bram * count)

    def rounded(self) -> dict[str, int]:
        return {"lut": math.ceil(self.lut), "ff": math.ceil(self.ff), "dsp": self.dsp, "bram": self.bram}


@dataclass(frozen=True)
class Family:
    """`ram_shapes` are a block RAM's (depth, width) modes; `dsp_widths` are a DSP's signed inputs."""

    name: str
    lut_inputs: int
    ram_shapes: tuple[tuple[int, int], ...]
    dsp_widths: tuple[int, int]

    @property
    def is_ice40(self) -> bool:
        return self.name == "ice40"

    @property
    def is_xilinx(self) -> bool:
        return self.name.startswith("xc")

    def cost(self, *, cells: float = 0, gates: float = 0, flops: float = 0, chains: float = 0) -> Resources:
        """The cost of `cells` registered LUTs or adder bits, `gates` LUT4s and `flops` lone flip-flops.

        `chains` counts the adders: on an ECP5, each spends two LUTs at either end of its carry chain.
        """
        lut = cells + gates * (1 if self.lut_inputs == 4 else 0.6)
        lut += flops if self.is_ice40 else 0 if self.is_xilinx else 4 * chains
        # About two in five control gates end in a flip-flop.
        return Resources(lut, cells + flops + 0.4 * gates)


_RAM_18K = (512, 36), (1024, 18), (2048, 9), (4096, 4), (8192, 2), (16384, 1)
ICE40 = Family("ice40", 4, ((256, 16), (512, 8), (1024, 4), (2048, 2)), (16, 16))
ECP5 = Family("ecp5", 4, _RAM_18K, (18, 18))
XC7 = Family("xc7", 6, _RAM_18K, (25, 18))
XCUP = Family("xcup", 6, _RAM_18K, (27, 18))


@dataclass(frozen=True)
class Device:
    """`part` is the vendor's name for it, and `clock_mhz` the clock that designs are pipelined for."""

    name: str
    family: Family
    part: str
    capacity: Resources
    clock_mhz: float


DEVICES = {
    device.name: device
    for device in (
        Device("ice40up5k", ICE40, "iCE40UP5K-SG48", Resources(5280, 5280, 8, 30), 48),
        Device("ecp5-25k", ECP5, "LFE5U-25F-6BG381C", Resources(24288, 24288, 28, 56), 100),
        Device("ecp5-85k", ECP5, "LFE5U-85F-6BG381C", Resources(83640, 83640, 156, 208), 100),
        Device("xc7a35t", XC7, "xc7a35tcsg324-1", Resources(20800, 41600, 90, 100), 200),
        Device("xc7z020", XC7, "xc7z020clg484-1", Resources(53200, 106400, 220, 280), 200),
        Device("xcu250", XCUP, "xcu250-figd2104-2L-e", Resources(1728000, 3456000, 12288, 5376), 200),
    )
}
DEFAULT_DEVICE = "ice40up5k"


def device_named(name: str) -> Device:
    if name.lower() not in DEVICES:
        raise SedgenError(f"unknown device '{name}'; choose one of {', '.join(DEVICES)}")
    return DEVICES[name.lower()]
