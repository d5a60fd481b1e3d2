import json

import pytest
from toy_core import toy_design

from sedgen.gen.cli import main
from sedgen.gen.synthesis.flow import measure
from sedgen.gen.synthesis.synthesise import synthesise
from sedgen.model.errors import SedgenError
from sedgen.rtl.devices import DEVICES
from sedgen.sim.bench import SimulationError


def test_synth_routes_a_core_and_checks_its_netlist(tmp_path, capsys):
    folder = toy_design(tmp_path / "a design's $folder")
    assert main(["synth", str(folder), "--check"]) == 0
    summary = json.loads((folder / "synth.json").read_text())
    assert summary["stage"] == "routed"
    assert summary["fmax_mhz"] > summary["clock_mhz"] == 48
    assert summary["logic_cells"] == summary["sites"]["ICESTORM_LC"][0] >= summary["ff"]
    assert summary["checked_values"] == 32 * 8
    assert "Critical path report" in (folder / "synth" / "nextpnr.log").read_text()
    assert "Critical path: " in capsys.readouterr().out
    # The wrapper keeps every register of the core.
    alone = measure((folder / "core.v").read_text(), "toy", DEVICES["ice40up5k"], "synthesised")
    assert summary["ff"] == alone.ff + summary["wrapper_registers"]


def test_a_netlist_that_differs_from_its_source_is_caught(tmp_path):
    folder = toy_design(
        tmp_path, "* 3 + 1;", "* 3\n// synopsys translate_off\n+ 1\n// synopsys translate_on\n;"
    )
    with pytest.raises(SimulationError, match="in the synthesised netlist, the output differs"):
        synthesise(folder, stop="synthesised", check=True)


def test_a_design_that_does_not_fit_says_what_ran_out(tmp_path):
    dsps = "".join(f"(* keep *) SB_MAC16 dsp{n} (.CLK(clk));\n" for n in range(9))
    with pytest.raises(SedgenError, match="does not fit ice40up5k: it needs 9 ICESTORM_DSP of 8"):
        synthesise(toy_design(tmp_path, "endmodule", f"{dsps}endmodule"))
    summary = json.loads((tmp_path / "synth.json").read_text())
    assert (summary["stage"], summary["dsp"], "fmax_mhz" in summary) == ("packed", 9, False)


def test_a_failure_of_yosys_leaves_its_log_and_no_figures(tmp_path):
    with pytest.raises(SedgenError, match=r"yosys failed: .*syntax error"):
        synthesise(toy_design(tmp_path, "endmodule", "end"))
    assert "syntax error" in (tmp_path / "synth" / "yosys.log").read_text()
    assert json.loads((tmp_path / "synth.json").read_text()).keys() == {"format", "device", "error"}


def test_a_tool_is_stopped_at_the_time_limit(tmp_path):
    with pytest.raises(SedgenError, match=r"yosys did not finish in 0\.01 s"):
        synthesise(toy_design(tmp_path), seconds=0.01)


def test_ecp5_routes(tmp_path):
    result = synthesise(toy_design(tmp_path, device="ecp5-25k"))
    assert result.report.lut == result.report.sites["TRELLIS_COMB"][0] > 0
    assert result.clock_mhz == result.report.fmax_mhz > 50


XILINX = """
module top (input clk, write, input [9:0] address, input [15:0] a, b,
            output late, small_q, output reg [35:0] large_q, output reg [31:0] product);
    reg [15:0] delay;
    reg small_ram [0:63];
    reg [35:0] large_ram [0:1023];
    reg [15:0] total;
    assign late = delay[15], small_q = small_ram[address[5:0]];
    always @(posedge clk) begin
        delay <= {delay, write};
        if (write) small_ram[address[5:0]] <= a[0];
        if (write) large_ram[address] <= {a, b, address[3:0]}; else large_q <= large_ram[address];
        product <= (a ^ b) * b;
    end
endmodule
"""


def test_xilinx_counts_include_lut_memory_and_18k_equivalents():
    report = measure(XILINX, "top", DEVICES["xcu250"])
    assert (report.dsp, report.bram) == (1, 2)
    logic = sum(count for cell, count in report.cells.items() if cell.startswith(("LUT", "INV")))
    memory = {
        cell: n for cell, n in report.cells.items() if cell.startswith(("SRL", "RAM")) and "RAMB" not in cell
    }
    assert memory == {"RAM64X1S": 1, "SRL16E": 1}
    assert report.lut == logic + 2
    assert report.critical_path["levels"] == {"LUT": 1, "DSP": 1}
    assert report.fmax_mhz is None
