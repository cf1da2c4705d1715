"""The default solver: SMO, which hands over to the interior-point method when it crawls."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

from optkm.arrays import Array
from optkm.forms import BoxQP
from optkm.problems import Point, Problem
from optkm.solvers.interior_point import central_path
from optkm.solvers.newton import Hessian, affordable_ranks, step_operations
from optkm.solvers.protocol import Run
from optkm.solvers.smo import refine, starting_point


@dataclass(frozen=True)
class Native:
    """SMO, until it has cost as much as an interior-point solve would. That is at most twice the better time.

    With `newton_first`, SMO is used only if the Newton matrix does not fit in memory.
    """

    shrinking: bool = True
    newton_first: bool = False
    name = "native"

    def objection(self, problem: Problem) -> str | None:
        return problem.native_objection()

    def candidates(self, problem: Problem, run: Run) -> Iterator[Point]:
        lowering = problem.lower()
        return map(lowering.recover, self._points(lowering.form, starting_point(lowering, run), run))

    def _points(self, qp: BoxQP, x: Array, run: Run) -> Iterator[Array]:
        ranks = affordable_ranks(len(qp), qp.gram.shared.megabytes) if qp.convex else iter(())
        if self.newton_first and (hessian := Hessian.first(qp, ranks)):
            yield from central_path(qp, hessian, run)
            return
        rank, last = next(ranks, None), math.inf
        for event in refine(qp, x, run, self.shrinking):
            if not isinstance(event, float):
                yield event
            elif event > last:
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


def _interior_point_cost(qp: BoxQP, rank: int) -> float:
    """In nanoseconds, as `Descent.work` counts them."""
    n, steps = len(qp), 1 if qp.boundless else 25
    return steps * (5e5 + 300 * n + 5 * n * rank + step_operations(n, rank) / 30)
