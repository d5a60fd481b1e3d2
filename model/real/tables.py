"""Any function of one value, as exact tables of a modest size."""

from collections.abc import Callable

import numpy as np

from ..graph import GraphBuilder
from ..ops import Add, Lookup, Requantize, Rounding
from ..tensor import Ints, Reals, Tensor

MAX_ENTRIES = 1 << 16
# A table of this size is used as it is; a longer one is split.
PLAIN_ENTRIES = 1 << 10
_MAX_EVALUATED = 1 << 22


def varying_codes(function: Callable[[Ints], Reals], x: Tensor) -> Ints:
    """The codes of `x`, less those at either end where `function` no longer changes."""
    low, high = x.low, x.high
    while True:
        stride = 1 if high - low < _MAX_EVALUATED else (high - low) >> 16
        codes = np.append(np.arange(low, high, stride), high)
        changes = np.flatnonzero(np.diff(function(codes)))
        kept = codes[changes[0] : changes[-1] + 2] if len(changes) else codes[:1]
        if stride == 1:
            return kept
        if kept[-1] - kept[0] > max((high - low) // 2, _MAX_EVALUATED):
            raise ValueError(f"its input has {x.bits} bits, too many for a table; put a quantizer before it")
        low, high = int(kept[0]), int(kept[-1])


def add_table(graph: GraphBuilder, tensor: int, lookup: Lookup) -> int:
    """Append `lookup`, whose first and last entries also serve the codes beyond them."""
    name, table, first = lookup.name, lookup.table, lookup.first
    last = first + len(table) - 1

    def shifted(source: int, shift: int, low: int, high: int) -> int:
        x = graph.tensors[source]
        if shift == 0 and low <= x.low and x.high <= high:
            return source
        one, scale = np.ones(1, dtype=np.int64), tuple(s * 2.0**shift for s in x.scale)
        op = Requantize(name, one, one * 0, one * shift, Rounding.FLOOR, low, high, scale)
        return graph.add(op, source)

    if len(table) <= PLAIN_ENTRIES:
        return graph.add(lookup, shifted(tensor, 0, first, last))

    # Cut the codes into the longest blocks that hold one step each. Adding a number from a short table
    # then carries into the high bits just at that step, so that they count the steps passed.
    edges = np.flatnonzero(np.diff(table)) + first + 1
    shift = max(k for k in range(len(table).bit_length()) if np.diff(edges >> k).all())
    starts = np.arange(first >> shift, (last >> shift) + 1) << shift
    if len(starts) > MAX_ENTRIES:
        raise ValueError(
            f"an exact table needs {len(starts):,} entries, and the limit is {MAX_ENTRIES:,}; "
            "put a narrower quantizer before it or after it"
        )
    if 4 * len(starts) > len(table):
        return graph.add(lookup, shifted(tensor, 0, first, last))
    passed = np.searchsorted(edges, starts, side="right")
    to_next = np.minimum(np.append(edges, last + (2 << shift))[passed] - starts, 1 << shift)
    lifts = ((passed + 1) << shift) - to_next - starts
    clipped = shifted(tensor, 0, first, last)
    block = shifted(clipped, shift, first >> shift, last >> shift)
    lift = graph.add(Lookup(name, lifts, first >> shift, graph.tensors[clipped].scale), block)
    count = shifted(graph.add(Add(name), clipped, lift), shift, 0, len(edges))
    levels = table[np.append(0, edges - first)]
    return graph.add(Lookup(name, levels, 0, lookup.scale, lookup.zero_point), count)
