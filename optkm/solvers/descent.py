"""One descent on a box QP: pick a few hundred violators, improve them, and update the residual of all still in play."""

from __future__ import annotations

from typing import Any

import numpy as np

from optkm.arrays import Array, Index, dot
from optkm.compiled.memory import Room, aligned
from optkm.compiled.threads import out_of_turn
from optkm.forms import BoxQP
from optkm.kernels.block import Block, Supply, supply_of
from optkm.kernels.engine.sources import Factored
from optkm.kernels.gram import Gram
from optkm.solvers import pair_steps
from optkm.solvers.face import face_steps, face_work, settle_face
from optkm.solvers.protocol import Run
from optkm.solvers.working_set import FREE, LEVEL, State, in_play, push_outward, survey, violators

# These are on a broad plateau: halving or doubling any of them changes a typical fit by a tenth or less.
_SMALLEST, _LARGEST = 512, 4096  # variables in a working set
_ROOM = 1.5  # the size of a working set, over the number of free variables
_IDLE = 2.5  # the most that a working set may be, over the number of variables that the last one moved
_KEPT = 0.4  # the most of a working set that is carried over
_WHOLE = 2500  # variables in play that are worked on all at once, with their rows computed when needed
_REDUCTION = 0.08  # of the violation in a working set, before the next one is chosen
_LARGEST_FACE = 600  # free variables; Newton steps on more cost as much as they save
_WORTH_PRUNING = 20_000  # variables in play
_MARGIN = 0.1  # of the violation, by which a variable must rest on its bound to leave play


