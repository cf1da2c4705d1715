"""Sparse points. The columns of a block are indexed by feature, so a pair costs only the features that both have."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from optkm.arrays import Array, Index
from optkm.compiled.jit import entry, inner
from optkm.kernels.engine.staged import Staged
from optkm.kernels.engine.tiles import CANCELLED
from optkm.kernels.engine.tracing import Op, Program, Space


class _Points(NamedTuple):
    """Some rows of a CSR matrix with sorted features, whose entries are shared."""

    first: Index
    last: Index
    feature: Index
    value: Array
    norm: Array

    def take(self, rows: Index) -> _Points:
        return _Points(self.first[rows], self.last[rows], self.feature, self.value, self.norm[rows])


class _Indexed(NamedTuple):
    """Points with their entries in buckets, by the low bits of the feature. So the index does not grow with d."""

    points: _Points
    start: Index  # bucket -> its first entry
    feature: Index
    point: Index
    value: Array

    @property
    def norm(self) -> Array:
        return self.points.norm


@dataclass(frozen=True)
class Sparse(Staged):
    takes_sparse = True
    block_shape = 32, 4096

    @classmethod
    def of(cls, X: Any, program: Program, spaces: list[Space]) -> Sparse:
        sample = X[:: 1 + X.shape[0] // 256]
        counts = np.unique(sample.indices, return_counts=True)[1]
        shared = counts @ (counts - 1) / sample.shape[0] ** 2  # features that two points have in common
        return cls(X, program, spaces, 1 + 0.5 * len(program.code) + (shared + X.nnz / X.shape[0] / 500) * len(spaces))

    def columns(self, Z: Any, index: Index, dtype: Any = np.float64) -> Any:
        return super().columns(Z, index)  # The time goes into indices, which float32 would not shorten.

    def points(self, X: Any, space: int, dtype: Any) -> _Points:
        X = self.spaces[space].points(X if sparse.issparse(X) else sparse.csr_array(X))
        X.sort_indices()
        start, value = X.indptr.astype(np.intp), np.require(X.data, requirements=["C", "W"])
        points = _Points(start[:-1], start[1:], X.indices.astype(np.uintp), value, np.empty(0))
        return points._replace(norm=-0.5 * _power_sums(points, 2.0))

    def as_columns(self, points: _Points) -> _Indexed:
        return _Indexed(points, *_index(points, self.X.shape[1]))

    def measure(self, op: int, p: float, rows: _Points, columns: _Indexed, out: Array) -> None:
        if op == Op.MINKOWSKI:
            _minkowski(rows, columns, p, _power_sums(rows, p), _power_sums(columns.points, p), out)
        else:
            _dot(rows, columns, op == Op.EUCLIDEAN, out)


@inner
def _power(x: float, p: float) -> float:
    return x * x if p == 2 else abs(x) if p == 1 else abs(x) * np.sqrt(abs(x)) if p == 1.5 else abs(x) ** p


@entry
def _power_sums(points: _Points, p: float) -> Array:
    out = np.zeros(len(points.first))
    for i in range(len(out)):
        for e in range(points.first[i], points.last[i]):
            out[i] += _power(points.value[e], p)
    return out


@entry
def _index(points: _Points, n_features: int) -> tuple[Index, Index, Index, Array]:
    first, last, features, values, _ = points
    size, buckets = 0, 1
    for i in range(len(first)):
        size += last[i] - first[i]
    while buckets < min(n_features, 2 * size):
        buckets *= 2
    start, mask = np.zeros(buckets + 1, np.uint32), np.uintp(buckets - 1)
    for i in range(len(first)):
        for e in range(first[i], last[i]):
            start[features[e] & mask] += 1
    for bucket in range(buckets):
        start[bucket + 1] += start[bucket]
    feature, point, value = np.empty(size, np.uintp), np.empty(size, np.uint16), np.empty(size)
    for i in range(len(first) - 1, -1, -1):
        for e in range(first[i], last[i]):
            start[features[e] & mask] = place = start[features[e] & mask] - 1
            feature[place], point[place], value[place] = features[e], i, values[e]
    return start, feature, point, value


@inner
def _by_differences(x: _Points, i: int, z: _Points, j: int, p: float, unit: float) -> tuple[float, float]:
    """Σ |(x - z) / unit| ** p, and the largest difference."""
    a, b, total, longest = x.first[i], z.first[j], 0.0, 0.0
    while a < x.last[i] or b < z.last[j]:
        left = a < x.last[i] and (b == z.last[j] or x.feature[a] <= z.feature[b])
        right = b < z.last[j] and (a == x.last[i] or z.feature[b] <= x.feature[a])
        difference = (x.value[a] if left else 0.0) - (z.value[b] if right else 0.0)
        total, longest = total + _power(difference / unit, p), max(longest, abs(difference))
        a, b = a + left, b + right
    return total, longest


@entry
def _dot(rows: _Points, columns: _Indexed, euclidean: bool, out: Array) -> None:
    """xᵀz, or -½‖x - z‖²."""
    points, start, feature, point, value = columns
    mask, one = np.uintp(len(start) - 2), np.uintp(1)
    for i in range(len(out)):
        row, own, limit, cancelled = out[i], rows.norm[i], CANCELLED * rows.norm[i], 0
        for j in range(len(row)):
            row[j] = own + points.norm[j] if euclidean else 0.0
        for e in range(rows.first[i], rows.last[i]):
            k, x = rows.feature[e], rows.value[e]
            for place in range(start[k & mask], start[(k & mask) + one]):
                row[point[place]] += x * value[place] if feature[place] == k else 0.0
        for j in range(len(row) if euclidean else 0):
            cancelled += row[j] > limit
        for j in range(len(row) if cancelled else 0):
            if row[j] > limit:
                row[j] = -0.5 * _by_differences(rows, i, points, j, 2.0, 1.0)[0]


@entry
def _minkowski(rows: _Points, columns: _Indexed, p: float, row_sums: Array, column_sums: Array, out: Array) -> None:
    """‖x - z‖_p, from Σ|x|^p + Σ|z|^p and a correction for each feature that both have."""
    points, start, feature, point, value = columns
    mask, one = np.uintp(len(start) - 2), np.uintp(1)
    for i in range(len(out)):
        row = out[i]
        for j in range(len(row)):
            row[j] = row_sums[i] + column_sums[j]
        for e in range(rows.first[i], rows.last[i] if p < np.inf else 0):
            k, x = rows.feature[e], rows.value[e]
            for place in range(start[k & mask], start[(k & mask) + one]):
                if feature[place] == k:
                    row[point[place]] += _power(x - value[place], p) - _power(x, p) - _power(value[place], p)
        for j in range(len(row)):
            if p < np.inf and CANCELLED * row_sums[i] + 1e-280 < row[j] < np.inf:
                row[j] = row[j] if p == 1 else row[j] ** (1 / p)
            else:
                row[j] = longest = _by_differences(rows, i, points, j, 1.0, 1.0)[1]
                if longest > 0 and p < np.inf:
                    row[j] *= _by_differences(rows, i, points, j, p, longest)[0] ** (1 / p)
