"""The default solver, which knows an algorithm for each form."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import nnls

from optkm.arrays import Array, dot
from optkm.forms import BoxQP, Eigenproblem, Ellipsoids, MixtureQP, NonnegativeLeastSquares, SmoothRisk, WeightedScores
from optkm.forms.box_qp import PrimalDual
from optkm.problems import Point, Problem
from optkm.solvers.costs import (
    affordable_ranks,
    interior_point_work,
    least_smo_work,
    long_smo_work,
    multipliers_work,
    worth_factoring,
)
from optkm.solvers.eigen import leading_vectors
from optkm.solvers.interior_point import central_path
from optkm.solvers.mixture_newton import newton_on_weights
from optkm.solvers.multipliers import has_few_features, proximal_points
from optkm.solvers.newton import Hessian
from optkm.solvers.protocol import Run, as_taken_by
from optkm.solvers.smo import refine, starting_point
from optkm.solvers.smooth_newton import newton_points


@dataclass(frozen=True)
class Native:
    """On a box QP it runs SMO, and hands over to the interior-point method once it has cost as much as that would.

    With `newton_first`, SMO is used only if the Newton matrix does not fit in memory.
    """

    shrinking: bool = True
    newton_first: bool = False
    name = "native"

    def objection(self, problem: Problem) -> str | None:
        return problem.native_objection()

    def candidates(self, problem: Problem, run: Run) -> Iterator[Point]:
        form, recover, embed = problem.lower()
        return map(recover, as_taken_by(problem, self._points(form, run.start and embed(run.start), run)))

    def _points(self, form: Any, start: Any, run: Run) -> Iterable[Any]:
        match form:
            case BoxQP():
                return self._by_features(form, start, run)
            case MixtureQP():
                return newton_on_weights(form, start, run, self._box_points)
            case SmoothRisk():
                return newton_points(form, start, run)
            case Ellipsoids():
                run.iterations += 1
                return [form.contact.normal]
            case Eigenproblem():
                return leading_vectors(form, start, run)
            case NonnegativeLeastSquares():
                return [nnls(*form, maxiter=100 * form.matrix.shape[1])[0]]
            case WeightedScores():
                theta = np.array([score.peak.parameter for score in form.scores])
                return [(form.best_weights(form.values(theta)), theta)]
        raise TypeError(f"a problem must lower to one of optkm.forms, not to {type(form).__name__}")

    def _by_features(self, qp: BoxQP, start: Array | None, run: Run) -> Iterator[Array | PrimalDual]:
        """If the kernel has few explicit features, SMO gets no more work than the method of multipliers would take."""
        if has_few_features(qp):
            budget, x = multipliers_work(len(qp), qp.gram.shared.width), starting_point(qp, start)
            if not self.newton_first and least_smo_work(qp) < budget:
                for event in refine(qp, x, run, self.shrinking):
                    if not isinstance(event, float):
                        yield event
                    elif event > budget:
                        break
            if run.limit:
                yield x
            yield from proximal_points(qp, None, run)
        yield from self._box_points(qp, start, run)

    def _box_points(self, qp: BoxQP, start: Array | None, run: Run) -> Iterator[Array]:
        ranks = affordable_ranks(len(qp), qp.gram.shared.megabytes) if qp.convex else iter(())
        if self.newton_first and (hessian := Hessian.first(qp, (rank for rank in ranks if worth_factoring(qp, rank)))):
            yield from central_path(qp, hessian, run)
            return
        rank, last, halving = next(ranks, None), math.inf, _Halving()
        for event in self._leaning_at_need(qp, x := starting_point(qp, start), run):
            if not isinstance(event, float):
                yield event
            elif event > last or (not rank and halving.is_overdue(qp, event, run.history[-1].gap)):
                yield x
                return
            elif rank and event > interior_point_work(qp, rank):
                hessian, rank = Hessian.of(qp, rank), next(ranks, None)
                if hessian:
                    yield from central_path(qp, hessian, run)
                    # Only rounding defeats it. SMO's small steps can still win, but they must not go on for ever.
                    rank, last = None, 10 * event
        # SMO has stalled on rounding errors, which Newton steps gather fewer of.
        if rank and not run.limit and (hessian := Hessian.first(qp, [rank, *ranks])):
            yield from central_path(qp, hessian, run)

    def _leaning_at_need(self, qp: BoxQP, x: Array, run: Run) -> Iterator[Array | float]:
        """SMO's events. If a point is not enough although the bounds dwarf it, SMO goes on with wider margins."""
        work = 0.0
        for event in refine(qp, x, run, self.shrinking):
            yield event
            if isinstance(event, float):
                work = event
            elif not (qp.totals.any() or run.limit) and 0 < 1e3 * abs(x).max() < (qp.high - qp.low).min() < math.inf:
                for later in refine(qp.pushed(x, dot(x, qp.gram @ x), run.tol), x, run, self.shrinking):
                    yield work + later if isinstance(later, float) else later
                return


class _Halving:
    """The gap, relative to the objective, when it last halved, and the work up to then."""

    gap, work = math.inf, 0.0

    def is_overdue(self, qp: BoxQP, work: float, gap: float) -> bool:
        """Note the latest gap, and say whether a long run has spent nine tenths of its work since the last halving."""
        if gap < 1 and gap / (1 - gap) < self.gap / 2:
            self.gap, self.work = gap / (1 - gap), work
        return work > max(10 * self.work, long_smo_work(qp))
