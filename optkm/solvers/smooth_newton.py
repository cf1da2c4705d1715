"""Newton's method with Armijo's rule on a smooth risk."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from optkm.arrays import Array, dot
from optkm.forms import SmoothRisk
from optkm.forms.smooth import Evaluation
from optkm.problems import Point, Problem
from optkm.solvers.directions import Directions
from optkm.solvers.protocol import Run, form_objection

_THINNING = 7  # A prime is least likely to fall in step with the order of the labels.
_ARMIJO = 0.1  # the share of the promised decrease that a whole step must deliver


@dataclass(frozen=True)
class Newton:
    """What "native" runs on a smooth SVM."""

    name = "newton"

    def objection(self, problem: Problem) -> str | None:
        return form_objection(problem, SmoothRisk, "smooth SVMs")

    def candidates(self, problem: Problem, run: Run) -> Iterator[Point]:
        form, recover, embed = problem.lower()
        return map(recover, newton_points(form, embed(run.start) if run.start else None, run))


def newton_points(form: SmoothRisk, start: Array | None, run: Run) -> Iterator[Array]:
    """Yield each point that is within the tolerance, and at the end the one with the least gap."""
    best, least, setbacks = None, np.inf, 0
    for here, gain in _steps(form, _first_guess(form, run) if start is None else start, run):
        excess = here.excess if here.excess <= run.tol * here.value else form.gap(here)[0]
        run.record(excess / here.value)
        if excess <= run.tol * here.value:
            yield here.u
        setbacks += excess >= least and gain <= here.error
        best, least = (here, excess) if best is None or excess <= least else (best, least)
        if setbacks >= 3 or run.limit:
            break
        run.iterations += 1
    assert best is not None
    yield best.u


def _first_guess(form: SmoothRisk, run: Run) -> Array:
    """With many more samples than features, a part of them leads to where only the last two steps remain."""
    if len(form.y) < max(3000, 100 * form.design.width) or run.limit:
        return np.zeros(form.design.width)
    part = form.thinned(_THINNING)
    for count, (here, gain) in enumerate(_steps(part, _first_guess(part, run), run)):
        if gain < 3e-3 * here.value or count > 20 or run.limit:
            break
    return here.u


def _steps(form: SmoothRisk, u: Array, run: Run) -> Iterator[tuple[Evaluation, float]]:
    """The iterates, each with the decrease that led to it."""
    here, gain, directions = form.at(u), np.inf, Directions(form.design, run)
    here.require_finite()
    first = dot(here.gradient, here.gradient) + 1e-300
    while True:
        yield here, gain
        square = dot(here.gradient, here.gradient)
        # Solving for more digits than the tolerance needs, or than the quadratic model has, would be wasted.
        accuracy = min(0.1, max((square / first) ** 0.25, 0.5 * (run.tol * here.value / (square + 1e-300)) ** 0.5))
        there = _search(form, here, directions.solve(here.bend, -here.gradient, accuracy))
        here, gain = there, here.value - there.value


def _search(form: SmoothRisk, here: Evaluation, direction: Array) -> Evaluation:
    """The whole step if Armijo's rule accepts it. Otherwise about the best shorter one, which halving often misses."""
    there = form.at(here.u + direction)
    if there.value <= here.value + _ARMIJO * dot(here.gradient, direction) + here.error:
        return there
    if not form.slope_between(here, there, 0.0) < 0 < form.slope_between(here, there, 1.0) < np.inf:
        return there if there.value < here.value else here
    share = brentq(lambda share: form.slope_between(here, there, share), 0, 1, xtol=1e-30, rtol=1e-2, disp=False)
    return form.at(here.u + share * direction)
