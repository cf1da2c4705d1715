"""Fitted functions f(x) = Σ β_i k(x_i, x) + b."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from optkm.arrays import Array, Index, support
from optkm.inputs import dense
from optkm.kernels.base import Kernel
from optkm.kernels.dot import Linear
from optkm.kernels.engine.factor import Factor
from optkm.kernels.engine.placement import placed
from optkm.kernels.engine.sources import Factored, Source
from optkm.kernels.engine.weights import Weights
from optkm.kernels.gram import Gram, Shared
from optkm.kernels.pairs import explicit_features
from optkm.resources import accelerator

_BATCH = 2**19  # features, or outputs, of the new points that are held at a time


@dataclass(frozen=True)
class Expansion:
    """One function. `rows` are its support vectors, in order, counted in the table that `shared` is about."""

    shared: Shared
    rows: Index
    coefficients: Array
    bias: float
    coef: Array | None = None  # the weights of the kernel's features, if they are more accurate than Fᵀβ

    @classmethod
    def of(cls, gram: Gram, coefficients: Array, bias: float, coef: Array | None = None) -> Expansion:
        used = support(coefficients)
        used = used[gram.index[used].argsort()]
        return cls(gram.shared, gram.index[used], coefficients[used], bias, coef)

    @staticmethod
    def together(expansions: Sequence[Expansion]) -> Predictor | Separate:
        """A `Predictor` if the expansions can share kernel values, and else something that is called like one."""
        if all(expansion.shared is expansions[0].shared for expansion in expansions):
            return Predictor.of(expansions)
        return Separate([Predictor.of([expansion]) for expansion in expansions])


@dataclass(frozen=True)
class Predictor:
    """Expansions in one kernel. It holds their support vectors, or else the weights `coef` of explicit features."""

    kernel: Kernel
    source: Source | None
    support: Index
    weights: Weights
    bias: Array
    coef: Array | None = None

    @classmethod
    def of(cls, expansions: Sequence[Expansion]) -> Predictor:
        start = np.array([0, *accumulate(len(e.rows) for e in expansions)])
        rows = np.concatenate([e.rows for e in expansions])
        weights = Weights(start, rows, np.concatenate([e.coefficients for e in expansions]))
        bias = np.array([e.bias for e in expansions])
        own = {k: e.coef for k, e in enumerate(expansions) if e.coef is not None}
        predictor = cls.of_rows(expansions[0].shared, weights, bias, bool(own))
        for k, coef in own.items():
            predictor.coef[k] = coef  # type: ignore[index]
        return predictor

    @classmethod
    def of_rows(cls, shared: Shared, weights: Weights, bias: Array, by_features: bool = False) -> Predictor:
        """The functions `weights @ k(X, z) + bias`. Only the rows of X that have a weight are kept."""
        rows, weights = weights.compact()
        if isinstance(shared.source, Factored) and shared.source.points is shared.X and not by_features:
            by_features = len(bias) * shared.F.shape[1] <= max(shared.X.size, _BATCH)
        elif isinstance(shared.source, Factored) or type(shared.kernel) is Linear:
            by_features = shared.F is not None
        if not by_features:
            return cls(shared.kernel, shared.source.keep(rows), rows, weights, bias)
        return cls(shared.kernel, None, rows, weights, bias, Factor(shared.F, rows).sums(weights.matrix(len(rows))))

    def __call__(self, Z: Any, reduce: Callable[[Array], Array] = lambda values: values) -> Array:
        """The functions' values at the rows of a clean Z, one row for each function.

        `reduce` may shorten the columns, a batch at a time, so that the values of all functions are never held.
        """
        n, batches = Z.shape[0], []
        step = max(512, (32 if accelerator.get() else 1) * _BATCH // max(self._held(Z), len(self.bias)) // 128 * 128)
        for first in range(0, n, step):
            values = self._values(Z if n <= step else Z[first : first + step]) + self.bias[:, None]
            batches.append(reduce(self.kernel.finite(values)))
        return batches[0] if len(batches) == 1 else np.concatenate(batches, axis=1)

    def _held(self, Z: Any) -> int:
        """The numbers that each point takes."""
        stays_sparse = type(self.kernel) is Linear or (self.source is not None and self.source.takes_sparse)
        if stays_sparse and not isinstance(Z, np.ndarray):
            return 1 + Z.size // Z.shape[0] // 8
        return Z.shape[1] if self.coef is None else max(Z.shape[1], self.coef.shape[1])

    def _values(self, Z: Any) -> Array:
        if self.source is not None:
            source = placed(self.source, len(self.support) * Z.shape[0])
            return source.at(Z if source.takes_sparse else dense(Z), len(self.support), self.weights)
        F = Z if type(self.kernel) is Linear else explicit_features(self.kernel.formula, Z)
        with np.errstate(all="ignore"):
            F = explicit_features(self.kernel.formula, dense(Z)) if F is None else F
            return np.ascontiguousarray(self.coef @ F.T)


@dataclass(frozen=True)
class Separate:
    """Expansions that have a kernel or a table each, behind the call of a `Predictor`."""

    parts: Sequence[Predictor]

    @property
    def bias(self) -> Array:
        return np.concatenate([part.bias for part in self.parts])

    def __call__(self, Z: Array, reduce: Callable[[Array], Array] = lambda values: values) -> Array:
        return reduce(np.concatenate([part(Z) for part in self.parts]))
