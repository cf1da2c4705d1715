"""The smooth support vector machine."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from optkm import losses
from optkm.arrays import Array, Index, dot, sample
from optkm.features.axes import principal_axes
from optkm.features.design import Design
from optkm.features.functions import Plane
from optkm.forms import SmoothRisk
from optkm.inputs import as_vector, memory_objection, require_count, require_memory, require_number
from optkm.kernels.expansion import Expansion
from optkm.kernels.factor import dense_features, is_narrow
from optkm.kernels.given import as_kernel
from optkm.kernels.samples import weighted_samples
from optkm.problems.base import Lowering, Point, Statement
from optkm.problems.certificate import Certificate
from optkm.problems.formulation import Formulation
from optkm.problems.machine import Machine
from optkm.problems.space import CVXPY_BYTES

if TYPE_CHECKING:
    import cvxpy as cp

CONIC_LIMIT = 200
"""Samples up to which a backend gets a conic form that is more than a QP. Beyond, it gets a sequence of QPs."""


class SmoothSVM(Machine):
    """The squared-hinge SVM with max(0, r) smoothed, and a penalised bias. With U = C · sample_weight,

        min  ½‖w‖² + ½b² + ½ Σ U_i f(1 - y_i (wᵀx_i + b), k)²

    With a kernel, x stands for its kernel values against the `basis`, so the kernel need not be definite.
    The variables are `w` and `b`. The objective is strongly convex, so it is within ½‖gradient‖² of its optimum.

    Parameters
    ----------
    X : (n, d) array-like, or the (n, n) Gram matrix if the kernel is `Precomputed()`. The linear form keeps it sparse.
    y : (n,) labels of two classes. The larger, `classes[1]`, is +1.
    smoothing : "pade33", "pade22", "t5", "t3", "p4", "p2", "sigmoid", "exact" for no smoothing, or a `Smoothing`
    k : the sharpness of the smoothing
    C : the cost of a margin violation
    kernel : None for the linear form, or a kernel
    sample_weight : (n,) non-negative factors of C
    basis : for the reduced kernel form, row numbers of X, or how many rows to draw. By default it is all samples, and
        w_j² is divided by sample j's weight, so that a weight of 2 is the same as a repeated row.
        If the kernel has fewer explicit features than that, as `LowRank` does, only as many unknowns are solved for.
    """

    _axes: Array | None = None  # For a narrow kernel, the form's variables are the coordinates of w along these.

    def __init__(
        self,
        X: Any,
        y: Any,
        smoothing: str | losses.Smoothing = "pade33",
        k: float = 10.0,
        C: float = 1.0,
        kernel: Any = None,
        sample_weight: Any = None,
        basis: Any = None,
    ) -> None:
        require_number("k", k, above=0)
        require_number("C", C, above=0)
        super().__init__(*weighted_samples(X, sample_weight, sparse=True))
        self.smoothing, self._name, self.k, self.C = losses.smoothing(smoothing), smoothing, float(k), float(C)
        self.classes, self.y = self._two_classes(y)
        self.kernel = None if kernel is None else as_kernel(kernel)
        self._root: Array | float = 1.0  # w over the form's variables
        if self.kernel is None:
            if basis is not None:
                raise ValueError("basis chooses the points of a kernel form, so it needs a kernel")
            design = Design.of(self.samples.table.X, self._of_kept(self.samples.index))
        else:
            self.basis, self._gram = self._chosen(basis), self.samples.unjudged_gram(self.kernel)
            self.kernel = self._gram.shared.kernel
            self._root = np.sqrt(self.sample_weight[self.basis]) if basis is None else 1.0
            if is_narrow(points := self._gram.take(self.basis)):
                self._axes, triangle = np.linalg.qr(dense_features(points) * np.reshape(self._root, (-1, 1)))
                values = dense_features(self._gram.take(self.kept)) @ triangle.T
            else:
                values = self._kernel_values()
            design = Design.of(values, np.arange(len(self.kept)))
        cost = self.C * self._of_kept(self.sample_weight)
        self._form = SmoothRisk(design, self._of_kept(self.y), cost, self.smoothing, self.k)

    def _chosen(self, basis: Any) -> Index:
        if basis is None:
            return self.kept
        if isinstance(basis, Integral) or np.ndim(basis) == 0:
            require_count("basis", basis, least=1)
            return self.kept[sample(len(self.kept), int(basis))]
        rows, n = np.asarray(basis), len(self.y)
        if rows.ndim != 1 or rows.dtype.kind not in "iu" or not len(rows) or not 0 <= rows.min() <= rows.max() < n:
            raise ValueError(f"basis must be a count, or row numbers from 0 to {n - 1}, not {basis!r}")
        return rows.astype(np.intp)

    def _kernel_values(self) -> Array:
        n, m = len(self.kept), len(self.basis)
        what = f"the kernel form on {n} samples and {m} basis points"
        require_memory(8 * n * m, what, "pass a smaller basis, or use LowRank(kernel)")
        values = self._gram.block(self.kept, self.basis)
        if np.any(self._root != 1):
            values *= self._root
        return values

    def __repr__(self) -> str:
        kernel = "" if self.kernel is None else f", kernel={self.kernel!r}, basis={len(self.basis)}"
        return f"{type(self).__name__}(n={len(self.y)}, smoothing={self._name!r}, k={self.k:g}, C={self.C:g}{kernel})"

    def formulation(self) -> Formulation:
        function = "wᵀx + b" if self.kernel is None else "Σ w_j k(x_j, x) + b"
        return Formulation(
            [
                ("primal", "min  ½‖w‖² + ½b² + ½ Σ U_i p(1 - y_i f(x_i))²"),
                ("where", f"f(x) = {function},  p smooths max(0, r),  U_i = {self.C:g} s_i"),
            ]
        )

    # Judging a point.

    @property
    def _size(self) -> int:
        return self._form.design.width - 1 if self.kernel is None else len(self.basis)

    def complete(self, point: Any) -> dict[str, Any]:
        if not (isinstance(point, Mapping) and "w" in point and "b" in point):
            raise ValueError(f"a point of {self!r} is a mapping with the variables 'w' and 'b'")
        require_number("b", b := np.asarray(point["b"])[()])
        each = "features" if self.kernel is None else "basis points"
        return {"w": as_vector(point["w"], self._size, "w", each), "b": float(b)}

    def as_start(self, point: Any) -> dict[str, Any]:
        if isinstance(point, Mapping) and np.size(point.get("w", ())) != self._size:
            return {"w": np.zeros(self._size), "b": 0.0}  # It is about other features.
        return self.complete(point)

    def bounds(self, point: Point) -> Certificate:
        excess, roundoff = self._form.gap(here := self._form.at(self._embed(point)))
        idle = np.zeros(1) if self._axes is None else point["w"] / self._root - self._axes @ here.u[:-1]
        value = here.value + dot(idle, idle) / 2
        return Certificate(value, here.value - excess, value, roundoff + self._form.hidden(here))

    def function(self, point: Point) -> Plane | Expansion:
        if self.kernel is None:
            return Plane.of(point["w"], point["b"])
        return Expansion.of(self._gram, np.bincount(self.basis, point["w"], len(self.y)), point["b"])

    # The native route.

    def lower(self) -> Lowering:
        return Lowering(self._form, self._recover, self._embed)

    def _recover(self, u: Array) -> Point:
        return {"w": (u[:-1] if self._axes is None else self._axes @ u[:-1]) * self._root, "b": u[-1]}

    def _embed(self, point: Point) -> Array:
        w = point["w"] / self._root
        return np.append(w if self._axes is None else w @ self._axes, point["b"])

    # The cvxpy route.

    def cvxpy_objection(self) -> str | None:
        n, design = len(self.kept), self._form.design
        size = CVXPY_BYTES * (n * (design.row_size + 20) + min(n, design.width) ** 2)
        return memory_objection(size, f"the cvxpy model of {n} samples", 'use solver="native"')

    @cached_property
    def _features(self) -> Any:
        if self.kernel is None:
            return self.samples.table.X[self.samples.index[self.kept]]
        return self._form.design.values.reshape(len(self.kept), -1)

    def _residuals(self) -> tuple[cp.Variable, cp.Variable, cp.Expression]:
        import cvxpy as cp

        w, b = cp.Variable(self._features.shape[1], name="w"), cp.Variable(name="b")
        return w, b, 1 - cp.multiply(self._form.y, self._features @ w + b)

    def to_cvxpy(self) -> cp.Problem:
        """The model with the smoothing's exact conic form, in `w` and `b`."""
        if (objection := self.cvxpy_objection()) or not (statement := self._conic()):
            raise ValueError(objection or f"{self.smoothing!r} has no epigraph, so it cannot be written in cvxpy")
        return statement.problem

    def statements(self) -> Iterator[Statement]:
        self._form.at(np.zeros(self._form.design.width)).require_finite()
        if (len(self.kept) <= CONIC_LIMIT or self._name in ("exact", "p2")) and (statement := self._conic()):
            yield statement
        yield from self._quadratic_models()

    def _conic(self) -> Statement | None:
        import cvxpy as cp

        (w, b, r), slack = self._residuals(), cp.Variable(len(self.kept), name="slack", nonneg=True)
        if not (epigraph := self.smoothing.epigraph(self.k * r)):
            return None
        objective = (cp.sum_squares(w) + cp.square(b) + self._form.cost @ cp.square(slack)) / 2
        problem = cp.Problem(cp.Minimize(objective), [slack >= epigraph[0] / self.k, *epigraph[1]])
        return Statement(problem, lambda _: self._recover(np.append(w.value, b.value)), float(self._form.cost.mean()))

    def _balanced(self) -> tuple[Any, Any]:
        """A basis for (w, b) in which the risk of all samples together has a curvature of 1, and the design in it."""
        if sparse.issparse(X := self._features):
            return sparse.eye_array(X.shape[1] + 1), sparse.hstack([X, np.ones((X.shape[0], 1))], format="csr")
        Z = np.c_[X, np.ones(len(X))]
        Z = Z @ (axes := principal_axes(Z)[2])
        steps = (1 + self._form.cost @ Z**2) ** -0.5
        return axes * steps, Z * steps

    def _quadratic_models(self) -> Iterator[Statement]:
        """Sequential QP: the backend minimises Newton's model at the latest point, and Armijo's rule follows."""
        import cvxpy as cp

        here = self._form.at(np.zeros(self._form.design.width))
        basis, Z = self._balanced()
        v = cp.Variable(Z.shape[1], name="step")

        def read(_: object) -> Point:
            nonlocal here
            move = size * (basis @ v.value)
            for step in 0.5 ** np.arange(60):
                there = self._form.at(here.u + step * move)
                if there.value <= here.value + 1e-4 * step * dot(here.gradient, move) + here.error:
                    here = there
                    break
            return self._recover(here.u)

        for _ in range(200):
            before, rows = here, np.flatnonzero(here.bend)
            size = float(np.linalg.norm(pull := here.gradient @ basis)) or 1.0  # The step is solved for in this unit.
            bend = cp.sum_squares(cp.multiply(np.sqrt(here.bend[rows]), Z[rows] @ v)) if len(rows) else 0
            model = pull / size @ v + (cp.sum_squares(basis @ v) + bend) / 2
            yield Statement(cp.Problem(cp.Minimize(model)), read, once=True)
            if here.value >= before.value - here.error and here.excess >= before.excess / 2:
                return
