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

# The cost model was fitted on the benchmark and on seeds below 100.
SEEDS = range(100, 120)
DEVICES = "ice40up5k", "xcu250", "ecp5-25k", "ice40up5k", "xc7a35t"


def planned(seed: int) -> Plan:
    """A design from 1 to 16 times as fast as the smallest, or as near as fits."""
    graph, device = random_network(seed), DEVICES[seed % len(DEVICES)]
    slowest, fastest = plan(graph, Request(device, cycles=1 << 40)), plan(graph, Request(device))
    cycles = max(round(slowest.latency / 16 ** random.Random(seed).random()), fastest.latency)
    return fastest if cycles == fastest.latency else plan(graph, Request(device, cycles=cycles))


def _outcome(design: Plan, folder: str) -> tuple[int, Report]:
    built = build(design, folder).folder
    # Only the small iCE40 is in any danger of not routing.
    report = synthesise(built, stop="routed" if design.request.chip.family.is_ice40 else "packed").report
    return simulated_latency(built, stalls=False), report


def measure() -> Iterator[Figure]:
    plans = [planned(seed) for seed in SEEDS]
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(2) as pool:
        outcomes = list(pool.map(_outcome, plans, (f"{scratch}/{seed}" for seed in SEEDS)))
    cycles = [abs(design.latency / latency - 1) for design, (latency, _) in zip(plans, outcomes, strict=True)]
    pairs = [(design.resources, report) for design, (_, report) in zip(plans, outcomes, strict=True)]
    logic = [abs(guess.lut / report.lut - 1) for guess, report in pairs]
    yield Figure("designs", len(plans), "", "predicted", at_least=20)
    yield Figure("worst error in latency", 100 * max(cycles), "%", "simulated", at_most=1)
    for field, title in (("dsp", "DSPs"), ("bram", "block RAMs")):
        wrong = sum(getattr(guess, field) != getattr(report, field) for guess, report in pairs)
        yield Figure(f"designs with a wrong count of {title}", wrong, "", "synthesised", at_most=0)
    yield Figure("worst error in logic", 100 * max(logic), "%", "synthesised", at_most=15)
    yield Figure("mean error in logic", 100 * sum(logic) / len(logic), "%", "synthesised")
    if routed := [report.fmax_mhz for _, report in pairs if report.fmax_mhz]:
        yield Figure(f"lowest Fmax of the {len(routed)} iCE40 designs", min(routed), "MHz", "routed")
