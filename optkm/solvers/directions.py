"""Newton directions for a smooth risk: the solutions of (I + Zᵀ diag(bend) Z) d = right."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import linalg
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, cg

from optkm.arrays import Array, Index, sample
from optkm.compiled.blas import single_blas
from optkm.compiled.squares import sum_of_squares
from optkm.compiled.threads import parallel_range
from optkm.features.axes import is_small, principal_axes
from optkm.features.design import Design
from optkm.solvers.newton import damped_inverse
from optkm.solvers.protocol import Run

Inverse = Callable[[Array], Array]

_NARROW = 200  # features up to which the matrix is always factorised
_LARGEST = 4000  # the order of the largest matrix that is factorised
_LOST = 1e-6  # the share of a column's length below which its pivot has too few digits
_BLAS = 16  # multiplications in a matrix product that take as long as one in a pass over the design


class Directions:
    """A narrow system is factorised. A wide or sparse one goes to conjugate gradients.

    Their preconditioner starts as the diagonal. Whenever they have cost as much as a better one would, that takes over:
    the exact matrix on ever larger subspaces of a dense design's rows, which suits a kernel's falling spectrum, and at
    last the whole matrix.
    """

    def __init__(self, design: Design, run: Run) -> None:
        self.design, self.run = design, run
        self.order = min(len(design.rows), design.width)
        ranks = [rank for rank in (96, 384, 1536) if 3 * rank < self.order and design.starts is None]
        self.ranks = [0, *ranks] + [self.order] * (self.order <= _LARGEST and self.order * design.width <= 2**27)
        self._spent, self._subspace = 0.0, (np.empty((0, 0)),) * 2

    def solve(self, bend: Array, right: Array, accuracy: float) -> Array:
        """The direction, with a residual of at most `accuracy` times the right side."""
        rows = (bend > 1e-30).nonzero()[0]
        active, bend, direction = self.design.take(rows), bend[rows], np.zeros(len(right))
        if not len(rows):
            return right
        if len(right) <= _NARROW:
            return _narrow(active, np.sqrt(bend), right)
        if is_small(n := len(rows), m := len(right)) and n < m and active.column_squares(bend).sum() > _LOST**-2:
            return _in_the_span(active.scaled(np.sqrt(bend)), right)
        work = 2 * len(rows) * active.row_size + 10 * len(right)

        def times(u: Array) -> Array:
            def part(start: int, stop: int) -> Array:
                active.take(slice(start, stop)).add_normal(bend[start:stop], u, out := np.zeros(len(u)))
                return out

            self._spent += work
            return sum(parallel_range(part, len(rows), work / 6), u)

        with single_blas:
            operators = None
            for _ in range(50):
                left = self._price(self.ranks[1], len(rows)) - self._spent if len(self.ranks) > 1 else np.inf
                if left <= 0:
                    self.ranks, self._spent, operators = self.ranks[1:], 0.0, None
                    continue
                operators = operators or [
                    LinearOperator((len(right),) * 2, function, dtype=float)
                    for function in (times, self._preconditioner(active, rows, bend))
                ]
                steps = int(min(max(left / work, 3), max(2e9 / work, 20), 500))
                direction, short = cg(operators[0], right, direction, rtol=accuracy, maxiter=steps, M=operators[1])
                if not short or self.run.limit or self.ranks[0] == self.order:
                    break
        return direction

    def _price(self, rank: int, active: int) -> float:
        """The multiplications that this preconditioner would take over a few steps, in those of a pass."""
        if rank == self.order:
            return 4 * min(active, self.design.width) * active * self.design.width / _BLAS
        return 4 * rank * (len(self.design.rows) + 2 * rank) * self.design.width / _BLAS

    def _preconditioner(self, active: Design, rows: Index, bend: Array) -> Inverse:
        if not (rank := self.ranks[0]):
            diagonal = 1 + active.column_squares(bend)
            return lambda right: right / diagonal
        if rank == self.order:
            return _whole(active, bend)
        if len(self._subspace[0]) != rank:
            self._subspace = _subspace(self.design, rank)
        (basis, coordinates), root = self._subspace, np.sqrt(bend)[:, None]
        inner = sum_of_squares(lambda a, b: coordinates[rows[a:b]] * root[a:b], len(rows), rank)
        outside = 1 + np.median(inner.diagonal()[-8:]) / 4  # about the curvature beyond the subspace
        inverse = damped_inverse(inner, 1.0)
        return lambda right: right / outside + (inverse(part := basis @ right) - part / outside) @ basis


def _subspace(design: Design, rank: int) -> tuple[Array, Array]:
    """Orthonormal rows that span a sample of the design's, and each row's coordinates in them."""
    some = design.take(sample(len(design.rows), rank)).scaled(np.ones(rank))
    basis = np.ascontiguousarray(linalg.qr(some.T, mode="economic", overwrite_a=True, check_finite=False)[0].T)
    coordinates = np.empty((n := len(design.rows), rank))

    def project(start: int, stop: int) -> None:
        for first in range(start, stop, 256):
            part = design.take(rows := slice(first, min(first + 256, stop)))
            np.matmul(part.scaled(np.ones(len(part.rows))), basis.T, out=coordinates[rows])

    parallel_range(project, n, n * basis.size / 30)
    return basis, coordinates


def _normal(active: Design, root: Array) -> Array:
    """BᵀB, for B = diag(root) Z."""
    return sum_of_squares(lambda a, b: active.take(slice(a, b)).scaled(root[a:b]), len(root), active.width)


def _narrow(active: Design, root: Array, right: Array) -> Array:
    """(I + BᵀB)⁻¹ right. If forming BᵀB loses the directions of nearly dependent columns, QR keeps them."""
    matrix = _normal(active, root) + (identity := np.eye(active.width))
    triangle, failed = lapack.dpotrf(matrix)
    if failed or (triangle.diagonal() < _LOST * np.sqrt(matrix.diagonal())).any():
        triangle = identity
        for first in range(0, len(root), 2048):
            rows = slice(first, first + 2048)
            triangle = np.linalg.qr(np.vstack([triangle, active.take(rows).scaled(root[rows])]), mode="r")
    return lapack.dpotrs(triangle, right)[0]


def _in_the_span(B: Array, right: Array) -> Array:
    """(I + BᵀB)⁻¹ right, for a wide B that is so large that I would be lost beside BᵀB."""
    _, lengths, axes = principal_axes(B)
    outside = right - axes @ (inside := right @ axes)
    return axes @ (inside / (1 + lengths**2) - outside @ axes) + outside


def _whole(active: Design, bend: Array) -> Inverse:
    """The inverse of I + BᵀB, for B = √bend Z, by a factorisation on the shorter side of B."""
    root, n, m = np.sqrt(bend), len(bend), active.width
    if n >= m:
        return damped_inverse(_normal(active, root), 1.0)
    B = active.scaled(root)
    inner = damped_inverse(sum_of_squares(lambda a, b: B.T[a:b], m, n), 1.0)
    return lambda right: right - inner(B @ right) @ B
