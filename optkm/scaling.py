"""Features in standard units."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from optkm.arrays import Array, Index, read_only
from optkm.compiled.jit import entry
from optkm.inputs import dense


@dataclass(frozen=True, eq=False)
class Scaling:
    """The map x -> (x - centre) * factor, with one number of each for each feature."""

    centre: Array
    factor: Array

    @classmethod
    def standard(cls, X: Array, weight: Array, rows: Index | None = None) -> Scaling:
        """To mean 0 and variance 1 over some rows, or all. A feature that is constant to within rounding becomes 0."""
        rows = np.arange(len(X)) if rows is None else rows
        centre, deviation = _moments(read_only(np.ascontiguousarray(X)), rows, weight / weight.sum())
        return cls(centre, 1 / np.where(deviation > 1e-13 * abs(centre) + 1e-300, deviation, np.inf))

    def centring(self) -> Scaling:
        """The shift alone, for a model in the features' own units. Constant features still become 0."""
        if self.factor.max() > 1e140 or self.factor.min(where=self.factor > 0, initial=1) < 1e-150:
            raise ValueError("the features' variances underflow or overflow; scale the features")
        return Scaling(self.centre, np.sign(self.factor))

    def __call__(self, X: Array) -> Array:
        return (dense(X) - self.centre) * self.factor


@entry
def _moments(X: Array, rows: Index, shares: Array) -> tuple[Array, Array]:
    """Each feature's mean and deviation. Sums are taken about a first guess, so a constant feature gives exactly 0."""
    centre, (shift, reach, square) = X[rows[shares.argmax()]].copy(), np.zeros((3, X.shape[1]))
    for t in range(len(rows)):
        point, share = X[rows[t]], shares[t]
        for k in range(len(centre) if share else 0):
            shift[k] += share * (point[k] - centre[k])
            reach[k] += share * abs(point[k] - centre[k])
    centre, unit = centre + shift, 1 / np.maximum(reach, 1e-300)  # In these units no square leaves float64's range.
    shift.fill(0.0)
    for t in range(len(rows)):
        point, share = X[rows[t]], shares[t]
        for k in range(len(centre) if share else 0):
            shift[k] += share * (point[k] - centre[k])
            square[k] += share * min(abs(point[k] - centre[k]) * unit[k], 1e150) ** 2
    return centre + shift, np.sqrt(square) / unit
