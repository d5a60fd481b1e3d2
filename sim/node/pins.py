"""Running a node's Verilog with a microphone on its pins, and reading the UART pin as a receiver would."""

import json
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import jinja2
import numpy as np

from ...model.frontend.microphone import PDM_RATE
from ...model.frontend.node import Microphone
from ...model.frontend.protocol import BAUD
from ...model.tensor import Ints
from ...rtl.frontend.microphone import CLOCK_HZ, SAMPLE_CYCLES
from ...rtl.frontend.node import BUFFER_DEPTHS, MODULE
from ..bench import SimulationError
from ..cells import cell_models
from ..simulator import Waves, compile_bench, run_cocotb

_HERE = Path(__file__).parent


@dataclass(frozen=True)
class PinRun:
    """`alarm_cycles` are those in which the alarm pin changed, and `peaks` the most that each buffer held."""

    cycles: int
    uart: bytes
    alarm_cycles: list[int]
    peaks: dict[str, int]
    overrun: bool


def run_pins(
    verilog: str, microphone: Microphone, chunks: Iterable[Ints], waves: Waves | None = None
) -> PinRun:
    """Play a PDM microphone's bits, or an I2S one's samples, for as long as they last."""
    template = jinja2.Template((_HERE / "bench.sv.j2").read_text(), trim_blocks=True)
    bench = template.render(module=MODULE, microphone=microphone, buffers=BUFFER_DEPTHS)
    library = compile_bench([*cell_models(verilog), verilog, bench], optimise=True, trace=waves is not None)
    form, value_cycles = ("u1", CLOCK_HZ // PDM_RATE) if microphone == "pdm" else (">i2", SAMPLE_CYCLES)
    with tempfile.TemporaryDirectory(prefix="sedgen-node-") as scratch:
        folder, cycles = Path(scratch), 0
        with (folder / "microphone.bin").open("wb") as file:
            for chunk in chunks:
                file.write(chunk.astype(form).tobytes())
                cycles += len(chunk) * value_cycles
        registers = ["overrun", *(f"peak_{name}" for name in BUFFER_DEPTHS)]
        (folder / "run.json").write_text(json.dumps({"cycles": cycles, "read": registers}))
        log = run_cocotb(library, _HERE / "node_run.py", folder, waves)
        if not (folder / "state.json").exists():
            raise SimulationError(f"the simulation ended early:\n{log[-3000:]}")
        state = json.loads((folder / "state.json").read_bytes())
        pins, times = np.array((folder / "edges.txt").read_text().split(), np.int64).reshape(-1, 2).T
    peaks = {name: state[f"peak_{name}"] for name in BUFFER_DEPTHS}
    uart = decode_uart(times[pins == 0], cycles)
    return PinRun(cycles, uart, times[pins == 1].tolist(), peaks, bool(state["overrun"]))


def decode_uart(edges: Ints, end: int) -> bytes:
    """The bytes on a line that idles high and changes in these cycles, sampled at the nominal baud rate."""
    middles = (np.arange(10) + 0.5) * CLOCK_HZ / BAUD
    data, edge = bytearray(), 0
    while edge < len(edges) and edges[edge] + middles[-1] < end:
        passed = np.searchsorted(edges, edges[edge] + middles, side="right")
        bits = 1 - passed % 2
        if bits[0] or not bits[-1]:
            raise SimulationError(f"byte {len(data)} on the UART has a wrong start or stop bit")
        data += np.packbits(bits[1:9], bitorder="little").tobytes()
        edge = int(passed[-1])
    return bytes(data)
