"""The method of multipliers for a box QP whose Gram matrix has a factor F, in O(n · width) for a step.

For a step size σ, the proximal step from x₀ is  x(u) = clip(x₀ + σ (linear - Z u)),  where u holds the weights w = Fᵀx
and the groups' multipliers, and Z is F with a column for each group. Newton's method finds u, by minimising a convex
piecewise quadratic whose Hessian has only the rows of the free variables. See *A highly efficient semismooth Newton
augmented Lagrangian method for solving Lasso problems*.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from optkm.arrays import Array, dot, support
from optkm.compiled.jit import entry
from optkm.compiled.lanes import larger, smaller
from optkm.features.axes import is_small, principal_axes
from optkm.forms import BoxQP
from optkm.forms.box_qp import STAKE, PrimalDual
from optkm.kernels.engine.factor import Factor
from optkm.kernels.engine.factoring import WIDEST
from optkm.problems import Point, Problem
from optkm.solvers.protocol import Run, as_taken_by, form_objection


@dataclass(frozen=True)
class Multipliers:
    """The solver for a kernel with explicit features. Neither their scales nor a huge C slow it much."""

    name = "multipliers"

    def objection(self, problem: Problem) -> str | None:
        if objection := form_objection(problem, BoxQP, "box QPs"):
            return objection
        return None if has_few_features(problem.lower().form) else "it needs a kernel with few explicit features"

    def candidates(self, problem: Problem, run: Run) -> Iterator[Point]:
        qp, recover, embed = problem.lower()
        return map(recover, as_taken_by(problem, proximal_points(qp, embed(run.start) if run.start else None, run)))


def has_few_features(qp: BoxQP) -> bool:
    return qp.convex and 0 < qp.gram.shared.width <= WIDEST


def proximal_points(qp: BoxQP, start: Array | None, run: Run) -> Iterator[PrimalDual]:
    """Yield feasible points whenever the gap seems to be within the tolerance, and at the very end the last one.

    If that is not enough, it starts again in the features' principal axes, where nearly dependent ones keep their
    digits. With far more features than variables it starts there, because those axes are fewer.
    """
    n, width = len(qp), qp.gram.shared.width
    if not (rotates := is_small(n, width)) or width <= 4 * n or run.limit:
        yield from _points(_Iterate(qp, start, rotated=False), run)
    if rotates and not run.limit:
        yield from _points(_Iterate(qp, start, rotated=True), run)


def _points(iterate: _Iterate, run: Run) -> Iterator[PrimalDual]:
    tol = run.tol
    best, point, since_best = np.inf, None, 0
    while since_best < 8 and not run.limit:
        steps = iterate.minimise(run, exactly=False)
        if (gap := iterate.gap(tol)) <= 3 * tol or since_best > 2:
            iterate.minimise(run, exactly=True)
            gap = iterate.gap(tol)
        run.record(gap)
        since_best = 0 if gap < 0.7 * best or iterate.is_timid else since_best + 1
        if gap <= min(tol, best):
            yield iterate.point()
            tol = max(gap, 1e-17) / 4  # The problem wants more, or we would not be resumed.
        elif gap <= best:
            point = iterate.x.copy(), iterate.u[: iterate.width].copy()
        best = min(best, gap)
        if not iterate.leans and (since_best > 3 or tol < run.tol):
            iterate.lean(run.tol)
            tol, best, since_best = (run.tol, np.inf, 0) if tol < run.tol else (tol, best, since_best)
        iterate.advance(30.0 if steps <= 1 else 10.0 if steps <= 3 else 4.0 if steps <= 8 else 2.0)
    if point is not None:
        yield iterate.point(*point)
    yield iterate.point()  # Where the optimum is zero, relative gaps do not tell which point is best.


class _Iterate:
    """x = clip(target), where target = x₀ + rate · (slope - curvature · x₀) and slope = linear - Z u."""

    def __init__(self, qp: BoxQP, start: Array | None, *, rotated: bool) -> None:
        assert qp.gram.factor is not None
        self.qp, self.F, self.groups, self.axes = qp, qp.gram.factor, len(qp.totals), None
        self.centre = np.clip(np.zeros(len(qp)) if start is None else start, qp.low, qp.high)
        middle, squares = _spread(self.F)
        constant, summed = np.zeros(self.F.width), qp.group.max() < self.groups
        if (middle**2 > 1e4 * squares).any() and summed and (rotated or isinstance(self.F.whole, np.ndarray)):
            # An offset would cost digits. With each variable in a sum, it only adds a constant to w.
            self.F, constant = Factor(self.F.toarray() - middle, np.arange(len(qp))), middle * qp.totals.sum()
        if rotated:
            self.axes = principal_axes(np.vstack([F := self.F.toarray(), constant]))[2]
            self.F, constant = Factor(F @ self.axes, np.arange(len(qp))), constant @ self.axes
            squares = np.mean(self.F.whole**2, axis=0)
        self.width, self.squares, self.fixed = self.F.width, squares, np.append(constant, -qp.totals)
        self.u, self.slope, self.leans = np.zeros(self.width + self.groups), qp.linear.copy(), False
        self._push: Array | float = 0.0
        square, room = float(squares.sum()) or 1.0, qp.high - qp.low
        slope = float(np.median(abs(qp.linear)) + abs(qp.totals).sum() * square / 100) or float(abs(qp.linear).max())
        # A variable's step is σ times its share, which goes with its box. To begin with it is too short to be stiff.
        self.shares = np.where(room < np.inf, room / (slope or 1.0), 1 / (qp.curvature + 1e-6 * square))
        mean = float(self.shares.mean()) or 1.0
        self.sigma = min(1.0, 1e3 / square / mean)
        bold = max(1.0, 1 / (mean * squares[squares > 0].min(initial=square)))
        self._bold = min(bold, (1e28 if rotated else 1e16) / (mean * square) + 1)
        self._set_rates()

    @property
    def is_timid(self) -> bool:
        """Whether the steps are still too short to cross the box, or to notice the smallest feature."""
        return self.sigma < self._bold

    def _set_rates(self) -> None:
        steps = self.sigma * self.shares
        self.rate = steps / (1 + steps * self.qp.curvature)
        self.target = self.centre + self.rate * (self.slope - self.qp.curvature * self.centre)
        self.x = np.clip(self.target, self.qp.low, self.qp.high)

    def advance(self, growth: float) -> None:
        """Take the proximal step, and lengthen the next."""
        self.centre, self.sigma = self.x, self.sigma * growth
        self._set_rates()

    def lean(self, tol: float) -> None:
        w = self.u[: self.width]
        self.leans, self._push = True, self.qp.push(self.x, dot(w, w), tol)
        self.slope += self._push

    def _sums(self, x: Array) -> Array:
        """Zᵀx."""
        used = support(x)
        in_groups = np.bincount(self.qp.group[used], x[used], self.groups)[: self.groups]
        return np.append(self.F.take(used).sums(x[used]), in_groups)

    def _pull(self, sums: Array) -> Array:
        """The negative gradient in u."""
        return sums + self.fixed - np.append(self.u[: self.width], np.zeros(self.groups))

    @np.errstate(all="ignore")
    def minimise(self, run: Run, *, exactly: bool) -> int:
        """Take Newton steps in u until they gain little beside the proximal step, or nothing. Return their number."""
        qp, width, sums, steps = self.qp, self.width, self._sums(self.x), 0
        spare = int(exactly)
        while steps < 50 + 2 * width and not run.limit:
            free, pull = (qp.low < self.target) & (self.target < qp.high), self._pull(sums)
            du = self._newton_step(free.nonzero()[0], pull)
            moved = self.x - self.centre
            if not dot(pull, du) > (0.0 if exactly or not steps else 0.02 * dot(moved, moved / (self.rate + 1e-300))):
                break
            change = self.F.times(du[:width]) + np.append(du[width:], 0.0)[qp.group]
            bend, before = dot(du[:width], du[:width]), self.x.copy()
            length = _line_search(self.target, self.rate, change, qp.low, qp.high, self.x, dot(pull, du), bend)
            self.u += length * du
            self.slope -= length * change
            sums += self._sums(self.x - before)
            run.iterations, steps = run.iterations + 1, steps + 1
            if length > 0.999 and np.array_equal(free, (qp.low < self.target) & (self.target < qp.high)):
                if (spare := spare - 1) < 0:
                    break
                sums = self._sums(self.x)  # One more step removes the rounding errors gathered so far.
        self._astray = self._pull(sums)[:width] if exactly else np.zeros(width)  # Fᵀx - w
        return steps

    def _newton_step(self, rows: Array, pull: Array) -> Array:
        some, rate = self.F.take(rows), self.rate[rows]
        border = (self.qp.group[rows, None] == np.arange(self.groups)).astype(float)
        # With few free variables, the identity must not be lost beside their rows, nor a group be left without any.
        mean = self.rate.mean()
        ridge = np.append(1 + 1e-12 * mean * self.squares, np.where(border.any(axis=0), 0.0, 1e-6 * mean))
        H = some.squares(rate, border) + np.diag(ridge)
        R, fault = linalg.lapack.dpotrf(H)
        if fault or not (R.diagonal() ** 2 > 1e-11 * H.diagonal()).all():  # Squaring has lost the small directions.
            R = np.diag(np.sqrt(ridge))
            for first in range(0, len(rows), 4096):
                part = slice(first, first + 4096)
                block = np.hstack([some.take(part).toarray(), border[part]]) * np.sqrt(rate[part, None])
                R = np.linalg.qr(np.vstack([block, R]), mode="r")
        return linalg.lapack.dpotrs(R, pull)[0]

    @np.errstate(all="ignore")
    def gap(self, tol: float) -> float:
        """The duality gap between u and x, as a share of what is at stake."""
        qp, x, w = self.qp, self.x, self.u[: self.width]
        slope = self.slope - self._push - qp.curvature * x
        moves = np.clip(slope / (qp.curvature + 1e-150), qp.low - x, qp.high - x)
        gap = dot(moves, slope - qp.curvature * moves / 2) + dot(self._astray, self._astray) / 2
        quadratic = (dot(w, w) + dot(x, qp.curvature * x)) / 2
        objective = abs(qp.constant + quadratic - dot(qp.linear, x))
        size = min(objective, max(STAKE * quadratic, 1e-13 / tol * objective))
        return gap / size if size else np.inf if gap else 0.0

    def point(self, x: Array | None = None, w: Array | None = None) -> PrimalDual:
        """The present point, or an earlier one."""
        w = self.u[: self.width].copy() if w is None else w
        return PrimalDual(self.qp.feasible(self.x if x is None else x), w if self.axes is None else self.axes @ w)


def _spread(F: Factor) -> tuple[Array, Array]:
    """Each feature's median and its mean square about that, from a sample."""
    rows = F.take(slice(None, None, 1 + len(F) // 64)).toarray()
    middle = np.median(rows, axis=0)
    return middle, np.mean((rows - middle) ** 2, axis=0)


@entry
def _line_search(
    target: Array, rate: Array, change: Array, low: Array, high: Array, x: Array, descent: float, bend: float
) -> float:
    """Move `target` and x to the minimum along a direction, and return how far that is.

    The derivative is piecewise linear, so Newton's method finds its zero, within a bracket.
    """
    length, short, long = 1.0, 0.0, np.inf
    for _ in range(60):
        slope, curvature = length * bend - descent, bend
        for t in range(len(x)):
            moved = target[t] - length * rate[t] * change[t]
            slope -= change[t] * (smaller(larger(moved, low[t]), high[t]) - x[t])
            curvature += rate[t] * change[t] ** 2 if (low[t] < moved) & (moved < high[t]) else 0.0
        short, long = (length, long) if slope < 0 else (short, length)
        if not abs(slope) > 1e-4 * descent or long - short <= 1e-14 * short:
            break
        length -= slope / curvature
        if not short < length < long:
            length = 4 * short if long == np.inf else max(short * long, 1e-6 * long**2) ** 0.5
    for t in range(len(x)):
        target[t] -= length * rate[t] * change[t]
        x[t] = smaller(larger(target[t], low[t]), high[t])
    return length
