"""The VHDL-2008 edition of a design, translated from the same netlist as its Verilog."""
