"""The matrix Z whose rows are (x, 1), for dense or sparse points x."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from optkm.arrays import Array, Index, read_only
from optkm.compiled.jit import entry, inner


class Design(NamedTuple):
    """Some `rows` of a matrix, whose entries are shared and not copied. A dense one has no `columns` or `starts`."""

    values: Array
    columns: Index | None
    starts: Index | None
    rows: Index
    width: int  # with the constant

    @classmethod
    def of(cls, X: Any, rows: Index) -> Design:
        """Rows of a C-ordered or a CSR matrix of float64."""
        if sparse.issparse(X):
            return cls(read_only(X.data), X.indices.astype(np.uint32), X.indptr.astype(np.intp), rows, X.shape[1] + 1)
        return cls(read_only(X.reshape(-1)), None, None, rows, X.shape[1] + 1)

    @property
    def row_size(self) -> float:
        """The mean number of stored entries in a row."""
        return self.width if self.starts is None else 1 + len(self.values) / (len(self.starts) - 1)

    def take(self, rows: Index | slice) -> Design:
        return Design(self.values, self.columns, self.starts, np.ascontiguousarray(self.rows[rows]), self.width)

    def times(self, u: Array) -> Array:
        """Z u."""
        return _times(*self, u)

    def add_rows(self, weights: Array, out: Array) -> float:
        """Add Zᵀ weights to `out`. Return Σ (weight ‖z‖)², which its rounding error grows with."""
        return _add_rows(*self, weights, out)

    def add_normal(self, weights: Array, u: Array, out: Array) -> None:
        """Add Zᵀ diag(weights) Z u to `out`, in one pass."""
        _add_normal(*self, weights, u, out)

    def column_squares(self, weights: Array) -> Array:
        """The diagonal of Zᵀ diag(weights) Z."""
        return _column_squares(*self, weights)

    def scaled(self, factors: Array) -> Array:
        """diag(factors) Z, as a dense array."""
        _scale(*self, factors, out := np.empty((len(factors), self.width)))
        return out


@inner
def _span(starts: Index | None, row: int, width: int) -> tuple[np.uintp, np.uintp]:
    """A row's first entry, and how many it has."""
    if starts is None:
        return np.uintp(row * (width - 1)), np.uintp(width - 1)
    return np.uintp(starts[row]), np.uintp(starts[row + 1] - starts[row])


@inner
def _column(columns: Index | None, first: np.uintp, e: np.uintp) -> np.uintp:
    if columns is None:
        return e
    return np.uintp(columns[first + e])


@inner
def _dot(values: Array, columns: Index | None, first: np.uintp, count: np.uintp, u: Array) -> float:
    total = u[len(u) - 1]
    for e in range(count):
        total += values[first + e] * u[_column(columns, first, e)]
    return total


@inner
def _add(values: Array, columns: Index | None, first: np.uintp, count: np.uintp, weight: float, out: Array) -> float:
    """Add a multiple of the row to `out`, and return the row's squared length."""
    square = 1.0
    for e in range(count):
        value = values[first + e]
        out[_column(columns, first, e)] += weight * value
        square += value * value
    out[len(out) - 1] += weight
    return square


@entry
def _times(values: Array, columns: Any, starts: Any, rows: Index, width: int, u: Array) -> Array:
    out = np.empty(len(rows))
    for t in range(len(rows)):
        first, count = _span(starts, rows[t], width)
        out[t] = _dot(values, columns, first, count, u)
    return out


@entry
def _add_rows(values: Array, columns: Any, starts: Any, rows: Index, width: int, weights: Array, out: Array) -> float:
    load, used, many = 0.0, np.empty(len(rows) + 1, np.uintp), 0
    for t in range(len(rows)):  # Listing the weighted rows first spares the main loop a branch that is hard to predict.
        used[many] = t
        many += weights[t] != 0
    for t in used[:many]:
        first, count = _span(starts, rows[t], width)
        load += weights[t] ** 2 * _add(values, columns, first, count, weights[t], out)
    return load


@entry
def _add_normal(
    values: Array, columns: Any, starts: Any, rows: Index, width: int, weights: Array, u: Array, out: Array
) -> None:
    for t in range(len(rows)):
        first, count = _span(starts, rows[t], width)
        _add(values, columns, first, count, weights[t] * _dot(values, columns, first, count, u), out)


@entry
def _column_squares(values: Array, columns: Any, starts: Any, rows: Index, width: int, weights: Array) -> Array:
    out = np.zeros(width)
    for t in range(len(rows)):
        first, count = _span(starts, rows[t], width)
        for e in range(count):
            out[_column(columns, first, e)] += weights[t] * values[first + e] ** 2
        out[width - 1] += weights[t]
    return out


@entry
def _scale(values: Array, columns: Any, starts: Any, rows: Index, width: int, factors: Array, out: Array) -> None:
    for t in range(len(rows)):
        (first, count), row, factor = _span(starts, rows[t], width), out[t], factors[t]
        if columns is not None:
            row.fill(0.0)
        for e in range(count):
            row[_column(columns, first, e)] = factor * values[first + e]
        row[width - 1] = factor
