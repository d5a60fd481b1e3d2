"""Choosing foldings, on rough costs and a rough latency that take microseconds to work out."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from ...model.graph import Graph
from ...model.tensor import Reals
from ...rtl.devices import Resources
from .allocation import Offer, allocate, dsp_offers, ram_offers
from .assembly import Prices, stages_of
from .convolution import ConvStage
from .stages import Folding, Stage, Target

# Latency is worked out at this many windows near each end of a layer, ever further apart.
SAMPLES = 40
# Only the costliest layers are tried in pairs, which keeps the search linear in a model's depth.
PAIRED = 8


@dataclass(frozen=True, eq=False)
class Option:
    """One folding of a stage. `lut` is with everything in logic."""

    folding: Folding
    cycles: int
    buffers: bool
    lut: float
    dsps: list[Offer]
    rams: list[Offer]

    def cost(self, prices: Prices) -> float:
        gained = sum(offer.gain(prices.dsp) for offer in self.dsps)
        return self.lut - gained - sum(offer.gain(prices.bram) for offer in self.rams)


Choice = tuple[Option, ...]


def _option(stage: Stage, folding: Folding) -> Option:
    sketch = stage.sketch(folding)
    rams = [offer for store in sketch.stores for offer in ram_offers(store)]
    return Option(
        folding, stage.cycles(folding), stage.buffers(folding), sketch.lut, dsp_offers(sketch.array), rams
    )


def rough_lut(choice: Choice, limits: Resources) -> float:
    """A design's logic, once it has all the DSPs and block RAMs that there are."""
    dsps = allocate([option.dsps for option in choice], limits.dsp, 0)
    rams = allocate([option.rams for option in choice], limits.bram, 0)
    return sum(option.lut for option in choice) - dsps.saving - rams.saving


class Space:
    """Every way to fold a graph."""

    def __init__(self, graph: Graph, target: Target) -> None:
        self.stages = stages_of(graph, target)
        self.endless = target.endless
        self.options = [[_option(stage, folding) for folding in stage.foldings()] for stage in self.stages]
        self._samples = [_samples(stage) for stage in self.stages]
        self._fronts = cache(self._pareto_fronts)

    def _pareto_fronts(self, prices: Prices) -> list[list[tuple[Option, float]]]:
        """For each stage, the options that are cheaper than all faster ones, fastest first, with costs."""
        fronts = []
        for options in self.options:
            front: list[tuple[Option, float]] = []
            for option, cost in sorted(
                ((o, o.cost(prices)) for o in options), key=lambda p: (p[0].cycles, p[1])
            ):
                if not front or cost < front[-1][1]:
                    front.append((option, cost))
            fronts.append(front)
        return fronts

    def by_reuse(self, reuse: int, prices: Prices) -> Choice:
        """Each layer with the number of multipliers nearest to its weights / reuse."""

        def nearest(stage: ConvStage, options: list[Option]) -> Option:
            wanted = max(stage.op.weights.size / reuse, 1)
            ranks = [(abs(math.log(stage.multipliers(o.folding) / wanted)), o.cycles) for o in options]
            best = min(ranks)
            tied = (option for option, rank in zip(options, ranks, strict=True) if rank == best)
            return min(tied, key=lambda option: option.cost(prices))

        chosen = {
            n: nearest(stage, options)
            for n, (stage, options) in enumerate(zip(self.stages, self.options, strict=True))
            if isinstance(stage, ConvStage)
        }
        # The other stages keep up with the slowest of those.
        interval = max((option.cycles for option in chosen.values()), default=reuse)
        fronts = self._fronts(prices)
        return tuple(chosen.get(n) or front[_within(front, interval)][0] for n, front in enumerate(fronts))

    def extreme(self, prices: Prices, fastest: bool) -> Choice:
        return tuple(front[0 if fastest else -1][0] for front in self._fronts(prices))

    def cheapest(self, cycles: float, prices: Prices) -> Choice | None:
        """About the cheapest choice whose rough latency is at most `cycles`."""
        fronts = self._fronts(prices)

        @cache
        def meets(picks: tuple[int, ...]) -> bool:
            choice = [front[pick][0] for front, pick in zip(fronts, picks, strict=True)]
            return max(option.cycles for option in choice) <= cycles and self.latency(choice) <= cycles

        def balanced(limit: int) -> tuple[int, ...]:
            return tuple(_within(front, limit) for front in fronts)

        limits = sorted({option.cycles for front in fronts for option, _ in front})
        passing = bisect_right(limits, False, key=lambda limit: not meets(balanced(limit)))
        if not passing:
            return None
        picks = balanced(limits[passing - 1])
        # Layers that run one after the other do best unbalanced, so trade time between them.
        while better := next(filter(meets, _cheaper_neighbours(fronts, picks)), None):
            picks = better
        return tuple(front[pick][0] for front, pick in zip(fronts, picks, strict=True))

    def latency(self, choice: Sequence[Option]) -> float:
        """From when each share of each tensor is done. For an endless stream, the interval."""
        if self.endless:
            return max(option.cycles for option in choice)
        done: dict[int, tuple[Reals, Reals]] = {}
        for stage, option, samples in zip(self.stages, choice, self._samples, strict=True):
            if not stage.inputs:
                shares = np.array([0.0, 1.0])
                times = shares * (option.cycles - 1)
            elif samples is None:
                shares = np.unique(np.concatenate([done[index][0] for index in stage.inputs]))
                times = np.max([np.interp(shares, *done[index]) for index in stage.inputs], axis=0)
            else:
                before, shares, needs = samples
                inputs = done[stage.inputs[0]]
                whole = np.interp(needs, *inputs)
                first = whole if option.buffers else np.interp(before, *inputs)
                times = np.maximum.accumulate(first - before * option.cycles) + shares * option.cycles
                times = np.concatenate([first[:1], np.maximum(times, whole)])
                shares = np.concatenate([[0], shares])
            done[stage.output] = shares, times + stage.delay
        return float(done[max(done)][1][-1])


