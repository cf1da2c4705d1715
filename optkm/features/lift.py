"""The terms of a quadratic function, as features."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from optkm.arrays import Array, Index
from optkm.compiled.jit import entry
from optkm.compiled.squares import sum_of_squares


def lifted_size(d: int, degree: int) -> int:
    return d if degree == 1 else d * (d + 3) // 2


@dataclass(frozen=True, eq=False)
class Lift:
    """The features z_j = factor_j · s[first_j] · s[second_j] of s = (x, 1).

    Points are the columns of an array with d + 1 rows, the last of them ones, so that each feature is one vector loop.
    """

    first: Index
    second: Index
    factor: Array

    @classmethod
    def of(cls, d: int, degree: int) -> Lift:
        """For degree 2, x_i x_j for i ≤ j row by row, halved if i = j; then x. So wᵀz = ½ xᵀAx + bᵀx."""
        features = np.arange(d)
        first, second = (features[:, None] <= features).nonzero() if degree == 2 else (features[:0], features[:0])
        first, second = np.concatenate([first, features]), np.concatenate([second, np.full(d, d)])
        return cls(first, second, np.where(first == second, 0.5, 1.0))

    def __len__(self) -> int:
        return len(self.factor)

    def take(self, terms: Index | slice, scale: Array | float = 1.0) -> Lift:
        """Some of the features, multiplied by `scale`."""
        return Lift(self.first[terms], self.second[terms], self.factor[terms] * scale)

    def __call__(self, points: Array, centre: Array, root: Array, start: int = 0) -> Array:
        """root_i (z(x_i) - centre), with one row for each entry of `root`, for the points from `start` on."""
        out = np.empty((len(self), len(root)))
        _lift(self.first, self.second, self.factor, points, centre, root, start, out)
        return out.T

    def totals(self, points: Array, weight: Array) -> Array:
        """Two rows: Σ weight_i z(x_i), and Σ weight_i z(x_i)²."""
        return _totals(self.first, self.second, self.factor, points, weight)

    def covariance(self, points: Array, centre: Array, weight: Array) -> Array:
        """Σ weight_i (z(x_i) - centre)(z(x_i) - centre)ᵀ."""
        root = np.sqrt(weight)
        return sum_of_squares(lambda a, b: self(points, centre, root[a:b], a), len(root), len(self))

    def gram(self, points: Array, centre: Array) -> Array:
        """The dot products of the z(x_i) - centre."""
        ones = np.ones(points.shape[1])
        return sum_of_squares(lambda a, b: self.take(slice(a, b))(points, centre[a:b], ones).T, len(self), len(ones))

    def coefficients(self, w: Array, d: int) -> tuple[Array, Array]:
        """A and b with wᵀz = ½ xᵀAx + bᵀx."""
        half = np.zeros((d + 1, d + 1))
        half[self.first, self.second] = w * self.factor
        return half[:d, :d] + half[:d, :d].T, half[:d, d].copy()


@entry
def _lift(
    first: Index, second: Index, factor: Array, points: Array, centre: Array, root: Array, start: int, out: Array
) -> None:
    for j in range(len(factor)):
        a, b, row, scale, shift = points[first[j], start:], points[second[j], start:], out[j], factor[j], centre[j]
        for i in range(len(root)):
            row[i] = (scale * a[i] * b[i] - shift) * root[i]


@entry
def _totals(first: Index, second: Index, factor: Array, points: Array, weight: Array) -> Array:
    out = np.zeros((2, len(factor)))
    for start in range(0, len(weight), 512):
        some = weight[start : start + 512]
        for j in range(len(factor)):
            a, b, total, square = points[first[j], start:], points[second[j], start:], 0.0, 0.0
            for i in range(len(some)):
                z = a[i] * b[i]
                total, square = total + some[i] * z, square + some[i] * z * z
            out[0, j] += factor[j] * total
            out[1, j] += factor[j] ** 2 * square
    return out


@entry
def as_columns(X: Array, rows: Index, centre: Array, factor: Array) -> Array:
    """The points (X[rows] - centre) * factor, laid out for a `Lift`."""
    d = X.shape[1]
    out = np.empty((d + 1, len(rows)))
    for start in range(0, len(rows), 64):
        some = rows[start : start + 64]
        for k in range(d + 1):
            line = out[k, start:]
            for i in range(len(some)):
                line[i] = (X[np.uintp(some[i]), k] - centre[k]) * factor[k] if k < d else 1.0
    return out
