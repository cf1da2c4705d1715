"""EasyMKL: kernel weights from one QP on the sum of the kernels."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from optkm.arrays import Array, dot
from optkm.forms import BoxQP
from optkm.inputs import as_points, require_number
from optkm.kernels.bank import Bank
from optkm.kernels.base import mixture
from optkm.kernels.factor import is_narrow
from optkm.kernels.given import as_kernels
from optkm.problems.base import Lowering, Point, Statement
from optkm.problems.certificate import Certificate
from optkm.problems.formulation import Formulation
from optkm.problems.machine import DualMachine
from optkm.problems.mixing import Mixing, definite
from optkm.problems.resolution import recentred
from optkm.problems.space import KernelSpace
from optkm.weighting.criteria import shares


class EasyMKL(DualMachine, Mixing):
    """min (1 - λ) Σ_s q_s + λ Σ γ_i² / s_i over γ ≥ 0 that adds up to 1 in each of two classes.

    q_s = βᵀK_s β, with β = y γ, is the squared distance between a point of each class's convex hull. The model is that
    of *EasyMKL: a scalable multiple kernel learning algorithm*. Its variables are `gamma`, the `distances` q and the
    `weights` q / Σq. It predicts by the plane halfway between the two points, for the sum of the kernels.
    """

    variable = "gamma"

    def __init__(self, X: Any, y: Any, kernels: Any, lam: float = 0.5, sample_weight: Any = None) -> None:
        require_number("lam", lam, above=0, below=1)
        points, self.lam = as_points(X, keep_sparse=True), float(lam)
        self.kernels = tuple(recentred(kernel, points) for kernel in as_kernels(kernels, X, sample_weight))
        total = mixture(self.kernels, np.full(len(self.kernels), 2 - 2 * lam))
        with definite("the sum of the kernels"):
            super().__init__(KernelSpace(X, total, sample_weight))
        self.classes, self.y = self._two_classes(y)
        self._y, self._bank = self.y[self.kept], Bank(self.kernels, self.gram.shared.X)
        curvature, box = 2 * lam / self.sample_weight[self.kept], (np.minimum(self._y, 0), np.maximum(self._y, 0))
        group = (self._y > 0).astype(np.intp)
        self._form = BoxQP(self.gram, 0 * self._y, curvature, *box, group, np.array([-1.0, 1.0]))

    def __repr__(self) -> str:
        return f"EasyMKL(n={len(self.y)}, {len(self.kernels)} kernels, lam={self.lam:g})"

    def formulation(self) -> Formulation:
        objective = f"min  {1 - self.lam:g} Σ βᵀK_s β + {self.lam:g} Σ γ_i² / s_i"
        return Formulation(
            [("primal", f"{objective}  subject to  γ ≥ 0,  Σ γ_i = 2,  Σ β_i = 0"), ("where", "β_i = y_i γ_i")]
        )

    def _beta(self, point: Point) -> Array:
        return self._y * point["gamma"][self.kept]

    def complete(self, point: Any) -> dict[str, Any]:
        beta = self._beta(point := self._checked(point))
        distances = np.maximum(np.einsum("si,i->s", self._bank.products(self.gram.index, beta), beta), 0)
        return point | {"distances": distances, "weights": shares(distances)}

    def coefficients(self, point: Point) -> tuple[Array, float]:
        beta = self._beta(point)
        return beta, -dot(abs(beta), self.gram @ beta) / 2

    def bounds(self, point: Point) -> Certificate:
        """The objective lies above its tangent plane, whose least value is at one sample of each class."""
        beta = self._beta(point)
        gradient = self._y * (self.gram @ beta + self._form.curvature * beta)
        value = dot(gradient, self._y * beta) / 2
        lower = float(gradient[self._y > 0].min() + gradient[self._y < 0].min()) - value
        roundoff = 4 * self.gram.rounding(beta) * float(self.gram.lengths.max()) + 1e-15 * value
        certificate = Certificate(value, lower, value, roundoff, self._form.violation(beta), self.convexity)
        return certificate if certificate.feasible else replace(certificate, upper=math.inf)

    def lower(self) -> Lowering:
        return Lowering(self._form, lambda beta: self._point_of(abs(beta)), self._beta)

    def repair(self, gamma: Array, coef: Array | None = None) -> Point:
        return {"gamma": self.spread(abs(self._form.feasible(self._y * gamma[self.kept])))}

    def statements(self) -> Iterator[Statement]:
        import cvxpy as cp

        gamma = cp.Variable(len(self._y), name="gamma", nonneg=True)
        ridge = self.lam * cp.sum(cp.square(gamma) / self.sample_weight[self.kept])
        beta, sums = cp.multiply(self._y, gamma), [cp.sum(gamma[self._y > 0]) == 1, cp.sum(gamma[self._y < 0]) == 1]

        def statement(square: Any, scale: float) -> Statement:
            problem = cp.Problem(cp.Minimize(square / 2 + ridge), sums)
            return Statement(problem, lambda _: self.repair(self.spread(gamma.value)), scale)

        least = 1 / self.sample_weight.sum()
        if not is_narrow(self.gram):
            yield statement(self.space.quad_form(beta), least)
        for scale in least, least + self.gram.diagonal.mean():
            yield statement(cp.sum_squares(self.space.L.T / scale**0.5 @ beta) * scale, scale)
