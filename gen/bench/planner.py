"""The planner's predictions against the tools, on designs that its cost model was not fitted to."""

import random
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from ..build import build
from ..planner import Plan, Request, plan
from ..synthesis.flow import Report
from ..synthesis.synthesise import synthesise
from .figure import Figure
from .hardware import simulated_latency
from .networks import random_network

# The cost model was fitted on the benchmark and on seeds up to 100.
SEEDS = range(101, 121)
DEVICES = "ice40up5k", "xcu250", "ecp5-25k", "ice40up5k", "xc7a35t"


def planned(seed: int) -> Plan:
    """Every fifth design fills its iCE40. The others are 1 to 32 times as fast as the smallest."""
    graph, device = random_network(seed), DEVICES[seed % len(DEVICES)]
    slowest, fastest = plan(graph, Request(device, cycles=1 << 40)), plan(graph, Request(device))
    cycles = round(slowest.latency / 32 ** random.Random(seed).random())
    return (
        fastest if seed % 5 == 0 or cycles <= fastest.latency else plan(graph, Request(device, cycles=cycles))
    )


def _outcome(design: Plan, folder: str) -> tuple[int, Report]:
    built = build(design, folder).folder
    # Only the small iCE40 is in any danger of not routing.
    report = synthesise(built, stop="routed" if design.request.chip.family.is_ice40 else "packed").report
    return simulated_latency(built, stalls=False), report


def measure() -> Iterator[Figure]:
    plans = [planned(seed) for seed in SEEDS]
    cycles, logic, wrong, routed = [], [], {"dsp": 0, "bram": 0}, []
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(2) as pool:
        outcomes = pool.map(_outcome, plans, (f"{scratch}/{seed}" for seed in SEEDS))
        for seed, design, (latency, report) in zip(SEEDS, plans, outcomes, strict=True):
            cycles.append(abs(design.latency / latency - 1))
            logic.append(100 * (design.resources.lut / report.lut - 1))
            for field in wrong:
                wrong[field] += getattr(design.resources, field) != getattr(report, field)
            routed += [report.fmax_mhz] if report.fmax_mhz else []
            size = f"{report.lut:,} LUT, {report.dsp} DSP, {report.bram} RAM"
            yield Figure(
                f"error in logic, {seed} on {design.request.device} ({size})", logic[-1], "%", report.stage
            )
    yield Figure("designs", len(plans), "", "predicted", at_least=20)
    yield Figure("worst error in latency", 100 * max(cycles), "%", "simulated", at_most=1)
    for field, title in (("dsp", "DSPs"), ("bram", "block RAMs")):
        yield Figure(f"designs with a wrong count of {title}", wrong[field], "", "synthesised", at_most=0)
    yield Figure("worst error in logic", max(map(abs, logic)), "%", "synthesised", at_most=15)
    yield Figure("mean error in logic", sum(map(abs, logic)) / len(logic), "%", "synthesised")
    yield Figure(f"lowest Fmax of the {len(routed)} iCE40 designs", min(routed), "MHz", "routed")
