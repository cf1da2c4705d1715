"""A small Gram matrix whose rows are computed when a solver first needs them."""

from typing import Any, NamedTuple

import numpy as np

from optkm.arrays import Array, Index
from optkm.compiled.jit import inner
from optkm.compiled.lanes import WIDE
from optkm.compiled.memory import Room
from optkm.kernels.engine.tiles import Supply, supply_row
from optkm.kernels.gram import Gram


class Block(NamedTuple):
    """Row t is `values[slot[t]]`, once its slot is not negative.

    The matrix is bordered by zeros, at least one, up to a whole number of SIMD vectors. Rows are stored in the order
    of their arrival, so memory is touched only for those that are needed.
    """

    values: Array
    slot: Index
    diagonal: Array
    used: Index  # one number: the slots that are taken

    @classmethod
    def of(cls, gram: Gram, dtype: Any, room: Room) -> "Block":
        """An empty block. It takes the place of the last one in this `room`."""
        n, lanes = len(gram), WIDE // np.dtype(dtype).itemsize
        width = (n // lanes + 1) * lanes
        values = room.array((n + 1, width), dtype)
        slot = np.zeros(n + 1, np.intp)
        values[0], slot[:n] = 0, -1
        return cls(values, slot, gram.diagonal, np.array([1]))

    def fetch(self, gram: Gram, rows: Index) -> None:
        """Compute these missing rows together. If that is all rows, they must be in order."""
        first = int(self.used[0])
        out = self.values[first : first + len(rows)]
        out[:, len(gram) :] = 0
        # Mirroring a value is slower than computing a cheap one.
        gram.fill(rows, out, symmetric=len(rows) == len(gram) and gram.shared.source.cost > 3)
        self.slot[rows], self.used[0] = np.arange(first, first + len(rows)), first + len(rows)


def supply_of(gram: Gram, dtype: Any) -> Supply | None:
    """What lets `has_row` compute missing rows by itself, if single rows of this kernel are cheap."""
    return gram.shared.source.supply(gram.index, dtype)


@inner
def has_row(block: Block, supply: Supply | None, t: int) -> bool:
    """Whether row t is there, after computing it if there is a supply."""
    if supply is not None and block.slot[t] < 0:
        block.slot[t] = slot = block.used[0]
        block.used[0] += 1
        supply_row(supply, t, block.values[slot])
        for column in range(len(block.diagonal), block.values.shape[1]):
            block.values[slot, column] = 0
    return block.slot[t] >= 0
