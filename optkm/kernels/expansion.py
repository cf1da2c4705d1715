"""Fitted functions f(x) = Σ β_i k(x_i, x) + b."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from optkm.arrays import Array, Index
from optkm.kernels.base import Kernel
from optkm.kernels.engine.sources import Source
from optkm.kernels.engine.weights import Weights
from optkm.kernels.gram import Gram

_BATCH = 2**20  # features, and outputs, of the new points that are held at a time


@dataclass(frozen=True)
class Expansion:
    """One function on the points of a Gram matrix. `rows` counts in the table that the matrix is a view of."""

    gram: Gram
    coefficients: Array
    bias: float

    @property
    def rows(self) -> Index:
        return self.gram.index


@dataclass(frozen=True)
class Predictor:
    """Expansions on one table, holding only their support vectors. Each kernel value serves all of them."""

    kernel: Kernel
    source: Source
    support: Index
    weights: Weights
    bias: Array

    @classmethod
    def of(cls, expansions: list[Expansion]) -> Predictor:
        shared = expansions[0].gram.shared
        used = [np.flatnonzero(expansion.coefficients) for expansion in expansions]
        used = [u[np.argsort(e.rows[u])] for e, u in zip(expansions, used, strict=True)]
        rows = np.concatenate([e.rows[u] for e, u in zip(expansions, used, strict=True)])
        values = np.concatenate([e.coefficients[u] for e, u in zip(expansions, used, strict=True)])
        support, position = np.unique(rows, return_inverse=True)
        weights = Weights(np.cumsum([0, *map(len, used)]), position, values)
        return cls(shared.kernel, shared.source.keep(support), support, weights, np.array([e.bias for e in expansions]))

    def __call__(self, Z: Array) -> Array:
        """The functions' values at the rows of a clean Z: one row for each function."""
        rows, out = np.arange(len(self.support)), np.empty((len(self.bias), len(Z)))
        step = max(64, _BATCH // max(Z.shape[1], len(self.bias)) // 64 * 64)
        for first in range(0, len(Z), step):
            columns = self.source.columns(Z, np.arange(first, min(first + step, len(Z))))
            np.add(self.source.product(rows, self.weights, columns), self.bias[:, None], out=out[:, first : first + step])
        return self.kernel.finite(out)
