"""The method of the Padé smoothing's paper: BFGS from the identity, with Goldstein's rule for the step."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas

from optkm.arrays import Array
from optkm.forms import SmoothRisk
from optkm.forms.smooth import Evaluation
from optkm.inputs import memory_objection
from optkm.problems import Point, Problem
from optkm.solvers.protocol import Run, form_objection

_STEPS, _RHO = 1000, 0.1


@dataclass(frozen=True)
class BFGS:
    """For comparison. It stops at the certified gap, where the paper stops at ‖∇F‖² ≤ 1e-5."""

    name = "bfgs"

    def objection(self, problem: Problem) -> str | None:
        if objection := form_objection(problem, SmoothRisk, "smooth SVMs"):
            return objection
        size = 8 * problem.lower().form.design.width ** 2
        return memory_objection(size, "its inverse Hessian", 'use solver="newton"')

    def candidates(self, problem: Problem, run: Run) -> Iterator[Point]:
        form, recover, embed = problem.lower()
        here = form.at(np.zeros(form.design.width) if run.start is None else embed(run.start))
        inverse = np.eye(len(here.u), order="F")
        for _ in range(_STEPS):
            run.record(here.excess / here.value)
            if here.excess <= run.tol * here.value:
                yield recover(here.u)
            if run.limit:
                break
            there = _goldstein(form, here, blas.dsymv(-1.0, inverse, here.gradient))
            move, change = there.u - here.u, there.gradient - here.gradient
            if not (bend := move @ change) > 0:
                break
            pulled = blas.dsymv(1 / bend, inverse, change)
            blas.dsyr2(1.0, move, (1 + change @ pulled) / (2 * bend) * move - pulled, a=inverse, overwrite_a=True)
            here, run.iterations = there, run.iterations + 1
        yield recover(here.u)


def _goldstein(form: SmoothRisk, here: Evaluation, direction: Array) -> Evaluation:
    """A step whose decrease is between ρ and 1 - ρ times the promised one. The paper calls this Armijo's rule."""
    low, step, high, rate = 0.0, 1.0, math.inf, here.gradient @ direction
    for _ in range(200):
        there = form.at(here.u + step * direction)
        if not there.value - here.value <= _RHO * step * rate + here.roundoff:
            high = step
        elif there.value - here.value < (1 - _RHO) * step * rate - here.roundoff:
            low = step
        else:
            return there
        step = min(2 * step, (low + high) / 2)
    return here
