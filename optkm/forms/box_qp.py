"""The quadratic program that the duals of kernel machines reduce to."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from optkm.arrays import EPSILON, Array, Index, dot
from optkm.compiled.jit import brief
from optkm.kernels.gram import Gram

STAKE = 100.0
"""A solver measures its gap against at most this many times the quadratic term. `BoxQP.stake` says why."""

WORTH_STRETCHING = 1.01
"""The least factor by which a start is scaled up."""


@brief
def mend_sum(x: Array, low: Array, high: Array, order: Index, lack: float) -> None:
    """Add `lack` to the sum of x, moving each variable in this order as far as it can go."""
    bound = high if lack > 0 else low
    for t in order:
        if abs(lack) < abs(bound[t] - x[t]):
            x[t] += lack
            return
        lack, x[t] = lack - (bound[t] - x[t]), bound[t]


class PrimalDual(NamedTuple):
    """A point x of a `BoxQP` whose Gram matrix has a factor F, with weights w that are nearer the optimum than Fᵀx."""

    x: Array
    w: Array


def split(point: Array | PrimalDual) -> tuple[Array, Array | None]:
    """A point's x, and its w if it has one."""
    return point if isinstance(point, PrimalDual) else (point, None)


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
        return min(1.0, max(STAKE * abs(quadratic) / objective, 1e-12)) if objective else 1.0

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
            if residual is None:
                room = np.minimum(abs((high if lack > 0 else low) - value), abs(lack))
                order = np.lexsort((-room, value == 0, (value == low) | (value == high)))
            else:
                order = (-lack * residual[members]).argsort()
            mend_sum(x, self.low, self.high, members[order], lack)
        return x

    def stretched(self, x: Array) -> Array:
        """The best multiple of a feasible x, if that is a larger one. It carries a solution towards a larger C."""
        used = x != 0
        if self.totals.any() or not self.convex or not used.any():
            return x
        bound = np.where(x > 0, self.high, self.low)
        room = (bound[used] / x[used]).min()
        if room < WORTH_STRETCHING or (bend := dot(x, self.linear - self.residual(x))) <= 0:
            return x
        factor = min(room, dot(x, self.linear) / bend)
        if not factor > WORTH_STRETCHING:
            return x
        return self.feasible(np.where(abs(factor * x) > (1 - 1e-14) * abs(bound), bound, factor * x))

    def push(self, x: Array, square: float, tol: float) -> Array:
        """An addition to `linear` that widens the margins, at a small part of `tol`. `square` is xᵀKx.

        At a huge cost, a margin that rounding leaves short would ruin the primal value.
        """
        return min(tol, 1e-2) * square / (16 * abs(x).sum() + 1e-300) * ((self.low == 0) * 1.0 - (self.high == 0))

    def pushed(self, x: Array, square: float, tol: float) -> "BoxQP":
        return replace(self, linear=self.linear + self.push(x, square, tol))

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
