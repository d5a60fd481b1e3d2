"""Any function of one value, as an exact table."""

from collections.abc import Callable

import numpy as np

from ..tensor import Ints, Reals, Tensor

MAX_ENTRIES = 1 << 16
_FIRST_PROBES = 1 << 18


def staircase(function: Callable[[Ints], Reals], x: Tensor, busy: Ints) -> tuple[Ints, Reals]:
    """The first code of each run of equal values, and those values.

    A wide input is sampled, evenly and at `busy`, where the function may turn, and then bisected.
    """
    even = np.arange(x.low, x.high, (x.high - x.low) // _FIRST_PROBES + 1)
    codes = np.unique(np.concatenate([even, busy.clip(x.low, x.high), [x.high]]))
    values = function(codes)
    while True:
        if not np.isfinite(values).all():
            raise ValueError("its output is not finite; put a quantizer after it")
        changes = np.flatnonzero(np.diff(values))
        if len(changes) >= MAX_ENTRIES:
            raise ValueError(
                f"an exact table would need more than {MAX_ENTRIES:,} entries; "
                "put a quantizer before it or after it"
            )
        kept = np.unique(np.concatenate([[0], changes, changes + 1]))
        open_ = changes[codes[changes + 1] - codes[changes] > 1]
        if not len(open_):
            starts = np.append(0, changes + 1)
            return codes[starts], values[starts]
        middles = (codes[open_] + codes[open_ + 1]) // 2
        order = np.argsort(np.append(codes[kept], middles))
        codes, values = (
            np.append(codes[kept], middles)[order],
            np.append(values[kept], function(middles))[order],
        )
