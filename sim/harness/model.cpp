// Compiled with each design: hands the simulator its `bench` module.
#include "Vbench.h"

static Vbench *bench;

extern "C" __attribute__((visibility("default"))) void open_model(Model *model) {
    bench = new Vbench("");
    model->clk = &bench->clk;
    model->busy = &bench->busy;
    model->eval = [] { bench->eval_step(); };
#if TRACED
    model->trace = [](VerilatedVcdC *waves) { bench->trace(waves, 99); };
#endif
}
