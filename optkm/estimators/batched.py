"""The small tasks of a classifier, solved as one batch. Declaring a problem for each would take far longer."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from itertools import pairwise
from time import perf_counter
from typing import Any

import numpy as np

from optkm.arrays import Array, Index, support
from optkm.estimators.multiclass import BinaryTasks
from optkm.estimators.support_classifier import SupportClassifier
from optkm.kernels import Convexity
from optkm.kernels.expansion import Expansion
from optkm.problems import Certificate
from optkm.solvers import Progress, Solution
from optkm.solvers.batch import Batch, solve_batch, takes
from optkm.solvers.settling import Box, Outcome
from optkm.solvers.solve import success


class BatchedClassifier(SupportClassifier):
    """A classifier that can state all its tasks at once, in β = y α. A subclass's own `formulate` turns that off."""

    @abstractmethod
    def _box(self, y: Array, weight: Array, start: Index) -> Box | None:
        """The duals of the tasks, whose samples begin at `start`; or None to leave them to `formulate`."""

    @abstractmethod
    def _reading(self, outcome: Outcome, levels: list[float]) -> tuple[dict[str, float], tuple[float, ...], float]:
        """A task's variables beside α; its objective and bounds; and what its function is divided by."""

    def _solve_together(self, tasks: Sequence[Any], first: Any) -> dict[int, tuple[Solution, Any]]:
        own = next(vars(base) for base in type(self).__mro__ if "formulate" in vars(base))
        if not (isinstance(tasks, BinaryTasks) and "_box" in own and first.convexity != Convexity.CLIPPED):
            return {}
        if not takes(shared := first.gram.shared, tasks.sizes):
            return {}
        began, (start, rows, y) = perf_counter(), tasks.end_to_end()
        if (box := self._box(y, tasks.weight[rows], start)) is None:
            return {}
        x, levels, outcomes = solve_batch(shared, Batch(start, rows, box), self.tol)
        used, alpha = support(x), abs(x)
        edges = used.searchsorted(start)
        if tasks.paired:  # An expansion has its rows in order.
            used = used[(rows[used] + len(tasks.weight) * np.arange(len(tasks)).repeat(np.diff(edges))).argsort()]
        points, beta, solved, seconds = rows[used], x[used], {}, (perf_counter() - began) / len(tasks)
        each = zip(pairwise(start.tolist()), pairwise(edges.tolist()), levels.tolist(), outcomes.tolist(), strict=True)
        for number, ((i, j), (a, b), multipliers, fields) in enumerate(each):
            if (outcome := Outcome(*fields)).excess <= 1:
                variables, (objective, lower, upper), scale = self._reading(outcome, multipliers)
                certificate = Certificate(objective, lower, upper, outcome.roundoff, convexity=first.convexity)
                status, message = success(gap := certificate.gap, first.convexity)
                history, point = (Progress(steps := int(outcome.steps), seconds, gap, True),), {"alpha": alpha[i:j]}
                solution = Solution(point | variables, certificate, status, message, "native", steps, seconds, history)
                coefficients = beta[a:b] if scale == 1 else beta[a:b] / scale
                solved[number] = solution, Expansion(shared, points[a:b], coefficients, variables["b"] / scale)
        return solved
