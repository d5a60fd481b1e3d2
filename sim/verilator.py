"""Finding Verilator and its C++ compiler, or installing both from conda-forge."""

import asyncio
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from filelock import FileLock

from ..model.errors import SedgenError
from ..model.outputs import cache_folder

OLDEST_VERSION = "5.036"  # what cocotb needs
PINNED_VERSION = "5.052"
COMPILER_LIMITS = ("gxx_impl_linux-64 <17", "gxx_impl_linux-aarch64 <17")


@dataclass(frozen=True)
class Toolchain:
    verilator: Path
    version: str
    root: Path
    compiler: Path

    @property
    def environment(self) -> dict[str, str]:
        return _environment(self.verilator.parent)


@cache
def toolchain() -> Toolchain:
    """The Verilator on PATH if it is new enough and has its compiler, else conda-forge's."""
    on_path = shutil.which("verilator")
    found = (on_path and _examine(Path(on_path))) or _examine(conda_bin() / "verilator")
    if not found:
        raise SedgenError(f"the Verilator in {conda_bin().parent} does not run; delete that folder and retry")
    return found


def conda_bin() -> Path:
    """The programs of conda-forge's Verilator, which is installed on first use."""
    prefix = cache_folder("tools") / f"verilator-{PINNED_VERSION}"
    if re.search(r"\s", str(prefix)):
        raise SedgenError(
            f"Verilator and its compiler cannot run from {prefix}, since the path has a space; "
            "set SEDGEN_CACHE to a folder without one"
        )
    complete = prefix / ".complete"
    with FileLock(f"{prefix}.lock"):
        if not complete.exists():
            print(f"Installing Verilator {PINNED_VERSION} from conda-forge in {prefix}", file=sys.stderr)
            shutil.rmtree(prefix, ignore_errors=True)
            try:
                # A thread of its own, since a notebook's main thread already runs an event loop.
                with ThreadPoolExecutor(1) as thread:
                    thread.submit(asyncio.run, _install(prefix)).result()
            except Exception as error:  # rattler's errors share no narrower base
                raise SedgenError(
                    f"could not install Verilator from conda-forge: {error}\nPut Verilator {OLDEST_VERSION} "
                    "or newer on PATH, or set SEDGEN_CONDA_CHANNEL to a mirror of conda-forge."
                ) from error
            complete.touch()
    return prefix / "bin"


async def _install(prefix: Path) -> None:
    import rattler

    packages = await rattler.solve(
        [os.environ.get("SEDGEN_CONDA_CHANNEL", "conda-forge")],
        [f"verilator=={PINNED_VERSION}"],
        constraints=COMPILER_LIMITS,
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(packages, target_prefix=prefix, show_progress=False)


def _environment(programs: Path) -> dict[str, str]:
    """Verilator's own Perl and compiler come first, and another install's root is not inherited."""
    environment = {name: value for name, value in os.environ.items() if name != "VERILATOR_ROOT"}
    return environment | {"PATH": os.pathsep.join([str(programs), *os.get_exec_path()])}


def _examine(verilator: Path) -> Toolchain | None:
    environment = _environment(verilator.parent)

    def ask(*options: str) -> str:
        command = [str(verilator), *options]
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout

    try:
        version = re.search(r"\d+\.\d+", ask("--version"))
        if not version or float(version[0]) < float(OLDEST_VERSION):
            return None
        root = Path(ask("--getenv", "VERILATOR_ROOT").strip())
        named = re.search(r"^CXX\s*=\s*(\S+)", (root / "include" / "verilated.mk").read_text(), re.MULTILINE)
    except (OSError, subprocess.CalledProcessError):
        return None
    compiler = named and shutil.which(named[1], path=environment["PATH"])
    return Toolchain(verilator, version[0], root, Path(compiler)) if compiler else None
