import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from toy_core import toy_design

from sedgen.model.errors import SedgenError
from sedgen.sim.bench import SimulationError
from sedgen.sim.core import pack, run_core, unpack
from sedgen.sim.design import Packing, read_design

CODES = np.arange(-128, 128).reshape(-1, 4, 2, 1)


@pytest.mark.parametrize("stalls", [False, True])
def test_a_sound_core_gives_its_outputs_and_cycles(tmp_path, stalls):
    result = run_core(read_design(toy_design(tmp_path)), CODES, stalls=stalls)
    np.testing.assert_array_equal(result.codes, np.maximum(3 * CODES + 1, 0))
    assert (result.latency, result.interval) == (9, 8)


def test_an_endless_core_marks_each_row(tmp_path):
    design = read_design(toy_design(tmp_path, "sent == 7", "sent[0]", endless=True))
    assert run_core(design, CODES, stalls=True).codes.shape == (1, 128, 2, 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            ("* 3 + 1", "* 3 + (s_axis_tdata == 11 ? 2 : 1)"),
            r"layer 'triple' is the first .* \[1, 1, 0\] for input 17 is code 35 in the hardware, and 34",
        ),
        (("9'd0", "9'd1"), r"layer 'relu' is the first that differs: element \[0, 0, 0\] for input 0"),
        (("sum_ready = !", "sum_ready = sent < 5 && !"), "time-out .* stream 'triple' is stalled"),
        (("sent == 7", "sent == 6"), "m_axis_tlast is 1 on output beat 6"),
        (("relu_valid, sent} <= 0", "relu_valid} <= 0"), "under stalls with seed 0, m_axis_tlast"),
        (("wire sum_ready = !relu_valid || relu_ready", "wire sum_ready = 1"), "broke the handshake"),
    ],
)
def test_a_fault_is_named(tmp_path, change, message):
    with pytest.raises(SimulationError, match=message):
        run_core(read_design(toy_design(tmp_path, *change)), CODES, stalls=True)


def test_waves_end_at_the_failure(tmp_path):
    design = read_design(toy_design(tmp_path, "* 3 + 1", "* 3 + (s_axis_tdata == 72 ? 0 : 1)"))
    with pytest.raises(SimulationError):
        run_core(design, CODES, waves=tmp_path / "waves.vcd", wave_cycles=60)
    waves = (tmp_path / "waves.vcd").read_text()
    assert f"b{3 * 72:010b} " in waves
    assert f"b{3 * 10 + 1:010b} " not in waves


def test_verilog_that_does_not_compile_is_reported(tmp_path):
    with pytest.raises(SedgenError, match=r"Verilator failed(.|\n)*syntax error"):
        run_core(read_design(toy_design(tmp_path, "endmodule", "end")), CODES)


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 7), st.integers(1, 5), st.booleans(), st.integers(0, 2**32))
def test_unpack_undoes_pack(octets, lanes, signed, seed):
    low = -(2 ** (8 * octets - 1)) if signed else 0
    values = np.random.default_rng(seed).integers(low, low + 2 ** (8 * octets), 3 * lanes)
    packing = Packing(lanes, 8 * octets, signed)
    np.testing.assert_array_equal(unpack(pack(values, packing), packing), values)


def test_unpack_takes_lane_0_from_the_lowest_bits():
    beat = np.array([[0b10_111_001, 0b1]], np.uint8)
    assert unpack(beat, Packing(3, 3, True)).tolist() == [1, -1, -2]
