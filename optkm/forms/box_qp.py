"""The quadratic program that the duals of kernel machines reduce to."""

from dataclasses import dataclass, replace

import numpy as np

from optkm.arrays import Array, Index, dot
from optkm.kernels.gram import EPSILON, Gram


@dataclass(frozen=True, eq=False)
class BoxQP:
    """minimise ½ xᵀ(K + diag(curvature)) x - linearᵀx + constant   over   low ≤ x ≤ high, with one sum for each group.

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
    constant: float = 0.0

    def __len__(self) -> int:
        return len(self.linear)

    @property
    def boundless(self) -> bool:
        return bool(np.isinf(self.low[0]) and np.isinf([self.low, self.high]).all())

    def take(self, rows: Index) -> "BoxQP":
        """The terms and the bounds of these variables alone."""
        parts = {name: getattr(self, name)[rows] for name in ("linear", "curvature", "low", "high", "group")}
        return replace(self, gram=self.gram.take(rows), **parts)

    def residual(self, x: Array) -> Array:
        """The negative gradient, in float64."""
        return self.linear - self.gram @ x - self.curvature * x

    def objective(self, x: Array, residual: Array) -> float:
        return self.constant - 0.5 * dot(x, self.linear + residual)

    def stake(self, x: Array, residual: Array) -> float:
        """The share of the objective that a solver should measure its gap against. It is 1 for most problems.

        A loss that no function can remove, as that of an outlier, may dwarf the quadratic term. A small relative gap
        then says nothing about the function, whose squared error is bounded only by twice the gap.
        """
        quadratic, objective = dot(x, self.linear - residual) / 2, abs(self.objective(x, residual))
        return min(1.0, max(100 * abs(quadratic) / objective, 1e-12)) if objective else 1.0

    def feasible(self, x: Array, residual: Array | None = None) -> Array:
        """A feasible point near x.

        Sums are mended with few variables, free ones first, so that zeros stay zero. Given a `residual`, they are
        mended with the variables that it favours.
        """
        x = np.minimum(np.maximum(x, self.low), self.high)
        if not (np.count_nonzero(self.totals) or np.count_nonzero(x != 0)):
            return x
        lacks = self.totals - np.bincount(self.group, x, len(self.totals))[: len(self.totals)]
        for number in np.flatnonzero(abs(lacks) > 8 * EPSILON * abs(x).sum()):
            members, lack = np.flatnonzero(self.group == number), lacks[number]
            value, low, high = x[members], self.low[members], self.high[members]
            bound = high if lack > 0 else low
            room = np.minimum(abs(bound - value), abs(lack))
            if residual is None:
                order = np.lexsort((-room, value == 0, (value == low) | (value == high)))
            else:
                order = (-lack * residual[members]).argsort()
            taken = np.empty(len(members))
            taken[order] = np.clip(abs(lack) - (np.cumsum(room[order]) - room[order]), 0, room[order])
            x[members] = np.where(taken == abs(bound - value), bound, value + np.copysign(taken, lack))
        return x

    def violation(self, x: Array) -> float:
        """How far x is from feasible, relative to its size."""
        sums = np.bincount(self.group, x, len(self.totals))[: len(self.totals)]
        outside = max((self.low - x).max(), (x - self.high).max(), abs(sums - self.totals).max(initial=0))
        return float(outside / max(abs(x).sum(), outside)) if outside else 0.0

    def duality_gap(self, x: Array) -> tuple[float, float, Array]:
        """How far the objective can fall from a feasible x, the roundoff of that, and the groups' best multipliers."""
        residual, levels = self.residual(x), np.zeros(len(self.totals) + 1)

        def moves(level: Array | float) -> Array:
            """Each variable's best move if the Gram matrix did not resist. At the best level they add up to zero."""
            return np.clip((residual - level) / (self.curvature + 1e-150), self.low - x, self.high - x)

        for number in range(len(self.totals)):
            members = self.group == number
            low, high = residual[members].min(), residual[members].max()
            for _ in range(64):
                middle = levels[number] = (low + high) / 2
                low, high = (middle, high) if moves(middle)[members].sum() > 0 else (low, middle)
        move, error = moves(levels[self.group]), self.gram.rounding(x) * self.gram.lengths + EPSILON * abs(self.linear)
        gap = dot(move, residual - levels[self.group] - self.curvature * move / 2)
        return gap, dot(abs(move) + abs(x), error), levels[:-1]
