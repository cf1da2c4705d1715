"""Find explicit features φ with k(x, z) = φ(x)ᵀφ(z), by running a kernel's formula on factors in place of values.

That succeeds for whatever is built from dot products by sums, products, whole powers and normalisation.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import comb
from numbers import Real
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy import sparse

from optkm.arrays import Array
from optkm.inputs import dense, is_mostly_zeros
from optkm.kernels.engine.tracing import Untraceable
from optkm.scaling import Scaling

WIDEST = 2048
"""The most features that a product or a power may have."""


class _Terms(NDArrayOperatorsMixin):
    """The values diag(left) F Fᵀ. Only a matching factor for the columns makes them a Gram matrix again."""

    def __init__(self, F: Any, left: Array | None = None) -> None:
        self.F, self.left = F, left

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> _Terms:
        if method != "__call__" or options or len(inputs) != 2:
            raise Untraceable(ufunc.__name__)
        other, n = inputs[inputs[0] is self], self.F.shape[0]
        if ufunc is np.multiply and isinstance(other, np.ndarray):
            return self._scaled(other)
        if ufunc is np.power and inputs[0] is self and _is_natural(other):
            return _Terms(_monomials(self.features(), int(float(other))))
        F, G = (_features(operand, n) for operand in inputs)
        is_dense = not (sparse.issparse(F) or sparse.issparse(G))
        if ufunc is np.add:
            return _Terms(np.hstack([F, G]) if is_dense else sparse.hstack([*map(sparse.csr_array, (F, G))], "csr"))
        if ufunc is np.multiply and 1 in (F.shape[1], G.shape[1]):
            return _Terms(_times_column(F, G) if G.shape[1] == 1 else _times_column(G, F))
        if ufunc is np.multiply and is_dense and F.shape[1] * G.shape[1] <= WIDEST:
            return _Terms((F[:, :, None] * G[:, None]).reshape(n, -1))
        raise Untraceable(ufunc.__name__)

    def __array__(self, *_: Any, **__: Any) -> Array:
        raise Untraceable("conversion to an array")

    def __bool__(self) -> bool:
        raise Untraceable("a branch")

    def _scaled(self, factors: Array) -> _Terms:
        if self.left is None and factors.shape == (self.F.shape[0], 1):
            return _Terms(self.F, factors)
        if self.left is None or not np.array_equal(factors.T, self.left):
            raise Untraceable("a scaling of one side")
        return _Terms(_times_column(self.F, self.left))

    def features(self) -> Any:
        if self.left is not None:
            raise Untraceable("a scaling of one side")
        return self.F


def _is_natural(value: Any) -> bool:
    return isinstance(value, Real) and float(value) >= 0 and float(value).is_integer()


def _features(value: Any, n: int) -> Any:
    if isinstance(value, _Terms):
        return value.features()
    if not (isinstance(value, Real) and float(value) >= 0):
        raise Untraceable("a term that is no Gram matrix")
    return np.full((n, int(value != 0)), float(value) ** 0.5)


def _times_column(F: Any, column: Any) -> Any:
    return sparse.diags_array(dense(column)[:, 0]) @ F if sparse.issparse(F) else F * dense(column)


def _monomials(F: Any, degree: int) -> Any:
    """The features of (F Fᵀ) ** degree. Each monomial appears once, times the root of its multinomial coefficient."""
    if degree <= 1:
        return F if degree else np.ones((F.shape[0], 1))
    if sparse.issparse(F) or not (width := F.shape[1]) or comb(width + degree - 1, degree) > WIDEST:
        raise Untraceable("too many monomials")
    terms, last, run = np.ones((len(F), 1)), np.zeros(1, np.intp), np.zeros(1)
    for order in range(1, degree + 1):
        parent, factor = (last[:, None] <= np.arange(width)).nonzero()
        last, run = factor, np.where(factor == last[parent], run[parent] + 1, 1)
        terms = terms[:, parent] * F[:, factor] * np.sqrt(order / run)
    return terms


@dataclass(frozen=True)
class _FactoredPairs:
    """The `Pairs` of the points X with themselves. `diagonal(X, shape)` gives each point's pair with itself."""

    X: Any
    diagonal: Callable[[Any, tuple[int, int]], Any]

    @property
    def n_features(self) -> int:
        return self.X.shape[1]

    def dot(self) -> _Terms:
        return _Terms(self.X)

    def restrict(self, columns: Sequence[int]) -> _FactoredPairs:
        return replace(self, X=self.X[:, list(columns)])

    def rescale(self, scaling: Scaling) -> _FactoredPairs:
        return replace(self, X=scaling(self.X))

    def mapped(self, features: Callable[[Array], Array]) -> _FactoredPairs:
        return replace(self, X=features(self.X))

    def diagonals(self) -> tuple[Any, Any]:
        return self.diagonal(self.X, (-1, 1)), self.diagonal(self.X, (1, -1))

    def distance(self, *_: Any) -> _Terms:
        raise Untraceable("a distance or a Python function")

    call = distance


def features_of(formula: Callable[[Any], Any], X: Any, diagonal: Callable[[Any, tuple[int, int]], Any]) -> Any:
    """The features of the rows of X, or None if the formula has none. Sparse points have no monomials."""
    try:
        with np.errstate(all="ignore"):
            F = _features(formula(_FactoredPairs(X, diagonal)), X.shape[0])
    except (TypeError, AttributeError, ZeroDivisionError):
        return None
    return None if not F.shape[1] else F if is_mostly_zeros(F) else dense(F)
