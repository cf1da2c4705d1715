"""Kernel principal component analysis."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg

from optkm.arrays import EPSILON, Array
from optkm.compiled.blas import single_blas
from optkm.forms import Eigenproblem
from optkm.inputs import as_points, memory_objection, require_count
from optkm.kernels import RBF, Convexity, Precomputed
from optkm.kernels.bank import Bank
from optkm.kernels.expansion import Expansion, Predictor
from optkm.kernels.samples import weighted_samples
from optkm.problems.base import Lowering, Point, Problem, Statement
from optkm.problems.certificate import FEASIBLE, Certificate
from optkm.problems.formulation import Formulation
from optkm.problems.resolution import is_faint, recentred
from optkm.problems.space import KernelSpace

_ALWAYS_DENSE, _SOON_DENSE, _LARGEST_DENSE = 500, 1500, 5000  # samples for a dense test: at once, soon, and at last


class PrincipalComponents(Problem):
    """max trace(UᵀK_c U) over `n_components` orthonormal columns U, where K_c is the centred Gram matrix.

    Its variables are `vectors`, with the entry of largest size positive in each, and their `eigenvalues`. A candidate
    may be the vectors alone. It may have more of them than are asked for, which become `spare` and help the proof.
    The optimum is global even for an indefinite kernel, which `indefinite="stationary"` lets through.
    """

    def __init__(self, X: Any, kernel: Any = RBF(), n_components: int = 2, indefinite: str = "raise") -> None:
        require_count("n_components", n_components, least=1)
        samples = weighted_samples(X, None, sparse=True)[0]
        self.space = KernelSpace(samples, recentred(kernel, samples.table.X), indefinite=indefinite)
        self.gram, self.n_components = self.space.gram, min(n_components, len(self.space))
        self._form = Eigenproblem(self.gram, self.n_components)
        self.shape = len(self.gram), self.n_components
        self._last = np.empty(0), np.empty(0)
        self._noise = 8 * EPSILON * math.sqrt(len(self.gram)) * float(np.linalg.norm(self.gram.diagonal))

    def __repr__(self) -> str:
        n, r = self.shape
        return f"PrincipalComponents(n={n}, kernel={self.space.kernel!r}, n_components={r})"

    def formulation(self) -> Formulation:
        return Formulation([("primal", f"max  trace (K_c P)  over  0 ⪯ P ⪯ I,  trace P = {self.n_components}")])

    # Judging a point.

    def _image(self, V: Array) -> Array:
        if not np.array_equal((last := self._last)[0], V):
            self._last = last = V.copy(), self._form.times(V)
        return last[1]

    def complete(self, point: Any) -> dict[str, Any]:
        given = point if isinstance(point, Mapping) else {"vectors": point}
        V, r = as_points(given["vectors"], "vectors"), self.n_components
        if len(V) != len(self.gram) or V.shape[1] < r:
            raise ValueError(f"vectors must have the shape {self.shape}, not {V.shape}")
        V = np.hstack([V, given["spare"]]) if "spare" in given else V
        V = V * np.where(V[abs(V).argmax(axis=0), np.arange(V.shape[1])] < 0, -1.0, 1.0)
        return {"vectors": V[:, :r], "eigenvalues": np.einsum("ij,ij->j", V, self._image(V))[:r], "spare": V[:, r:]}

    @single_blas
    def bounds(self, point: Point) -> Certificate:
        """In the basis of V and its complement, K_c = [[T, Rᵀ], [R, D]]. Raising D to μI raises every eigenvalue."""
        V, r = _with_spares(point), self.n_components
        T = V.T @ (image := self._image(V))
        value, infeasibility = float(T.diagonal()[:r].sum()), float(abs(V.T @ V - np.eye(len(T))).max())
        if infeasibility > FEASIBLE:
            return Certificate(value, -math.inf, math.inf, 0.0, infeasibility)
        # A spare vector helps only if its residual cannot lift it among the wanted ones.
        residual, room = image - V @ T, T.diagonal()[:r].min() - T.diagonal()
        useful = (np.arange(len(T)) < r) | (np.linalg.norm(residual, axis=0) <= np.maximum(room / 3, 1e-7 * value))
        if not useful.all():
            V, T = V[:, useful], T[np.ix_(useful, useful)]
            residual = image[:, useful] - V @ T
        evidence = Convexity.PROVED
        if len(T) < len(V):
            squares, axes = np.linalg.eigh(residual.T @ residual)
            ceiling, evidence = self._ceiling(V, T, R := np.sqrt(np.maximum(squares, 0))[:, None] * axes.T)
            raised = np.block([[T, R.T], [R, ceiling * np.eye(len(T))]])
        upper = float(np.linalg.eigvalsh(raised if len(T) < len(V) else T)[-r:].sum())
        roundoff = math.sqrt(r) * self._noise + len(T) * infeasibility * abs(value)
        if max(abs(value), abs(upper)) <= roundoff and self._is_one_point():
            return Certificate(0.0, 0.0, 0.0)
        return Certificate(value, value, upper, roundoff, infeasibility, evidence)

    def _is_one_point(self) -> bool:
        """Whether all points are the same, and not merely too close for K to tell apart."""
        return np.ptp(self.gram.rows(np.zeros(1, np.intp))) <= self._noise and not is_faint(self.gram)

    @cached_property
    def _moments(self) -> tuple[float, Array]:
        """A bound on ‖K_c‖², and the mean of each row of K."""
        shared, share = self.gram.shared, np.full(n := len(self.gram), 1 / n)
        if shared.held or n <= _ALWAYS_DENSE / 2:
            means, squares = self.gram @ share, np.linalg.norm(self.gram.toarray()) ** 2
        elif 0 < shared.width**2 < 50 * n * max(shared.source.cost, 1) and (factor := self.gram.factor) is not None:
            means, squares = self.gram @ share, np.linalg.norm(factor.squares(np.ones(n))) ** 2
        else:
            bank = Bank([shared.kernel, shared.kernel * shared.kernel], shared.X)
            means, rows = bank.products(self.gram.index, share)
            squares = n * rows.sum()
        return float((1 + 1e-12) * squares - 2 * n * (means**2).sum() + means.sum() ** 2), means

    def _ceiling(self, V: Array, T: Array, R: Array) -> tuple[float, Convexity]:
        """A μ that is at least D's largest eigenvalue, and how that is known. Any μ below the wanted ones will do."""
        (total, means), wanted, n = self._moments, np.linalg.eigvalsh(T)[-self.n_components], len(V)
        ceiling = math.sqrt(max(total - (T**2).sum() - 2 * (R**2).sum(), 0))
        if self.space.convexity in (Convexity.PROVED, Convexity.CLIPPED):  # This one is exact at a low rank.
            ceiling = min(ceiling, self.gram.diagonal.sum() - means.sum() - T.trace())
        level = max(wanted - 1.5 * np.linalg.norm(R, 2), wanted / 2)  # Below it, D lifts no spare vector so far.
        if ceiling <= max(0.99 * level, self._noise):
            return ceiling, Convexity.PROVED
        if n > max(_ALWAYS_DENSE, 2 * len(T)):
            found, likely = self._form.search(V, level, 40 if n > _SOON_DENSE else 8)
            if likely < level or found > wanted + self._noise or n > _LARGEST_DENSE:
                return min(likely, ceiling), Convexity.TESTED
        D = self._form.toarray()
        D -= V @ (V.T @ D)
        D -= (D @ V + V * (abs(T).sum() + self._noise)) @ V.T  # V's own eigenvalues go far below the others.
        shifted = np.negative(D).T
        shifted.flat[:: n + 1] += level - self._noise
        if not linalg.lapack.dpotrf(shifted, lower=True, clean=False, overwrite_a=True)[1]:  # This is far quicker.
            return level, Convexity.MEASURED
        return float(linalg.eigvalsh(D, overwrite_a=True)[-1]), Convexity.MEASURED

    # Using a point.

    def predictor(self, point: Point, count: int | None = None) -> Predictor:
        """The scores of new points, a_jᵀ H (k - K1/n) with a_j = u_j / √λ_j. They are 0 where λ_j is only rounding."""
        scales = np.where(self.significant(point), point["eigenvalues"], np.inf) ** -0.5
        A = (point["vectors"] - point["vectors"].mean(axis=0)) * scales
        expansions: list[Expansion] = [self.space.expansion(a, -float(a @ self._moments[1])) for a in A.T[:count]]
        return Predictor.of(expansions)

    def significant(self, point: Point) -> Array:
        """Which eigenvalues stand out from rounding."""
        return point["eigenvalues"] > max(len(self.gram) * EPSILON * point["eigenvalues"].max(), self._noise)

    def transform(self, point: Any, X: Any) -> Array:
        """The scores of the rows of X, for a solution or any other point."""
        predictor = self.predictor(self.complete(point))
        return predictor(self.space.samples.new_points(X, precomputed=isinstance(self.space.kernel, Precomputed))).T

    # The two routes.

    def lower(self) -> Lowering:
        return Lowering(self._form, lambda V: {"vectors": V}, _with_spares)

    def cvxpy_objection(self) -> str | None:
        n = len(self.gram)
        if n > 120:
            return f"the semidefinite form takes O(n⁶) time, so it is for up to 120 samples, not {n}"
        return memory_objection(12 * n**4, f"the semidefinite form of {n} samples", 'use solver="native"')

    def statements(self) -> Iterator[Statement]:
        """The convex form, whose solution `P` projects on the components."""
        import cvxpy as cp

        K, P = self._form.toarray(), cp.Variable((len(self.gram),) * 2, name="P", PSD=True)
        problem = cp.Problem(cp.Maximize(cp.trace(K @ P)), [np.eye(len(K)) - P >> 0, cp.trace(P) == self.n_components])

        def read(_: Any) -> Point:
            shares, U = np.linalg.eigh(P.value)
            U = U[:, shares > min(1e-3, shares[-self.n_components] / 2)]  # Equal eigenvalues share their place in P.
            return {"vectors": U @ np.linalg.eigh(U.T @ K @ U)[1][:, : -self.n_components - 1 : -1]}

        yield Statement(problem, read, float(np.linalg.norm(K)) or 1.0)


def _with_spares(point: Point) -> Array:
    return np.hstack([point["vectors"], point["spare"]])
