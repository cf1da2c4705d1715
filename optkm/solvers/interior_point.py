"""Mehrotra's predictor-corrector method for a box QP. Its thirty or so steps do not depend on the conditioning."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from optkm.arrays import Array
from optkm.forms import BoxQP
from optkm.inputs import memory_objection
from optkm.problems import Point, Problem
from optkm.solvers.costs import affordable_ranks
from optkm.solvers.newton import Hessian, NewtonSystem
from optkm.solvers.protocol import Run, form_objection


@dataclass(frozen=True)
class InteriorPoint:
    """The solver for a low rank, a huge C or a tight tolerance. It holds a factor of the Gram matrix, or all of it."""

    name = "interior_point"

    def objection(self, problem: Problem) -> str | None:
        if objection := form_objection(problem, BoxQP, "box QPs"):
            return objection
        qp = problem.lower().form
        if not qp.convex:
            return "an interior-point method needs a convex problem, and this Gram matrix is or may be indefinite"
        what, advice = f"a Newton step in {len(qp)} variables", 'use solver="native", or LowRank(kernel)'
        return memory_objection(32 * len(qp) * _known_rank(qp), what, advice)

    def candidates(self, problem: Problem, run: Run) -> Iterator[Point]:
        qp, recover, _ = problem.lower()
        hessian = Hessian.first(qp, sorted({*affordable_ranks(len(qp), np.inf), _known_rank(qp)}))
        assert hessian is not None  # Without a limit on memory, the last rank is that of the dense matrix.
        return map(recover, central_path(qp, hessian, run))


def _known_rank(qp: BoxQP) -> int:
    """The columns of a factor that is certain to be enough."""
    return width if 0 < 4 * (width := qp.gram.shared.width) <= len(qp) else len(qp)


def central_path(qp: BoxQP, hessian: Hessian, run: Run) -> Iterator[Array]:
    """Yield feasible points from where the path is within the tolerance, until it can be followed no further."""
    if qp.boundless:
        yield from _newton_points(qp, hessian, run)
        return
    path, polished, since_best, best = _Path(qp, hessian), False, 0, np.inf
    for _ in range(200):
        if run.limit or since_best > 5 or not path.step():
            break
        run.iterations += 1
        run.record(gap := path.gap())
        complementarity = path.complementarity()
        improves = complementarity < 0.9 * best or path.infeasibility > 1e-4  # It may have to rise on the way in.
        since_best, best = (0, complementarity) if improves else (since_best + 1, best)
        if polished := gap < run.tol:
            yield _polish(qp, hessian, path)
        if gap < 1e-16 or complementarity < 1e-40 * path.first_complementarity:
            break
    if not polished and not run.limit:
        yield _polish(qp, hessian, path)
    yield qp.feasible(path.x)
    if not run.limit:
        yield _polish(qp.pushed(path.x, float(path.x @ (hessian @ path.x)), run.tol), hessian, path)
        # At an optimum inside the box the barrier vanishes, and with it the accuracy of a step. A stiffer one has it.
        stiff = np.maximum(path.barrier(), 1e-8 * hessian.diagonal)
        yield _settle(qp, hessian, path.x.copy(), stiff, np.zeros(len(qp.totals)))


def _newton_points(qp: BoxQP, hessian: Hessian, run: Run) -> Iterator[Array]:
    """Without bounds the optimum is one linear solve. Further steps only remove rounding errors."""
    x, system = qp.feasible(np.zeros(len(qp))), NewtonSystem(qp, hessian, np.zeros(len(qp)))
    for _ in range(4):
        if not run.limit:
            x, run.iterations = qp.feasible(x + system.solve(qp.residual(x), x)[0]), run.iterations + 1
        yield x


class _Path:
    """An infeasible primal-dual iterate. Each finite bound is a constraint sign · (x - bound) = slack ≥ 0."""

    def __init__(self, qp: BoxQP, hessian: Hessian) -> None:
        self.qp, self.hessian = qp, hessian
        lows, highs = np.flatnonzero(np.isfinite(qp.low)), np.flatnonzero(np.isfinite(qp.high))
        self.variable, self.bound = np.r_[lows, highs], np.r_[qp.low[lows], qp.high[highs]]
        self.sign = np.r_[np.ones(len(lows)), -np.ones(len(highs))]
        width = qp.high - qp.low
        natural = (abs(qp.linear).max() or 1.0) / (hessian.diagonal.mean() or 1.0)
        margin = np.where(np.isfinite(width), width / 2, natural)
        self.x = np.clip(0.0, qp.low + margin, qp.high - margin)
        self.level = np.zeros(len(qp.totals))
        self.slack = np.maximum(margin[self.variable], 1e-12 * margin.max() or 1.0)
        self.multiplier = np.full(len(self.slack), abs(qp.linear - hessian @ self.x).max() or 1.0)
        self.held = np.zeros(len(self.slack), bool)
        """The bounds whose slack is falling faster than their multiplier, as it does if they hold at the optimum."""
        self.first_complementarity, self.infeasibility = self.complementarity(), 1.0

    def complementarity(self) -> float:
        return float(self.slack @ self.multiplier)

    def gap(self) -> float:
        residual = self.qp.linear - self.hessian @ self.x
        size = abs(self.qp.objective(self.x, residual)) * self.qp.stake(self.x, residual) + self.complementarity()
        return self.complementarity() / size if size else 0.0

    def barrier(self) -> Array:
        return self.per_variable(self.multiplier / self.slack)

    def per_variable(self, values: Array) -> Array:
        return np.bincount(self.variable, values, len(self.x))

    @np.errstate(all="ignore")
    def step(self) -> bool:
        """Take one step, unless float64 cannot represent it."""
        qp, s, z, sign = self.qp, self.slack, self.multiplier, self.sign
        dual = qp.linear - self.hessian @ self.x - np.append(self.level, 0)[qp.group] + self.per_variable(sign * z)
        astray = sign * (self.x[self.variable] - self.bound) - s
        try:
            system = NewtonSystem(qp, self.hessian, self.barrier())
        except np.linalg.LinAlgError:
            return False

        def direction(products: Array | float) -> tuple[Array, Array, Array, Array, float]:
            """The Newton step towards s z = products, and how much of it keeps s and z positive."""
            dx, dlevel = system.solve(dual + self.per_variable(sign * ((products - z * astray) / s - z)), self.x)
            ds = sign * dx[self.variable] + astray
            dz = (products - z * ds) / s - z
            return dx, dlevel, ds, dz, 1 / max(1.0, np.max(-ds / s, initial=0), np.max(-dz / z, initial=0))

        _, _, ds, dz, length = direction(0.0)
        centring = ((s + length * ds) @ (z + length * dz) / (s @ z)) ** 3
        dx, dlevel, ds, dz, length = direction(centring * (s @ z) / len(s) - length * ds * dz)
        if not (np.isfinite(dx).all() and np.isfinite(dz).all()):
            return False
        length *= 0.995
        self.infeasibility *= 1 - length
        self.held = ds / s < np.minimum(dz / z, -0.5)
        self.x, self.level = self.x + length * dx, self.level + length * dlevel
        self.slack, self.multiplier = s + length * ds, z + length * dz
        return True


def _polish(qp: BoxQP, hessian: Hessian, path: _Path) -> Array:
    """Put the variables on the bounds that hold, so that the point is sparse, and solve exactly for the others."""
    x, barrier = path.x.copy(), np.zeros(len(qp))
    x[path.variable[path.held]], barrier[path.variable[path.held]] = path.bound[path.held], np.inf
    return _settle(qp, hessian, x, barrier + path.barrier(), path.level)


def _settle(qp: BoxQP, hessian: Hessian, x: Array, barrier: Array, level: Array) -> Array:
    """Take Newton steps from x that heed the bounds only through this barrier."""
    with suppress(np.linalg.LinAlgError):  # The certificate judges the point as it stands.
        system = NewtonSystem(qp, hessian, barrier)
        for _ in range(2):
            x += system.solve(qp.residual(x) - np.append(level, 0)[qp.group], x)[0]
    return qp.feasible(x)
