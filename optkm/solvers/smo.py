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
from optkm.kernels.block import Block, Supply, supply_of
from optkm.kernels.gram import EPSILON, Gram
from optkm.problems import Lowering, Point, Problem
from optkm.solvers import pair_steps
from optkm.solvers.protocol import Run
from optkm.solvers.working_set import FREE, State, in_play, survey, violators

import os
T=dict(whole=2500,wf=1.5,lo=512,hi=4096,f=1.5,red=0.1,margin=0.1,shrink=0.7,begin=0.5,keep=.66,spread=1.0,ms=1.0,batch=32,f64=0)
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
        self._typical_length = float(qp.gram.lengths.sum()) / len(qp)
        self._first_violation = 2 * float(abs(qp.linear).max()) or math.inf
        self._resolution = EPSILON * float(abs(qp.linear).max())
        self._largest_block = int(min(T['hi'], max(64, (qp.gram.shared.megabytes * 2**20 / 8) ** 0.5)))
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
            state = State(self.x.copy(), qp.residual(self.x), qp.low, qp.high, qp.curvature, qp.group)
            self.violation, self.gap = survey(state, self.groups)
            self.objective = qp.objective(self.x, state.residual)
            self.noise = self._noise(self.x, EPSILON) + self._resolution
            if self.violation > best_violation / 2:
                setbacks += self.objective > best_objective - self.noise * abs(self.x).sum()
                self.dtype = np.float64 if setbacks or T['f64'] else self.dtype
            if setbacks >= 4 or self.violation <= self.noise or run.limit:
                yield self.x.copy()
                return
            if self.gap <= self.tol * abs(self.objective) or self._vanished():
                yield self.x.copy()
                self.tol = self.gap / (4 * abs(self.objective) + self.gap)  # The problem wants more, or we would not be resumed.
            best_violation, best_objective = min(self.violation, best_violation), min(self.objective, best_objective)
            yield from self._descend(state)

    def _noise(self, x: Array, epsilon: float) -> float:
        """The typical rounding error in an entry of K x."""
        return self.qp.gram.rounding(x) / (8 * EPSILON) * epsilon * self._typical_length

    def _vanished(self) -> bool:
        """Whether an objective that cannot be negative has fallen to zero, where no relative gap can close."""
        return self._resolution == 0 and self.objective <= self.noise * abs(self.x).sum()

    def _descend(self, state: State) -> Iterator[None]:
        """Work on blocks, until the variables in play are within the tolerance or drown in rounding errors."""
        run, gram, groups = self.run, self.qp.gram, self.groups
        active, origin, block = np.arange(len(self.x)), self.x.copy(), None
        recent, first_violation, rounds = np.empty(0, np.intp), self.violation, 0
        while True:
            run.record(self.gap / (abs(self.objective) + self.gap) if self.gap < math.inf else math.inf)
            if self.shrinking and self.violation < T['begin'] * self._first_violation:
                mask = in_play(state, groups, T['margin'] * self.violation)
                if np.count_nonzero(mask) < T['shrink'] * len(mask):
                    rows, recent = mask.nonzero()[0], (mask.cumsum() - 1)[recent[mask[recent]]]
                    active, state, gram, block = active[rows], state.take(rows), gram.take(rows), None
            size = int(min(max(T['f'] * groups[:, FREE].sum(), T['lo']), self._largest_block))
            if block or len(active) <= min(max(T['wf'] * size, T['whole']), self._largest_block):
                block = block or self._whole_block(gram, state)
                moved = self._improve(*block, gram, state, groups, self.violation * 1e-5, 0.8 * self.tol)
            else:
                recent = self._improve_some(gram, state, recent, size)
                moved = len(recent) > 0
            if not np.isfinite(state.residual.sum()):  # float32 has overflowed
                break
            self.x[active], rounds = state.x, rounds + 1
            self.violation, self.gap = survey(state, groups)
            if os.environ.get('V')=='2': print(rounds,len(active),size,block is not None,len(recent),run.iterations,groups[0,FREE],'%.1e %.1e %.4f'%(self.violation,self.gap/abs(self.objective),run.elapsed))
            if not moved or run.limit or self.gap <= 0.8 * self.tol * abs(self.objective) or self._vanished():
                break
            if self.violation <= self.noise + self._noise(self.x - origin, np.finfo(self.dtype).eps):
                break
            yield None
        if os.environ.get('V'): print('descent rounds',rounds,'iters',run.iterations,'active',len(active),'free',groups[:,FREE].sum(),self.dtype.__name__,'t %.4f'%run.elapsed)

    def _whole_block(self, gram: Gram, state: State) -> tuple[Block, Supply | None]:
        block = Block.of(gram, self.dtype)
        if self.groups[:, FREE].sum() > 64:
            block.fetch(gram, ((state.low < state.x) & (state.x < state.high)).nonzero()[0])
        return block, supply_of(gram, self.dtype)

    def _improve_some(self, gram: Gram, state: State, recent: Index, size: int) -> Index:
        """Improve a working set, and return the variables that moved, furthest first."""
        chosen = np.zeros(len(gram), bool)
        recent = recent[(state.low[recent] < state.x[recent]) & (state.x[recent] < state.high[recent])][: int(T['keep'] * size)]
        chosen[recent] = True
        chosen[violators(state, self.groups, chosen, size - len(recent), T['spread'])] = True
        rows = chosen.nonzero()[0]
        some, view, groups = state.take(rows), gram.take(rows), np.empty_like(self.groups)
        block = Block.of(view, self.dtype)
        block.fetch(view, np.arange(len(rows)))
        self._improve(block, None, view, some, groups, T['red'] * survey(some, groups)[0], self.tol / 4)
        change = some.x - state.x[rows]
        moved = change.nonzero()[0]
        rows, change = rows[moved], change[moved]
        state.x[rows] = some.x[moved]
        with np.errstate(invalid="ignore"):
            state.residual[:] -= gram.combine(rows, change, self.dtype)
        state.residual[rows] -= state.curvature[rows] * change
        self.work += gram.shared.source.cost * (len(view) ** 2 + len(rows) * len(gram)) / 4
        return rows[(-abs(change)).argsort()]

    def _improve(
        self, block: Block, supply: Supply | None, gram: Gram, state: State, groups: Array, violation: float, tol: float
    ) -> bool:
        """Take pair steps on one block for a while, and say whether there were any."""
        run, width = self.run, block.values.shape[1]
        work, began = aligned((pair_steps.working_rows(groups), width), self.dtype), run.iterations
        # Come back in time to shrink, and to hear Ctrl-C.
        allowed = min(max(T['ms'] * 2e6, self.work / 2), 2e8) // (100 + width)
        while True:
            goal = pair_steps.Goal(violation, tol, int(min(run.iterations_left, allowed - (run.iterations - began))))
            steps, self.objective, missing = pair_steps.descend(block, supply, work, state, groups, goal, self.objective)
            run.iterations += steps
            self.work += 1e5 + steps * (50 + width / 2)
            if missing < 0 or run.limit:
                return run.iterations > began
            survey(state, groups)
            present = block.slot[:-1] >= 0
            present[missing] = True
            likely = violators(state, groups, present, max(T['batch'], int(block.used[0]) // 3), T['spread'])
            block.fetch(gram, np.append(likely, missing))
