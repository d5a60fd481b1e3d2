"""A top level of five pins, so that a core of any width can be placed, routed and timed."""

from ...sim.design import Design, Port

TOP = "sedgen_pins"


def pin_wrapper(design: Design) -> str:
    """Inputs come from a shift register, and outputs are folded into another, three to a LUT.

    Every port of the core meets a register, so all its paths count towards Fmax.
    """
    data, outputs = _used_bits(design.input), _outputs(design)
    stages = -(-len(outputs) // 3)
    folded = ", ".join(" ^ ".join(outputs[stage::stages]) for stage in range(stages))
    bits, extension = design.input.bits, design.input.packing.bits - design.input.bits
    lanes = []
    for lane in reversed(range(design.input.packing.lanes)):
        top = (lane + 1) * bits - 1
        sign = f"shifted[{top}]" if design.input.packing.signed else "1'b0"
        lanes += [f"{{{extension}{{{sign}}}}}"] * (extension > 0) + [f"shifted[{top}:{lane * bits}]"]
    return f"""\
// Only for place and route: it keeps all of {design.module} alive behind five pins.
module {TOP} (input clk, input reset, input data, input control, output signature);
    reg [{len(data) - 1}:0] shifted;
    reg [{stages - 1}:0] folded;
    reg rst, s_valid, s_last, m_ready;
    (* keep *) wire [{design.output.packing.width - 1}:0] m_data;
    wire s_ready, m_valid, m_last;

    always @(posedge clk) begin
        rst <= reset;
        shifted <= {{shifted, data}};
        {{s_last, m_ready, s_valid}} <= {{m_ready, s_valid, control}};
        folded <= (folded << 1) ^ {{{folded}}};
    end
    assign signature = folded[{stages - 1}];

    {design.module} core (
        .clk(clk), .rst(rst),
        .s_axis_tdata({{{", ".join(lanes)}}}),
        .s_axis_tvalid(s_valid), .s_axis_tready(s_ready), .s_axis_tlast(s_last),
        .m_axis_tdata(m_data), .m_axis_tvalid(m_valid), .m_axis_tready(m_ready), .m_axis_tlast(m_last));
endmodule
"""


def wrapper_registers(design: Design) -> int:
    """The wrapper's flip-flops. On an iCE40 each takes one logic cell, and it needs no others."""
    return len(_used_bits(design.input)) + -(-len(_outputs(design)) // 3) + 3


def _outputs(design: Design) -> list[str]:
    # Without the extension bits, since a copy of the sign would cancel it.
    return ["s_ready", "m_valid", "m_last", *(f"m_data[{bit}]" for bit in _used_bits(design.output))]


def _used_bits(port: Port) -> list[int]:
    return [bit for bit in range(port.packing.width) if bit % port.packing.bits < port.bits]
