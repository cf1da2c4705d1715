"""A smooth, strongly convex risk that is linear in explicit features."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

import numpy as np

from optkm.arrays import EPSILON, Array, dot
from optkm.compiled.threads import parallel_range
from optkm.features.axes import is_small, principal_axes
from optkm.features.design import Design
from optkm.losses import Smoothing

_BLOCK = 2**16  # entries of the design that are used for both products while they are in cache


class Evaluation(NamedTuple):
    """The risk at u. `slope` and `bend` are the derivatives of each sample's term in its `residual`."""

    u: Array
    value: float
    gradient: Array
    residual: Array
    slope: Array
    bend: Array
    noise: float  # about how far rounding has moved the gradient

    @property
    def excess(self) -> float:
        """A bound on how far the value can still fall, because the Hessian is at least I."""
        return min(dot(self.gradient, self.gradient) / 2, self.value)

    @property
    def error(self) -> float:
        """How far rounding may have moved the value."""
        return 16 * EPSILON * self.value + self.noise * dot(self.u, self.u) ** 0.5

    @property
    def roundoff(self) -> float:
        """The same for the value less `excess`."""
        return self.error + self.noise * (dot(self.gradient, self.gradient) ** 0.5 + self.noise / 2)

    def require_finite(self) -> None:
        if not np.isfinite(self.value + self.noise):
            raise ValueError("the smooth SVM's objective overflows; scale the features, lower C or raise k")

    @property
    def is_stiff(self) -> bool:
        """Whether the last digits of u alone could explain the gradient, unless that is negligible."""
        length = self.noise / (8 * EPSILON * dot(self.slope, self.slope) ** 0.5 + 1e-300)  # of a row
        floor = 8 * EPSILON * length * float(self.bend.sum()) * (1 + length * dot(self.u, self.u) ** 0.5)
        return 1e-8 * self.value < dot(self.gradient, self.gradient) < floor * floor


@dataclass(eq=False)
class SmoothRisk:
    """minimise ½‖u‖² + ½ Σ cost_i f(r_i, k)²,  r_i = 1 - y_i z_iᵀu."""

    design: Design
    y: Array
    cost: Array
    smoothing: Smoothing
    k: float
    _last: Evaluation | None = field(default=None, repr=False)

    def thinned(self, step: int) -> SmoothRisk:
        """An estimate of this risk from every so many samples."""
        rows = slice(None, None, step)
        return SmoothRisk(self.design.take(rows), self.y[rows].copy(), step * self.cost[rows], self.smoothing, self.k)

    def at(self, u: Array) -> Evaluation:
        """One pass over the design. The last result is remembered, so that certifying a solver's point is free."""
        if (last := self._last) is not None and np.array_equal(last.u, u):
            return last
        n, step = len(self.y), max(256, int(_BLOCK / self.design.row_size))
        u, (residual, slope, bend) = u.copy(), np.empty((3, n))

        def sums(start: int, stop: int) -> Array:
            out = np.zeros(len(u) + 2)
            for first in range(start, stop, step):
                rows = slice(first, min(first + step, stop))
                part, y = self.design.take(rows), self.y[rows]
                np.subtract(1, y * part.times(u), out=residual[rows])
                out[-2] += self.smoothing.squared(residual[rows], self.k, self.cost[rows], slope[rows], bend[rows])
                out[-1] += part.add_rows(y * slope[rows], out[:-2])
            return out

        total = reduce(np.add, parallel_range(sums, n, n * (8 + self.design.row_size / 2)))
        value, noise = float(total[-2]) + dot(u, u) / 2, 8 * EPSILON * float(total[-1]) ** 0.5
        self._last = last = Evaluation(u, value, u - total[:-2], residual, slope, bend, noise)
        return last

    def hidden(self, here: Evaluation) -> float:
        """The loss that rounding in the residuals may hide where its slopes are next to zero."""
        if here.noise:
            error = here.noise * (dot(here.u, here.u) / (dot(here.slope, here.slope) + 1e-300)) ** 0.5 / 4
        else:  # No sample pays, so the noise says nothing about their lengths.
            error = 2 * EPSILON * (self.design.add_rows(np.ones(len(self.y)), 0 * here.u) * dot(here.u, here.u)) ** 0.5
        if self.cost.sum() * error * error < 1e-14 * here.value:
            return 0.0
        slope, bend = np.empty((2, len(self.y)))
        now, worst = (self.smoothing.squared(here.residual + e, self.k, self.cost, slope, bend) for e in (0.0, error))
        return max(float(worst - now - error * here.slope.sum()), 0.0)

    def gap(self, here: Evaluation) -> tuple[float, float]:
        """How far the value can still fall, and the roundoff of that.

        `excess` is the duality gap to the dual point `slope`. Where the risk is stiff, no u in float64 makes it small.
        The slopes after a Newton step are then a better dual point, although u itself cannot take that step.
        """
        if not here.is_stiff:
            return here.excess, here.roundoff
        slope, bend = np.empty((2, len(self.y)))  # A residual that is zero but for rounding may need a slope too.
        self.smoothing.squared(here.residual + 64 * EPSILON, self.k, self.cost, slope, bend)
        if not is_small(len(rows := (bend > 0).nonzero()[0]), self.design.width):
            return here.excess, here.roundoff
        root, part, r, cost = np.sqrt(bend[rows]), self.design.take(rows), here.residual[rows], self.cost[rows]
        U, s, V = principal_axes(part.scaled(self.y[rows] * root))
        change, gradient = root * (U @ (s / (1 + s * s) * (here.gradient @ V))), here.gradient.copy()
        # A slope that the loss has within this reach of r adds at most its change times the reach to the gap.
        reach, (low, high, bend) = 2 * abs(change) / root**2 + 128 * EPSILON * (1 + abs(r)), np.empty((3, len(rows)))
        self.smoothing.squared(r - reach, self.k, cost, low, bend)
        self.smoothing.squared(r + reach, self.k, cost, high, bend)
        change = np.clip(change, low - here.slope[rows], high - here.slope[rows])
        noise = here.noise + 8 * EPSILON * part.add_rows(-self.y[rows] * change, gradient) ** 0.5
        there = here._replace(gradient=gradient, noise=noise)
        return min((here.excess, here.roundoff), (there.excess + dot(abs(change), reach), there.roundoff), key=sum)

    def slope_between(self, here: Evaluation, there: Evaluation, share: float) -> float:
        """The derivative along the segment between two points, at this share of the way, without a pass."""
        move, change = there.u - here.u, there.residual - here.residual
        slope, bend = np.empty((2, len(change)))
        self.smoothing.squared(here.residual + share * change, self.k, self.cost, slope, bend)
        return dot(here.u + share * move, move) + dot(slope, change)
