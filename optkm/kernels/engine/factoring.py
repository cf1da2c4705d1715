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

from optkm.arrays import Array
from optkm.kernels.engine.tracing import Untraceable
from optkm.scaling import Scaling

WIDEST = 2048
"""The most features that a product or a power may have."""


class _Terms(NDArrayOperatorsMixin):
    """The values diag(left) F Fᵀ. Only a matching factor for the columns makes them a Gram matrix again."""

    def __init__(self, F: Any, left: Array | None = None) -> None:
        self.F, self.left = F, left

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> _Terms:
        if method != "__call__" or options or len(inputs) != 2 or not isinstance(self.F, np.ndarray):
            raise Untraceable(ufunc.__name__)
        other = inputs[inputs[0] is self]
        if ufunc is np.multiply and isinstance(other, np.ndarray):
            return self._scaled(other)
        if ufunc is np.power and inputs[0] is self and _is_natural(other):
            return _Terms(_monomials(self.features(len(self.F)), int(float(other))))
        F, G = (_features(operand, len(self.F)) for operand in inputs)
        if ufunc is np.add:
            return _Terms(np.hstack([F, G]))
        if ufunc is np.multiply and (F.shape[1] * G.shape[1] <= WIDEST or 1 in (F.shape[1], G.shape[1])):
            return _Terms((F[:, :, None] * G[:, None]).reshape(len(F), -1))
        raise Untraceable(ufunc.__name__)

    def __array__(self, *_: Any, **__: Any) -> Array:
        raise Untraceable("conversion to an array")

    def __bool__(self) -> bool:
        raise Untraceable("a branch")

    def _scaled(self, factors: Array) -> _Terms:
        if self.left is None and factors.shape == (len(self.F), 1):
            return _Terms(self.F, factors)
        if self.left is None or not np.array_equal(factors.T, self.left):
            raise Untraceable("a scaling of one side")
        return _Terms(self.F * self.left)

    def features(self, n: int) -> Any:
        if self.left is not None:
            raise Untraceable("a scaling of one side")
        return self.F


def _is_natural(value: Any) -> bool:
    return isinstance(value, Real) and float(value) >= 0 and float(value).is_integer()


def _features(value: Any, n: int) -> Any:
    if isinstance(value, _Terms):
        return value.features(n)
    if not (isinstance(value, Real) and float(value) >= 0):
        raise Untraceable("a term that is no Gram matrix")
    return np.full((n, int(value != 0)), float(value) ** 0.5)


def _monomials(F: Array, degree: int) -> Array:
    """The features of (F Fᵀ) ** degree. Each monomial appears once, times the root of its multinomial coefficient."""
    width = F.shape[1]
    if not width or comb(width + degree - 1, degree) > WIDEST:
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
    """The features of the rows of X, or None if the formula has none. Only the plain dot product keeps X sparse."""
    try:
        with np.errstate(all="ignore"):
            F = _features(formula(_FactoredPairs(X, diagonal)), X.shape[0])
    except (TypeError, AttributeError, ZeroDivisionError):
        return None
    return F if F.shape[1] else None
