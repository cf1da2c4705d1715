"""Whole Gram matrices of one set of points under many kernels, which share their distances."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from threading import Lock
from typing import Any, NoReturn

import numpy as np

from optkm.arrays import Array
from optkm.compiled.blas import single_blas
from optkm.compiled.memory import Room
from optkm.compiled.threads import parallel_range
from optkm.inputs import dense, is_mostly_zeros
from optkm.kernels.base import Kernel
from optkm.kernels.given import Precomputed
from optkm.kernels.gram import WORTH_STORING
from optkm.kernels.pairs import Grid, block_of, evaluate, source_of

_KEPT = 3  # matrices of distances
_BLOCK = 2**15  # values that NumPy handles at a time


class Matrices:
    """Kernels' matrices on the points X. If there will be `several`, those that are costly reuse distances."""

    def __init__(self, X: Any, several: bool) -> None:
        self.X, self.several = X if is_mostly_zeros(X) else dense(X), several
        self._distances: dict[tuple[float, float], Array] = {}
        self._lock = Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Matrices, (self.X, self.several)

    def fits(self, megabytes: float) -> bool:
        return 8 * self.X.shape[0] ** 2 <= megabytes * 2**20

    def of(self, kernel: Kernel, room: Room | None = None) -> Array:
        """The kernel's matrix. It may hold NaN or infinity."""
        if isinstance(kernel, Precomputed):
            return kernel(self.X)
        source, rows = kernel.source(self.X), np.arange(n := self.X.shape[0])
        K = (room or Room()).array((n, n), np.float64)
        if self.several and source.cost > 2 * WORTH_STORING:
            with suppress(_OtherPoints):
                return self._from_distances(kernel, K)
        columns = source.columns(self.X if source.takes_sparse else dense(self.X), rows)
        source.fill(rows, columns, K, symmetric=source.cost > WORTH_STORING)
        return K

    @single_blas
    def _from_distances(self, kernel: Kernel, K: Array) -> Array:
        X, n = self.X, self.X.shape[0]
        step = 1 + _BLOCK // n
        known: dict[tuple[float, float], Array] = {}

        def fill(start: int, stop: int) -> None:
            for first in range(start, stop, step):
                rows = slice(first, min(first + step, stop))
                K[rows] = evaluate(kernel.formula, _Rows(X[rows], X, rows, self, known))

        fill(0, 1)  # Missing distances are computed here, while the threads are free for them.
        parallel_range(fill, n, 4 * n * n)
        return K

    def distances(self, p: float, q: float) -> Array:
        with self._lock:
            if (found := self._distances.pop((p, q), None)) is None:
                if len(self._distances) == _KEPT:
                    del self._distances[next(iter(self._distances))]
                source = source_of(lambda pairs: pairs.distance(p, q), self.X)
                found = block_of(source, self.X.shape[0], self.X, symmetric=True)
                found.flags.writeable = False
            self._distances[p, q] = found
            return found


class _OtherPoints(Exception):
    """A formula needs more than a few distances between the points as they are."""


@dataclass(frozen=True)
class _Rows(Grid):
    rows: slice
    matrices: Matrices
    known: dict[tuple[float, float], Array]  # This kernel's own, which another thread's kernel cannot evict.

    def distance(self, p: float, q: float) -> Array:
        if (p, q) not in self.known:
            if len(self.known) == _KEPT:
                raise _OtherPoints
            self.known[p, q] = self.matrices.distances(p, q)
        return self.known[p, q][self.rows]

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise _OtherPoints

    restrict = rescale = mapped = call = _refuse
