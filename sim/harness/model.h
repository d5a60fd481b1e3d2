// The boundary between the simulator, which is compiled once, and each design's library.
#pragma once

#include "verilated.h"
#include "verilated_dpi.h"
#include "verilated_syms.h"
#include "verilated_vcd_c.h"

struct Model {
    CData *clk;
    const CData *busy;
    void (*eval)();
    void (*trace)(VerilatedVcdC *);
};
