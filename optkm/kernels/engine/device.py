"""A source on a GPU: it cuts the work into tiles for `fused`, and moves points there and results back.

It runs on any of JAX's devices, which is how the tests run it without a GPU.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from optkm.arrays import Array, Index
from optkm.compiled.threads import stop_if_abandoned
from optkm.inputs import dense
from optkm.kernels.engine.fused import Code, Tile, add_product, block_of, laid_out, visit
from optkm.kernels.engine.packing import Layout
from optkm.kernels.engine.sources import Source
from optkm.kernels.engine.tiles import mirror
from optkm.kernels.engine.tracing import Op, Program
from optkm.kernels.engine.weights import Weights

# JAX compiles for each shape, so points are padded to one of two heights and two widths.
HEIGHTS, WIDTHS = (512, 2048), (8192, 65536)


class _Columns(NamedTuple):
    tiles: list[tuple[slice, Tile]]
    size: int
    dtype: Any


def _parts(count: int, sizes: tuple[int, int]) -> Iterator[tuple[slice, int]]:
    """Slices that cover `range(count)`, each with the size that it is padded to."""
    first = 0
    while first < count:
        size = sizes[count - first > sizes[1] // 2]
        yield slice(first, first := min(first + size, count)), size


def _padded(array: Array, size: int, mode: Any) -> Array:
    """Along the last axis."""
    missing = size - array.shape[-1]
    return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, missing)], mode) if missing else array


@dataclass(frozen=True)
class OnDevice(Source):
    """With several formulas, their rows of a result come one after another."""

    X: Array
    program: Program
    layout: Layout
    cost: float
    device: Any

    def keep(self, rows: Index) -> Source:
        return OnDevice(self.X[rows], self.program, self.layout, self.cost, self.device)

    def _compiled(self, dtype: Any) -> tuple[Code, Any]:
        code, constants, outputs = self.program
        powers = np.where(code[:, 0] == Op.MINKOWSKI, constants[:, 0], 0.0).tolist()
        instructions = tuple((op, target, a, b, p) for (op, target, a, b), p in zip(code.tolist(), powers, strict=True))
        edges = tuple(self.layout.edge[self.layout.span].tolist())
        return Code(instructions, tuple(outputs.tolist()), edges), jax.device_put(constants.astype(dtype), self.device)

    def _tiles(self, Z: Array, index: Index, sizes: tuple[int, int], dtype: Any) -> Iterator[tuple[slice, Tile]]:
        layout = jax.device_put(self.layout[:3], self.device)
        for part, size in _parts(len(index), sizes):
            stop_if_abandoned()
            points = Z.take(_padded(index[part], size, "edge"), axis=0)
            yield part, Tile(laid_out(points, *layout, dtype), part.stop - part.start)

    def columns(self, Z: Array, index: Index, dtype: Any = np.float64) -> _Columns:
        with jax.enable_x64():
            return _Columns(list(self._tiles(Z, index, WIDTHS, dtype := np.dtype(dtype))), len(index), dtype)

    def fill(self, rows: Index, columns: _Columns, out: Array, *, symmetric: bool = False) -> None:
        with jax.enable_x64():
            compiled = self._compiled(columns.dtype)
            for some, own in self._tiles(self.X, rows, (HEIGHTS[0],) * 2, columns.dtype):
                for part, other in columns.tiles:
                    for k, block in enumerate(np.asarray(block_of(*compiled, own, other))):
                        out[k * len(rows) :][some, part] = block[: own.size, : other.size]
        for k in range(len(self.program.outputs)) if symmetric else ():
            mirror(out[k * len(rows) :][: len(rows), : len(rows)])

    def product(self, rows: Index, weights: Weights, columns: _Columns) -> Array:
        matrix, outputs = weights.matrix(len(rows)), len(self.program.outputs) * weights.outputs
        with jax.enable_x64():
            compiled = self._compiled(columns.dtype)
            totals = [jnp.zeros((outputs, tile.points.shape[1]), device=self.device) for _, tile in columns.tiles]
            for some, own in self._tiles(self.X, rows, HEIGHTS, columns.dtype):
                part = _padded(dense(matrix[:, some]), own.points.shape[1], "constant").astype(columns.dtype)
                part = jax.device_put(part, self.device)
                queued = totals[-1]
                for k, (_, other) in enumerate(columns.tiles):
                    totals[k] = add_product(*compiled, own, other, part, totals[k])
                queued.block_until_ready()  # One row of tiles in the queue keeps it busy, and Ctrl-C is heard.
            found = jax.device_get(totals)
        return np.hstack([total[:, : tile.size] for total, (_, tile) in zip(found, columns.tiles, strict=True)])

    def scan(self, function: Callable[..., Any], weight: Array, *extras: Array) -> tuple[Array, Array]:
        """Add up `function(jax.numpy, block, own, other)` over the whole Gram matrices.

        The block has a layer for each kernel. `own` and `other` are the weights and the extras of its rows and of its
        columns. The function returns an array of totals, and an array whose last axis is that of the columns.
        """
        everyone, total, by_column = np.arange(len(self.X)), 0.0, list[Array]()

        def tiles(size: int) -> Iterator[tuple[Tile, Sequence[Any]]]:
            for part, tile in self._tiles(self.X, everyone, (size, size), np.dtype(np.float64)):
                arrays = [_padded(array[..., part], size, "constant") for array in (weight, *extras)]
                yield tile, jax.device_put(arrays, self.device)

        with jax.enable_x64():
            (code, constants), rows = self._compiled(np.float64), list(tiles(HEIGHTS[0]))
            for columns, other in tiles(WIDTHS[0]):
                found = (visit(code, function, constants, tile, columns, own, other) for tile, own in rows)
                sums = jax.device_get(reduce(partial(jax.tree.map, operator.add), found))
                total, by_column = total + sums[0], [*by_column, sums[1][..., : columns.size]]
        return np.asarray(total), np.concatenate(by_column, axis=-1)
