"""The mixture with the greatest centred alignment."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from optkm.arrays import Array
from optkm.forms import NonnegativeLeastSquares
from optkm.kernels.bank import Bank
from optkm.kernels.given import as_kernels
from optkm.problems.base import Lowering, Point, Statement
from optkm.problems.certificate import FEASIBLE, Certificate
from optkm.problems.formulation import Formulation
from optkm.problems.mixing import Mixing
from optkm.problems.resolution import PLAIN, recentred
from optkm.weighting.criteria import shares
from optkm.weighting.labelled import Labelled
from optkm.weighting.products import InnerProducts


class Alignment(Mixing):
    """min uᵀMu - 2aᵀu over u ≥ 0, with M_st = ⟨K_s, K_t⟩ and a_s = ⟨K_s, Y⟩ for the centred matrices.

    It is ALIGNF of *Algorithms for Learning Kernels Based on Centered Alignment*, for two or more classes. Its
    variables are `u`, the `weights` u / Σu, and the mixture's centred `alignment`. Similar kernels leave the weights
    ill-determined.
    """

    _blind = False  # Pickles of version 0.1 lack it.

    def __init__(self, X: Any, y: Any, kernels: Any, sample_weight: Any = None) -> None:
        data = Labelled.of(X, y, sample_weight)
        self.kernels = tuple(recentred(kernel, data.X) for kernel in as_kernels(kernels, X, sample_weight))
        products, noise = InnerProducts.of(Bank(self.kernels, data.X), data.codes, data.weight, centred=True)
        self._n = len(data.kept)
        # All work is on the cosines between the matrices, in x = u · ‖K_s‖ / ‖Y‖.
        lengths = np.sqrt(products.diagonal())
        lengths = np.where(lengths > 0, lengths, np.inf)
        self._cosines, self._unit = products / lengths / lengths[:, None], lengths[-1] / lengths[:-1]
        self._M, self._a, self._size = self._cosines[:-1, :-1], self._cosines[-1, :-1], lengths[-1] ** 2
        self._noise = 1e-14 + 2 * (noise[:-1] / lengths[:-1] + noise[-1] / lengths[-1])
        self._aligned = self._a.max() > 1e-12
        # Alignment ignores scale, so a kernel that varies, but is lost in rounding, might have been the best.
        dropped = (self.kernels[s](data.X[:1], data.X) for s in np.flatnonzero(self._unit == 0))
        self._blind = any(np.ptp(row) > 1e-13 * abs(row).max() for row in dropped)

    def __repr__(self) -> str:
        return f"Alignment(n={self._n}, {len(self.kernels)} kernels)"

    def formulation(self) -> Formulation:
        return Formulation([("primal", "min  uᵀMu - 2 aᵀu  over  u ≥ 0"), ("dual", "max  -uᵀMu  subject to  M u ≥ a")])

    def _x(self, point: Point) -> Array:
        return point["u"] / np.where(self._unit > 0, self._unit, np.inf)

    def complete(self, point: Any) -> dict[str, Any]:
        x = self._x({"u": (u := self._per_kernel(point, "u"))})
        length = math.sqrt(max(float(x @ self._M @ x), 0.0))
        return {"u": u, "weights": shares(u), "alignment": float(self._a @ x / length) if length else 0.0}

    def _reach(self) -> float:
        """A bound on the optimal Σx, from xᵀMx ≤ 1 and the narrowest angle between M's columns and their sum."""
        M = self._M[np.ix_(self._unit > 0, self._unit > 0)]
        least = max(max(M.sum(axis=0).min(), 0) ** 2 / max(M.sum(), 1e-300), np.linalg.eigvalsh(M)[0])
        return least**-0.5 if least > 0 else math.inf

    def _dual(self, x: Array, gradient: Array) -> float:
        """The objective lies above its tangent plane. Near the optimum Σx is at most its reach times √|objective|."""
        descent = max(-gradient.min() - 1e-15, 0)
        slack, norm = descent * self._reach() if descent else 0.0, float(x @ self._M @ x)
        return -(min(slack + math.sqrt(slack**2 + max(norm, 0)), 1) ** 2)  # An alignment is at most 1.

    def bounds(self, point: Point) -> Certificate:
        x = self._x(point)
        if not (self._aligned or x.any() or self._blind):
            return Certificate(0.0, 0.0, 0.0)
        gradient, infeasibility = self._M @ x - self._a, max(-x.min(), 0) / (abs(x).sum() or 1.0)
        primal, dual = x @ (gradient - self._a), self._dual(x, gradient)
        # A kernel without weight adds no rounding to the objective, but its own slope may be all rounding.
        doubt = np.where(self._noise > PLAIN, self._noise * (1 + abs(x).sum()), 0.0)
        least = -1.0 if self._blind else self._dual(x, gradient - doubt)
        value, roundoff = float(self._size * primal), float(self._size * (self._noise @ abs(x) + dual - least))
        upper = value if infeasibility <= FEASIBLE else math.inf
        return Certificate(value, float(self._size * dual), upper, roundoff, float(infeasibility))

    def remarks(self, point: Point) -> str:
        if not self._aligned:
            return "No kernel is aligned with the labels, so the kernels get equal weights."
        constant = np.flatnonzero(self._unit == 0).tolist()
        return f"The kernels {constant} are constant to within rounding, so they get no weight." if constant else ""

    def _recover(self, x: Array) -> Point:
        return {"u": np.maximum(x, 0) * self._unit * self._aligned}

    def lower(self) -> Lowering:
        eigenvalues, vectors = np.linalg.eigh(self._cosines)
        factor = np.sqrt(np.maximum(eigenvalues, 0))[:, None] * vectors.T * (self._cosines.diagonal() > 0)
        return Lowering(NonnegativeLeastSquares(factor[:, :-1], factor[:, -1]), self._recover, self._x)

    def statements(self) -> Iterator[Statement]:
        """In `x`, which is u with each kernel's matrix, and Y, scaled to unit length."""
        import cvxpy as cp

        x = cp.Variable(len(self.kernels), name="x", nonneg=True)
        M = self._M + np.diag(self._unit == 0)  # A constant kernel is of no use, and this keeps it at zero.
        objective = self._size * (cp.quad_form(x, M, assume_PSD=True) - 2 * self._a @ x)
        yield Statement(cp.Problem(cp.Minimize(objective)), lambda _: self._recover(x.value), self._size)
