"""Amaranth to Verilog."""

import re

from amaranth.back import verilog
from amaranth.lib import wiring


def to_verilog(component: wiring.Component, name: str) -> str:
    """One file that stands alone, with no trace of where it was made."""
    text: str = verilog.convert(component, name, emit_src=False)
    # Amaranth names a lane `payload[1]`. Yosys gives bit 1 of `payload` that name too, and ABC9 then aborts.
    return re.sub(r"(\\\S+)\[(\d+)\](?=\s)", r"\1.lane\2", text)
