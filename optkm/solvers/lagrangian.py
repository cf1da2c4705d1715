"""The method of the t kernel's paper for weights and parameters: gradient steps on an augmented Lagrangian."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from optkm.arrays import Array
from optkm.forms import WeightedScores
from optkm.forms.scores import Listed
from optkm.problems import Point, Problem
from optkm.solvers.protocol import Run, form_objection
from optkm.weighting.criteria import shares

_PENALTY = 1.0  # on (Σω - 1)², relative to the size of the scores


@dataclass(frozen=True)
class AugmentedLagrangian:
    """A local method, for comparison. A kernel whose weight has reached zero stops being tuned, so it often stalls."""

    name = "augmented_lagrangian"

    def objection(self, problem: Problem) -> str | None:
        return form_objection(problem, WeightedScores, "polarization")

    def candidates(self, problem: Problem, run: Run) -> Iterator[Point]:
        form, recover, embed = problem.lower()
        m, size = len(form.scores), max(abs(score.peak.value) for score in form.scores) + form.strength or 1.0
        # A degree has no gradient, so it starts at its best value. The others start in the middle of their range.
        middle = [s.peak.parameter if isinstance(s, Listed) else s.parameters.mean() for s in form.scores]
        weights, theta = (np.full(m, 1 / m), np.array(middle)) if run.start is None else embed(run.start)
        multiplier, step = 0.0, 1.0

        def lagrangian(weights: Array, theta: Array) -> float:
            excess = weights.sum() - 1
            return form.objective(weights, form.values(theta)) / size - excess * (multiplier + _PENALTY * excess / 2)

        for _ in range(40):
            for _ in range(25):
                if run.limit:
                    break
                weights = np.maximum(weights, 1e-12)
                pull = form.values(theta) - form.strength * (np.log(weights) + 1 if form.entropic else weights)
                pull = pull / size - multiplier - _PENALTY * (weights.sum() - 1)
                slopes = weights * theta**2 * [s.slope(t) / size for s, t in zip(form.scores, theta, strict=True)]
                value, step, run.iterations = lagrangian(weights, theta), min(4 * step, 1e3), run.iterations + 1
                while step > 1e-12:
                    moved = np.array([s.nearest(t) for s, t in zip(form.scores, theta + step * slopes, strict=True)])
                    if lagrangian(shifted := np.maximum(weights + step * pull, 0), moved) >= value:
                        weights, theta = shifted, moved
                        break
                    step /= 2
            multiplier += _PENALTY * (weights.sum() - 1)
            yield recover((shares(weights), theta))
