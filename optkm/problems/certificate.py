"""What a problem can prove about a point."""

import math
from dataclasses import dataclass

from optkm.kernels import Convexity

FEASIBLE = 1e-9
"""The relative violation of a constraint that still counts as rounding."""


@dataclass(frozen=True)
class Certificate:
    """Bounds on the optimum, computed in float64 from a point alone, whoever found it.

    Attributes
    ----------
    objective : the model's objective at the point
    lower, upper : the optimum lies between them, if the problem is convex. Both are infinite if the point proves that
        the problem is infeasible.
    roundoff : how far rounding may have moved the bounds
    infeasibility : the point's largest violation of a constraint, relative to its size
    convexity : why the problem is believed to be convex. If that is "unknown", a zero gap shows only a stationary
        point.
    has_dual : False if the problem knows no way to bound its optimum. Only the objective and feasibility are then
        checked.
    vacuous : True if the point shows that the model's guarantee can be made perfect, so that it means nothing
    """

    objective: float
    lower: float
    upper: float
    roundoff: float = 0.0
    infeasibility: float = 0.0
    convexity: Convexity = Convexity.PROVED
    has_dual: bool = True
    vacuous: bool = False

    @property
    def gap(self) -> float:
        """(upper - lower) / max(|upper|, |lower|). It is 0 if the bounds are equal, as they are at a zero optimum."""
        return self._relative(0.0)

    @property
    def proven_gap(self) -> float:
        """The gap after allowing for rounding. This is what must be within `tol`."""
        return self._relative(self.roundoff) if self.feasible else math.inf

    @property
    def blur(self) -> float:
        """What rounding adds to the gap of a feasible point that has finite bounds."""
        return self.proven_gap - self.gap if self.feasible and self.gap < math.inf else 0.0

    @property
    def feasible(self) -> bool:
        # Without a dual there is no way to repair a point either, so a backend's own accuracy must do.
        return self.infeasibility <= (FEASIBLE if self.has_dual else 1e-6)

    @property
    def proves_infeasible(self) -> bool:
        """Whether the point shows that the problem has no solution."""
        return self.lower == math.inf and not self.vacuous

    def _relative(self, allowance: float) -> float:
        if self.upper == self.lower and not allowance:
            return 0.0
        size = max(abs(self.upper), abs(self.lower))
        width = self.upper - self.lower
        # Bounds that cross by more than rounding prove nothing, so their distance counts as a gap too.
        width = 0.0 if -self.roundoff <= width < 0 else abs(width)
        return (width + allowance) / size if 0 < size < math.inf and not math.isnan(width) else math.inf
