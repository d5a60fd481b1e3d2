"""What an HLS project is made for."""

import math
import re
from dataclasses import dataclass

from ..model.errors import SedgenError

BACKENDS = ("vivado", "vitis", "bambu")
# hls4ml's default, which its users' scripts expect.
TOP = "myproject"


@dataclass(frozen=True)
class Target:
    """`part` is the tool's own name for the FPGA."""

    backend: str
    part: str
    clock_mhz: float

    def __post_init__(self) -> None:
        if self.backend not in BACKENDS:
            raise SedgenError(f"unknown back end '{self.backend}'; choose one of {', '.join(BACKENDS)}")
        # The part is written into Tcl and into Bambu's shell scripts.
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]*", self.part):
            raise SedgenError(f"'{self.part}' is not a part name, such as xc7z020clg484-1")
        if not (math.isfinite(self.clock_mhz) and 0.1 <= self.clock_mhz <= 2000):
            raise SedgenError(f"the clock must be from 0.1 to 2000 MHz, not {self.clock_mhz:g}")

    @property
    def period_ns(self) -> float:
        return round(1000 / self.clock_mhz, 3)
