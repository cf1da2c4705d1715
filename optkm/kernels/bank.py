"""Several kernels on the same points, computed together, so that a distance that they share is computed once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from optkm.arrays import Array, Index, support
from optkm.compiled.memory import aligned
from optkm.compiled.threads import parallel_map_in_turns, stop_if_abandoned, thread_count
from optkm.inputs import dense
from optkm.kernels.base import Kernel
from optkm.kernels.engine.placement import placed
from optkm.kernels.engine.sources import Source
from optkm.kernels.engine.weights import Weights
from optkm.kernels.gram import factored
from optkm.kernels.pairs import traced_source

_SIDE = 128  # of a block; twenty kernels' blocks then fit in the L2 or the L3 cache


def _alone(kernel: Kernel, X: Array) -> Source:
    return factored(kernel, X, source := kernel.source(X)) or source


class Bank:
    """The Gram matrices K_s of some kernels on the rows of a clean X. None of them is ever held."""

    def __init__(self, kernels: Sequence[Kernel], X: Array) -> None:
        self.kernels, traced = kernels, traced_source([kernel.formula for kernel in kernels], X)
        self.X = traced.X if traced else dense(X)  # type: ignore[attr-defined]
        self._sources = [traced] if traced else [_alone(kernel, self.X) for kernel in kernels]

    def __len__(self) -> int:
        return len(self.kernels)

    def finite(self, values: Array) -> Array:
        """Pass on values that have a row for each kernel, unless one is NaN or infinite."""
        if not np.isfinite(values).all():
            for kernel, row in zip(self.kernels, values, strict=False):
                kernel.finite(row)
        return values

    def products(self, points: Index, vector: Array) -> Array:
        """`K_s[points][:, points] @ vector`, with a row for each kernel."""
        if not len(used := support(vector)):
            return np.zeros((len(self), len(points)))
        weights = Weights.of_vector(vector[used])
        sources = [placed(source, len(used) * len(points)) for source in self._sources]
        return self.finite(np.vstack([s.product(points[used], weights, s.columns(self.X, points)) for s in sources]))

    def on_device(self) -> Any:
        """The source that can `scan` the matrices on a GPU, if they are to go there."""
        source = placed(self._sources[0], self.X.shape[0] ** 2)
        return source if len(self._sources) == 1 and source is not self._sources[0] else None

    def block(self, rows: Index, columns: Index) -> Array:
        """K_s[rows][:, columns], as one array."""
        return self._fill(rows, self._columns(columns), np.empty((len(self), len(rows), len(columns))))

    def _columns(self, points: Index) -> list[Any]:
        return [source.columns(self.X, points) for source in self._sources]

    def _fill(self, rows: Index, columns: list[Any], out: Array) -> Array:
        shares = out.reshape(len(self._sources), -1, out.shape[2])
        for source, prepared, share in zip(self._sources, columns, shares, strict=True):
            source.fill(rows, prepared, share)
        return out

    def stream(self, visit: Callable[..., None], *shapes: tuple[int, ...], spare: int = 0) -> list[Array]:
        """Add up something over all blocks on and above the diagonal, into arrays of these shapes.

        `visit(block, first_row, first_column, *totals)` may overwrite the block, which has a layer for each kernel and
        `spare` more.
        """
        edges = [np.arange(first, min(first + _SIDE, self.X.shape[0])) for first in range(0, self.X.shape[0], _SIDE)]
        columns = [self._columns(points) for points in edges]
        corners = [(i, j) for i in range(len(edges)) for j in range(i, len(edges))]
        parts = min(len(corners), 2 * thread_count())

        def run(part: int) -> list[Array]:
            totals, memory = [np.zeros(shape) for shape in shapes], None
            for i, j in corners[part::parts]:
                stop_if_abandoned()
                block = aligned((len(self) + spare, len(edges[i]), len(edges[j])), np.float64, memory)
                memory = block.base
                self._fill(edges[i], columns[j], block[: len(self)])
                visit(block, i * _SIDE, j * _SIDE, *totals)
            return totals

        return [np.sum(totals, axis=0) for totals in zip(*parallel_map_in_turns(run, range(parts)), strict=True)]
