"""The linear algebra of a Newton step on a box QP, for a dense Gram matrix or a low-rank factor."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from optkm.arrays import EPSILON, Array
from optkm.forms import BoxQP
from optkm.kernels.factor import low_rank_factor

_DAMPINGS = (4 * EPSILON * 100.0 ** np.arange(6)).tolist()


@dataclass(frozen=True)
class Hessian:
    """K + diag(curvature), where K is `matrix`, or `matrix @ matrix.T` if that is a factor."""

    matrix: Array
    is_factor: bool
    curvature: Array
    diagonal: Array

    @classmethod
    def of(cls, qp: BoxQP, rank: int) -> Hessian | None:
        """The Hessian, if the Gram matrix has at most this rank."""
        matrix = qp.gram.toarray() if rank == len(qp) else low_rank_factor(qp.gram, rank)
        return None if matrix is None else cls(matrix, rank < len(qp), qp.curvature, qp.gram.diagonal + qp.curvature)

    @classmethod
    def first(cls, qp: BoxQP, ranks: Iterable[int]) -> Hessian | None:
        """The Hessian at the first of these ranks that is enough."""
        return next(filter(None, (cls.of(qp, rank) for rank in ranks)), None)

    def __matmul__(self, x: Array) -> Array:
        return self.matrix @ (x @ self.matrix if self.is_factor else x) + self.curvature * x


class NewtonSystem:
    """Solves (H + diag(barrier)) dx + Aᵀ dlevel = residual and A (x + dx) = totals, where A sums over the groups.

    An infinite barrier holds a variable still.
    """

    def __init__(self, qp: BoxQP, hessian: Hessian, barrier: Array) -> None:
        self.hessian, self.totals, self.moving = hessian, qp.totals, np.isfinite(barrier)
        self.barrier = np.where(self.moving, barrier, 0.0)
        self.A = (qp.group == np.arange(len(qp.totals))[:, None]).astype(float)
        # A little damping keeps a singular matrix definite, and refinement in `solve` takes its effect out again.
        for damping in _DAMPINGS:
            extra = barrier + hessian.curvature + damping * hessian.diagonal + 1e-200
            try:
                self._inverse = (_factored_inverse if hessian.is_factor else _dense_inverse)(hessian.matrix, extra)
                break
            except linalg.LinAlgError:
                continue
        else:
            raise linalg.LinAlgError("the Newton matrix is not positive definite")
        self._responses = self._inverse(self.A.T)
        self._schur = self.A @ self._responses

    def responses(self, residuals: Array) -> Array:
        """The steps dx for many residuals at once, one in each column, that leave the sums as they are."""
        free = self._inverse(residuals)
        return free - self._responses @ np.linalg.lstsq(self._schur, self.A @ free)[0]

    def solve(self, residual: Array, x: Array) -> tuple[Array, Array]:
        dx, dlevel = np.zeros(len(x)), np.zeros(len(self.totals))
        for _ in range(2):
            free = self._inverse((residual - self.hessian @ dx - self.barrier * dx - dlevel @ self.A)[:, None])[:, 0]
            shift = np.linalg.lstsq(self._schur, self.A @ (x + dx + free) - self.totals)[0]
            dx, dlevel = dx + free - self._responses @ shift, dlevel + shift
        return dx, dlevel


def _cholesky(matrix: Array, extra: Array | float) -> Callable[[Array], Array]:
    """Multiplication by (matrix + diag(extra))⁻¹. The matrix is destroyed."""
    if not len(matrix):
        return lambda right: right
    matrix.flat[:: len(matrix) + 1] += extra
    factor, fault = linalg.lapack.dpotrf(matrix.T, lower=True, clean=False, overwrite_a=True)
    if fault or not np.isfinite(factor.diagonal()).all():
        raise linalg.LinAlgError("the Newton matrix overflows, or is not positive definite")
    return lambda right: linalg.lapack.dpotrs(factor, right, lower=True)[0]


def damped_inverse(matrix: Array, extra: float) -> Callable[[Array], Array]:
    """Multiplication by (matrix + extra I)⁻¹, with the diagonal raised as far as rounding makes necessary."""
    for damping in _DAMPINGS:
        with suppress(linalg.LinAlgError):
            return _cholesky(matrix.copy(), extra + damping * matrix.diagonal())
    raise linalg.LinAlgError("the Newton matrix is not positive definite")


def _dense_inverse(K: Array, extra: Array) -> Callable[[Array], Array]:
    moving = np.flatnonzero(np.isfinite(extra))
    solve = _cholesky(K.copy() if len(moving) == len(K) else K[np.ix_(moving, moving)], extra[moving])

    def inverse(right: Array) -> Array:
        out = np.zeros_like(right)
        out[moving] = solve(right[moving])
        return out

    return inverse


def _factored_inverse(L: Array, extra: Array) -> Callable[[Array], Array]:
    """Multiplication by (L Lᵀ + diag(extra))⁻¹.

    Woodbury's identity divides by `extra`, which vanishes for the free variables. There are about as many of those as
    L has columns, so the identity eliminates all others, and a dense factorisation takes the few that are left.
    """
    few = np.argsort(extra / (np.einsum("ij,ij->i", L, L) + 1e-100))[: 2 * L.shape[1] + 16]
    few = few[np.isfinite(extra[few])]
    weights = 1 / extra[:, None]
    weights[few] = 0
    inner = _cholesky(L.T @ (weights * L), 1.0)
    reach = inner(L[few].T)
    outer = _cholesky(L[few] @ reach, extra[few])

    def inverse(right: Array) -> Array:
        w = inner(L.T @ (weights * right))
        part = outer(right[few] - L[few] @ w)
        out = weights * (right - L @ (w + reach @ part))
        out[few] = part
        return out

    return inverse
