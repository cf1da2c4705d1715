"""The ν-SVM and the one-class SVM, in which ν bounds the share of margin errors above, and of support vectors below."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from optkm.arrays import EPSILON, Array, dot
from optkm.forms import BoxQP
from optkm.forms.box_qp import PrimalDual, split
from optkm.inputs import require_number
from optkm.kernels import RBF, Convexity
from optkm.losses.pieces import Pieces
from optkm.problems.base import Lowering, Point, Statement
from optkm.problems.certificate import FEASIBLE, Certificate
from optkm.problems.coordinates import Coordinates
from optkm.problems.empirical import Risk
from optkm.problems.formulation import Formulation
from optkm.problems.machine import DualMachine
from optkm.problems.overlap import cancels, overlap_statement
from optkm.problems.resolution import PLAIN
from optkm.problems.space import KernelSpace

if TYPE_CHECKING:
    import cvxpy as cp


class _NuMachine(DualMachine):
    """min ½ βᵀKβ over β = y α and 0 ≤ α ≤ s, where the α of each class add up to an equal part of ν Σs.

    Its negative is the optimum of the primal, min ½‖w‖² + Σ s_i max(0, ρ - y_i f(x_i)) - ρ ν Σs.
    """

    takes_feature_weights = True

    def __init__(self, space: KernelSpace, nu: float, labels: Any) -> None:
        require_number("nu", nu, above=0, most=1)
        super().__init__(space)
        self.classes, self.y = self._signs(labels)
        y, group = self.y[self.kept], (self.y[self.kept] > self.y[self.kept].min()).astype(np.intp)
        self.nu, self._y, self._group, self._cost = float(nu), y, group, self.sample_weight[self.kept]
        weights = np.bincount(group, self._cost)
        self._total = self.nu * weights.sum() / len(weights)
        if self._total > weights.min() * (1 + 4 * EPSILON):
            most = len(weights) * weights.min() / weights.sum()
            raise ValueError(
                f"specified nu is infeasible: it is {nu:g}, but these class sizes allow at most {most:.6g}"
            )

    def __repr__(self) -> str:
        return f"{type(self).__name__}(n={len(self.sample_weight)}, kernel={self.kernel!r}, nu={self.nu:g})"

    def _signs(self, labels: Any) -> tuple[Array, Array]:
        return self._two_classes(labels)

    def _beta(self, point: Point) -> Array:
        return self._y * point["alpha"][self.kept]

    def _vanishes(self, beta: Array) -> bool:
        return self.convexity != Convexity.UNKNOWN and cancels(self._form, beta)

    def _best_margins(self, point: Point) -> list[float]:
        return self.best_margins(self._values(self._beta(point), point))

    def best_margins(self, f: Array) -> list[float]:
        """For each class, the threshold on y f that minimises the primal, for f without its bias. It is a quantile."""
        values, margins = self._y * self._of_kept(f), []
        for group in range(self._group.max() + 1):
            own, cost = values[self._group == group], self._cost[self._group == group]
            share = self._total / cost.sum()
            quantile = Pieces(np.array([-np.inf, 0, np.inf]), np.zeros(2), np.array([share - 1, share]), np.zeros(2))
            margins.append(Risk(quantile, own, np.ones(len(own)), cost).best_bias(np.zeros(len(own))))
        return margins

    def bounds(self, point: Point) -> Certificate:
        beta, b, rho = self._beta(point), point.get("b", 0.0), point["rho"]
        f, error, norm, dual_norm, norm_error = self.gram.fit(beta, point.get("coef"))
        sums = np.bincount(self._group, alpha := self._y * beta)
        imbalance = abs(sums - self._total).sum()
        infeasibility = float(max(-alpha.min(), (alpha - self._cost).max(), imbalance) / self._total)
        if infeasibility <= FEASIBLE and self._vanishes(beta):
            return Certificate(0.0, 0.0, 0.0, 0.0, infeasibility, self.convexity)  # w = 0, and nothing is lower.
        short, reward = rho - self._y * (f + b), rho * self._total * len(sums)
        primal = norm / 2 + dot(self._cost, np.maximum(short, 0)) - reward
        roundoff = norm_error + dot(self._cost, np.where(short > -error, error, 0))
        roundoff += (imbalance + 8 * EPSILON * self._total) * (abs(rho) + abs(b))
        upper = dual_norm / 2 if infeasibility <= FEASIBLE else math.inf
        return Certificate(dual_norm / 2, float(-primal), upper, float(roundoff), infeasibility, self.convexity)

    @cached_property
    def _form(self) -> BoxQP:
        zero, bound = np.zeros(len(self._y)), self._y * self._cost
        totals = self._total * np.sign(np.bincount(self._group, self._y))
        box = np.minimum(bound, 0), np.maximum(bound, 0)
        return BoxQP(self.gram, zero, zero, *box, self._group, totals, self.convexity != Convexity.UNKNOWN)

    def lower(self) -> Lowering:
        return Lowering(self._form, self._recover, self._beta)

    def _recover(self, point: Array | PrimalDual) -> Point:
        beta, coef = split(point)
        return self._point_of(abs(beta), coef)

    def repair(self, alpha: Array, coef: Array | None = None) -> Point:
        return self._point_of(abs(self._form.feasible(self._y * alpha[self.kept])), coef)

    def statements(self) -> Iterator[Statement]:
        """The negated primal, in `w`, `rho`, and `b` if there are two classes. α are the multipliers of its margins."""
        primals = map(self._primal, self._coordinates(free_bias=len(self.classes) == 2))
        yield next(primals)
        yield overlap_statement(self.lower())
        yield from primals

    def to_cvxpy(self) -> cp.Problem:
        return self._primal(Coordinates(self.space.L)).problem

    def _primal(self, coordinates: Coordinates) -> Statement:
        """With a unit, it is the model of K / unit² and weights of mean 1, whose α differ only by that mean."""
        import cvxpy as cp

        unit, mean = (coordinates.unit, float(self._cost.mean())) if coordinates.unit else (1.0, 1.0)
        scaled = coordinates._replace(L=coordinates.L / unit, coef=lambda w: coordinates.coef(mean * unit * w))
        values, w, coef = scaled.variables(1.0)
        classes, rho, slack = len(self.classes), cp.Variable(name="rho"), cp.Variable(len(self._y), nonneg=True)
        margins = cp.multiply(self._y, values + (cp.Variable(name="b") if classes == 2 else 0)) >= rho - slack
        objective = cp.Maximize((classes * self._total * rho - self._cost @ slack) / mean - cp.sum_squares(w) / 2)
        scale = 1.0 if coordinates.unit else float(self._cost.mean() ** 2 * self.gram.diagonal.mean()) or 1.0
        problem = cp.Problem(objective, [margins])
        return Statement(problem, lambda dual: self.repair(self.spread(mean * dual(margins)), coef()), scale)


class NuSVMDual(_NuMachine):
    """The ν-SVM for two classes, with weights s and Q = diag(y) K diag(y).

        min  ½ αᵀQα   subject to   0 ≤ α ≤ s,   Σα = ν Σs / 2 in each class

    Its variables are `alpha`, the bias `b` and the margin `rho`. It predicts by (Σ α_i y_i k(x_i, x) + b) / ρ, as
    LIBSVM does. The other parameters are those of `SVMDual`.
    """

    def __init__(
        self, X: Any, y: Any, kernel: Any = RBF(), nu: float = 0.5, sample_weight: Any = None, indefinite: str = "raise"
    ) -> None:
        super().__init__(KernelSpace(X, kernel, sample_weight, indefinite), nu, y)

    def complete(self, point: Any) -> dict[str, Any]:
        point = self._checked(point, "b", "rho")
        negative, positive = self._best_margins(point)
        b, rho = point.get("b", (negative - positive) / 2), point.get("rho", (negative + positive) / 2)
        return point | {"b": b, "rho": rho}

    def coefficients(self, point: Point) -> tuple[Array, float]:
        beta, rho = self._beta(point), point["rho"]
        if self._vanishes(beta):
            raise ValueError(f"at nu={self.nu:g} the classes overlap so much that the margin is zero; raise nu")
        scale = abs(rho) or 1.0  # Short of the optimum, ρ may be negative.
        return beta / scale, point["b"] / scale

    def remarks(self, point: Point) -> str:
        if abs(point["rho"]) > PLAIN * self._total * self.gram.diagonal.max():
            return ""
        return "The margin is next to zero beside the kernel's values; raise nu or gamma, or centre the features."

    def feature_weights(self, point: Point) -> Array | None:
        return point["coef"] / (abs(point["rho"]) or 1.0) if "coef" in point else None

    def formulation(self) -> Formulation:
        return Formulation(
            [
                ("primal", "max  ρ ν Σ s_i - ½‖w‖² - Σ s_i max(0, ρ - y_i f(x_i))"),
                ("dual", "min  ½ βᵀKβ  subject to  0 ≤ α ≤ s,  Σ α_i = ν Σ s_i,  Σ β_i = 0"),
                ("where", f"f(x) = Σ β_i k(x_i, x) + b,  β_i = y_i α_i,  ν = {self.nu:g}"),
            ]
        )


class OneClassDual(_NuMachine):
    """The one-class SVM, with weights s.

        min  ½ αᵀKα   subject to   0 ≤ α ≤ s,   Σα = ν Σs

    Its variables are `alpha` and `rho`. It predicts by Σ α_i k(x_i, x) - ρ, which is negative for outliers.
    """

    def __init__(
        self, X: Any, kernel: Any = RBF(), nu: float = 0.5, sample_weight: Any = None, indefinite: str = "raise"
    ) -> None:
        super().__init__(KernelSpace(X, kernel, sample_weight, indefinite), nu, None)

    def _signs(self, labels: Any) -> tuple[Array, Array]:
        return np.ones(1), np.ones(len(self.sample_weight))

    def complete(self, point: Any) -> dict[str, Any]:
        point = self._checked(point, "b", "rho")
        point.pop("b", None)
        return point if "rho" in point else point | {"rho": self._best_margins(point)[0]}

    def coefficients(self, point: Point) -> tuple[Array, float]:
        if self._vanishes(self._beta(point)):
            raise ValueError(f"at nu={self.nu:g} the points surround the origin in feature space, so w = 0; try RBF")
        return self._beta(point), self.bias_of(point["rho"])

    @staticmethod
    def bias_of(rho: Any) -> Any:
        """About -ρ. That is the value at one of the samples, which rounding must not turn into an outlier."""
        return 1e-12 * abs(rho) - rho

    def formulation(self) -> Formulation:
        return Formulation(
            [
                ("primal", "max  ρ ν Σ s_i - ½‖w‖² - Σ s_i max(0, ρ - f(x_i))"),
                ("dual", "min  ½ αᵀKα  subject to  0 ≤ α ≤ s,  Σ α_i = ν Σ s_i"),
                ("where", f"f(x) = Σ α_i k(x_i, x),  ν = {self.nu:g}"),
            ]
        )
