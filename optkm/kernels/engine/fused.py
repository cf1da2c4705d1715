"""A kernel's program on one tile. JAX fuses distances, formula and weighted sum, so values never reach memory."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from optkm.kernels.engine.tiles import CANCELLED
from optkm.kernels.engine.tracing import Op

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


class Code(NamedTuple):
    """What JAX compiles for. The other constants are arguments, so a new gamma costs no compilation."""

    instructions: tuple[tuple[int, int, int, int, float], ...]  # as in a `Program`, and p
    outputs: tuple[int, ...]
    edges: tuple[int, ...]  # space -> its first feature


class Tile(NamedTuple):
    points: Any  # (feature, point)
    size: int  # of the real points; the others repeat the last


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


def _values(code: Code, constants: Any, rows: Tile, columns: Tile) -> list[Any]:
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
                value = _dot(x, z) if op == Op.DOT else _euclidean(x, z, columns.size)
        registers[target] = value
    shape = rows.points.shape[1], columns.points.shape[1]
    return [jnp.broadcast_to(registers[output], shape) for output in code.outputs]


@partial(jax.jit, static_argnums=0)
def block_of(code: Code, constants: Any, rows: Tile, columns: Tile) -> Any:
    return jnp.stack(_values(code, constants, rows, columns))


@partial(jax.jit, static_argnums=0)
def add_product(code: Code, constants: Any, rows: Tile, columns: Tile, weights: Any, total: Any) -> Any:
    blocks = _values(code, constants, rows, columns)
    if len(weights) > _FUSED:
        return total + jnp.concatenate([jnp.matmul(weights, block, precision="highest") for block in blocks])
    return total + jnp.stack([(weight[:, None] * block).sum(axis=0) for block in blocks for weight in weights])


@partial(jax.jit, static_argnums=(0, 1))
def visit(code: Code, function: Any, constants: Any, rows: Tile, columns: Tile, own: Any, other: Any) -> Any:
    return function(jnp, block_of(code, constants, rows, columns), own, other)


@partial(jax.jit, static_argnums=4)
def laid_out(points: Any, column: Any, shift: Any, factor: Any, dtype: Any) -> Any:
    return ((points[:, column] - shift) * factor).T.astype(dtype)
