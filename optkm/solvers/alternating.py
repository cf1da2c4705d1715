"""Algorithm 1 of the QSMPM paper, which alternates between a least-squares problem and the two deviations."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from optkm.arrays import Array
from optkm.forms import Ellipsoids
from optkm.forms.goals import Balanced
from optkm.problems import Point, Problem
from optkm.solvers.protocol import Run, form_objection

_STEPS, _RIDGE = 100, 1e-6


@dataclass(frozen=True)
class Alternating:
    """For comparison. It gets coordinates of variance 1, because its own ridge depends on their units."""

    name = "alternating"

    def objection(self, problem: Problem) -> str | None:
        if objection := form_objection(problem, Ellipsoids, "minimax probability machines"):
            return objection
        return None if problem.lower().form.goal == Balanced() else "it is only for the goal Balanced()"

    def candidates(self, problem: Problem, run: Run) -> Iterator[Point]:
        form, recover, _ = problem.lower()
        scale = form.units
        for w in alternate(form.delta * scale, np.array(form.covariances) * scale * scale[:, None]):
            yield recover(w * scale)
            run.iterations += 1


def alternate(delta: Array, covariances: Array) -> Iterator[Array]:
    """The start δ / ‖δ‖², and then each iterate."""
    yield (start := delta / (delta @ delta or 1.0))
    free, sigmas = linalg.null_space(delta[None]), np.ones(2)
    within, pulls = free.T @ covariances @ free, covariances @ start @ free
    for _ in range(_STEPS):
        matrix = np.tensordot(1 / sigmas, within, 1) + _RIDGE * np.eye(free.shape[1])
        yield (w := start - free @ np.linalg.solve(matrix, 1 / sigmas @ pulls))
        sigmas = np.sqrt(np.maximum(covariances @ w @ w, 1e-18))
