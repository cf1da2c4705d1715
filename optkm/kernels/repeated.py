"""A Gram matrix in which points appear several times, as they do when a sample has several dual variables."""

from __future__ import annotations

from typing import Any

import numpy as np

from optkm.arrays import Array, Index
from optkm.kernels.gram import Gram


class Repeated(Gram):
    """The view K[origin][:, origin]. Its products compute each kernel value once, and are remembered by K."""

    def __init__(self, distinct: Gram, origin: Index) -> None:
        super().__init__(distinct.shared, distinct.index[origin])
        self.distinct, self.origin = distinct, origin

    def _among(self, rows: Index) -> tuple[Index, Index]:
        """The distinct points of these rows, and each row's place among them."""
        origin, seen = self.origin[rows], np.zeros(len(self.distinct), bool)
        seen[origin] = True
        return seen.nonzero()[0], seen.cumsum()[origin] - 1

    def take(self, rows: Index) -> Gram:
        points, places = self._among(rows)
        if len(points) == len(rows):
            return self.distinct.take(self.origin[rows])
        return Repeated(self.distinct if len(points) == len(self.distinct) else self.distinct.take(points), places)

    def fold(self, vector: Array) -> Array:
        """The sum of each point's entries."""
        return np.bincount(self.origin, vector, len(self.distinct))

    def combine(self, rows: Index, weights: Array, dtype: Any = np.float64) -> Array:
        points, places = self._among(rows)
        return self.distinct.combine(points, np.bincount(places, weights), dtype)[self.origin]

    def __matmul__(self, vector: Array) -> Array:
        return (self.distinct @ self.fold(vector))[self.origin]
