"""The default solver, which knows an algorithm for each form."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import nnls

from optkm.arrays import Array
from optkm.forms import BoxQP, Eigenproblem, Ellipsoids, MixtureQP, NonnegativeLeastSquares, SmoothRisk, WeightedScores
from optkm.forms.box_qp import PrimalDual
from optkm.problems import Point, Problem
from optkm.solvers.eigen import leading_vectors
from optkm.solvers.interior_point import central_path
from optkm.solvers.mixture_newton import newton_on_weights
from optkm.solvers.multipliers import expected_work, has_few_features, proximal_points
from optkm.solvers.newton import Hessian, affordable_ranks, step_operations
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
            budget, x = expected_work(len(qp), qp.gram.shared.width), starting_point(qp, start)
            if not self.newton_first and 5 * len(qp) ** 1.5 * qp.gram.shared.source.cost < budget:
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
        if self.newton_first and (hessian := Hessian.first(qp, (rank for rank in ranks if _worth_trying(qp, rank)))):
            yield from central_path(qp, hessian, run)
            return
        rank, last, marks = next(ranks, None), math.inf, [math.inf, 0.0]
        for event in refine(qp, x := starting_point(qp, start), run, self.shrinking):
            if not isinstance(event, float):
                yield event
            elif event > last or (not rank and _stuck(qp, event, run, marks)):
                yield x
                return
            elif rank and event > _interior_point_cost(qp, rank):
                hessian, rank = Hessian.of(qp, rank), next(ranks, None)
                if hessian:
                    yield from central_path(qp, hessian, run)
                    # Only rounding defeats it. SMO's small steps can still win, but they must not go on for ever.
                    rank, last = None, 10 * event
        # SMO has stalled on rounding errors, which Newton steps gather fewer of.
        if rank and not run.limit and (hessian := Hessian.first(qp, [rank, *ranks])):
            yield from central_path(qp, hessian, run)


def _worth_trying(qp: BoxQP, rank: int) -> bool:
    """Whether the search for a factor of this rank costs little beside one step on the dense matrix."""
    n = len(qp)
    return rank == n or 24 * n**2 > qp.gram.shared.megabytes * 2**20 or 4e4 * rank < step_operations(n, n) / 200


def _stuck(qp: BoxQP, work: float, run: Run, marks: list[float]) -> bool:
    """Whether a long run has spent nine tenths of its work without halving its gap. `marks` keeps the last halving."""
    gap = run.history[-1].gap
    if gap < 1 and gap / (1 - gap) < marks[0] / 2:
        marks[:] = gap / (1 - gap), work
    return work > max(10 * marks[1], 1e10 + 100 * len(qp) ** 2 * qp.gram.shared.source.cost)


def _interior_point_cost(qp: BoxQP, rank: int) -> float:
    """In nanoseconds, as `Descent.work` counts them."""
    n, steps = len(qp), 1 if qp.boundless else 25
    return steps * (5e5 + 300 * n + 5 * n * rank + step_operations(n, rank) / 30)
