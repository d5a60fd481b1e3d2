"""Compiling Verilog for simulation, and running it under cocotb.

Verilator's runtime and the main loop are compiled once, into a program that loads each design as
a library. A design then costs one translation unit behind a precompiled header.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import find_libpython
from cocotb_tools import config as cocotb_config
from filelock import FileLock

from ..model.cache import digest, trim_cache
from ..model.errors import SedgenError
from ..model.outputs import cache_folder
from .verilator import toolchain

HARNESS = Path(__file__).parent / "harness"
_VERILATOR_FLAGS = (
    *("--cc", "--vpi", "--top-module", "bench", "--prefix", "Vbench", "--Mdir", "."),
    *("--no-timing", "--timescale", "1ns/1ns", "--x-assign", "0", "--x-initial", "0", "-O3"),
    # The compiler's time grows faster than a function's length.
    *("--output-split", "0", "--output-split-cfuncs", "2000"),
    *("-Wno-fatal", "-Wno-lint", "-Wno-style", "--quiet"),
)


@dataclass(frozen=True)
class Waves:
    """A VCD file of some clock cycles, counted from the simulator's start."""

    path: Path
    cycles: range = range(2**63)


def compile_bench(sources: Sequence[str], *, optimise: bool, trace: bool = False) -> Path:
    """The library of module `bench(input clk, output busy)`, from the cache if it is there.

    Optimising about doubles the time to compile, and makes a run several times faster.
    """
    program = _simulator_program()
    recipe = [program.parent.name, *_VERILATOR_FLAGS, str(trace), (HARNESS / "model.cpp").read_text()]
    stem = cache_folder("simulations") / digest([*recipe, *sources])
    levels = ["-O1"] if optimise else ["-O1", "-O0"]
    for level in levels:
        with suppress(FileNotFoundError):
            os.utime(f"{stem}{level}.so")
            return Path(f"{stem}{level}.so")
    library = Path(f"{stem}{levels[-1]}.so")
    trim_cache(library.parent, "*.so")
    with tempfile.TemporaryDirectory(dir=library.parent) as scratch:
        _compile_library(sources, levels[-1], trace, Path(scratch)).replace(library)
    return library


def run_cocotb(library: Path, test_file: Path, folder: Path, waves: Waves | None = None) -> str:
    """Run the cocotb tests of a file in `folder`, and return what they printed."""
    command = [str(_simulator_program()), str(library)]
    if waves:
        command += [str(waves.path.absolute()), str(waves.cycles.start), str(waves.cycles.stop)]
    # The user's own cocotb settings, such as a test filter, are meant for other benches.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("COCOTB_")} | {
        "GPI_USERS": f"{_libpython()};{cocotb_config.pygpi_entry_point()}",
        "PYGPI_PYTHON_BIN": sys.executable,
        "PYTHONPATH": os.pathsep.join([str(test_file.parent), *sys.path]),
        "COCOTB_TEST_MODULES": test_file.stem,
        "COCOTB_TOPLEVEL": "bench",
        "COCOTB_TRUST_INERTIAL_WRITES": "1",
        "COCOTB_REWRITE_ASSERTION_FILES": "",
        "TOPLEVEL_LANG": "verilog",
    }
    return _call("the simulation", command, folder, environment)


@cache
def _libpython() -> str:
    path = os.environ.get("LIBPYTHON_LOC") or find_libpython.find_libpython()
    if path is None:
        raise SedgenError(
            "cocotb needs Python's shared library, and this Python has none; install it (on Debian and "
            "Ubuntu it comes with python3-dev), or use a Python built with --enable-shared"
        )
    return str(path)


