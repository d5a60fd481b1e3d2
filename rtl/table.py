"""A read-only table of fields, which stores each distinct column of bits once."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from amaranth.hdl import Cat, Const, Module, Signal, Value
from numpy.typing import NDArray

from .counter import Counter, counter_cells
from .devices import Family, Resources
from .memory import Store

Field = tuple[NDArray[Any], int]


class Table:
    """Each field is its value in every row, and a width. Values are taken modulo 2**width.

    Constant bits and repeats, such as sign extension, cost nothing.
    """

    def __init__(self, fields: Sequence[Field], depth: int, family: Family) -> None:
        self.depth = depth
        self._family = family
        self._widths = [bits for _, bits in fields]
        values = np.array([values for values, _ in fields]).reshape(-1, depth)
        owners = np.repeat(np.arange(len(fields)), self._widths)
        places = np.arange(len(owners)) - np.searchsorted(owners, owners)
        bits = (values[owners] >> places[:, None] & 1).astype(np.uint8) if fields else np.empty((0, depth))
        varies = bits.min(axis=1) != bits.max(axis=1)
        columns: dict[bytes, int] = {}
        # Each bit is a stored column's index, or ~0 or ~1 for a constant.
        self._sources = [
            columns.setdefault(column.tobytes(), len(columns)) if varying else ~int(column[0])
            for column, varying in zip(bits, varies.tolist(), strict=True)
        ]
        self._columns = np.frombuffer(b"".join(columns), np.uint8).reshape(len(columns), depth)
        self.store = Store("rom", depth, len(columns), family)

    def read(
        self, m: Module, store: Store, address: Value, enable: Value, step: Value | None = None
    ) -> list[Value]:
        """The fields of row `address`, a cycle after `enable`. A counting address moves on `step`."""
        word = None
        if store.width:
            rows = np.packbits(self._columns.T, axis=1, bitorder="little")
            words = [int.from_bytes(row.tobytes(), "little") for row in rows]
            word = (
                store.rom(m, words, address, enable)
                if step is None
                else store.sequence(m, words, address, enable, step)
            )
        sources = iter(self._sources)

        def bit(source: int) -> Value:
            return Const(~source, 1) if word is None or source < 0 else word[source]

        return [Cat([bit(next(sources)) for _ in range(bits)]) for bits in self._widths]

    def cycle(self, m: Module, store: Store, used: Value, hold: int = 1) -> list[Value]:
        """The fields of each row in turn. A row is there ahead of need, until it is `used` `hold` times."""
        if not store.width:
            return self.read(m, store, Const(0), used)
        primed, fetch = Signal(), Signal()
        m.d.sync += primed.eq(1)
        uses, row = Counter(hold, used), Counter(self.depth, fetch)
        m.submodules += [uses, row]
        m.d.comb += fetch.eq(used & uses.last | ~primed)
        return self.read(m, store, row.value, fetch, fetch)

    def cycle_logic(self, hold: int = 1) -> Resources:
        cells = counter_cells(self.depth) + counter_cells(hold) + 2
        return self._family.cost(gates=cells, chains=self.depth > 8) if self.store.width else Resources()
