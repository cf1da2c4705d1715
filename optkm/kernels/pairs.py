"""What a kernel's formula may ask about its pairs of points, and the answers as NumPy arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn, Protocol

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms

from optkm.arrays import Array
from optkm.inputs import dense, is_mostly_zeros
from optkm.kernels.engine.factoring import features_of
from optkm.kernels.engine.placement import placed
from optkm.kernels.engine.sources import Called, Source, Tiled
from optkm.kernels.engine.sparse import Sparse
from optkm.kernels.engine.tracing import trace
from optkm.kernels.engine.wide import Wide
from optkm.scaling import Scaling

Values = Any
"""One number for each pair: an array, or a symbol that acts like one while the formula is traced."""

Formula = Callable[["Pairs"], Values]


class Pairs(Protocol):
    """Many pairs of points (x, z)."""

    @property
    def n_features(self) -> int: ...

    def dot(self) -> Values:
        """xᵀz."""

    def distance(self, p: float, q: float) -> Values:
        """‖x - z‖_p ** q."""

    def restrict(self, columns: Sequence[int]) -> Pairs:
        """The same pairs, with these features only."""

    def rescale(self, scaling: Scaling) -> Pairs:
        """The same pairs, with each feature shifted and scaled."""

    def mapped(self, features: Callable[[Array], Array]) -> Pairs:
        """The same pairs, after a function has mapped an array of points to their new features."""

    def diagonals(self) -> tuple[Pairs, Pairs]:
        """The pairs (x, x), and the pairs (z, z)."""

    def call(self, function: Callable[[Array, Array], Any]) -> Values:
        """The values of a function that maps two arrays of points to a matrix."""


def source_of(formula: Formula, X: Array) -> Source:
    """A formula's values from the points X: compiled if it can be traced, and on NumPy blocks if not."""
    if traced := traced_source([formula], X):
        return traced
    if is_mostly_zeros(X):
        with suppress(_NeedsDense):
            evaluate(formula, _SparseGrid(X[:1], X[:1]))
            return _CalledOnSparse(X, partial(on_arrays, formula))
    return Called(dense(X), partial(on_arrays, formula))


class _CalledOnSparse(Called):
    takes_sparse = True


def traced_source(formulas: Sequence[Formula], X: Any) -> Source | None:
    """One source for all these formulas, of the kind that suits the points, if they can be traced."""
    if not (traced := trace(formulas, X.shape[1])):
        return None
    if is_mostly_zeros(X) and not any(space.scaling for space in traced[1]):  # A scaling would fill the zeros in.
        return Sparse.of(X, *traced)
    X = dense(X)
    return (Wide if Wide.suits(X, *traced) else Tiled).of(X, *traced)


def explicit_features(formula: Formula, X: Any) -> Any:
    """F with k(X, X) = F Fᵀ, or None if the formula has no such features, or very many."""
    return features_of(formula, X, _Diagonal)


def block_of(source: Source, n: int, Z: Array, *, symmetric: bool = False) -> Array:
    """The matrix between a source's n rows and the points Z."""
    out, Z = np.empty((n, Z.shape[0])), Z if source.takes_sparse else dense(Z)
    source = placed(source, out.size, fetched=True)
    source.fill(np.arange(n), source.columns(Z, np.arange(Z.shape[0])), out, symmetric=symmetric)
    return out


def diagonal_of(formula: Formula, X: Array) -> Array:
    """A formula's value at (x, x) for each point of X."""
    return np.zeros(X.shape[0]) + evaluate(formula, _Diagonal(X, (-1,)))


def evaluate(formula: Formula, pairs: Pairs) -> Values:
    with np.errstate(all="ignore"):  # `np.where` computes both branches. What matters is that the result is finite.
        return formula(pairs)


def on_arrays(formula: Formula, X: Array, Z: Array) -> Array:
    """A formula's values between the points X and Z, by NumPy. A constant stays a scalar."""
    return evaluate(formula, Grid(X, Z))


@dataclass(frozen=True)
class Grid:
    """Each point of X with each point of Z. Either may be sparse, unless the formula calls a function."""

    X: Any
    Z: Any

    @property
    def n_features(self) -> int:
        return self.X.shape[1]

    def dot(self) -> Array:
        return values.toarray() if sparse.issparse(values := self.X @ self.Z.T) else values

    def distance(self, p: float, q: float) -> Array:
        return block_of(source_of(lambda pairs: pairs.distance(p, q), self.X), self.X.shape[0], self.Z)

    def restrict(self, columns: Sequence[int]) -> Grid:
        X, Z = (A[:, list(columns)] if sparse.issparse(A) else A.take(columns, axis=1) for A in (self.X, self.Z))
        return replace(self, X=X, Z=Z)

    def rescale(self, scaling: Scaling) -> Grid:
        return Grid(scaling(self.X), scaling(self.Z))

    def mapped(self, features: Callable[[Array], Array]) -> Grid:
        return Grid(features(self.X), features(self.Z))

    def diagonals(self) -> tuple[_Diagonal, _Diagonal]:
        return _Diagonal(self.X, (-1, 1)), _Diagonal(self.Z, (1, -1))

    def call(self, function: Callable[[Array, Array], Any]) -> Array:
        result = function(self.X, self.Z)
        values = np.asarray(result.toarray() if sparse.issparse(result) else result, dtype=np.float64)
        if values.shape != (len(self.X), len(self.Z)):
            raise ValueError(
                f"a kernel function must return one row for each point of its first argument and one column for each "
                f"of its second, here {(len(self.X), len(self.Z))}, but it returned the shape {values.shape}"
            )
        return values


class _NeedsDense(Exception):
    """A formula would fill in the zeros of sparse points."""


class _SparseGrid(Grid):
    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise _NeedsDense

    rescale = call = _refuse


@dataclass(frozen=True)
class _Diagonal:
    """Each point of X with itself, laid along the axis that `shape` says."""

    X: Any
    shape: tuple[int, ...]

    @property
    def n_features(self) -> int:
        return self.X.shape[1]

    def dot(self) -> Array:
        return row_norms(self.X, squared=True).reshape(self.shape)

    def distance(self, p: float, q: float) -> Array:
        return np.zeros(self.X.shape[0]).reshape(self.shape)

    def restrict(self, columns: Sequence[int]) -> _Diagonal:
        return replace(self, X=self.X[:, list(columns)])

    def rescale(self, scaling: Scaling) -> _Diagonal:
        return replace(self, X=scaling(self.X))

    def mapped(self, features: Callable[[Array], Array]) -> _Diagonal:
        return replace(self, X=features(self.X))

    def diagonals(self) -> tuple[_Diagonal, _Diagonal]:
        return self, self

    def call(self, function: Callable[[Array, Array], Any]) -> Array:
        groups = (dense(self.X[first : first + 32]) for first in range(0, self.X.shape[0], 32))
        return np.concatenate([Grid(X, X).call(function).diagonal() for X in groups]).reshape(self.shape)
