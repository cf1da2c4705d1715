"""Fitted functions that need no kernel: planes and quadratic surfaces."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from optkm.arrays import Array, Index, read_only
from optkm.compiled.jit import entry
from optkm.compiled.lanes import WIDE, full_like, load_wide, store
from optkm.compiled.threads import parallel_range
from optkm.inputs import dense
from optkm.scaling import Scaling

_BATCH = 2**19  # outputs that are held at a time
_LANES = WIDE // 8


def _in_batches(values: Callable[[slice], Array], n: int, outputs: int, reduce: Callable[[Array], Array]) -> Array:
    step = n if outputs == 1 else max(512, _BATCH // outputs)
    return np.concatenate([reduce(values(slice(first, first + step))) for first in range(0, n, step)], axis=1)


@dataclass(frozen=True, eq=False)
class Plane:
    """f(x) = wᵀx + bias, with one row for each function."""

    w: Array
    bias: Array

    @classmethod
    def of(cls, w: Array, bias: float) -> Plane:
        return cls(w[None], np.array([bias]))

    @classmethod
    def together(cls, planes: Sequence[Plane]) -> Plane:
        return cls(np.concatenate([plane.w for plane in planes]), np.concatenate([plane.bias for plane in planes]))

    def __call__(self, Z: Any, reduce: Callable[[Array], Array] = lambda values: values) -> Array:
        """As a `Predictor` is called. Z may be sparse."""

        def values(rows: slice) -> Array:
            return np.ascontiguousarray(self.w @ Z[rows].T + self.bias[:, None])

        return _in_batches(values, Z.shape[0], len(self.bias), reduce)


@dataclass(frozen=True, eq=False)
class Surface:
    """f = ½ sᵀAs + bᵀs - c of the standardised point s, with a first axis that counts the functions.

    In these units no digit is lost to an offset. `in_given_units` has the same function in terms of x.
    """

    centre: Array
    factor: Array
    A: Array
    b: Array
    c: Array

    @classmethod
    def of(cls, scaling: Scaling, A: Array, b: Array, c: float) -> Surface:
        return cls(scaling.centre[None], scaling.factor[None], A[None], b[None], np.array([c]))

    @classmethod
    def together(cls, surfaces: Sequence[Surface]) -> Surface:
        return cls(*map(np.concatenate, zip(*(vars(surface).values() for surface in surfaces), strict=True)))

    def in_given_units(self) -> tuple[Array, Array, Array]:
        """A, b and c with f = ½ xᵀAx + bᵀx - c."""
        A, b = self.A * self.factor[:, None] * self.factor[:, :, None], self.b * self.factor
        slope = np.matvec(A, self.centre)
        return A, b - slope, self.c + np.vecdot(b - slope / 2, self.centre)

    def at(self, X: Array, rows: Index) -> Array:
        """The functions' values at `X[rows]`, one row for each function."""
        if X.shape[1:] != self.centre.shape[1:]:
            raise ValueError(f"the points must have {self.centre.shape[1]} columns, but their shape is {X.shape}")
        out = np.empty((len(self.c), (panels := -(-len(rows) // _LANES)) * _LANES))
        arguments = self.centre, self.factor, self.A, self.b, self.c, read_only(X), rows, out
        parallel_range(lambda a, b: _values(*arguments, a, b), panels, len(rows) * (self.A.size / 20 + X.shape[1]))
        return out[:, : len(rows)]

    def __call__(self, Z: Array, reduce: Callable[[Array], Array] = lambda values: values) -> Array:
        """As a `Predictor` is called."""
        index = np.arange(len(Z := dense(Z)))
        return _in_batches(lambda rows: np.ascontiguousarray(self.at(Z, index[rows])), len(Z), len(self.c), reduce)


@entry
def _values(
    centre: Array, factor: Array, A: Array, b: Array, c: Array, X: Array, rows: Index, out: Array, begin: int, end: int
) -> None:
    d = X.shape[1]
    x, s = np.empty((d, _LANES)), np.empty((d, _LANES))
    for left in range(begin * _LANES, end * _LANES, _LANES):
        for lane in range(_LANES):
            point = X[rows[min(left + lane, len(rows) - 1)]]
            for i in range(d):
                x[i, lane] = point[i]
        for k in range(len(c)):
            for i in range(d):
                store(s, (i, 0), (load_wide(x, (i, 0)) - centre[k, i]) * factor[k, i])
            total = full_like(load_wide(s, (0, 0)), -c[k])
            for i in range(d):
                slope = 0.5 * A[k, i, i] * load_wide(s, (i, 0)) + b[k, i]
                for j in range(i + 1, d):
                    slope += A[k, i, j] * load_wide(s, (j, 0))
                total += slope * load_wide(s, (i, 0))
            store(out, (k, left), total)
