"""Support vector regression at an infinite cost."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from optkm.arrays import dot
from optkm.kernels import Convexity
from optkm.losses import EpsilonInsensitive
from optkm.problems.base import Point
from optkm.problems.certificate import FEASIBLE, Certificate
from optkm.problems.formulation import Formulation
from optkm.problems.overlap import balances
from optkm.problems.risk import KernelRisk

_CAP = 1e12  # on β, in units of the targets' range over the kernel's size. Beyond it, rounding in K β decides f.


class HardTube(KernelRisk):
    """min ½‖w‖² subject to |y_i - f(x_i)| ≤ ε.

    Solvers get a huge finite cost, which has the same solution unless float64 cannot hold that, and always has one.
    The certificate is that of the constraints.
    """

    def __init__(self, X: Any, y: Any, epsilon: float, kernel: Any, sample_weight: Any, indefinite: str) -> None:
        super().__init__(X, y, EpsilonInsensitive(epsilon), kernel, 1.0, sample_weight, indefinite=indefinite)
        if self.convexity == Convexity.UNKNOWN:
            raise ValueError('C=inf has no meaning for an indefinite kernel; use a finite C or indefinite="clip"')
        self.C, self.epsilon, self._range = math.inf, epsilon, float(np.ptp(self._risk.y)) or 1.0
        cost = _CAP * self._range / (np.median(self.gram.diagonal) or 1.0)
        self._risk = self._risk._replace(cost=np.full(len(self.gram), cost))

    def bounds(self, point: Point) -> Certificate:
        beta, b = self.coefficients(point)
        fit = self.gram.fit(beta, point.get("coef"))
        capped = self._risk.bounds(fit, beta, b, "free", self.convexity)
        outside = max(float(abs(self._risk.y - b - fit.values).max()) - self.epsilon, 0.0)
        gain = dot(beta, self._risk.y - self._offset) - (self.epsilon + 1e-6 * self._range) * abs(beta).sum()
        if outside and gain > 0 and capped.feasible and balances(self.gram, beta):
            return Certificate(math.inf, math.inf, math.inf, convexity=self.convexity)  # The dual grows along β.
        infeasibility = max(capped.infeasibility, outside / self._range)
        upper = fit.norm / 2 if infeasibility <= FEASIBLE else math.inf
        roundoff = fit.norm_error + dot(abs(beta), fit.errors + outside)  # β are the prices of the constraints.
        return Certificate(capped.objective, capped.lower, upper, roundoff, infeasibility, self.convexity)

    def remarks(self, point: Point) -> str:
        if self.bounds(point).upper < math.inf:
            return ""
        return "No function was found within epsilon of every target; use a finite C or a larger epsilon."

    def formulation(self) -> Formulation:
        return Formulation([("primal", f"min  ½‖w‖²  subject to  |y_i - f(x_i)| ≤ {self.epsilon:g}")])
