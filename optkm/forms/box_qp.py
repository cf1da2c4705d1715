"""The quadratic program that the duals of kernel machines reduce to."""

from dataclasses import dataclass

import numpy as np

from optkm.arrays import Array, Index, dot
from optkm.kernels.gram import EPSILON, Gram


@dataclass(frozen=True, eq=False)
class BoxQP:
    """minimise ½ xᵀ(K + diag(curvature)) x - linearᵀx   subject to   low ≤ x ≤ high and one sum for each group.

    The variables with `group == g` add up to `totals[g]`. Those with `group == len(totals)` are in no sum.
    Bounds may be infinite.
    """

    gram: Gram
    linear: Array
    curvature: Array
    low: Array
    high: Array
    group: Index
    totals: Array
    convex: bool = True

    def __len__(self) -> int:
        return len(self.linear)

    def residual(self, x: Array) -> Array:
        """The negative gradient, in float64."""
        return self.linear - self.gram @ x - self.curvature * x

    def objective(self, x: Array, residual: Array) -> float:
        return -0.5 * dot(x, self.linear + residual)

    def feasible(self, x: Array) -> Array:
        """A feasible point near x. Sums are mended with few variables, free ones first, so that zeros stay zero."""
        x = np.minimum(np.maximum(x, self.low), self.high)
        lacks = self.totals - np.bincount(self.group, x, len(self.totals))[: len(self.totals)]
        for number in np.flatnonzero(abs(lacks) > 8 * EPSILON * abs(x).sum()):
            members, lack = np.flatnonzero(self.group == number), lacks[number]
            value, low, high = x[members], self.low[members], self.high[members]
            bound = high if lack > 0 else low
            room = np.minimum(abs(bound - value), abs(lack))
            order = np.lexsort((-room, value == 0, (value == low) | (value == high)))
            taken = np.empty(len(members))
            taken[order] = np.clip(abs(lack) - (np.cumsum(room[order]) - room[order]), 0, room[order])
            x[members] = np.where(taken == abs(bound - value), bound, value + np.copysign(taken, lack))
        return x
