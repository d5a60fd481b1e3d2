"""A real value during lowering: the codes of a tensor, and the arithmetic still owed on them."""

import math
from dataclasses import dataclass

import numpy as np

from ..tensor import Reals
from .network import Curve

# Every activation that turns does so among these values.
BUSY = np.linspace(-8, 8, 1 << 16)


@dataclass(frozen=True, eq=False)
class Value:
    """curve(clip(leak(code * gain + offset))), with an entry for each channel in the arrays.

    `origin` names the layer that brought in an arbitrary float, if one did.
    """

    tensor: int
    gain: Reals
    offset: Reals
    slope: Reals | None = None
    low: float = -math.inf
    high: float = math.inf
    curve: Curve | None = None
    origin: str | None = None

    @property
    def linear(self) -> bool:
        return self.slope is None and self.curve is None and (self.low, self.high) == (-math.inf, math.inf)

    @property
    def uniform(self) -> bool:
        return self.linear and self.gain[0] > 0 and bool((self.gain == self.gain[0]).all())

    @property
    def zero_code(self) -> int | None:
        """The code of the value zero, if all channels share one."""
        with np.errstate(divide="ignore", invalid="ignore"):
            zero = -self.offset / self.gain
        whole = np.isfinite(zero).all() and (np.abs(zero - np.rint(zero[0])) < 1e-9).all()
        return int(np.rint(zero[0])) if whole else None

    @property
    def rising(self) -> bool:
        """Whether all that follows the gain keeps values in order."""
        leak_rises = self.slope is None or bool((self.slope >= 0).all())
        return leak_rises and (self.curve is None or bool((np.diff(self.curve.apply(BUSY)) >= 0).all()))
