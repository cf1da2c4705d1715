"""A kernel's program on a GPU. JAX fuses distances, formula and weighted sum, so kernel values never reach memory.

Only this module imports JAX. It runs on any of JAX's devices, which is how the tests run it without a GPU.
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
from optkm.kernels.engine.packing import Layout
from optkm.kernels.engine.sources import Source
from optkm.kernels.engine.tiles import CANCELLED, mirror
from optkm.kernels.engine.tracing import Op, Program
from optkm.kernels.engine.weights import Weights

# JAX compiles for each shape, so points are padded to one of two heights and two widths.
HEIGHTS, WIDTHS = (512, 2048), (8192, 65536)
_UNROLLED = 64  # features, up to which a sum over them is written out, and so fused with the rest
_FUSED = 4  # weighted sums, up to which they are fused too

_OPERATIONS: dict[int, Callable[[Any, Any], Any]] = {
    Op.COPY: lambda a, _: a,
    Op.ADD: jnp.add,
    Op.MULTIPLY: jnp.multiply,
    Op.MAXIMUM: jnp.maximum,
    Op.LESS: lambda a, b: (a < b).astype(a.dtype),
    Op.MASK: lambda a, b: jnp.where(b == 0, 0, a),
    Op.RECIPROCAL: lambda a, _: 1 / a,
    Op.ABSOLUTE: lambda a, _: abs(a),
    Op.SQRT: lambda a, _: jnp.sqrt(a),
    Op.EXP: lambda a, _: jnp.exp(a),
    Op.LOG: lambda a, _: jnp.log(a),
    Op.LOG1P: lambda a, _: jnp.log1p(a),
    Op.TANH: lambda a, _: jnp.tanh(a),
}


class _Code(NamedTuple):
    """What JAX compiles for. The other constants are arguments, so a new gamma costs no compilation."""

    instructions: tuple[tuple[int, int, int, int, float], ...]  # as in a `Program`, and p
    outputs: tuple[int, ...]
    edges: tuple[int, ...]  # space -> its first feature


class _Tile(NamedTuple):
    points: Any  # (feature, point)
    count: int  # the others repeat the last


class _Columns(NamedTuple):
    tiles: list[tuple[slice, _Tile]]
    size: int
    dtype: Any


def _over_features(term: Callable[[Any, Any], Any], join: Callable[[Any, Any], Any], x: Any, z: Any) -> Any:
    """`term(x_k, z_k)` of each row x and column z, joined over the features k."""

    def group(x: Any, z: Any) -> Any:
        return reduce(join, (term(x[k][:, None], z[k]) for k in range(len(x))))

    if len(x) <= _UNROLLED:
        return group(x, z)
    first = len(x) % 32 or 32
    rest = [points[first:].reshape(-1, 32, points.shape[1]) for points in (x, z)]
    return jax.lax.scan(lambda total, some: (join(total, group(*some)), None), group(x[:first], z[:first]), rest)[0]


def _dot(x: Any, z: Any) -> Any:
    if len(x) <= _UNROLLED:
        return _over_features(operator.mul, operator.add, x, z)
    return jnp.matmul(x.T, z, precision="highest")


def _euclidean(x: Any, z: Any, count: Any) -> Any:
    """-½‖x - z‖². With many features it is expanded, unless that cancels for more than each row's nearest column."""

    def by_differences() -> Any:
        return -0.5 * _over_features(lambda a, b: (a - b) ** 2, operator.add, x, z)

    if len(x) <= _UNROLLED:
        return by_differences()
    own, columns = -0.5 * (x * x).sum(axis=0)[:, None], jnp.arange(z.shape[1])
    values = _dot(x, z) + own - 0.5 * (z * z).sum(axis=0)
    real = jnp.where(columns < count, values, -jnp.inf)
    nearest = real.argmax(axis=1)
    exact = -0.5 * ((x - z[:, nearest]) ** 2).sum(axis=0)[:, None]
    mended = jnp.where(columns == nearest[:, None], exact, jnp.minimum(values, 0))
    return jax.lax.cond(((real > CANCELLED * own).sum(axis=1) > 1).any(), by_differences, lambda: mended)


def _minkowski(x: Any, z: Any, p: float) -> Any:
    """‖x - z‖_p. Differences are divided by the largest, so that no power overflows."""
    if p == 1:
        return _over_features(lambda a, b: abs(a - b), operator.add, x, z)
    longest = _over_features(lambda a, b: abs(a - b), jnp.maximum, x, z)
    if p == np.inf:
        return longest
    scale = jnp.where(longest > 0, 1 / longest, 0)

    def power(a: Any, b: Any) -> Any:
        share = scale * abs(a - b)
        return share * jnp.sqrt(share) if p == 1.5 else share**p

    return longest * _over_features(power, operator.add, x, z) ** (1 / p)


def _values(code: _Code, constants: Any, rows: _Tile, columns: _Tile) -> list[Any]:
    """Each kernel's block."""
    registers: dict[int, Any] = {}
    for n, (op, target, a, b, p) in enumerate(code.instructions):
        if op > Op.ZERO:
            scale, shift, other_scale, other_shift = constants[n]
            value = _OPERATIONS[op](scale * registers[a] + shift, other_scale * registers[b] + other_shift)
        elif op == Op.ZERO:
            value = jnp.zeros((), constants.dtype)
        else:
            x, z = (tile.points[code.edges[a] : code.edges[a + 1]] for tile in (rows, columns))
            if op in (Op.ROW_NORM, Op.COLUMN_NORM):
                value = -0.5 * ((x * x).sum(axis=0)[:, None] if op == Op.ROW_NORM else (z * z).sum(axis=0))
            elif op == Op.MINKOWSKI:
                value = _minkowski(x, z, p)
            else:
                value = _dot(x, z) if op == Op.DOT else _euclidean(x, z, columns.count)
        registers[target] = value
    shape = rows.points.shape[1], columns.points.shape[1]
    return [jnp.broadcast_to(registers[output], shape) for output in code.outputs]


