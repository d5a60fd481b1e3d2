"""Handing out DSPs and block RAMs to the places where they save the most logic."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from ...rtl.memory import Store
from ...rtl.multipliers import Array


@dataclass(frozen=True)
class Offer:
    """Up to `count` times over, `units` hard blocks can stand in for `saving` LUTs."""

    saving: float
    count: int
    units: int = 1

    def gain(self, price: float) -> float:
        """The LUTs gained if a hard block is worth `price` of them."""
        return max(self.saving - price * self.units, 0) * self.count


def dsp_offers(array: Array | None) -> list[Offer]:
    if array is None or not array.dsp_fill:
        return []
    saved = array.logic(0).lut - array.logic(sum(count for count, _ in array.dsp_fill)).lut
    return [Offer(saved * products / array.multipliers, count) for count, products in array.dsp_fill]


def ram_offers(store: Store) -> list[Offer]:
    return [Offer(saving, len(list(run)), store.column_rams) for saving, run in groupby(store.savings())]


@dataclass(frozen=True)
class Allocation:
    """How many of each bidder's offers were taken, the blocks that took, and the LUTs that it saved."""

    taken: list[int]
    units: int
    saving: float


def allocate(bidders: Sequence[Sequence[Offer]], available: float, price: float) -> Allocation:
    """Take the best offers first, while they save more than `price` LUTs a block."""
    ranked = [(offer, n) for n, offers in enumerate(bidders) for offer in offers if offer.gain(price) > 0]
    ranked.sort(key=lambda bid: -bid[0].saving / bid[0].units)
    taken, units, saving = [0] * len(bidders), 0, 0.0
    for offer, n in ranked:
        count = math.floor(min(offer.count, (available - units) / offer.units))
        taken[n] += count
        units += count * offer.units
        saving += count * offer.saving
    return Allocation(taken, units, saving)
