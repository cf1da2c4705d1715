"""Minimax probability machines: linear, with a kernel, and with a quadratic surface."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from optkm.arrays import EPSILON
from optkm.compiled.blas import single_blas
from optkm.forms import Ellipsoids
from optkm.forms.goals import VACUOUS, Balanced, Biased, Goal, MinimumError, accuracy
from optkm.inputs import as_vector, memory_objection, require_choice, require_number
from optkm.kernels.samples import weighted_samples
from optkm.problems.base import Lowering, Point, Statement
from optkm.problems.certificate import Certificate
from optkm.problems.formulation import Formulation
from optkm.problems.machine import Machine
from optkm.problems.mixing import definite
from optkm.problems.moments import Classes, Features, KernelFeatures, Moments, Terms, root_of
from optkm.problems.space import CVXPY_BYTES, KernelSpace

_CLEARANCE = 1e-6  # of the distance between the means. A class without spread must not lie on the boundary.


class MPM(Machine):
    """The boundary with the best accuracy that holds for all distributions with the classes' means and covariances.

        min  σ₊(w) + σ₋(w) = 1 / κ   subject to   wᵀ(μ₊ - μ₋) = 1,   σ±(w)² = wᵀ(Σ± + R) w

    It predicts by f(x) = wᵀx - b, and with a kernel by f(x) = Σ w_i k(x_i, x) - b over the samples with a weight.
    A candidate is `w`, at any positive scale. The other variables follow from it: `b`; `kappas` and `alphas`, for the
    negative and the positive class; and the smaller of each, `kappa` and `alpha`. α = κ² / (1 + κ²) is the worst-case
    accuracy. It takes the sample moments for the true ones, so it is not a bound on test accuracy.

    Parameters
    ----------
    X : (n, d) array-like, or the (n, n) Gram matrix if the kernel is `Precomputed()`
    y : (n,) labels of two classes. The larger, `classes[1]`, is +1.
    kernel : None for the linear machine, or a kernel
    ridge : ρ in R = ρ diag(variance of each feature), and with a kernel in R = ρ I. "auto" follows the data.
    sample_weight : (n,) how many times each sample counts
    goal : `Balanced()`, `Biased(accuracy)` or `MinimumError(prior)`
    mean_error : each true mean may be this Mahalanobis distance away. It is taken off each κ in `alphas`.
    covariance_error : each true covariance may be this far away in the Frobenius norm. It adds that much of I to R.
    indefinite : what to do about an indefinite Gram matrix: "raise" or "clip"
    max_memory : megabytes for the covariance matrices. A larger problem is refused at once.
    """

    degree = 1

    def __init__(
        self,
        X: Any,
        y: Any,
        kernel: Any = None,
        ridge: float | str = "auto",
        sample_weight: Any = None,
        *,
        goal: Goal = Balanced(),
        mean_error: float = 0.0,
        covariance_error: float = 0.0,
        indefinite: str = "raise",
        max_memory: float = 4000,
    ) -> None:
        if not (isinstance(ridge, str) and ridge == "auto"):
            require_number('ridge, unless it is "auto",', ridge, least=0)
        require_number("mean_error", mean_error, least=0)
        require_number("covariance_error", covariance_error, least=0)
        require_number("max_memory", max_memory, above=0, most=math.inf)
        require_choice("indefinite", indefinite, ("raise", "clip"))
        if not isinstance(goal, Goal):
            raise TypeError(f"goal must be Balanced(), Biased(accuracy) or MinimumError(prior), not {goal!r}")
        super().__init__(*weighted_samples(X, sample_weight))
        self.classes, self.y = self._two_classes(y)
        y, weight = self._of_kept(self.y), self._of_kept(self.sample_weight)
        if goal == MinimumError():
            goal = MinimumError(float(weight[y > 0].sum() / weight.sum()))
        self.kernel, self.ridge, self.goal, self.mean_error = kernel, ridge, goal, float(mean_error)
        self._classes, settings = Classes.of(y, weight), (ridge, float(covariance_error), max_memory)
        self.features: Features
        if kernel is None:
            self.features = Terms(self.samples.take(self.kept), weight, self._classes, self.degree, *settings)
        else:
            with definite(kernel, '; pass indefinite="clip" to set the negative eigenvalues to zero'):
                space = KernelSpace(self.samples, kernel, self.sample_weight, indefinite)
            self.features = KernelFeatures(space, self._classes, *settings)

    def __repr__(self) -> str:
        kernel = "" if self.kernel is None else f", kernel={self.kernel!r}"
        goal = "" if self.goal == Balanced() else f", goal={self.goal!r}"
        return f"{type(self).__name__}(n={len(self.y)}{kernel}, ridge={self.ridge!r}{goal})"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_moments", "_form")}

    def formulation(self) -> Formulation | None:
        if self.goal != Balanced():
            return None
        return Formulation(
            [
                ("primal", "min  ‖S_+ w‖ + ‖S_- w‖  subject to  wᵀ(μ_+ - μ_-) = 1"),
                ("dual", "min  κ  subject to  μ_+ - S_+ u = μ_- + S_- v,  ‖u‖ ≤ κ,  ‖v‖ ≤ κ"),
                ("where", "S² is the covariance of a class plus the ridge"),
            ]
        )

    # Judging a point. Its deviations are taken from the function's values, so they check the moments too.

    def complete(self, point: Any) -> dict[str, Any]:
        if isinstance(point, Mapping) and "w" not in point:
            raise ValueError(f"a point of {self!r} needs the variable 'w', but it has {list(point)}")
        w = as_vector(point["w"] if isinstance(point, Mapping) else point, self.features.size, "w", self.features.each)
        values, constant, ridge = self.features.values(w)
        means, variances = self._classes.means_and_variances(values)
        kappas, b = np.zeros(2), means.mean() + constant
        if (distance := means[1] - means[0]) > 0:
            sigmas = np.maximum(np.sqrt(variances + ridge) / distance, 1e-3 / VACUOUS)
            kappas, w = self.goal.split(sigmas, self.mean_error), w / distance
            share = 0.5 if sigmas.sum() <= 1 / VACUOUS else min(max(kappas[0] * sigmas[0], _CLEARANCE), 1 - _CLEARANCE)
            b = (means[0] + constant) / distance + share
        alphas = accuracy(kappas, self.mean_error)
        least = {"kappa": float(kappas.min()), "alpha": float(alphas.min())}
        return {"w": w, "b": float(b), "kappas": kappas, "alphas": alphas} | least

    def as_start(self, point: Any) -> dict[str, Any]:
        return {}  # No solver of these problems uses a start.

    def bounds(self, point: Point) -> Certificate:
        goal, kappas, convexity = self.goal, point["kappas"], self.features.convexity
        endless = (kappas.max() if isinstance(goal, Biased) else kappas.min()) >= VACUOUS and kappas.min() > 0
        if endless and self.features.rounding(point["w"], VACUOUS) < 1:
            limit = goal.objective(goal.score(np.full(2, math.inf), self.mean_error))
            return Certificate(limit, limit, limit, convexity=convexity, vacuous=True)
        if self._infeasible:
            return Certificate(math.inf, math.inf, math.inf, convexity=convexity)
        contact = self._form.contact
        if not (kappas.min() >= 0 and kappas.any() and contact.kappas.any()):
            return Certificate(math.inf, -math.inf, math.inf, infeasibility=1.0, convexity=convexity)
        value, limit = goal.objective(float(goal.score(kappas, self.mean_error))), goal.objective(contact.ceiling)
        ends = (limit, value) if goal == Balanced() else (value, limit)
        error = contact.error + 16 * EPSILON + self.features.rounding(point["w"], float(kappas.min()))
        roundoff = error * value + (self._doubt and self._doubt * max(ends))
        return Certificate(value, *ends, roundoff, convexity=convexity)

    @property
    def _infeasible(self) -> bool:
        contact = self._form.contact
        if not contact.kappas.any():
            return not self._doubt
        return isinstance(self.goal, Biased) and contact.ceiling <= 1e-10

    @cached_property
    def _doubt(self) -> float:
        return self.features.doubt(float(self._form.contact.kappas.max()), len(self._form.delta))

    def remarks(self, point: Point) -> str:
        if point["kappas"].max() >= VACUOUS:
            return (
                "Along w, a class has no spread, so its guarantee of 100% says nothing about new samples. That is "
                "usual with more dimensions than samples; use a positive ridge."
            )
        if self._infeasible:
            if isinstance(self.goal, Biased) and (kappa := self._form.contact.kappas[self.goal.side]):
                return f"At most {accuracy(kappa, self.mean_error):.6g} can be guaranteed for the {self.goal.on} class."
            return "The classes have equal means in these features, so κ = α = 0 and there is no classifier."
        if self._doubt > 1e-6:
            cure = "clip the outliers" if self.kernel is None else "scale the features"
            return f"Rounding hides directions that matter; {cure} or raise the ridge."
        return "" if point["alpha"] > 1e-9 else "For one class at least, nothing is guaranteed."

    def function(self, point: Point) -> Any:
        return self.features.function(point["w"], point["b"])

    # The native route.

    @cached_property
    @single_blas
    def _moments(self) -> Moments:
        return self.features.moments()

    @cached_property
    def _form(self) -> Ellipsoids:
        return Ellipsoids(self._moments.delta, self._moments.covariances, self.goal, self.mean_error)

    def lower(self) -> Lowering:
        return Lowering(self._form, lambda v: {"w": self._moments.expand(v)}, lambda _: None)

    # The cvxpy route.

    def cvxpy_objection(self) -> str | None:
        order = min(self.features.order, len(self.kept))
        return memory_objection(2 * CVXPY_BYTES * order**2, f"the cvxpy model of {order} variables", 'use "native"')

    def statements(self) -> Iterator[Statement]:
        import cvxpy as cp

        goal, unit = self.goal, self._form.units
        v = cp.Variable(len(unit), name="v")
        distance = (delta := self._form.delta * unit) @ v
        sigmas = [cp.norm((root_of(covariance) * unit) @ v) for covariance in self._form.covariances]
        if isinstance(goal, Biased):
            room, other = distance - goal.kappa(self.mean_error) * sigmas[goal.side], sigmas[1 - goal.side]
        else:
            # The minimum-error model is not convex. The backend gets the proportion of the kappas from the certificate.
            weights = np.ones(2) if goal == Balanced() else np.clip(self._form.contact.kappas, 1e-9, VACUOUS)
            room, other = distance, weights[0] * sigmas[0] + weights[1] * sigmas[1]
        for size in 1.0, abs(delta).max() or 1.0:  # A huge ridge leaves the means very close in these units.
            least = cp.Problem(cp.Minimize(other), [room / size >= 1])
            most = cp.Problem(cp.Maximize(room / size), [other <= 1])
            # Where one of them has no solution, the other has the optimum 0.
            for problem in (most, least) if isinstance(goal, Biased) else (least, most):
                yield Statement(problem, lambda _: {"w": self._moments.expand(v.value * unit)}, solvable=False)


class QSMPM(MPM):
    """The linear `MPM` on the terms of a quadratic surface, f = ½ sᵀAs + bᵀs - c of the standardised point s.

    `w` lists the upper triangle of A row by row, and then that b. The variable `b` is the offset c.
    `function(solution).in_given_units()` has A, b and c in the units of X. The parameters are those of `MPM`.
    `ridge=0` is the model of *Kernel-Free Quadratic Surface Minimax Probability Machine for a Binary Classification
    Problem*, and `covariance_error` refers to the terms of s.
    """

    degree = 2

    def __init__(self, X: Any, y: Any, ridge: float | str = "auto", sample_weight: Any = None, **options: Any) -> None:
        super().__init__(X, y, None, ridge, sample_weight, **options)
