"""A project's test vectors, its C simulation, and the check of what a simulation gave."""

from pathlib import Path

import numpy as np

from ..model.errors import SedgenError
from ..model.tensor import Ints
from .target import TOP
from .tools import Progress, ToolError, run_logged

INPUTS = "tb_data/tb_input_features.dat"
EXPECTED = "tb_data/tb_output_predictions.dat"
C_RESULTS = "tb_data/csim_results.log"
RTL_RESULTS = "tb_data/rtl_cosim_results.log"


def write_vectors(folder: Path, inputs: Ints, expected: Ints) -> None:
    """Write a batch of input codes and the golden model's output codes, one input to a line."""
    (folder / "tb_data").mkdir(exist_ok=True)
    for name, codes in ((INPUTS, inputs), (EXPECTED, expected)):
        np.savetxt(folder / name, codes.reshape(len(codes), -1), fmt="%d")


def simulate_c(
    folder: Path,
    expected: Ints,
    compiler: Path,
    log: Path,
    seconds: float,
    progress: Progress,
    optimisation: str = "-O1",
) -> Ints:
    """Compile and run the test bench in a scratch copy of a project, and return its checked outputs."""
    command = [str(compiler), optimisation, "-std=c++14", "-w", "-Ifirmware/ap_types"]
    command += ['-DWEIGHTS_DIR="firmware/weights"', "-o", "csim"]
    # One translation unit, so that Xilinx's headers are parsed once.
    run_logged(
        [*command, "-include", f"firmware/{TOP}.cpp", f"{TOP}_test.cpp"], folder, log, seconds, progress
    )
    try:
        run_logged([str(folder / "csim")], folder, log, seconds, progress)
    except ToolError:
        require_no_mismatch(folder / C_RESULTS, expected, "the C simulation")
        raise
    return checked_results(folder / C_RESULTS, expected, "the C simulation")


def checked_results(path: Path, expected: Ints, what: str) -> Ints:
    """The codes that the test bench wrote, if they are all there and equal to `expected`."""
    codes = require_no_mismatch(path, expected, what)
    if codes.size != expected.size:
        raise ToolError(f"{what} gave {codes.size:,} output values, not {expected.size:,}")
    return codes.reshape(expected.shape)


def require_no_mismatch(path: Path, expected: Ints, what: str) -> Ints:
    """The codes that the test bench wrote, which may stop short but must not differ."""
    try:
        codes = np.array(path.read_bytes().split() if path.exists() else [], dtype=np.int64)
    except (ValueError, OverflowError):
        raise ToolError(f"{what} wrote something other than integers to {path.name}") from None
    wrong = np.flatnonzero(codes[: expected.size] != expected.ravel()[: codes.size])
    if len(wrong):
        batch, *element = map(int, np.unravel_index(wrong[0], expected.shape))
        raise ToolError(
            f"{what} differs from the golden model in {len(wrong):,} of {expected.size:,} values, first at "
            f"element {tuple(element)} of input {batch}: "
            f"code {codes[wrong[0]]}, not {expected.flat[wrong[0]]}"
        )
    return codes


def require_passing_bench(folder: Path, reports: list[Path]) -> None:
    """Raise if a co-simulation among `reports` missed the project's vectors: Bambu exits with 0 even then."""
    for path in reports:
        if path.match(RTL_RESULTS) and (folder / EXPECTED).is_file():
            try:
                checked_results(path, np.loadtxt(folder / EXPECTED, np.int64, ndmin=2), "the co-simulation")
            except (ToolError, ValueError) as error:
                raise SedgenError(f"{error}; see {path}") from None