@partial(jax.jit, static_argnums=0)
def _block(code: _Code, constants: Any, rows: _Tile, columns: _Tile) -> Any:
    return jnp.stack(_values(code, constants, rows, columns))


@partial(jax.jit, static_argnums=0)
def _add_product(code: _Code, constants: Any, rows: _Tile, columns: _Tile, weights: Any, total: Any) -> Any:
    blocks = _values(code, constants, rows, columns)
    if len(weights) > _FUSED:
        return total + jnp.concatenate([jnp.matmul(weights, block, precision="highest") for block in blocks])
    return total + jnp.stack([(weight[:, None] * block).sum(axis=0) for block in blocks for weight in weights])


@partial(jax.jit, static_argnums=(0, 1))
def _visit(code: _Code, function: Any, constants: Any, rows: _Tile, columns: _Tile, own: Any, other: Any) -> Any:
    return function(jnp, _block(code, constants, rows, columns), own, other)


@partial(jax.jit, static_argnums=4)
def _laid_out(points: Any, column: Any, shift: Any, factor: Any, dtype: Any) -> Any:
    return ((points[:, column] - shift) * factor).T.astype(dtype)


def _parts(count: int, sizes: tuple[int, int]) -> Iterator[tuple[slice, int]]:
    """Slices that cover `range(count)`, each with the size that it is padded to."""
    first = 0
    while first < count:
        size = sizes[count - first > sizes[1] // 2]
        yield slice(first, first := min(first + size, count)), size


def _padded(array: Array, size: int, mode: Any) -> Array:
    """Along the last axis."""
    return (
        array
        if array.shape[-1] == size
        else np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, size - array.shape[-1])], mode)
    )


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

    def _compiled(self, dtype: Any) -> tuple[_Code, Any]:
        code, constants, outputs = self.program
        powers = np.where(code[:, 0] == Op.MINKOWSKI, constants[:, 0], 0.0).tolist()
        instructions = tuple((op, target, a, b, p) for (op, target, a, b), p in zip(code.tolist(), powers, strict=True))
        edges = tuple(self.layout.edge[self.layout.span].tolist())
        return _Code(instructions, tuple(outputs.tolist()), edges), jax.device_put(constants.astype(dtype), self.device)

    def _tiles(self, Z: Array, index: Index, sizes: tuple[int, int], dtype: Any) -> Iterator[tuple[slice, _Tile]]:
        layout = jax.device_put(self.layout[:3], self.device)
        for part, size in _parts(len(index), sizes):
            stop_if_abandoned()
            points = Z.take(_padded(index[part], size, "edge"), axis=0)
            yield part, _Tile(_laid_out(points, *layout, dtype), part.stop - part.start)

    def columns(self, Z: Array, index: Index, dtype: Any = np.float64) -> _Columns:
        with jax.enable_x64():
            return _Columns(list(self._tiles(Z, index, WIDTHS, dtype := np.dtype(dtype))), len(index), dtype)

    def fill(self, rows: Index, columns: _Columns, out: Array, *, symmetric: bool = False) -> None:
        with jax.enable_x64():
            compiled = self._compiled(columns.dtype)
            for some, own in self._tiles(self.X, rows, (HEIGHTS[0],) * 2, columns.dtype):
                for part, other in columns.tiles:
                    for k, block in enumerate(np.asarray(_block(*compiled, own, other))):
                        out[k * len(rows) :][some, part] = block[: own.count, : other.count]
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
                before, totals = (
                    totals,
                    [
                        _add_product(*compiled, own, other, part, total)
                        for (_, other), total in zip(columns.tiles, totals, strict=True)
                    ],
                )
                before[-1].block_until_ready()  # One row of tiles in the queue keeps it busy, and Ctrl-C is heard.
            found = jax.device_get(totals)
        return np.hstack([total[:, : tile.count] for total, (_, tile) in zip(found, columns.tiles, strict=True)])

    def scan(self, function: Callable[..., Any], weight: Array, *extras: Array) -> tuple[Array, Array]:
        """Add up `function(jax.numpy, block, own, other)` over the whole Gram matrices.

        The block has a layer for each kernel. `own` and `other` are the weights and the extras of its rows and of its
        columns. The function returns an array of totals, and an array whose last axis is that of the columns.
        """
        everyone, total, by_column = np.arange(len(self.X)), 0.0, []

        def tiles(size: int) -> Iterator[tuple[_Tile, Sequence[Any]]]:
            for part, tile in self._tiles(self.X, everyone, (size, size), np.dtype(np.float64)):
                arrays = [_padded(array[..., part], size, "constant") for array in (weight, *extras)]
                yield tile, jax.device_put(arrays, self.device)

        with jax.enable_x64():
            (code, constants), rows = self._compiled(np.float64), list(tiles(HEIGHTS[0]))
            for columns, other in tiles(WIDTHS[0]):
                found = (_visit(code, function, constants, tile, columns, own, other) for tile, own in rows)
                sums = jax.device_get(reduce(partial(jax.tree.map, operator.add), found))
                total, by_column = total + sums[0], [*by_column, sums[1][..., : columns.count]]
        return np.asarray(total), np.concatenate(by_column, axis=-1)
