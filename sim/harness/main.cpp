// The simulator: `simulator LIBRARY [WAVES FIRST_CYCLE END_CYCLE]`.
//
// It stands in for cocotb's own main, which has to be compiled again for every design and visits
// every VPI queue on every edge. This one drives the clock itself, and lets cocotb run only
// between cycles in which the bench holds `busy` low.
#include <dlfcn.h>

#include "model.h"
#include "verilated_vpi.h"

// Verilator's runtime, in one translation unit so that its headers are parsed once.
#include "verilated.cpp"
#include "verilated_dpi.cpp"
#include "verilated_threads.cpp"
#include "verilated_vcd_c.cpp"
#include "verilated_vpi.cpp"

extern "C" void vlog_startup_routines_bootstrap();

static void serve_cocotb(const Model &model) {
    VerilatedVpi::callCbs(cbNextSimTime);
    VerilatedVpi::callTimedCbs();
    do {
        VerilatedVpi::clearEvalNeeded();
        model.eval();
        while (VerilatedVpi::callValueCbs()) {}
        VerilatedVpi::callCbs(cbReadWriteSynch);
        VerilatedVpi::doInertialPuts();
    } while (VerilatedVpi::evalNeeded());
    VerilatedVpi::callCbs(cbReadOnlySynch);
}

int main(int argc, char **argv) {
    VerilatedContext &context = *Verilated::threadContextp();
    context.threads(1);
    context.commandArgs(argc, argv);
    context.fatalOnVpiError(false);
    context.traceEverOn(true);

    void *library = dlopen(argv[1], RTLD_NOW);
    if (!library) {
        fprintf(stderr, "%s\n", dlerror());
        return 1;
    }
    Model model{};
    reinterpret_cast<void (*)(Model *)>(dlsym(library, "open_model"))(&model);

    VerilatedVcdC waves;
    uint64_t first_traced = 0, end_traced = 0;
    if (argc == 5) {
        model.trace(&waves);
        waves.open(argv[2]);
        first_traced = strtoull(argv[3], nullptr, 10);
        end_traced = strtoull(argv[4], nullptr, 10);
    }

    vlog_startup_routines_bootstrap();
    VerilatedVpi::callCbs(cbStartOfSimulation);
    for (uint64_t cycle = 0; !context.gotFinish(); cycle++) {
        const bool traced = cycle >= first_traced && cycle < end_traced;
        for (int level = 0; level < 2; level++) {
            *model.clk = level;
            context.time(2 * cycle + level);
            model.eval();
            if (traced) waves.dump(2 * cycle + level);
        }
        if (!*model.busy) serve_cocotb(model);
    }
    VerilatedVpi::callCbs(cbEndOfSimulation);
    waves.close();
    return 0;
}