@cache
def _simulator_program() -> Path:
    tools = toolchain()
    sources = [(HARNESS / name).read_text() for name in ("main.cpp", "model.h")]
    compiler = _call("the C++ compiler", [str(tools.compiler), "--version"], HARNESS, tools.environment)
    libraries = cocotb_config.libs_dir
    name = digest([repr(tools), compiler, str(libraries), *_compiler_flags("-O1"), *sources])
    program = cache_folder("simulators") / name / "simulator"

    def build(target: Path) -> None:
        print("Compiling Verilator's runtime, once", file=sys.stderr)
        shutil.copy(HARNESS / "model.h", target.parent)
        link = ["-rdynamic", "-Xlinker", "-rpath", "-Xlinker", str(libraries), f"-L{libraries}"]
        # A RUNPATH keeps the compiler's own libraries from replacing those that Python loads.
        link += [] if sys.platform == "darwin" else ["-Wl,--enable-new-dtags", "-ldl", "-latomic"]
        sources = [str(HARNESS / "main.cpp"), "-o", str(target), "-lcocotbvpi_verilator"]
        _compile([*_compiler_flags("-O1"), *sources, *link], target.parent)

    return _made_once(program, build)


def _precompiled_header(level: str) -> Path:
    header = _simulator_program().parent / level.lstrip("-") / "model.h"

    def build(target: Path) -> None:
        shutil.copy(HARNESS / "model.h", header)
        _compile([*_compiler_flags(level), "-x", "c++-header", str(header), "-o", str(target)], header.parent)

    _made_once(header.with_suffix(".h.gch"), build)
    return header


def _made_once(path: Path, build: Callable[[Path], None]) -> Path:
    path.parent.mkdir(exist_ok=True)
    with FileLock(f"{path}.lock"):
        if not path.exists():
            partial = path.with_name("partial")
            build(partial)
            partial.replace(path)
    return path


def _compile_library(sources: Sequence[str], level: str, trace: bool, folder: Path) -> Path:
    tools = toolchain()
    names = [f"source{index}.sv" for index in range(len(sources))]
    for name, source in zip(names, sources, strict=True):
        (folder / name).write_text(source)
    command = [str(tools.verilator), *_VERILATOR_FLAGS, *(["--trace"] if trace else []), *names]
    _call("Verilator", command, folder, tools.environment)

    # What runs once, such as filling memories, is most of the text and gains nothing from -O1.
    parts = sorted(folder.glob("Vbench*.cpp"))
    cold = [part for part in parts if "__Slow" in part.name and level != "-O0"]
    hot = [part for part in parts if part not in cold]
    shutil.copy(HARNESS / "model.cpp", folder)
    objects = []
    for unit_level, unit in ((level, [*hot, folder / "model.cpp"]), ("-O0", cold)):
        if unit:
            name = f"unit{unit_level}"
            (folder / f"{name}.cpp").write_text("".join(f'#include "{part.name}"\n' for part in unit))
            flags = [*_compiler_flags(unit_level), "-include", str(_precompiled_header(unit_level))]
            _compile([*flags, f"-DTRACED={int(trace)}", "-c", f"{name}.cpp"], folder)
            objects.append(f"{name}.o")
    # The simulator program supplies Verilator's runtime and the C++ library.
    link = ["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else ["-nodefaultlibs", "-lgcc"]
    _compile(["-shared", "-s", *objects, *link, "-o", "bench.so"], folder)
    return folder / "bench.so"


def _compiler_flags(level: str) -> list[str]:
    include = toolchain().root / "include"
    return [
        *(level, "-std=gnu++17", "-w", "-pipe", "-pthread", "-fPIC", "-fno-semantic-interposition"),
        *("-fno-stack-protector", "-DVL_TIME_CONTEXT", f"-I{include}", f"-I{include / 'vltstd'}"),
    ]


def _compile(arguments: Sequence[str], folder: Path) -> None:
    _call("the C++ compiler", [str(toolchain().compiler), *arguments], folder, toolchain().environment)


def _call(what: str, command: Sequence[str], folder: Path, environment: Mapping[str, str]) -> str:
    done = subprocess.run(
        command,
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    if done.returncode:
        lines = done.stdout.splitlines()
        errors = [line for line in lines if "error" in line.lower()]
        raise SedgenError(
            "\n".join([f"{what} failed with status {done.returncode}:", *(errors[:10] or lines[-10:])])
        )
    return done.stdout
