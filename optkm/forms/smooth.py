"""A smooth, strongly convex risk that is linear in explicit features."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

import numpy as np

from optkm.arrays import Array, dot
from optkm.compiled.threads import parallel_range
from optkm.features.design import Design
from optkm.kernels.gram import EPSILON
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
    def roundoff(self) -> float:
        lengths = dot(self.gradient, self.gradient) ** 0.5 + dot(self.u, self.u) ** 0.5
        return 16 * EPSILON * self.value + self.noise * (lengths + self.noise / 2)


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

    def slope_between(self, here: Evaluation, there: Evaluation, share: float) -> float:
        """The derivative along the segment between two points, at this share of the way, without a pass."""
        move, change = there.u - here.u, there.residual - here.residual
        slope, bend = np.empty((2, len(change)))
        self.smoothing.squared(here.residual + share * change, self.k, self.cost, slope, bend)
        return dot(here.u + share * move, move) + dot(slope, change)
