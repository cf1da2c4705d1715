"""The support vector machine, with a soft or a hard margin."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from optkm.arrays import Array, dot
from optkm.forms import BoxQP
from optkm.inputs import as_vector, require_choice, require_number
from optkm.kernels import RBF, Convexity
from optkm.kernels.factor import eigen_factor
from optkm.kernels.gram import EPSILON
from optkm.problems.base import Lowering, Point, Statement
from optkm.problems.certificate import FEASIBLE, Certificate
from optkm.problems.machine import KernelMachine

if TYPE_CHECKING:
    import cvxpy as cp


class SVMDual(KernelMachine):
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

    def __init__(
        self, X: Any, y: Any, kernel: Any = RBF(), C: float = 1.0, sample_weight: Any = None, indefinite: str = "raise"
    ) -> None:
        require_number("C", C, above=0, infinite=True)
        super().__init__(X, kernel, sample_weight, indefinite)
        self.C, self.hard = float(C), math.isinf(C)
        self.classes, self.y = self.two_classes(y)
        self._y, self._cost = self.y[self.kept], self.C * self.sample_weight[self.kept]
        if self.hard and self.convexity == Convexity.UNKNOWN:
            raise ValueError('a hard margin has no meaning for an indefinite kernel; use a finite C or indefinite="clip"')

    def __repr__(self) -> str:
        return f"SVMDual(n={len(self.y)}, kernel={self.kernel!r}, C={self.C:g})"

    # Judging a point.

    def complete(self, point: Any) -> dict[str, Any]:
        given = point if isinstance(point, Mapping) else {"alpha": point}
        if "alpha" not in given:
            raise ValueError(f"a point of {self!r} needs the variable 'alpha', but it has {list(given)}")
        alpha = as_vector(given["alpha"], len(self.y), "alpha")
        b = float(given["b"]) if "b" in given else self._best_bias(self.gram @ (self._y * alpha[self.kept]))
        require_number("b", b)
        return {"alpha": alpha, "b": b}

    def coefficients(self, point: Point) -> tuple[Array, float]:
        return self._y * point["alpha"][self.kept], point["b"]

    def _best_bias(self, f: Array) -> float:
        """The b that minimises the primal, or the middle of the interval of those that do."""
        if self.hard:
            return self._centre(f)
        # Sample i has its kink at b = y_i - f_i. The slope starts at -Σ₊U, and rises by U_i at each kink.
        kinks = self._y - f
        order = kinks.argsort()
        risen, fallen = self._cost[order].cumsum(), self._cost[self._y > 0].sum()
        first, last = risen.searchsorted([fallen * (1 - 1e-12), fallen * (1 + 1e-12)])
        return float(kinks[order[first]] + kinks[order[min(last, len(f) - 1)]]) / 2

    def _centre(self, f: Array) -> float:
        return -float(f[self._y > 0].min() + f[self._y < 0].max()) / 2

    def bounds(self, point: Point) -> Certificate:
        beta, b = self.coefficients(point)
        alpha, f, error = self._y * beta, self.gram @ beta, self.gram.rounding(beta) * self.gram.lengths
        size, imbalance, norm = abs(point["alpha"]).sum(), abs(beta.sum()), dot(beta, f)
        outside = max(-alpha.min(), (alpha - self._cost).max(), size - abs(alpha).sum(), imbalance)
        infeasibility = float(outside / size) if size else 0.0
        dual, margin, norm_error = float(alpha.sum()) - norm / 2, self._y * (f + b), dot(abs(beta), error)
        roundoff = norm_error + imbalance * abs(b) + 8 * EPSILON * size
        error += EPSILON * abs(b)
        if not self.hard:
            primal = norm / 2 + dot(self._cost, np.maximum(1 - margin, 0))
            roundoff += dot(self._cost, np.where(margin < 1 + error, error, 0))
        elif (least := float((margin - error).min())) > 0:
            primal = norm / (2 * margin.min() ** 2)  # Dividing f by its least margin makes it feasible.
            roundoff += norm / (2 * least**2) - primal
        elif size and infeasibility <= FEASIBLE and norm <= norm_error:
            # w = 0, so α weighs a point that lies in the convex hull of each class.
            return Certificate(math.inf, math.inf, math.inf, 0.0, infeasibility, self.convexity)
        else:
            primal = math.inf
        lower = dual if infeasibility <= FEASIBLE else -math.inf
        return Certificate(dual, lower, float(primal), float(roundoff), infeasibility, self.convexity)

    # The native route.

    @cached_property
    def _form(self) -> BoxQP:
        """The dual in β = y α. For a hard margin, the nearest points of the two convex hulls, which always exist."""
        y, zero = self._y, np.zeros(len(self._y))
        if self.hard:
            low, high = np.minimum(y, 0), np.maximum(y, 0)
            return BoxQP(self.gram, zero, zero, low, high, (y > 0).astype(np.intp), np.array([-1.0, 1.0]))
        low, high = np.minimum(y * self._cost, 0), np.maximum(y * self._cost, 0)
        convex = self.convexity != Convexity.UNKNOWN
        return BoxQP(self.gram, y, zero, low, high, np.zeros(len(y), np.intp), np.zeros(1), convex)

    def lower(self) -> Lowering:
        return Lowering(self._form, self._recover, lambda point: self._embed(self.coefficients(point)[0]))

    def _embed(self, beta: Array) -> Array:
        return 2 * beta / abs(beta).sum() if self.hard and beta.any() else beta

    def _recover(self, beta: Array) -> Point:
        if self.hard or 0 < 1e3 * abs(beta).max() < self._cost.min():
            # Where costs dwarf α, a margin that falls short by mere rounding would ruin the primal. Scaling α until
            # every margin is safely 1 changes the dual only to second order.
            f = self.gram @ beta
            b = self._centre(f)
            least = (self._y * (f + b) - 4 * (self.gram.rounding(beta) * self.gram.lengths + EPSILON * abs(b))).min()
            if least > (0 if self.hard else 0.99):
                beta = beta / least
        return {"alpha": self.spread(abs(beta))}

    def repair(self, alpha: Array) -> Point:
        """A feasible point near `alpha`, for a solver that meets the constraints only to its own precision."""
        return self._recover(self._form.feasible(self._embed(self._y * alpha[self.kept])))

    # The cvxpy route.

    def to_cvxpy(self, form: str = "primal") -> cp.Problem:
        """The "primal", in `w` and `b`, or the "dual", in `alpha`, over the samples with a positive weight.

        With K = L Lᵀ, the primal has f = L w + b, and α are the multipliers of its first constraint.
        """
        require_choice("form", form, ("primal", "dual"))
        if objection := self.cvxpy_objection():
            raise ValueError(objection)
        return (self._primal if form == "primal" else self._dual)(eigen_factor(self.gram)).problem

    def statements(self) -> Iterator[Statement]:
        L = eigen_factor(self.gram)
        yield self._primal(L)
        yield self._hulls(L) if self.hard else self._dual(L)

    @property
    def _scale(self) -> float:
        """The optimum is at most ΣU, and for separable classes it is about the inverse of the kernel's size."""
        return float(min(self._cost.mean(), 1 / max(self.gram.diagonal.mean(), 1e-100)))

    def _primal(self, L: Array) -> Statement:
        import cvxpy as cp

        w, b = cp.Variable(L.shape[1], name="w"), cp.Variable(name="b")
        slack = 0 if self.hard else cp.Variable(len(L), name="slack", nonneg=True)
        margins = cp.multiply(self._y, L @ w + b) >= 1 - slack
        problem = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + (0 if self.hard else self._cost @ slack)), [margins])
        return Statement(problem, lambda multipliers: self.repair(self.spread(multipliers(margins))), self._scale)

    def _dual(self, L: Array) -> Statement:
        import cvxpy as cp

        alpha = cp.Variable(len(L), name="alpha", nonneg=True)
        objective = cp.Maximize(cp.sum(alpha) - cp.sum_squares((L.T * self._y) @ alpha) / 2)
        problem = cp.Problem(objective, [self._y @ alpha == 0] + ([] if self.hard else [alpha <= self._cost]))
        return Statement(problem, lambda _: self.repair(self.spread(alpha.value)), self._scale)

    def _hulls(self, L: Array) -> Statement:
        import cvxpy as cp

        alpha = cp.Variable(len(L), name="alpha", nonneg=True)
        objective = cp.Minimize(cp.sum_squares((L.T * self._y) @ alpha))
        problem = cp.Problem(objective, [self._y @ alpha == 0, cp.sum(alpha) == 2])
        return Statement(problem, lambda _: self.repair(self.spread(alpha.value)), 1 / self._scale)
