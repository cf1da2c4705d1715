"""The quadratic surface support vector machine."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from optkm.arrays import Array, read_only
from optkm.features.axes import principal_axes
from optkm.features.functions import Surface
from optkm.features.lift import Lift, as_columns, lifted_size
from optkm.inputs import require_memory
from optkm.kernels import Kernel, Linear, Precomputed
from optkm.kernels.samples import Samples, weighted_samples
from optkm.problems.base import Point, Statement
from optkm.problems.formulation import Formulation
from optkm.problems.svm import SVMDual
from optkm.scaling import Scaling

if TYPE_CHECKING:
    import cvxpy as cp


class QSSVM(SVMDual):
    """A quadratic surface f(x) = ½ xᵀAx + bᵀx + c with small gradients at the samples. With weights s,

        min  Σ s_i ‖A x_i + b‖² + C Σ s_i max(0, 1 - y_i f(x_i))

    In the principal axes of the centred data, with scatter λ, the first sum is Σ λ_j A_ij² + ‖b‖² Σ s. So this is a
    linear `SVMDual` on the surface's terms, each divided by the root of twice its share of that sum, and it has that
    problem's variables. `function(solution)` is the surface. It is flat in directions in which the data do not vary.

    The first sum grows with n, so C does not compare with an SVM's. `C=math.inf` is the hard margin.
    """

    def __init__(self, X: Any, y: Any, C: float = 1.0, sample_weight: Any = None) -> None:
        samples, weight, _ = weighted_samples(X, sample_weight)
        (n, d), table = samples.shape, read_only(samples.table.X)
        size = lifted_size(min(d, n), 2)
        what = f"a quadratic surface of {d} features on {n} samples"
        require_memory(8 * (3 * n * min(n, size) + 4 * d * d + 8 * size), what, "use fewer samples or features")
        self._scaling = Scaling.standard(table, weight, samples.index)
        self._centred = as_columns(table, samples.index, self._scaling.centre, self._scaling.centring().factor)[:-1]
        self._axes, scatter = _principal_axes(self._centred * np.sqrt(weight), self._scaling.centre, weight.sum())
        self._points = np.vstack([self._axes @ self._centred, np.ones(n)])
        lift, scatter = Lift.of(len(self._axes), 2), np.append(scatter, 0)
        penalty = (scatter[lift.first] + scatter[lift.second]) * lift.factor
        penalty[lift.second == len(self._axes)] = weight.sum()
        self._lift, zero = lift.take(slice(None), (2 * penalty) ** -0.5), np.zeros(len(lift))
        kernel: Kernel
        if len(lift) > n:
            features, kernel = self._lift.gram(self._points, zero), Precomputed(psd=True)
        else:
            features, kernel = np.ascontiguousarray(self._lift(self._points, zero, np.ones(n))), Linear()
        if not np.isfinite(features.sum()):
            raise ValueError("the surface's terms overflow; scale the features")
        super().__init__(Samples.of(read_only(features), weight, (), samples.table.megabytes), y, kernel, C, weight)
        self.samples = samples

    def __repr__(self) -> str:
        return f"{type(self).__name__}(n={len(self.y)}, C={self.C:g})"

    def formulation(self) -> Formulation:
        rest = "  subject to  y_i f(x_i) ≥ 1" if self.hard else f" + {self.C:g} Σ s_i max(0, 1 - y_i f(x_i))"
        return Formulation([("primal", f"min  Σ s_i ‖A x_i + b‖²{rest}"), ("where", "f(x) = ½ xᵀA x + bᵀx + c")])

    def function(self, point: Point) -> Surface:
        w = point["coef"] if "coef" in point else self._lift.totals(self._points, self.y * point["alpha"])[0]
        A, b = self._lift.coefficients(w, len(self._axes))
        factor = self._scaling.factor
        axes = np.divide(self._axes, factor, out=np.zeros_like(self._axes), where=factor > 0)  # from standard units
        return Surface.of(self._scaling, axes.T @ A @ axes, b @ axes, -point["b"])

    def statements(self) -> Iterator[Statement]:
        yield self._primal_as_written()
        yield from super().statements()

    def to_cvxpy(self, form: str = "primal") -> cp.Problem:
        """The "primal" as written, in `A`, `b` and `c` for the centred points, or the "dual", in `alpha`."""
        return self._primal_as_written().problem if form == "primal" else super().to_cvxpy(form)

    def _primal_as_written(self) -> Statement:
        import cvxpy as cp

        X, weight = self._centred.T[self.kept], self.sample_weight[self.kept]
        if X.shape[1] > len(X):  # The surface lies in the samples' span.
            X = X @ self._axes.T
        (n, d), lift = X.shape, Lift.of(X.shape[1], 2)
        require_memory(250 * n * len(lift), f"the cvxpy model of {len(lift)} terms", 'use solver="native"')
        A, b, c = cp.Variable((d, d), name="A", symmetric=True), cp.Variable(d, name="b"), cp.Variable(name="c")
        slack = 0 if self.hard else cp.Variable(n, name="slack", nonneg=True)
        squares = (X[:, :, None] * X[:, None]).reshape(n, -1) / 2
        margins = cp.multiply(self._y, squares @ cp.vec(A, order="C") + X @ b + c) >= 1 - slack
        # Only the triangular factor of the rows (x_i, 1) matters to the sum of the squared gradients.
        triangle = np.linalg.qr(np.column_stack([X, np.ones(n)]) * np.sqrt(weight)[:, None], mode="r")
        gradients = triangle @ cp.vstack([A, cp.reshape(b, (1, d), order="C")])
        risk = 0 if self.hard else self._cost @ slack
        problem = cp.Problem(cp.Minimize(cp.sum_squares(gradients) + risk), [margins])
        return Statement(problem, lambda dual: self.repair(self.spread(dual(margins))), self._scale(), not self.hard)


def _principal_axes(columns: Array, centre: Array, total: float) -> tuple[Array, Array]:
    """The directions in which centred points vary by more than rounding, as rows, and their scatter. One at least."""
    scatter, axes = np.linalg.eigh(columns @ columns.T) if len(columns) < columns.shape[1] else (np.zeros(1), columns)
    if scatter[0] > 1e-6 * scatter[-1]:
        return axes.T, scatter
    # Squaring would lose the small directions.
    _, lengths, axes = (part.T for part in principal_axes(columns.T))
    real = lengths > 1e-14 * (lengths[0] + abs(axes) @ (abs(centre) * columns.any(axis=1)) * total**0.5)
    return (axes[real], lengths[real] ** 2) if real.any() else (axes[:1], np.ones(1))
