"""A stored Gram matrix as compiled solvers take it, and a point whose product with it is kept up to date."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from optkm.arrays import Array, Index
from optkm.compiled.jit import entry, inner
from optkm.compiled.lanes import WIDE
from optkm.compiled.memory import Room
from optkm.kernels.block import Block
from optkm.kernels.gram import plan_product

_LANES = WIDE // 4


class Matrix(NamedTuple):
    """A Gram matrix in float64 for proofs, and in float32 for steps. K may have further columns, which are ignored."""

    K: Array
    lengths: Array
    rough: Block

    @classmethod
    def of(cls, K: Array, room: Room | None = None) -> Matrix:
        n, diagonal = len(K), K.diagonal().copy()
        values = (room or Room()).array((n + 1, (n // _LANES + 1) * _LANES), np.float32)
        values[:n, :n], values[:n, n:], values[n] = K[:, :n], 0, 0
        return cls(K, np.sqrt(abs(diagonal)), Block(values, np.arange(n + 1), diagonal, np.array([n + 1])))


class Position(NamedTuple):
    """β with f = K β, and the sum of squares that the rounding of f has grown with."""

    beta: Array
    f: Array
    load: Array

    @classmethod
    def zero(cls, n: int) -> Position:
        return cls(np.zeros(n), np.zeros(n), np.zeros(1))


@entry
def move(matrix: Matrix, at: Position, beta: Array) -> int:
    """Set the position, and return how many rows of K that took."""
    rows, weights, at.load[0], afresh = plan_product(beta, at.beta, at.load[0], matrix.lengths)
    K, f = matrix.K, at.f
    for t in range(len(f)):
        at.beta[t], f[t] = beta[t], 0.0 if afresh else f[t]
    for e in range(0, len(rows) - 3, 4):
        a, b, c, d = K[rows[e]], K[rows[e + 1]], K[rows[e + 2]], K[rows[e + 3]]
        u, v, w, z = weights[e], weights[e + 1], weights[e + 2], weights[e + 3]
        for t in range(len(f)):
            f[t] += u * a[t] + v * b[t] + w * c[t] + z * d[t]
    for e in range(len(rows) - len(rows) % 4, len(rows)):
        for t in range(len(f)):
            f[t] += weights[e] * K[rows[e], t]
    return len(rows)


@entry
def blank(height: int, width: int) -> Array:
    raw = np.empty(height * width + 16, np.float32)
    start = (-np.intp(raw.ctypes.data) % 64) // 4
    return raw[start : start + height * width].reshape((height, width))


@inner
def width_for(n: int) -> int:
    """The columns of a float32 `Block` of n rows."""
    return (n // _LANES + 1) * _LANES


@entry
def submatrix(K: Array, rows: Index, memory: Array) -> Matrix:
    """K[rows][:, rows], with its float32 copy in `memory`."""
    n, same = len(rows), len(rows) == len(K)
    for i in range(n):
        same &= rows[i] == i
    own, rough = K if same else np.empty((n, n)), memory[: (n + 1) * width_for(n)].reshape((n + 1, width_for(n)))
    diagonal, lengths, slot = np.empty(n), np.empty(n), np.full(n + 1, n)
    for i in range(n):
        for j in range(0 if same else n):
            own[i, j] = K[np.uintp(rows[i]), np.uintp(rows[j])]
        for j in range(n):
            rough[i, j] = own[i, j]
        rough[i, n:].fill(0.0)
        diagonal[i], lengths[i], slot[i] = own[i, i], np.sqrt(abs(own[i, i])), i
    rough[n].fill(0.0)
    return Matrix(own, lengths, Block(rough, slot, diagonal, slot[n:]))
