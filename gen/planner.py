"""The planner: the design that answers a request, or a message that says what would."""

import math
from dataclasses import replace
from functools import cache, lru_cache

from ..model.errors import SedgenError
from ..model.graph import Graph
from ..model.streaming import timings
from ..rtl.devices import DEVICES, Resources
from .planning.assembly import Prices, assemble, hard_blocks_wanted
from .planning.request import LayerPlan, Plan, Request
from .planning.search import Choice, Space, rough_lut
from .planning.stages import Target

__all__ = ["LayerPlan", "Plan", "Request", "plan"]

# A hard block is used where it saves more LUTs than this, until logic runs out.
PRICES = {"ice40": Prices(25, 45), "ecp5": Prices(25, 120), "xc7": Prices(45, 150), "xcup": Prices(45, 150)}
FREE = Prices(0, 8)
# The search for the fastest design stops when it has the latency to within this ratio.
PRECISION = 1.01
# A design that is further than this over the limit on logic is not worth a second look.
NEAR = 1.3
# The rough latency may be this much too high, so the search starts above its target.
ROUGHNESS = 1.03

_space = lru_cache(maxsize=8)(Space)


def plan(graph: Graph, request: Request | None = None, *, must_fit: bool = True) -> Plan:
    """Without `must_fit`, a design that is too large comes back with `fits` false and no error."""
    request = request or Request()
    planner = _Planner(graph, request)
    if request.reuse is not None:
        result = planner.by_reuse(request.reuse)
    elif request.cycles is not None:
        result = planner.within(request.cycles) or planner.too_large(request.cycles)
        # At the very edge of a device, the search from the other side may find what this one missed.
        if not result.fits and result.resources.lut < NEAR * request.limits.lut:
            fastest = _fastest(graph, replace(request, cycles=None))
            result = (
                replace(fastest, request=request) if fastest and fastest.cycles <= request.cycles else result
            )
    else:
        result = _fastest(graph, request) or planner.too_large(math.inf)
    if must_fit and not result.fits:
        raise SedgenError(f"{_what_ran_out(result)}. {_what_would_fit(graph, request)}")
    return result


@lru_cache(maxsize=8)
def _fastest(graph: Graph, request: Request) -> Plan | None:
    return _Planner(graph, request).fastest()


