"""Synthesis, placement and routing with Yosys and nextpnr."""
