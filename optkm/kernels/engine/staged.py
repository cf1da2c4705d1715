"""A traced formula, run in two stages: a block of distances or dot products first, and then the rest of the program.

It serves the points that `tiles` does not suit. `wide` makes the first stage by BLAS, and `sparse` by an index.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from optkm.arrays import Array, Index
from optkm.compiled.blas import single_blas
from optkm.compiled.lanes import WIDE
from optkm.compiled.memory import aligned
from optkm.compiled.threads import parallel_range, stop_if_abandoned, thread_count
from optkm.kernels.engine import tiles
from optkm.kernels.engine.sources import Source
from optkm.kernels.engine.tracing import Op, Program, Space
from optkm.kernels.engine.weights import Weights


class _Columns(NamedTuple):
    strips: list[tuple[slice, list[Any]]]  # some of the columns, with their points in each space
    size: int
    dtype: Any


@dataclass(frozen=True)
class Staged(Source):
    """With several formulas, their rows of a result come one after another."""

    X: Any
    program: Program
    spaces: list[Space]
    cost: float
    _prepared: dict[Any, list[Any]] = field(default_factory=dict, init=False, repr=False, compare=False)

    block_shape: ClassVar[tuple[int, int]]

    @abstractmethod
    def points(self, X: Any, space: int, dtype: Any) -> Any:
        """All rows of X in this space. The result has `norm`, which is -½‖x‖², and `take`."""

    @abstractmethod
    def measure(self, op: int, p: float, rows: Any, columns: Any, out: Array) -> None:
        """Write what this instruction reads from each pair of points."""

    def as_columns(self, points: Any) -> Any:
        """Whatever more `measure` needs of its columns."""
        return points

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_prepared": {}}

    def keep(self, rows: Index) -> Self:
        return replace(self, X=self.X[rows])

    def _points(self, X: Any, dtype: Any) -> list[Any]:
        if X is self.X and dtype in self._prepared:
            return self._prepared[dtype]
        points = [self.points(X, space, dtype) for space in range(len(self.spaces))]
        return self._prepared.setdefault(dtype, points) if X is self.X else points

    def columns(self, Z: Any, index: Index, dtype: Any = np.float64) -> _Columns:
        dtype = np.dtype(dtype).type
        points = self._points(Z, dtype)
        strips = [
            (part, [self.as_columns(each.take(index[part])) for each in points])
            for part in _slices(len(index), self.block_shape[1])
        ]
        return _Columns(strips, len(index), dtype)

    def fill(self, rows: Index, columns: _Columns, out: Array, *, symmetric: bool = False) -> None:
        def write(_: int, some: slice, strip: slice, values: list[Array]) -> None:
            for k, block in enumerate(values):
                out[k * len(rows) :][some, strip] = block
                if symmetric and some.stop <= strip.start:
                    out[k * len(rows) :][strip, some] = block.T

        self._sweep(rows, columns, write, self._groups(columns), symmetric)
        for k in range(len(self.program.outputs)) if symmetric and out.dtype == np.float64 else ():
            for strip, _ in columns.strips:  # The two halves of a block on the diagonal may differ by rounding.
                tiles.mirror(out[k * len(rows) :][strip, strip])

    def product(self, rows: Index, weights: Weights, columns: _Columns) -> Array:
        matrix, groups = weights.matrix(len(rows)).astype(columns.dtype, copy=False), self._groups(columns)
        totals = np.zeros((groups, len(self.program.outputs), weights.outputs, columns.size))

        def add(group: int, some: slice, strip: slice, values: list[Array]) -> None:
            for total, block in zip(totals[group], values, strict=True):
                total[:, strip] += matrix[:, some] @ block

        self._sweep(rows, columns, add, groups, symmetric=False)
        return totals.sum(axis=0).reshape(-1, columns.size)

    def _groups(self, columns: _Columns) -> int:
        """Into how many parts the rows are cut, so that each thread has work."""
        return -(-4 * thread_count() // len(columns.strips))

    def _sweep(self, rows: Index, columns: _Columns, use: Callable[..., None], groups: int, symmetric: bool) -> None:
        points = self._points(self.X, columns.dtype)
        height = self.block_shape[0] * self.block_shape[1] // min(columns.size, self.block_shape[1])
        parts = list(_slices(len(rows), height))
        jobs = list(product(range(groups := min(groups, len(parts))), columns.strips))

        def run(begin: int, end: int) -> None:
            memory, last, taken = None, None, list[Any]()
            for group, (strip, prepared) in jobs[begin:end]:
                for some in parts[group::groups]:
                    if symmetric and some.start >= strip.stop:
                        continue
                    stop_if_abandoned()
                    if some is not last:
                        last, taken = some, [each.take(rows[some]) for each in points]
                    shape = some.stop - some.start, strip.stop - strip.start
                    values, memory = self._block(taken, prepared, shape, columns.dtype, memory)
                    use(group, some, strip, values)

        with single_blas, np.errstate(all="ignore"):
            parallel_range(run, len(jobs), len(rows) * max(columns.size, 8) * self.cost)

    def _block(self, rows: Any, columns: Any, shape: tuple[int, int], dtype: Any, memory: Any) -> tuple[Any, Any]:
        """Each formula's values, and the memory that they lie in."""
        code, size = self.program.code, shape[0] * shape[1]
        registers = aligned((code[:, 1].max() + 1, 1, -(-size // WIDE) * WIDE), dtype, memory)
        registers[:, :, size:] = 0
        blocks = [register[0, :size].reshape(shape) for register in registers]
        for n, (op, target, space, _) in enumerate(code.tolist()):
            if op <= Op.MINKOWSKI:
                self.measure(op, self.program.constants[n, 0], rows[space], columns[space], blocks[target])
            elif op <= Op.COLUMN_NORM:
                blocks[target][:] = rows[space].norm[:, None] if op == Op.ROW_NORM else columns[space].norm
            else:
                tiles.combine(self.program, n, registers)
        return [blocks[output] for output in self.program.outputs], registers.base


def _slices(count: int, longest: int) -> Iterator[slice]:
    """Slices of nearly equal lengths that cover `range(count)`."""
    parts = -(-count // longest)
    return (slice(count * k // parts, count * (k + 1) // parts) for k in range(parts))
