"""A design folder with hand-written Verilog, whose faults the tests choose: y = max(3x + 1, 0)."""

import json

from sedgen.model.graph import GraphBuilder
from sedgen.model.ops import Conv, Requantize
from sedgen.model.storage import write_graph
from sedgen.model.tensor import Tensor

VERILOG = """
module toy (
    input clk, rst,
    input [7:0] s_axis_tdata, input s_axis_tvalid, s_axis_tlast, output s_axis_tready,
    output [15:0] m_axis_tdata, output m_axis_tvalid, m_axis_tlast, input m_axis_tready);
    reg sum_valid = 0, relu_valid = 0;
    reg [9:0] sum_data = 0;
    reg [8:0] relu_data = 0;
    reg [2:0] sent = 0;
    wire relu_ready = m_axis_tready;
    wire sum_ready = !relu_valid || relu_ready;
    assign s_axis_tready = !sum_valid || sum_ready;
    assign m_axis_tdata = relu_data, m_axis_tvalid = relu_valid, m_axis_tlast = sent == 7;
    always @(posedge clk) begin
        if (s_axis_tready) sum_valid <= s_axis_tvalid;
        if (s_axis_tready) sum_data <= $signed(s_axis_tdata) * 3 + 1;
        if (sum_ready) {relu_valid, relu_data} <= {sum_valid, sum_data[9] ? 9'd0 : sum_data[8:0]};
        if (relu_valid && relu_ready) sent <= sent + 1;
        if (rst) {sum_valid, relu_valid, sent} <= 0;
    end
endmodule
"""


def toy_design(folder, *change, device="ice40up5k", **fields):
    """`change` is an (old, new) replacement in the Verilog, and `fields` replace those of design.json."""
    builder = GraphBuilder(Tensor((4, 2, 1), -128, 127))
    builder.add(Conv("triple", [[[[3]]]], [1], (1.0,)))
    builder.add(Requantize("relu", [1], [0], [0], "floor", 0, 511, (1.0,)))
    folder.mkdir(exist_ok=True)
    write_graph(builder.finish(), folder / "model.sedgen")
    assert not change or change[0] in VERILOG
    (folder / "core.v").write_text(VERILOG.replace(*change) if change else VERILOG)
    port = {"shape": [4, 2, 1], "lanes": 1}
    table = {
        "format": 1,
        "module": "toy",
        "device": device,
        "endless": False,
        "input": port | {"bits": 8, "signed": True},
        "output": port | {"bits": 9, "signed": False},
        "cycles": {"latency": 9, "interval": 8},
        "resources": {"lut": 30, "ff": 24, "dsp": 0, "bram": 0},
        "streams": [
            {"layer": "triple", "tensor": 1, "signal": "sum", "lanes": 1, "bits": 10, "signed": True},
            {"layer": "relu", "tensor": 2, "signal": "relu", "lanes": 1, "bits": 9, "signed": False},
        ],
    }
    (folder / "design.json").write_text(json.dumps(table | fields))
    return folder
