"""The cocotb test. It sleeps through the run of run.json, and saves the registers that it names."""

import json
from pathlib import Path
from typing import Any

import cocotb


@cocotb.test()
async def node_run(bench: Any) -> None:
    run = json.loads(Path("run.json").read_text())
    bench.length.value = run["cycles"]
    await bench.finished.value_change
    Path("state.json").write_text(json.dumps({name: int(getattr(bench, name).value) for name in run["read"]}))
