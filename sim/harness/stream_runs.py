"""The cocotb test. It starts each run of runs.json, sleeps through it, and saves the monitors' state.

It is imported inside the simulator, where every import adds to each simulation's time.
"""

import json
from functools import reduce
from pathlib import Path
from typing import Any

import cocotb


@cocotb.test()
async def stream_runs(bench: Any) -> None:
    def register(path: str) -> Any:
        return reduce(getattr, path.split("."), bench)

    states = []
    for number, run in enumerate(json.loads(Path("runs.json").read_text()), start=1):
        for path, value in run["write"].items():
            register(path).value = value
        bench.control.request.value = number
        await bench.control.finished.value_change
        states.append({path: int(register(path).value) for path in run["read"]})
    Path("states.json").write_text(json.dumps(states))
