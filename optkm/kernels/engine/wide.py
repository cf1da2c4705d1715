"""Points with so many features that a matrix product is the fastest way to their distances."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from optkm.arrays import Array, Index, read_only
from optkm.compiled.jit import entry
from optkm.compiled.lanes import WIDE
from optkm.kernels.engine.packing import Layout, lay_out
from optkm.kernels.engine.staged import Staged
from optkm.kernels.engine.tiles import CANCELLED
from optkm.kernels.engine.tracing import Op, Program, Space

_WIDE_ENOUGH = 200  # features of a typical point that `packing` cannot shift to zero


class _Points(NamedTuple):
    value: Array
    norm: Array

    def take(self, rows: Index) -> _Points:
        consecutive = rows[-1] - rows[0] == len(rows) - 1 and (np.diff(rows) == 1).all()
        which = slice(rows[0], rows[-1] + 1) if consecutive else rows
        return _Points(read_only(self.value[which]), self.norm[which])


@dataclass(frozen=True)
class Wide(Staged):
    shifts: tuple[Array | None, ...] = ()  # for each space, to keep its distances from cancelling

    block_shape = 384, 384

    @staticmethod
    def suits(X: Array, program: Program, spaces: list[Space]) -> bool:
        features = sum(len(space.columns) for space in spaces)
        if features < _WIDE_ENOUGH or Op.MINKOWSKI in program.code[:, 0]:
            return False
        sample = X[:: 1 + len(X) // 16, :: 1 + X.shape[1] // 256]
        typical = np.sort(sample, axis=0)[len(sample) // 2] if all(space.shiftable for space in spaces) else 0
        return features * int(np.count_nonzero(sample != typical)) >= _WIDE_ENOUGH * sample.size

    @classmethod
    def of(cls, X: Array, program: Program, spaces: list[Space]) -> Wide:
        shifts = tuple(_shift(space.points(X)) if space.shiftable else None for space in spaces)
        cost = 0.75 * len(program.code) + 0.04 * sum(len(space.columns) for space in spaces)
        return cls(X, program, spaces, cost * 256 / WIDE, shifts)

    @cached_property
    def layout(self) -> Layout:
        """For a GPU."""
        return lay_out(self.spaces, self.X)[0]

    @np.errstate(all="ignore")
    def points(self, X: Array, space: int, dtype: Any) -> _Points:
        value, shift = self.spaces[space].points(X), self.shifts[space]
        value = np.ascontiguousarray(value if shift is None else value - shift, dtype)
        return _Points(value, -0.5 * np.vecdot(value, value))

    def measure(self, op: int, p: float, rows: _Points, columns: _Points, out: Array) -> None:
        np.matmul(rows.value, columns.value.T, out=out)
        if op == Op.EUCLIDEAN:
            _to_distances(*rows, *columns, out)


@np.errstate(all="ignore")
def _shift(X: Array) -> Array | None:
    """Each feature's value nearest to zero, which rounds no other away; or None if the origin is near enough."""
    sample = X[:: 1 + len(X) // 16]
    if np.median(((sample - np.roll(sample, 1, axis=0)) ** 2).sum(axis=1) - (sample**2).sum(axis=1) / 8) >= 0:
        return None
    return X[abs(X).argmin(axis=0), np.arange(X.shape[1])]


@entry
def _to_distances(X: Array, x_norm: Array, Z: Array, z_norm: Array, out: Array) -> None:
    """Turn xᵀz into -½‖x - z‖²."""
    for i in range(len(X)):
        row, own, limit, cancelled = out[i], x_norm[i], CANCELLED * x_norm[i], 0
        for j in range(len(Z)):
            row[j] += own + z_norm[j]
            cancelled += row[j] > limit
        for j in range(len(Z) if cancelled else 0):
            if row[j] > limit:
                total = 0.0
                for k in range(X.shape[1]):
                    total += (X[i, k] - Z[j, k]) ** 2
                row[j] = -0.5 * total
