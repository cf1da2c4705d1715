"""The support vector machine, with a soft or a hard margin."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from optkm.arrays import EPSILON, Array
from optkm.forms import BoxQP
from optkm.forms.box_qp import PrimalDual, split
from optkm.inputs import require_choice, require_number
from optkm.kernels import RBF, Convexity
from optkm.kernels.gram import Fit
from optkm.losses import Hinge
from optkm.problems.base import Lowering, Point, Statement
from optkm.problems.certificate import FEASIBLE, Certificate
from optkm.problems.coordinates import Coordinates
from optkm.problems.empirical import Risk
from optkm.problems.formulation import Formulation
from optkm.problems.machine import DualMachine
from optkm.problems.overlap import cancels, overlap_statement
from optkm.problems.space import KernelSpace

if TYPE_CHECKING:
    import cvxpy as cp

_HINGE = Hinge()


class SVMDual(DualMachine):
    """The two-class SVM, with costs U = C · sample_weight and f(x) = Σ α_i y_i k(x_i, x) + b.

        primal   min  ½‖w‖² + Σ U_i max(0, 1 - y_i f(x_i))
        dual     max  Σ α_i - ½ Σ α_i α_j y_i y_j k(x_i, x_j)   subject to   0 ≤ α ≤ U,  yᵀα = 0

    Its variables are `alpha`, one for each row of X, and `b`. A candidate may leave `b` out, or be `alpha` alone.

    Parameters
    ----------
    X : (n, d) array-like, or the (n, n) Gram matrix if the kernel is `Precomputed()`
    y : (n,) labels of two classes. The larger, `classes[1]`, is +1.
    kernel : a kernel, or a function of two arrays of points
    C : the cost of a margin violation. `math.inf` is the hard margin, which may be infeasible.
    sample_weight : (n,) non-negative factors of C
    indefinite : what to do about an indefinite Gram matrix: "raise", "clip" or "stationary"
    """

    takes_feature_weights = True

    def __init__(
        self, X: Any, y: Any, kernel: Any = RBF(), C: float = 1.0, sample_weight: Any = None, indefinite: str = "raise"
    ) -> None:
        require_number("C", C, above=0, most=math.inf)
        super().__init__(KernelSpace(X, kernel, sample_weight, indefinite))
        self.C, self.hard = float(C), math.isinf(C)
        self.classes, self.y = self._two_classes(y)
        self._y, self._cost = self.y[self.kept], self.C * self.sample_weight[self.kept]
        self._risk = Risk(_HINGE.pieces, self._y, self._y, self._cost)
        if self.hard and self.convexity == Convexity.UNKNOWN:
            raise ValueError(
                'a hard margin has no meaning for an indefinite kernel; use a finite C or indefinite="clip"'
            )

    def __repr__(self) -> str:
        return f"{type(self).__name__}(n={len(self.y)}, kernel={self.kernel!r}, C={self.C:g})"

    def formulation(self) -> Formulation:
        rest = "  subject to  y_i f(x_i) ≥ 1" if self.hard else " + Σ U_i max(0, 1 - y_i f(x_i))"
        box = "α ≥ 0" if self.hard else "0 ≤ α ≤ U"
        costs = "" if self.hard else f",  U_i = {self.C:g} s_i"
        return Formulation(
            [
                ("primal", f"min  ½‖w‖²{rest}"),
                ("dual", f"max  Σ α_i - ½ βᵀKβ  subject to  {box},  Σ β_i = 0"),
                ("where", f"f(x) = Σ β_i k(x_i, x) + b,  β_i = y_i α_i{costs}"),
            ]
        )

    # Judging a point.

    def complete(self, point: Any) -> dict[str, Any]:
        point = self._checked(point, "b")
        if "b" not in point:
            f = self._values(self._y * point["alpha"][self.kept], point)
            point["b"] = self._centre(f) if self.hard else self._risk.best_bias(f)
        return point

    def coefficients(self, point: Point) -> tuple[Array, float]:
        return self._y * point["alpha"][self.kept], point["b"]

    def _centre(self, f: Array) -> float:
        return -float(f[self._y > 0].min() + f[self._y < 0].max()) / 2

    def bounds(self, point: Point) -> Certificate:
        beta, b = self.coefficients(point)
        fit = self.gram.fit(beta, point.get("coef"))
        return self._hard_bounds(fit, beta, b) if self.hard else self._risk.bounds(fit, beta, b, "free", self.convexity)

    def _hard_bounds(self, fit: Fit, beta: Array, b: float) -> Certificate:
        (f, error, norm, dual_norm, norm_error), alpha = fit, self._y * beta
        size, imbalance = float(abs(beta).sum()), abs(beta.sum())
        infeasibility = float(max(-alpha.min(), imbalance) / size) if size else 0.0
        dual, margin = float(alpha.sum()) - dual_norm / 2, self._y * (f + b)
        primal, roundoff = math.inf, norm_error + imbalance * abs(b) + 8 * EPSILON * size
        if (least := float((margin - error).min()) - EPSILON * abs(b)) > 0:
            primal = norm / (2 * margin.min() ** 2)  # Dividing f by its least margin makes it feasible.
            roundoff += norm / (2 * least**2) - primal
        elif size and infeasibility <= FEASIBLE and cancels(self._form, beta):
            # w = 0, so α weighs a point that lies in the convex hull of each class.
            return Certificate(math.inf, math.inf, math.inf, 0.0, infeasibility, self.convexity)
        lower = dual if infeasibility <= FEASIBLE else -math.inf
        return Certificate(dual, lower, float(primal), float(roundoff), infeasibility, self.convexity)

    def remarks(self, point: Point) -> str:
        hopeless = self.hard and self.bounds(point).proves_infeasible
        return "The classes' convex hulls meet, to within rounding." if hopeless else ""

    # The native route.

    @cached_property
    def _form(self) -> BoxQP:
        """The dual in β = y α. For a hard margin, the nearest points of the two convex hulls, which always exist."""
        y, zero = self._y, np.zeros(len(self._y))
        if self.hard:
            low, high = np.minimum(y, 0), np.maximum(y, 0)
            return BoxQP(self.gram, zero, zero, low, high, (y > 0).astype(np.intp), np.array([-1.0, 1.0]))
        high = np.maximum(bound := y * self._cost, 0)
        convex = self.convexity != Convexity.UNKNOWN
        return BoxQP(self.gram, y, zero, bound - high, high, np.zeros(len(y), np.intp), np.zeros(1), convex)

    def lower(self) -> Lowering:
        return Lowering(self._form, self._recover, lambda point: self._embed(self.coefficients(point)[0]))

    def _embed(self, beta: Array) -> Array:
        return 2 * beta / abs(beta).sum() if self.hard and beta.any() else beta

    def _recover(self, point: Array | PrimalDual) -> Point:
        beta, coef = split(point)
        if self.hard or 0 < 1e3 * abs(beta).max() < self._cost.min():
            # Where costs dwarf α, a margin that falls short by mere rounding would ruin the primal. Scaling α until
            # every margin is safely 1 changes the dual only to second order.
            f, errors, *_ = self.gram.fit(beta, coef)
            b = self._centre(f)
            least = (self._y * (f + b) - 4 * (errors + EPSILON * abs(b))).min()
            if least > (0 if self.hard else 0.99):
                beta, coef = beta / least, None if coef is None else coef / least
        return self._point_of(abs(beta), coef)

    def repair(self, alpha: Array, coef: Array | None = None) -> Point:
        beta = self._form.feasible(self._embed(self._y * alpha[self.kept]))
        if coef is None:
            return self._recover(beta)
        return self._recover(PrimalDual(beta, 2 * coef / alpha.sum() if self.hard and alpha.any() else coef))

    # The cvxpy route.

    def to_cvxpy(self, form: str = "primal") -> cp.Problem:
        """The "primal", in `w` and `b`, or the "dual", in `alpha`, over the samples with a positive weight.

        With K = L Lᵀ, the primal has f = L w + b, and α are the multipliers of its first constraint.
        """
        require_choice("form", form, ("primal", "dual"))
        return (self._primal(Coordinates(self.space.L)) if form == "primal" else self._dual(self.space.L)).problem

    def statements(self) -> Iterator[Statement]:
        primals = map(self._primal, self._coordinates(0.0 if self.hard else self._cost.max(), free_bias=True))
        yield next(primals)
        yield overlap_statement(self.lower()) if self.hard else self._dual(self.space.L)
        yield from primals
        yield from [self._hulls(self.space.L)] if self.hard else []

    def _scale(self, unit: float | None = None) -> float:
        """The optimum is at most ΣU, and for separable classes it is about the inverse of the kernel's size."""
        return float(min(self._cost.mean(), unit**-2 if unit else 1 / (self.gram.diagonal.mean() or 1.0)))

    def _primal(self, coordinates: Coordinates) -> Statement:
        import cvxpy as cp

        values, w, coef = coordinates.variables((scale := self._scale(coordinates.unit)) ** 0.5)
        slack = 0 if self.hard else cp.Variable(len(self._y), name="slack", nonneg=True)
        margins = cp.multiply(self._y, values + cp.Variable(name="b")) >= 1 - slack
        risk = 0 if self.hard else np.minimum(self._cost, coordinates.cap) @ slack
        problem = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + risk), [margins])
        return Statement(problem, lambda dual: self.repair(self.spread(dual(margins)), coef()), scale, not self.hard)

    def _dual(self, L: Array) -> Statement:
        import cvxpy as cp

        alpha = cp.Variable(len(L), name="alpha", nonneg=True)
        objective = cp.Maximize(cp.sum(alpha) - cp.sum_squares((L.T * self._y) @ alpha) / 2)
        problem = cp.Problem(objective, [self._y @ alpha == 0] + ([] if self.hard else [alpha <= self._cost]))
        return Statement(problem, lambda _: self.repair(self.spread(alpha.value)), self._scale(), not self.hard)

    def _hulls(self, L: Array) -> Statement:
        import cvxpy as cp

        alpha = cp.Variable(len(L), name="alpha", nonneg=True)
        objective = cp.Minimize(cp.sum_squares((L.T * self._y) @ alpha))
        problem = cp.Problem(objective, [self._y @ alpha == 0, cp.sum(alpha) == 2])
        return Statement(problem, lambda _: self.repair(self.spread(alpha.value)), 1 / self._scale())
