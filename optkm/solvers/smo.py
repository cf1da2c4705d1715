"""Decomposition for a box QP, in three nested loops.

1. Refinement takes the residual in float64, and starts a descent from it.
2. A `Descent` improves one working set after another, in float32 for as long as that makes progress.
3. `pair_steps` improves one working set, whose block of the Gram matrix fits in cache.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from optkm.arrays import EPSILON, Array
from optkm.forms import BoxQP
from optkm.problems import Point, Problem
from optkm.solvers.descent import Descent
from optkm.solvers.protocol import Run, form_objection

_ROUNDING = {np.float32: float(np.finfo(np.float32).eps), np.float64: EPSILON}


@dataclass(frozen=True)
class SMO:
    """The solver for most problems. It never holds the Gram matrix, and slows down when that is ill-conditioned."""

    shrinking: bool = True
    name = "smo"

    def objection(self, problem: Problem) -> str | None:
        return form_objection(problem, BoxQP, "box QPs")

    def candidates(self, problem: Problem, run: Run) -> Iterator[Point]:
        qp, recover, embed = problem.lower()
        events = refine(qp, starting_point(qp, run.start and embed(run.start)), run, self.shrinking)
        return (recover(event) for event in events if not isinstance(event, float))


def starting_point(qp: BoxQP, start: Any) -> Array:
    """The given start, or else the point with the fewest variables away from zero."""
    if start is not None:
        return qp.stretched(qp.feasible(start))
    zero = np.zeros(len(qp))
    if not qp.totals.any():
        return qp.feasible(zero)
    # To choose those variables, spread each sum evenly over a sample, and see where the residual points.
    rows = np.arange(0, len(qp), 1 + len(qp) // int(4 * len(qp) ** 0.5))
    weights = np.append(qp.totals, 0)[qp.group[rows]] / np.bincount(qp.group[rows])[qp.group[rows]]
    with np.errstate(all="ignore"):  # Even if float32 overflows, the point is feasible.
        return qp.feasible(zero, qp.linear - qp.gram.combine(rows, weights, np.float32))


def refine(qp: BoxQP, x: Array, run: Run, shrinking: bool) -> Iterator[Array | float]:
    """Improve the feasible x in place.

    Yield ever better points that the form finds within the tolerance, and at the very end the last one. In between,
    yield the work so far, so that the caller can turn to another method.
    """
    lengths, slope = qp.gram.lengths, float(abs(qp.linear).max())
    dtype: Any = np.float32 if 1e-4 < lengths.max() < 1e4 else np.float64
    typical = float(lengths.sum()) / len(qp) / (8 * EPSILON)  # turns `Gram.rounding` into a typical error per epsilon
    tol, work, setbacks, best_violation, best_objective = run.tol, 0.0, 0, math.inf, math.inf

    def closed(share: float) -> bool:
        # An objective that cannot be negative may fall to zero, where no relative gap can close.
        vanished = not slope and descent.objective <= noise * abs(x).sum()
        return vanished or descent.gap <= share * tol * abs(descent.objective)

    while True:
        descent = Descent(qp, x, run, tol, work)
        noise = EPSILON * (typical * qp.gram.rounding(x) + slope)
        if closed(1.0):
            if not closed(run.tol * descent.stake / tol) and descent.violation > noise and not run.limit:
                tol = run.tol * descent.stake / 2
                continue
            yield x.copy()
            tol /= 4  # The problem wants more, or we would not be resumed.
            if descent.violation > noise and tol > EPSILON:
                continue
            return
        if descent.violation > best_violation / 2:
            setbacks += descent.objective >= best_objective - noise * abs(x).sum()
            dtype = np.float64 if setbacks else dtype
        if setbacks >= 4 or descent.violation <= noise or run.limit:
            yield x.copy()
            return
        best_violation, best_objective = min(descent.violation, best_violation), min(descent.objective, best_objective)
        origin = x.copy()
        if work:  # Each descent may end in its first round.
            yield work
        while True:
            run.record(descent.gap / (abs(descent.objective) + descent.gap) if descent.gap < math.inf else math.inf)
            if shrinking and descent.violation < (2 * slope or math.inf):
                descent.shrink()
            if shrinking and slope and not work and descent.gap < math.inf:
                descent.prune(slope)
            if not descent.round(dtype) or closed(0.8) or run.limit:
                break
            if descent.violation <= noise + _ROUNDING[dtype] * typical * qp.gram.rounding(x - origin):
                break
            yield descent.work
        work = descent.work