class Descent:
    """Rounds of work on x, in place, from its float64 residual. Variables that leave play do not return."""

    def __init__(self, qp: BoxQP, x: Array, run: Run, tol: float, work: float) -> None:
        self.x, self.run, self.tol = x, run, tol
        self.work = work
        """What has been spent, as in `costs`."""
        self._gram, self._active, self._recent = qp.gram, np.arange(len(x)), np.empty(0, np.intp)
        self._state = State(x.copy(), qp.residual(x), qp.low, qp.high, qp.curvature, qp.group)
        self.objective = qp.objective(x, self._state.residual)
        self.stake = qp.stake(x, self._state.residual)
        self._lean = push_outward(self._state, qp.linear, float(tol))
        self._groups = np.empty((len(qp.totals) + 1, 4))
        self.violation, self.gap = survey(self._state, self._groups, self._lean)
        self._whole: tuple[Block, Supply | None] | None = None
        self._room = Room()
        self._scatter = 0.0
        self._points = qp.gram.index
        self._origin = x.copy(), self._state.residual.copy()
        has_faces = qp.convex and len(qp.totals) == 1 and not (qp.group.any() or qp.curvature.any())
        self._polished = work if has_faces else np.inf

    def shrink(self) -> None:
        """Take out of play the variables that rest firmly on a bound, if that is many of them."""
        self._keep(in_play(self._state, self._groups, _MARGIN * self.violation))

    def prune(self, slope: float) -> None:
        """The same by the typical violation, for a large problem, in which a few bad violators keep all in play.

        `slope` is the size of the linear term. A variable that leaves too soon costs a further descent.
        """
        state, share = self._state, self.gap / (abs(self.objective) + self.gap)
        if len(state.x) > _WORTH_PRUNING and share < 0.3 and self._groups[:, FREE].sum() > 30:
            pull = state.residual - self._groups[state.group, LEVEL]
            margin = 4 * np.mean(pull[state.free()] ** 2) ** 0.5 + 2 * share * slope
            self._keep(((state.x < state.high) & (pull > -margin)) | ((state.x > state.low) & (pull < margin)))

    def _keep(self, mask: Array) -> None:
        if np.count_nonzero(mask) < 0.75 * len(mask):
            rows, self._recent = mask.nonzero()[0], (mask.cumsum() - 1)[self._recent[mask[self._recent]]]
            self._active, self._state, self._gram = self._active[rows], self._state.take(rows), self._gram.take(rows)
            self._whole = None

    def round(self, dtype: Any) -> bool:
        """Improve one working set, with kernel values of this precision, and say whether x has moved."""
        state, gram, free = self._state, self._gram, int(self._groups[:, FREE].sum())
        affordable = max(64, (gram.shared.megabytes * 2**20 / np.dtype(dtype).itemsize) ** 0.5)
        # With a factor, updating the residual is nearly free, so the working sets' own blocks are all that costs.
        factored = isinstance(source := gram.shared.source, Factored)
        smallest, whole = (0.6 * _SMALLEST, 0) if factored else (_SMALLEST, _WHOLE * max(1, source.cost / 3))
        size, began = int(min(max(_ROOM * free, smallest), _LARGEST, affordable)), self.run.iterations
        some = min(size, max(int(smallest), int(_IDLE * len(self._recent))))
        # A whole block makes each step longer, but computes no kernel value twice. That pays sooner for a dear kernel.
        if not self._whole and len(gram) <= min(max(2 * size, whole), affordable):
            self._whole = (block := Block.of(gram, dtype, self._room)), supply_of(gram, dtype)
            if free > 64:
                block.fetch(gram, state.free().nonzero()[0])
        spent, detour = self.work - self._polished, 2e6 + source.product_cost(len(self.x), len(gram)) / 2
        if free <= _LARGEST_FACE and spent > detour and (steps := face_steps(float(free), spent)):
            self._polish(steps)
        if self._whole:
            self._improve(*self._whole, gram, state, self._groups, 1e-6 * self.violation, 0.8 * self.tol)
        else:
            self._improve_some(some, dtype)
        if dtype is np.float64:
            gram.shared.kernel.finite(state.residual)
        elif not np.isfinite(state.residual).all():  # float32 has overflowed
            return False
        self.x[self._active] = state.x
        self.violation, self.gap = survey(state, self._groups, self._lean)
        return self.run.iterations > began

    def _polish(self, steps: int) -> None:
        """Take Newton steps on the free variables. They need the residual in float64."""
        state, gram, rows = self._state, self._gram, self._state.free().nonzero()[0]
        origin, residual = self._origin
        moved = (self.x != origin).nonzero()[0]
        source, change = gram.shared.source, (self.x - origin)[moved]
        state.residual[:] = residual[self._active] - gram.combine_points(self._points[moved], change)
        some, K = state.take(rows), gram.take(rows).toarray()
        steps = settle_face(K, some, np.arange(len(rows)), steps)
        step = some.x - state.x[rows]
        state.x[rows] = some.x
        state.residual[:] -= gram.combine(rows, step)
        self.objective -= dot(step, some.residual + state.residual[rows]) / 2
        self.run.iterations += int(min(steps, self.run.iterations_left))
        products = source.product_cost(len(moved) + len(rows), len(gram)) / 2
        self.work += face_work(float(len(rows)), float(steps)) + products
        self._polished = self.work
        self.violation = survey(state, self._groups, self._lean)[0]

    def _working_set(self, size: int) -> Index:
        """The free variables that moved furthest in the last round, and violators."""
        chosen = np.zeros(len(self._gram), bool)
        kept = self._recent[self._state.take(self._recent).free()][: int(_KEPT * size)]
        chosen[kept] = True
        self._scatter += 0.41421356  # A residual that stays the same must not be passed over again and again.
        chosen[violators(self._state, self._groups, chosen, size - len(kept), scatter=self._scatter)] = True
        return chosen.nonzero()[0]

    def _improve_some(self, size: int, dtype: Any) -> None:
        state, gram, rows = self._state, self._gram, self._working_set(size)
        source = gram.shared.source
        some, view, groups = state.take(rows), gram.take(rows), np.empty_like(self._groups)
        block = Block.of(view, dtype, self._room)
        block.fetch(view, np.arange(len(rows)))
        violation, gap = survey(some, groups, self._lean)
        # Its own gap must close, however small a part of the whole that is.
        share = gap / self.gap if gap < self.gap < np.inf else 1.0
        self._improve(block, None, view, some, groups, _REDUCTION * violation, share * self.tol / 4)
        change = some.x - state.x[rows]
        moved = change.nonzero()[0]
        rows, change = rows[moved], change[moved]
        state.x[rows] = some.x[moved]
        with np.errstate(invalid="ignore"):
            state.residual[:] -= gram.combine(rows, change, dtype)
        state.residual[rows] -= state.curvature[rows] * change
        self.work += (source.cost * len(view) ** 2 + source.product_cost(len(rows), len(gram))) / 4
        self._recent = rows[(-abs(change)).argsort()]

    def _improve(
        self, block: Block, supply: Supply | None, gram: Gram, state: State, groups: Array, violation: float, tol: float
    ) -> None:
        """Take pair steps on one block, and come back in time to shrink and to hear Ctrl-C."""
        run, width = self.run, block.values.shape[1]
        scratch = aligned((pair_steps.working_rows(groups), width), block.values.dtype)
        last = run.iterations + min(max(2e6, self.work / 2), 2e8) // (100 + width)
        while True:
            stop = pair_steps.Stop(violation, tol, int(min(run.iterations_left, last - run.iterations)), self._lean)
            arguments = block, supply, scratch, state, groups, stop, self.objective
            steps, self.objective, missing = out_of_turn(pair_steps.descend, *arguments)
            run.iterations += steps
            self.work += 1e5 + steps * (50 + width / 2)
            if missing < 0 or run.limit:
                return
            survey(state, groups, self._lean)
            present = block.slot[:-1] >= 0
            present[missing] = True
            likely = violators(state, groups, present, max(32, int(block.used[0]) // 3))
            block.fetch(gram, np.sort(np.append(likely, missing)))
