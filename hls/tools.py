"""Running a compiler or an HLS tool: with a log, a time limit, and no process left behind."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ..model.errors import SedgenError

Progress = Callable[[str], None]

_TAIL_BYTES = 1 << 16


class ToolError(SedgenError):
    """A run that failed. Whoever keeps the log adds its path."""


def run_logged(
    command: Sequence[str],
    folder: Path,
    log: Path,
    seconds: float,
    progress: Progress,
    environment: Mapping[str, str] | None = None,
) -> None:
    """Run `command` in `folder`, appending its output to `log` and showing its latest line."""
    name = Path(command[0]).name
    deadline = time.monotonic() + seconds
    with log.open("ab") as output:
        try:
            process = subprocess.Popen(
                command,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError as error:
            raise ToolError(f"{name} could not be started: {error.strerror}") from None
    try:
        while process.poll() is None:
            if time.monotonic() > deadline:
                raise ToolError(f"{name} was stopped at the time limit of {seconds:g} s (see --time-limit)")
            progress(": ".join([name, *_last_lines(log)[-1:]])[:70])
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.25)
    finally:
        # The tools are wrappers that start others.
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    if code := process.returncode:
        ending = f"failed with status {code}" if code > 0 else f"was killed by signal {-code}"
        errors = [line for line in _last_lines(log) if "error" in line.lower()]
        raise ToolError(f"{name} {ending}" + (f" ({errors[0][:200]})" if errors else ""))


def _last_lines(log: Path) -> list[str]:
    with log.open("rb") as file:
        file.seek(max(log.stat().st_size - _TAIL_BYTES, 0))
        return [line.strip() for line in file.read().decode(errors="replace").splitlines() if line.strip()]