def _samples(stage: Stage) -> tuple[Reals, Reals, Reals] | None:
    """For some windows: the share of the output before and after each, and of the input that it needs."""
    if stage.walk is None:
        return None
    needs = replace(stage.walk, endless=False).needs()
    spaced = np.geomspace(1, len(needs), SAMPLES).round().astype(int)
    kept = np.unique(np.concatenate([spaced - 1, len(needs) - spaced]))
    return kept / len(needs), (kept + 1) / len(needs), needs[kept] / (stage.walk.height * stage.walk.width)


def _within(front: list[tuple[Option, float]], cycles: int) -> int:
    """The cheapest option that takes at most `cycles`, or else the fastest."""
    return max(bisect_right(front, cycles, key=lambda pair: pair[0].cycles) - 1, 0)


def _cheaper_neighbours(
    fronts: list[list[tuple[Option, float]]], picks: tuple[int, ...]
) -> list[tuple[int, ...]]:
    """One stage slower, alone or with another faster, in order of saving."""
    costs = [front[pick][1] for front, pick in zip(fronts, picks, strict=True)]
    costliest = sorted(range(len(picks)), key=lambda n: -costs[n])[:PAIRED]
    cheapest_to_speed = sorted(
        (n for n, pick in enumerate(picks) if pick), key=lambda n: fronts[n][picks[n] - 1][1] - costs[n]
    )[:PAIRED]
    found = []
    for slower, (front, pick) in enumerate(zip(fronts, picks, strict=True)):
        if pick + 1 == len(front):
            continue
        saving = costs[slower] - front[pick + 1][1]
        moved = (*picks[:slower], pick + 1, *picks[slower + 1 :])
        found.append((saving, moved))
        for faster in cheapest_to_speed if slower in costliest else []:
            for step in {1, 2, 4, picks[faster]}:
                if faster != slower and step <= picks[faster]:
                    extra = fronts[faster][picks[faster] - step][1] - costs[faster]
                    if extra < saving:
                        found.append(
                            (saving - extra, (*moved[:faster], picks[faster] - step, *moved[faster + 1 :]))
                        )
    return [moved for _, moved in sorted(found, reverse=True)]
