"""What one fit of a series leaves for the next: kernel values, and solutions to start from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from optkm.arrays import Array, Index
from optkm.kernels import Convexity, Kernel
from optkm.kernels.matrices import Matrices
from optkm.kernels.samples import Samples, same_kernel
from optkm.problems import Machine
from optkm.problems.machine import DualMachine
from optkm.solvers import Solution

FORGETFUL = 1e-3
"""The largest `tol` at which a fit may start from another fold, whose solution has seen this one's test rows."""


class Loan:
    """Lent to estimators that are fitted one after another on folds of the same `n` rows.

    `whole` has the points of all rows, if the estimators get them unchanged. Values are shared only after the points
    have been compared, so a step in front of the estimator can make the sharing stop, but cannot make it wrong.
    """

    def __init__(self, n: int, whole: Matrices | None) -> None:
        self._n, self._whole, self._rows = n, whole, np.arange(n)
        self._table: tuple[Samples, list[Any]] | None = None
        self._matrix: tuple[Kernel, Array] | None = None
        self._latest: dict[str, Any] = {}  # by task, from this fold
        self._first: dict[str, Any] = {}  # from its first fit
        self._earlier: dict[str, Any] = {}  # from the first fit of the fold before

    def begin(self, rows: Index) -> None:
        """Start a series of fits on these training rows."""
        self._rows, self._earlier, self._first, self._latest = rows, self._first, {}, {}

    # Kernel values.

    def samples(self, X: Array, weight: Array, segments: Sequence[Index], megabytes: float) -> Samples:
        """As `Samples.of`. They are the last fit's if nothing has changed, with its cached rows and its verdict."""
        key: list[Any] = [X, weight > 0, megabytes, len(segments), *segments]
        if self._table:
            last, last_key = self._table
            if type(X) is type(last_key[0]) is np.ndarray and all(map(np.array_equal, key, last_key)):
                del last.table.grams[:-1]
                return last
        whole = self._whole
        if not (whole and whole.fits(megabytes) and type(X) is np.ndarray and np.array_equal(whole.X[self._rows], X)):
            whole = None
        matrices, rows = whole or Matrices(X, several=True), self._rows

        def lender(kernel: Kernel) -> Array:
            if not whole:
                return kernel.finite(matrices.of(kernel))
            if not (self._matrix and same_kernel(self._matrix[0], kernel)):
                self._matrix = kernel, matrices.of(kernel)
            return kernel.finite(self._matrix[1][np.ix_(rows, rows)])

        self._table = Samples.of(X, weight, segments, megabytes, lender if type(X) is np.ndarray else None), key
        return self._table[0]

    # Starts.

    def _places(self, problem: DualMachine) -> Index | None:
        """The problem's samples among all n rows, if it has them from the estimator."""
        table = problem.samples.table
        ours = self._table and table is self._table[0].table and table.X.shape[0] == len(self._rows)
        return self._rows[problem.samples.index] if ours else None

    def start(self, task: str, problem: Machine, tol: float) -> Any:
        """A point to start from, or None. Only a convex problem gets one, because its answer does not depend on it."""
        if problem.native_objection() or getattr(problem, "convexity", None) == Convexity.UNKNOWN:
            return None
        kind, point = self._latest.get(task) or (tol <= FORGETFUL and self._earlier.get(task)) or (None, None)
        if point is None or kind is not type(problem):
            return None
        if isinstance(problem, DualMachine):
            return None if (places := self._places(problem)) is None else point[places]
        return point if task in self._latest else None

    def keep(self, task: str, problem: Machine, solution: Solution) -> None:
        point: Any = solution
        if isinstance(problem, DualMachine):
            if (places := self._places(problem)) is None:
                return
            point = np.zeros(self._n)
            point[places] = solution[problem.variable]
        self._latest[task] = type(problem), point
        self._first.setdefault(task, self._latest[task])
