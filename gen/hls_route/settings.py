"""The device, part and reuse factor that both routes share."""

from ...hls.estimate import estimate
from ...hls.target import Target
from ...model.errors import SedgenError
from ...model.graph import Graph
from ...model.ops import Conv
from ...rtl.devices import DEVICES, Device, device_named

DEFAULT_DEVICE = "xc7z020"

# Bambu pipelines no loop here, so a faster clock only adds cycles.
_BAMBU_MHZ = 100
# Bambu has timing for few parts; these are its nearest.
_BAMBU_PARTS = {
    "xc7z020": "xc7z020-1clg484-VVD",
    "xc7a35t": "xc7a100t-1csg324-VVD",
    "xcu250": "xcu280-2Lfsvh2892-VVD",
    "ecp5-25k": "LFE5U85F8BG756C",
    "ecp5-85k": "LFE5U85F8BG756C",
}


def choose_target(
    backend: str, device: str | None, part: str | None, clock_mhz: float | None
) -> tuple[Target, Device]:
    """Without a device, the RTL is planned for the one that `part` names, or one of its family."""
    chip = device_named(device or (_device_like(part.lower()) if part else DEFAULT_DEVICE))
    parts = {name: each.part for name, each in DEVICES.items() if each.family.is_xilinx}
    parts = _BAMBU_PARTS if backend == "bambu" else parts
    if chip.name not in parts:
        raise SedgenError(f"{backend} cannot target the {chip.name}; choose --device {', '.join(parts)}")
    if clock_mhz is None:
        clock_mhz = _BAMBU_MHZ if backend == "bambu" else chip.clock_mhz
    return Target(backend, part or parts[chip.name], clock_mhz), chip


def _device_like(part: str) -> str:
    families = {"xc7a": "xc7a35t", "xc7": "xc7z020", "xc": "xcu250", "lfe5": "ecp5-85k"}
    return next((name for prefix, name in families.items() if part.startswith(prefix)), DEFAULT_DEVICE)


def fitting_reuse(graph: Graph, device: Device) -> int:
    """The least power of two at which the layers' multipliers fit the device's DSPs, or all are folded."""
    most = max((n.op.weights.size for n in graph.nodes if isinstance(n.op, Conv)), default=1)
    reuse = 1
    while reuse < most and sum(n.multipliers for n in estimate(graph, reuse).layers) > device.capacity.dsp:
        reuse *= 2
    return reuse
