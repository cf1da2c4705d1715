"""The factor F of a Gram matrix K = F Fᵀ, as an operator."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from optkm.arrays import Array, Index
from optkm.compiled.squares import sum_of_squares
from optkm.compiled.threads import stop_if_abandoned
from optkm.inputs import dense

_BLOCK = 2**17  # values that are copied at a time


@dataclass(frozen=True, eq=False)
class Factor:
    """The rows `index` of a dense or a CSR matrix. They are copied only if they are a small part of it."""

    whole: Any
    index: Index

    def __len__(self) -> int:
        return len(self.index)

    @property
    def width(self) -> int:
        return self.whole.shape[1]

    @property
    def _is_most(self) -> bool:
        return 3 * len(self) > self.whole.shape[0]

    @cached_property
    def _copy(self) -> Any:
        return self.whole[self.index]

    def take(self, rows: Index | slice) -> Factor:
        return Factor(self.whole, self.index[rows])

    def toarray(self) -> Array:
        return dense(self.whole[self.index])

    def times(self, w: Array) -> Array:
        """F w, for a vector or a matrix."""
        return (self.whole @ w)[self.index] if self._is_most else self._copy @ w

    def sums(self, weights: Any) -> Array:
        """`weights @ F`, for a vector or for a dense or sparse matrix."""
        if self._is_most and weights.size == len(self) == weights.shape[-1] and isinstance(weights, np.ndarray):
            spread = np.bincount(self.index, weights.ravel(), self.whole.shape[0])
            return (spread @ self.whole).reshape(*weights.shape[:-1], self.width)
        total = np.zeros((*weights.shape[:-1], self.width))
        for rows, block in self._blocks():
            total += dense(weights[..., rows] @ block)
        return total

    def squares(self, weights: Array, border: Array | None = None) -> Array:
        """Zᵀ diag(weights) Z, where Z is F with the further columns `border`."""
        root, extra = np.sqrt(weights)[:, None], np.empty((len(self), 0)) if border is None else border

        def rows(start: int, stop: int) -> Array:
            block = np.empty((stop - start, self.width + extra.shape[1]))
            np.multiply(self.take(slice(start, stop)).toarray(), root[start:stop], out=block[:, : self.width])
            np.multiply(extra[start:stop], root[start:stop], out=block[:, self.width :])
            return block

        return sum_of_squares(rows, len(self), self.width + extra.shape[1])

    def spread_of_times(self, w: Array) -> Array:
        """The root of the sum of the squared terms of each entry of F w. Its rounding error grows with that."""
        return np.sqrt(np.concatenate([block**2 @ w**2 for _, block in self._blocks()]))

    def spread_of_sums(self, weights: Array) -> Array:
        """The same for `weights @ F`."""
        return np.sqrt(sum((weights[rows] ** 2 @ block**2 for rows, block in self._blocks()), np.zeros(self.width)))

    def _blocks(self) -> Iterator[tuple[slice, Any]]:
        step = max(64, _BLOCK * self.whole.shape[0] // max(self.whole.size, 1))
        for first in range(0, len(self), step):
            stop_if_abandoned()
            yield slice(first, first + step), self.whole[self.index[first : first + step]]