class _Planner:
    def __init__(self, graph: Graph, request: Request) -> None:
        if request.endless:
            timings(graph)
        self.graph, self.request = graph, request
        family = request.chip.family
        self.space = _space(graph, Target(family, request.endless))
        self.prices = PRICES[family.name]
        # Dearer prices steer the search to foldings that suit a device with few blocks to spare.
        self.scarcities = [
            Prices(dsp, self.prices.bram * times)
            for times in (1, 2, 4, 8)
            for dsp in (self.prices.dsp, math.inf)
        ]
        self.realise = cache(self._realise)

    def _realise(self, choice: Choice) -> Plan:
        arguments = self.graph, self.request, self.space.stages, [option.folding for option in choice]
        result = assemble(*arguments, self.prices)
        limits = self.request.limits
        if result.fits or rough_lut(choice, limits) >= NEAR * limits.lut:
            return result
        return assemble(*arguments, FREE)

    def by_reuse(self, reuse: int) -> Plan:
        choices = (self.space.by_reuse(reuse, prices) for prices in self.scarcities)
        result = self.realise(next(choices))
        if result.fits or result.resources.lut > NEAR**2 * self.request.limits.lut:
            return result
        return self.realise(self._leanest([*choices])[0])

    def _leanest(self, choices: list[Choice]) -> list[Choice]:
        return sorted(dict.fromkeys(choices), key=lambda choice: rough_lut(choice, self.request.limits))

    def _meeting(self, cycles: float, prices: Prices) -> Plan | None:
        """The cheapest design at these prices whose exact latency is at most `cycles`, fit or not."""
        aim = cycles * ROUGHNESS
        while choice := self.space.cheapest(aim, prices):
            result = self.realise(choice)
            if result.cycles <= cycles:
                return result
            aim = self.space.latency(choice) * min(0.999, max(cycles / result.cycles, 0.9))
        fastest = self.realise(self.space.extreme(prices, fastest=True))
        return fastest if fastest.cycles <= cycles else None

    def within(self, cycles: float) -> Plan | None:
        """The smallest design that fits and is fast enough."""
        limits, found = self.request.limits, []
        for prices in self.scarcities:
            choice = self.space.cheapest(cycles * ROUGHNESS, prices) or self.space.extreme(
                prices, fastest=True
            )
            if rough_lut(choice, limits) > NEAR * limits.lut:
                continue
            if (result := self._meeting(cycles, prices)) and result.fits:
                found.append(result)
                # Scarcity matters only once a kind of block has run out.
                if result.resources.dsp < limits.dsp and result.resources.bram < limits.bram:
                    break
        return min(found, key=lambda result: self._size(result.resources), default=None)

    def _size(self, resources: Resources) -> float:
        return resources.lut + resources.dsp * self.prices.dsp + resources.bram * self.prices.bram

    def _fitting(self, aim: float) -> Plan | None:
        """A design of about this latency that fits."""
        limits = self.request.limits
        choices = [choice for prices in self.scarcities if (choice := self.space.cheapest(aim, prices))]
        likely = [
            choice for choice in self._leanest(choices)[:2] if rough_lut(choice, limits) < 1.1 * limits.lut
        ]
        return next((result for result in map(self.realise, likely) if result.fits), None)

    def fastest(self) -> Plan | None:
        space = self.space
        low = space.latency(space.extreme(self.prices, fastest=True)) * PRECISION
        if best := self._fitting(low):
            return best
        high = max(space.latency(space.extreme(prices, fastest=False)) for prices in self.scarcities)
        best = self._fitting(high) or self.within(math.inf)
        while best and high > low * PRECISION:
            middle = math.sqrt(low * high)
            if result := self._fitting(middle):
                best, high = min(result, best, key=lambda found: found.cycles), middle
            else:
                low = middle
        return best

    def too_large(self, cycles: float) -> Plan:
        """What the request would take, for the message that it does not fit."""
        if result := self._meeting(cycles, self.prices):
            return result
        least = self.realise(self.space.extreme(self.prices, fastest=True)).cycles
        raise SedgenError(
            f"no design takes only {cycles:,} cycles: at one input pixel a cycle, this model takes "
            f"{least:,}. {_what_would_fit(self.graph, self.request)}"
        )


def _what_ran_out(result: Plan) -> str:
    request, chip = result.request, result.request.chip
    used, limits = result.resources.rounded(), request.limits.rounded()
    field = request.exceeded(result.resources)[0]
    name = "flip-flops" if field == "ff" else "logic cells" if chip.family.is_ice40 else "LUTs"
    if field == "lut" and limits[field] == request.max_lut:
        limit = f"--max-lut allows {limits[field]:,}"
    else:
        limit = f"{limits[field]:,} of the {chip.capacity.rounded()[field]:,} can be counted on to route"
    text = f"the design does not fit the {chip.name}: it needs {used[field]:,} {name}, and {limit}"
    # Whatever finds no DSP or block RAM goes into logic, so they may be what really ran out.
    wanted = hard_blocks_wanted(result.cells, PRICES[chip.family.name])
    short = [
        f"{wanted[field]:,} {name} where {limits[field]:,} are available"
        for field, name in (("dsp", "DSPs"), ("bram", "block RAMs"))
        if wanted[field] > limits[field]
    ]
    return text + (f"; it could use {', and '.join(short)}, so the rest goes into logic" if short else "")


def _what_would_fit(graph: Graph, request: Request) -> str:
    open_request = replace(request, reuse=None, cycles=None)
    if fastest := _fastest(graph, open_request):
        cycles = fastest.cycles
        return f"The fastest design that fits takes {cycles:,} cycles: ask for --cycles {cycles} or more"
    uncapped = replace(open_request, max_dsp=None, max_lut=None, max_bram=None)
    others = sorted(DEVICES.values(), key=lambda device: (device.name != request.device, device.capacity.lut))
    for device in others:
        if smallest := _Planner(graph, replace(uncapped, device=device.name)).within(math.inf):
            used = smallest.resources.rounded()
            return (
                f"No folding fits. The smallest design fits --device {device.name}, "
                f"with --max-lut {used['lut']} --max-dsp {used['dsp']} --max-bram {used['bram']} or more"
            )
    return "No folding fits any device: make the model's weights or feature maps smaller"
