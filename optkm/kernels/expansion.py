"""Fitted functions f(x) = Σ β_i k(x_i, x) + b."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from optkm.arrays import Array, Index, support
from optkm.kernels.base import Kernel
from optkm.kernels.engine.sources import Source
from optkm.kernels.engine.weights import Weights
from optkm.kernels.gram import Gram, Shared

_BATCH = 2**19  # features, or outputs, of the new points that are held at a time


@dataclass(frozen=True)
class Expansion:
    """One function. `rows` are its support vectors, in order, counted in the table that `shared` is about."""

    shared: Shared
    rows: Index
    coefficients: Array
    bias: float

    @classmethod
    def of(cls, gram: Gram, coefficients: Array, bias: float) -> Expansion:
        used = support(coefficients)
        used = used[gram.index[used].argsort()]
        return cls(gram.shared, gram.index[used], coefficients[used], bias)

    @staticmethod
    def together(expansions: Sequence[Expansion]) -> Predictor | Separate:
        """A `Predictor` if the expansions can share kernel values, and else something that is called like one."""
        if all(expansion.shared is expansions[0].shared for expansion in expansions):
            return Predictor.of(expansions)
        return Separate([Predictor.of([expansion]) for expansion in expansions])


@dataclass(frozen=True)
class Predictor:
    """Expansions in one kernel, holding only their support vectors. Each kernel value serves all of them."""

    kernel: Kernel
    source: Source
    support: Index
    weights: Weights
    bias: Array

    @classmethod
    def of(cls, expansions: Sequence[Expansion]) -> Predictor:
        shared, rows = expansions[0].shared, np.concatenate([e.rows for e in expansions])
        place = np.bincount(rows)
        used = support(place)
        place[used] = np.arange(len(used))
        start = np.array([0, *accumulate(len(e.rows) for e in expansions)])
        weights = Weights(start, place[rows], np.concatenate([e.coefficients for e in expansions]))
        return cls(shared.kernel, shared.source.keep(used), used, weights, np.array([e.bias for e in expansions]))

    def __call__(self, Z: Array, reduce: Callable[[Array], Array] = lambda values: values) -> Array:
        """The functions' values at the rows of a clean Z, one row for each function.

        `reduce` may shorten the columns, a batch at a time, so that the values of all functions are never held.
        """
        rows, batches = np.arange(len(self.support)), []
        step = max(512, _BATCH // max(Z.shape[1], len(self.bias)) // 128 * 128)
        for first in range(0, len(Z), step):
            columns = self.source.columns(Z, np.arange(first, min(first + step, len(Z))))
            values = self.source.product(rows, self.weights, columns) + self.bias[:, None]
            batches.append(reduce(self.kernel.finite(values)))
        return np.concatenate(batches, axis=1)


@dataclass(frozen=True)
class Separate:
    """Expansions that have a kernel or a table each, behind the call of a `Predictor`."""

    parts: Sequence[Predictor]

    @property
    def bias(self) -> Array:
        return np.concatenate([part.bias for part in self.parts])

    def __call__(self, Z: Array, reduce: Callable[[Array], Array] = lambda values: values) -> Array:
        return reduce(np.concatenate([part(Z) for part in self.parts]))
