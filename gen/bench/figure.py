"""A benchmark's result, and how times are taken."""

import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

# Benchmarks run from the checkout. One that needs this folder and finds none raises FileNotFoundError.
SHARED = Path("../shared")
COMMAND = str(Path(sys.executable).with_name("sedgen"))


@dataclass(frozen=True)
class Figure:
    """`how` is "timed", "predicted", "simulated", "synthesised" or "routed"."""

    name: str
    value: float
    unit: str
    how: str = "timed"
    at_most: float | None = None
    at_least: float | None = None


def seconds(job: Callable[[], object], repeats: int = 3) -> float:
    """The median wall time of a job."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return sorted(times)[repeats // 2]


def sedgen(*arguments: object) -> None:
    """Run the installed command as a user would."""
    subprocess.run([COMMAND, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
