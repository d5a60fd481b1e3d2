"""Folding a network just enough for real time, and the bounds that show that no sample is dropped."""

import math
from dataclasses import dataclass, replace

from ...model.errors import SedgenError
from ...model.frontend import microphone, protocol
from ...model.frontend.filters import SAMPLE_RATE
from ...model.frontend.node import NodeSpec
from ...rtl.devices import Device, Resources
from ...rtl.frontend.features import front_end_cycles
from ...rtl.frontend.microphone import CLOCK_HZ, SAMPLE_CYCLES
from ...rtl.frontend.node import BUFFER_DEPTHS, cost_around_network
from ...rtl.frontend.reporter import BYTE_CYCLES, CYCLES_TO_WRITE_A_BYTE
from ..planner import Plan, Request, plan

LONGEST_DELAY = CLOCK_HZ * 15 // 100
# A node's clock is slow, so it routes in a fuller device than a core at full speed does.
FULLEST = 0.94
# Of each frame's cycles, for what the predictions leave out, such as a ring's port taken by a write.
_SPARE = 0.05
_CYCLES_THROUGH_A_BLOCK = 64


@dataclass(frozen=True)
class Budget:
    """Predicted bounds, in cycles. `network` and `reporting` are the work for one frame of features.

    `delay` runs from the instant of the last sample that a decision needs to the alarm. `buffers` gives the
    most that each can hold and its depth, and `uart_load` the share of time that the UART can be busy.
    """

    frame: int
    front_end: int
    network: int
    reporting: int
    delay: int
    uart_load: float
    buffers: dict[str, tuple[int, int]]


@dataclass(frozen=True)
class NodePlan:
    network: Plan
    budget: Budget
    resources: Resources


def plan_node(spec: NodeSpec, device: Device) -> NodePlan:
    """The smallest network that keeps up. A detector that is too slow or too large is refused."""
    frames, frame = spec.detector.graph.input.shape[0], spec.front_end.settings.hop * SAMPLE_CYCLES
    front_end, (uart_load, burst) = front_end_cycles(spec.front_end), _busiest_uart(spec)
    reporting = burst * CYCLES_TO_WRITE_A_BYTE + 8 * len(spec.info.classes)
    # The FFT's buffer is in use until the network has taken a frame, so their times add.
    allowed = math.floor(frame * (1 - _SPARE)) - front_end - reporting
    if allowed < frame * _SPARE:
        least = math.ceil((front_end + reporting) / (1 - 2 * _SPARE) / SAMPLE_CYCLES)
        raise SedgenError(
            f"the detector is too slow for a node: its front end takes {front_end:,} of the {frame:,} cycles "
            f"between frames; use a hop of at least {least} samples, or a shorter window"
        )
    if uart_load > 1 - _SPARE:
        raise SedgenError(
            f"the UART is too slow for {len(spec.info.classes)} classes that may each change every "
            f"{spec.detector.row_seconds * 1000:.3g} ms: they could need {uart_load:.0%} of its time; "
            "use fewer classes or a longer hop"
        )

    around = cost_around_network(device.family, spec)
    while True:
        network = _fold(spec, device, around, allowed * frames)
        crossing = sum(-(-layer.cycles // layer.shape[0]) for layer in network.layers)
        crossing += _CYCLES_THROUGH_A_BLOCK * len(network.cells)
        delay = _microphone_delay(spec) + front_end + crossing + reporting
        if delay < LONGEST_DELAY:
            break
        allowed = math.floor(min(allowed, network.interval / frames) * min(0.9, LONGEST_DELAY / delay))

    waiting = -(-delay // SAMPLE_CYCLES)
    if max(spec.info.frame_samples, spec.samples_needed(0) - SAMPLE_RATE) + waiting >= SAMPLE_RATE:
        raise SedgenError(
            "the detector is too slow for a node, which reports each second: its network answers every "
            f"{spec.detector.row_seconds:.2f} s, and first after {spec.samples_needed(0) / SAMPLE_RATE:.2f} s"
        )
    peaks = {
        "samples": spec.front_end.settings.window + waiting,
        # Lines come up to `delay` late, so those of as many more frames may bunch up.
        "text": burst + math.ceil(uart_load * delay / BYTE_CYCLES),
    }
    if spec.microphone == "pdm":
        filters = {
            "bits": microphone.COARSE_TAPS + microphone.COARSE_FACTOR,
            "coarse": microphone.FINE_TAPS + microphone.FINE_FACTOR,
        }
        peaks = filters | peaks
    if peaks["text"] > BUFFER_DEPTHS["text"]:
        raise SedgenError("the detector's labels are too long for the UART's buffer; shorten them")
    buffers = {name: (peak, BUFFER_DEPTHS[name]) for name, peak in peaks.items()}
    budget = Budget(frame, front_end, -(-network.interval // frames), reporting, delay, uart_load, buffers)
    return NodePlan(network, budget, network.resources + around)


def _busiest_uart(spec: NodeSpec) -> tuple[float, int]:
    """The UART's load if every class changes in every frame, and the most bytes that one frame writes."""
    info = spec.info
    begin, end = len(info.begin_line(0, 0)), len(info.end_line(0, 0, 0, 0, spec.peak_digits))
    timed = len(protocol.level_line(0, 0) + info.line())
    each_second = len(info.classes) * (begin + end) / 2 / spec.detector.row_seconds + timed
    return each_second * BYTE_CYCLES / CLOCK_HZ, len(info.classes) * end + timed


def _microphone_delay(spec: NodeSpec) -> int:
    """The filters' group delay, and a sample's time for the arithmetic."""
    bits = microphone.PDM_DELAY if spec.microphone == "pdm" else 0
    return bits * CLOCK_HZ // microphone.PDM_RATE + SAMPLE_CYCLES


def _fold(spec: NodeSpec, device: Device, around: Resources, cycles: int) -> Plan:
    graph, capacity = spec.detector.graph, device.capacity
    left = (
        math.floor(capacity.lut * FULLEST - around.lut),
        capacity.dsp - around.dsp,
        capacity.bram - around.bram,
    )
    if min(left) < 0:
        raise SedgenError(
            f"the detector is too large for the {device.name}: even without its network, a node for it takes "
            f"{around.lut:,.0f} logic cells and {around.bram} block RAMs"
        )
    lut, dsp, bram = left
    request = Request(device.name, cycles=cycles, max_lut=lut, max_dsp=dsp, max_bram=bram, endless=True)
    try:
        network = plan(graph, request, must_fit=False)
    except SedgenError:
        raise SedgenError(
            f"the detector is too slow for a node: no folding of its network takes a frame in "
            f"{cycles // graph.input.shape[0]:,} cycles; use a longer hop or a smaller network"
        ) from None
    if network.fits:
        return network
    smallest = plan(graph, replace(request, cycles=1 << 50), must_fit=False)
    problem = "too slow for" if smallest.fits else "too large for"
    used, limits = network.resources.rounded(), request.limits.rounded()
    raise SedgenError(
        f"the detector is {problem} the {device.name}: in real time its network needs {used['lut']:,} logic "
        f"cells with {used['dsp']} DSPs and {used['bram']} block RAMs, and the front end leaves "
        f"{limits['lut']:,}, {limits['dsp']} and {limits['bram']}; use a smaller network or a larger board"
    )
