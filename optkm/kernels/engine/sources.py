"""The ways to a kernel's values, behind one interface."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from optkm.arrays import Array, Index, read_only
from optkm.compiled.lanes import WIDE
from optkm.compiled.memory import aligned
from optkm.compiled.threads import parallel_range, stop_if_abandoned
from optkm.kernels.engine import tiles
from optkm.kernels.engine.factor import Factor
from optkm.kernels.engine.packing import Layout, Panels, empty_rows, lay_out, pack_panels, pack_rows
from optkm.kernels.engine.tracing import Op, Program, Space
from optkm.kernels.engine.weights import Weights, add_rows, weighted_sums

_BLOCK = 2**17  # values that NumPy handles at a time: 1 MB, so that its temporaries stay in cache
_FEW = 32  # points to predict
_WORTH_BATCHING = 12.0  # nanoseconds for a value; above this, rows are computed many at a time and shared


class Source(ABC):
    """The values k(x, z) between fixed points x, the rows, and any points z, the columns."""

    cost: float
    """About how many nanoseconds a float64 value takes. It decides about threads and caching, never about results."""

    takes_sparse: ClassVar[bool] = False
    """Whether its columns may be rows of a sparse matrix."""

    @abstractmethod
    def keep(self, rows: Index) -> Source:
        """The source of these rows alone, holding no other data."""

    def columns(self, Z: Array, index: Index, dtype: Any = np.float64) -> Any:
        """Prepare `Z[index]` to be columns. With float32, their values may be computed faster and more roughly."""
        return _Selection(Z, index)

    @abstractmethod
    def fill(self, rows: Index, columns: Any, out: Array, *, symmetric: bool = False) -> None:
        """Write k(rows, columns) to the left part of `out`. It is `symmetric` if both are the same points."""

    def supply(self, index: Index, dtype: Any) -> tiles.Supply | None:
        """A way for compiled code to compute single rows among the points `index`, if that is cheap."""
        return None

    def at(self, Z: Array, n: int, weights: Weights) -> Array:
        """`weights @ k(rows, Z)` for all n rows."""
        return self.product(np.arange(n), weights, self.columns(Z, np.arange(Z.shape[0])))

    def product_cost(self, rows: int, columns: int) -> float:
        """About how many nanoseconds a product of this size takes in float64."""
        return self.cost * rows * columns

    def product(self, rows: Index, weights: Weights, columns: Any) -> Array:
        """`weights @ k(rows, columns)` in float64, without holding the block."""
        out = np.zeros((weights.outputs, columns.size))
        width = min(columns.size, 512)
        for left in range(0, columns.size, width):
            some = _Selection(columns.Z, columns.index[left : left + width])
            total = np.zeros((weights.outputs, some.size))
            for first in range(0, len(rows), 4096):
                block = np.empty((len(rows[first : first + 4096]), some.size))
                self.fill(rows[first : first + 4096], some, block)
                slots = np.full(len(rows), -1)
                slots[first : first + 4096] = np.arange(len(block))
                add_rows(block, slots, weights, total)
            out[:, left : left + width] = total
        return out


class _Selection(NamedTuple):
    Z: Array
    index: Index  # type: ignore[assignment]

    @property
    def size(self) -> int:
        return len(self.index)


@dataclass(frozen=True)
class Tiled(Source):
    """A traced formula, run by compiled code. With several formulas, their rows of a result come one after another."""

    X: Array
    program: Program
    layout: Layout
    cost: float

    @classmethod
    def of(cls, X: Array, program: Program, spaces: list[Space]) -> Tiled:
        layout, density = lay_out(spaces, X)
        cost = 0.0
        for (op, _, space, _), p in zip(program.code.tolist(), program.constants[:, 0].tolist(), strict=True):
            cost += 0.75
            if op <= Op.EUCLIDEAN:
                cost += 0.06 * density * len(spaces[space].columns)
            elif op == Op.MINKOWSKI:
                cost += (0.15 if p in (1, np.inf) else 1.5) * len(spaces[space].columns)
        return cls(X, program, layout, cost * 256 / WIDE)  # The figures are for 32-byte registers.

    def keep(self, rows: Index) -> Tiled:
        return replace(self, X=self.X.take(rows, axis=0))

    def columns(self, Z: Array, index: Index, dtype: Any = np.float64) -> Panels:
        return pack_panels(self.layout, Z, index, dtype)

    def fill(self, rows: Index, columns: Panels, out: Array, *, symmetric: bool = False) -> None:
        self._sweep(rows, columns, out, symmetric, Weights.none())

    def product(self, rows: Index, weights: Weights, columns: Panels) -> Array:
        return self._sweep(rows, columns, np.empty((0, 0), columns.value.dtype), False, weights)

    def at(self, Z: Array, n: int, weights: Weights) -> Array:
        if len(Z) > _FEW or len(Z) >= n:
            return super().at(Z, n, weights)
        # A few points would leave most lanes of a panel idle, so they become the rows.
        values = np.empty((len(Z), n))
        Tiled(Z, self.program, self.layout, self.cost).fill(np.arange(len(Z)), self._own_columns, values)
        return weighted_sums(weights, read_only(values))

    @cached_property
    def _own_columns(self) -> Panels:
        return self.columns(self.X, np.arange(len(self.X)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Tiled, (self.X, self.program, self.layout, self.cost)  # Panels depend on the processor.

    @property
    def supplies(self) -> bool:
        return self.cost <= _WORTH_BATCHING

    def supply(self, index: Index, dtype: Any) -> tiles.Supply | None:
        if not self.supplies:
            return None
        X, panels = read_only(self.X), self.columns(self.X, index, dtype)
        scratch = empty_rows(self.layout, 1, dtype), self._registers(dtype), np.empty(len(self.layout.column), dtype)
        return tiles.Supply(self.program, self.layout, X, index, panels, *scratch)

    def _registers(self, dtype: Any) -> Array:
        return aligned((len(self.program.code), tiles.HEIGHT, WIDE // np.dtype(dtype).itemsize), dtype)

    def _sweep(self, rows: Index, panels: Panels, block: Array, symmetric: bool, weights: Weights) -> Array:
        dtype, count = panels.value.dtype, len(panels.value)
        width = WIDE // dtype.itemsize
        pack_rows(self.layout, read_only(self.X), rows, packed := empty_rows(self.layout, len(rows), dtype))
        product = np.zeros((len(self.program.outputs) * weights.outputs, count * width))

        given = self.program, self.layout, packed, panels

        def run(begin: int, end: int) -> None:
            tiles.sweep(*given, begin, end, self._registers(dtype), block, symmetric, weights, product)

        work = len(rows) * panels.size * self.cost * dtype.itemsize / 8
        parallel_range(run, count, work / 2 if symmetric else work)
        return product[:, : panels.size]


@dataclass(frozen=True)
class Factored(Source):
    """The Gram matrix F Fᵀ of training points. Its products need no kernel values."""

    F: Any
    blocks: Source  # for the values themselves
    points: Any  # those of `blocks`: the training points, or else F
    cost: float

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "program" in state:  # Version 0.1 stored a `Tiled` for the linear kernel under this name.
            object.__setattr__(self, "__class__", Tiled)

    def keep(self, rows: Index) -> Source:
        return self.blocks.keep(rows)

    def columns(self, Z: Array, index: Index, dtype: Any = np.float64) -> _FactoredColumns:
        return _FactoredColumns(Factor(self.F, index), cache(lambda: self.blocks.columns(self.points, index, dtype)))

    def fill(self, rows: Index, columns: _FactoredColumns, out: Array, *, symmetric: bool = False) -> None:
        self.blocks.fill(rows, columns.for_blocks(), out, symmetric=symmetric)

    def supply(self, index: Index, dtype: Any) -> tiles.Supply | None:
        return self.blocks.supply(index, dtype)

    def product(self, rows: Index, weights: Weights, columns: _FactoredColumns) -> Array:
        return columns.factor.times(Factor(self.F, rows).sums(weights.matrix(len(rows))).T).T

    def product_cost(self, rows: int, columns: int) -> float:
        return (4 + self.F.size / self.F.shape[0]) * (rows + columns)


class _FactoredColumns(NamedTuple):
    factor: Factor
    for_blocks: Callable[[], Any]


@dataclass(frozen=True)
class Called(Source):
    """A function of two arrays of points, called on blocks."""

    X: Array
    function: Callable[[Array, Array], Array]
    cost: float = 50.0

    def keep(self, rows: Index) -> Called:
        return replace(self, X=self.X[rows])

    def fill(self, rows: Index, columns: _Selection, out: Array, *, symmetric: bool = False) -> None:
        width = min(columns.size, max(_BLOCK // max(len(rows), 1), 512))
        for left in range(0, columns.size, width):
            Z = columns.Z[columns.index[left : left + width]]
            for first in range(0, len(rows), height := _BLOCK // width):
                stop_if_abandoned()
                X = self.X[rows[first : first + height]]
                out[first : first + X.shape[0], left : left + Z.shape[0]] = self.function(X, Z)


@dataclass(frozen=True)
class Stored(Source):
    """A precomputed kernel: a point z is its own values against all training points, of which the rows are some."""

    training: Index
    cost: float = 2.0

    def keep(self, rows: Index) -> Stored:
        return Stored(self.training[rows])

    def at(self, Z: Array, n: int, weights: Weights) -> Array:
        return weighted_sums(weights._replace(row=self.training[weights.row]), read_only(Z))

    def fill(self, rows: Index, columns: _Selection, out: Array, *, symmetric: bool = False) -> None:
        out[:, : columns.size] = columns.Z[np.ix_(columns.index, self.training[rows])].T
