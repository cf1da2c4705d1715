"""Decomposition for a box QP, in three nested loops.

1. Refinement takes the gradient in float64, and starts a descent from it.
2. A descent picks a few hundred violators, improves them, and updates the gradient of the variables still in play.
   It works in float32 for as long as that makes progress.
3. `pair_steps` improves one such block, which fits in cache.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from optkm.arrays import Array, Index
from optkm.compiled.lanes import aligned
from optkm.forms import BoxQP
from optkm.kernels.gram import EPSILON, Gram
from optkm.problems import Lowering, Point, Problem
from optkm.solvers import pair_steps
from optkm.solvers.protocol import Run
from optkm.solvers.working_set import FREE, State, in_play, select, survey

import os
T=dict(whole=800,lo=256,hi=768,f=1.5,red=0.1,wred=1e-3,margin=0.0,shrink=0.7,reach=1e-9)
for kv in os.environ.get('T','').split():
    T[kv.split('=')[0]]=eval(kv.split('=')[1])


@dataclass(frozen=True)
class SMO:
    """The solver for most problems. It never holds the Gram matrix, and slows down when that is ill-conditioned."""

    shrinking: bool = True
    name = "smo"

    def objection(self, problem: Problem) -> str | None:
        return problem.native_objection()

    def candidates(self, problem: Problem, run: Run) -> Iterator[Point]:
        lowering = problem.lower()
        return map(lowering.recover, Decomposition(lowering.form, starting_point(lowering, run), run, self.shrinking).points())


def starting_point(lowering: Lowering, run: Run) -> Array:
    return lowering.form.feasible(np.zeros(len(lowering.form)) if run.start is None else lowering.embed(run.start))


class Decomposition:
    """The iteration from one feasible point."""

    def __init__(self, qp: BoxQP, x: Array, run: Run, shrinking: bool) -> None:
        self.qp, self.x, self.run, self.shrinking = qp, x, run, shrinking
        self.groups = np.empty((len(qp.totals) + 1, 4))
        self.tol = run.tol
        self.dtype: Any = np.float32 if 1e-8 < abs(qp.gram.diagonal).max() < 1e8 else np.float64
        self.work = 0.0
        """About how many nanoseconds have been spent. It is counted and not timed, so that results are repeatable."""
        self._events = self._refine()

    def points(self, until: float = math.inf) -> Iterator[Array]:
        """Yield ever better points that the form finds within the tolerance, and at the very end the last one.

        Pause once the work passes `until`. Another call goes on from there.
        """
        for point in self._events:
            if point is not None:
                yield point
            elif self.work > until:
                return

    def _refine(self) -> Iterator[Array | None]:
        qp, run = self.qp, self.run
        best_violation = best_objective = math.inf
        setbacks = 0
        while True:
            state = State(self.x, qp.residual(self.x), qp.low, qp.high, qp.curvature, qp.group)
            violation, gap = survey(state, self.groups)
            objective = qp.objective(self.x, state.residual)
            noise = float(qp.gram.rounding(self.x).mean()) / 8 + EPSILON * abs(qp.linear).max()
            if violation > best_violation / 2 and objective > best_objective - noise * abs(self.x).sum():
                setbacks += 1
            if setbacks >= 3 or violation <= noise or run.limit:
                yield self.x.copy()
                return
            if gap <= self.tol * abs(objective):
                yield self.x.copy()
                self.tol = gap / abs(objective) / 4  # We are resumed only if the problem wants more.
            if violation > best_violation / 2:
                self.dtype = np.float64
            best_violation, best_objective = min(violation, best_violation), min(objective, best_objective)
            yield from self._descend(state, objective, violation, gap, noise)

    def _descend(self, state: State, objective: float, violation: float, gap: float, noise: float) -> Iterator[None]:
        """Work on blocks, until the variables in play are within the tolerance or drown in rounding errors."""
        run, gram, groups = self.run, self.qp.gram, self.groups
        active, recent = np.arange(len(self.x)), np.empty(0, np.intp)
        origin, tol, rounds = self.x.copy(), 0.7 * self.tol, 0
        while True:
            run.record(gap / (abs(objective) + gap) if gap < math.inf else math.inf)
            if self.shrinking and rounds or objective:
                mask = in_play(state, groups, T['margin'] * violation)
                if np.count_nonzero(mask) < T['shrink'] * len(mask):
                    self.x[active] = state.x
                    rows = np.flatnonzero(mask)
                    recent = (np.cumsum(mask) - 1)[recent[mask[recent]]]
                    active, state, gram = active[rows], state.take(rows), gram.take(rows)
            size = int(min(max(T['f'] * groups[:, FREE].sum(), T['lo']), T['hi']))
            whole = len(active) <= max(size, T['whole'])
            rows = np.arange(len(active)) if whole else select(state, groups, recent, size)
            block, K = state.take(rows), (gram if whole else gram.take(rows)).padded(self.dtype)
            work = aligned((pair_steps.working_rows(groups), len(K)), self.dtype)
            limit = int(min(run.iterations_left, 20 * len(K) + 1000))
            reduction = T['wred'] if whole else T['red']
            steps, objective = pair_steps.descend(K, work, block, groups, reduction, tol if whole else tol / 4, objective, limit)
            changed, change = pair_steps.write_back(state, rows, block)
            run.iterations, rounds = run.iterations + steps, rounds + 1
            self.work += 5e4 + steps * (50 + 0.4 * len(K)) + gram.shared.source.cost * (K.size + len(changed) * len(active)) / 3
            if not len(changed) or run.limit:
                break
            if whole and survey(block, groups)[1] <= tol * abs(objective):
                break
            with np.errstate(invalid="ignore"):
                state.residual[:] -= gram.combine(changed, change, self.dtype)
            recent = changed[np.argsort(-abs(change))]
            violation, gap = survey(state, groups)
            if not gap > tol * abs(objective) or violation <= noise:
                break
            if rounds % 8 == 0:
                self.x[active] = state.x
                drift = float(self.qp.gram.rounding(self.x - origin).mean()) / 8 * np.finfo(self.dtype).eps / EPSILON
                if violation <= drift:
                    break
            yield None
        self.x[active] = state.x
        if os.environ.get('V'): print('descent rounds',rounds,'iters',run.iterations,'active',len(active),'free',groups[:,FREE].sum(),self.dtype.__name__,'t %.4f'%run.elapsed)
