"""The Gram matrix as an operator: blocks and products on demand, in bounded memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from optkm.arrays import Array, Index, dot, read_only
from optkm.compiled.jit import brief
from optkm.inputs import require_memory
from optkm.kernels.base import Kernel
from optkm.kernels.engine.cache import Cached
from optkm.kernels.engine.sources import Called, Factored, Source, Stored
from optkm.kernels.engine.weights import Weights

EPSILON = float(np.finfo(np.float64).eps)

Lender = Callable[[Kernel], Array]

WORTH_STORING = 4.0  # nanoseconds for a value; below this, computing it in float32 beats reading it from memory


@dataclass(frozen=True, eq=False)
class Shared:
    """What all views of one Gram matrix have in common."""

    kernel: Kernel
    X: Array
    source: Source
    diagonal: Array
    megabytes: float


class _Product(NamedTuple):
    vector: Array
    value: Array
    load: float


@dataclass(eq=False)
class Gram:
    """The matrix K[i, j] = k(x_i, x_j) of some points. `take` gives views, which share whatever is computed."""

    shared: Shared
    index: Index
    _columns: dict[Any, Any] = field(default_factory=dict, repr=False)
    _last: _Product | None = field(default=None, repr=False)

    @classmethod
    def of(
        cls,
        kernel: Kernel,
        X: Array,
        segments: Sequence[Index] = (),
        megabytes: float = 200,
        lender: Lender | None = None,
    ) -> Gram:
        """The Gram matrix of a float64 matrix X. Views that are unions of `segments` share rows best.

        A `lender` is asked for the whole matrix of a kernel that is worth storing.
        """
        n, diagonal, source = len(X), kernel.diagonal(X), kernel.source(X)
        capacity = int(min(n, max(1, megabytes * 2**20 / (8 * n))))
        if isinstance(source, Stored):
            source = Cached.of_matrix(source, X, X)
        elif isinstance(source, Factored) and 4 * X.shape[1] < n:
            pass  # Its products are cheaper than reading stored rows.
        elif lender and source.cost > WORTH_STORING and capacity == n:
            source = Cached.of_matrix(source, X, lender(kernel))
        elif isinstance(source, Called) or (source.cost > WORTH_STORING + 4000 / n and capacity > n / 2):
            source = Cached.of_rows(source, X, segments or [np.arange(n)], capacity)
        return cls(Shared(kernel, X, source, diagonal, megabytes), np.arange(n))

    def __len__(self) -> int:
        return len(self.index)

    def take(self, rows: Index) -> Gram:
        """The view K[rows][:, rows]."""
        return Gram(self.shared, self.index[rows])

    @cached_property
    def diagonal(self) -> Array:
        return self.shared.diagonal[self.index]

    @cached_property
    def lengths(self) -> Array:
        """√|K[i, i]|, so that |K[i, j]| ≤ lengths[i] lengths[j] when K is positive semidefinite."""
        return np.sqrt(abs(self.diagonal))

    def _prepared(self, dtype: Any) -> Any:
        if dtype not in self._columns:
            self._columns[dtype] = self.shared.source.columns(self.shared.X, self.index, dtype)
        return self._columns[dtype]

    def fill(self, rows: Index, out: Array, *, symmetric: bool = False) -> None:
        """Write K[rows] into the left part of `out`, in its precision."""
        self.shared.source.fill(self.index[rows], self._prepared(out.dtype.type), out, symmetric=symmetric)

    def rows(self, rows: Index, *, symmetric: bool = False) -> Array:
        """K[rows]."""
        out = np.empty((len(rows), len(self)))
        self.fill(rows, out, symmetric=symmetric)
        return self.shared.kernel.finite(out)

    def block(self, rows: Index, columns: Index) -> Array:
        """K[rows][:, columns]."""
        out, view = np.empty((len(rows), len(columns))), self.take(columns)
        self.shared.source.fill(self.index[rows], view._prepared(np.float64), out, symmetric=rows is columns)
        return self.shared.kernel.finite(out)

    def toarray(self) -> Array:
        """K as a new array."""
        require_memory(8 * len(self) ** 2, f"the Gram matrix of {len(self)} samples", "use fewer samples")
        return self.rows(np.arange(len(self)), symmetric=True)

    def combine(self, rows: Index, weights: Array, dtype: Any = np.float64) -> Array:
        """`weights @ K[rows]`, from kernel values that need only have this precision."""
        if not len(rows):
            return np.zeros(len(self))
        return self.shared.source.product(self.index[rows], Weights.of_vector(weights), self._prepared(dtype))[0]

    def times(self, matrix: Array, rows: Index | slice = slice(None), dtype: Any = np.float64) -> Array:
        """`K[:, rows] @ matrix`, in one pass, from kernel values that need only have this precision."""
        product = self.shared.source.product(self.index[rows], Weights.of_matrix(matrix.T), self._prepared(dtype))
        return self.shared.kernel.finite(product.T)

    def __matmul__(self, vector: Array) -> Array:
        """`K @ vector` in float64.

        The last product is remembered. If the new vector differs in few places, only those rows are computed, unless
        the rounding errors gathered that way could exceed twice those of a fresh product.
        """
        last = self._last = self._last or _Product(zero := np.zeros(len(self)), read_only(zero), 0.0)
        rows, weights, load, afresh = plan_product(vector := vector.copy(), last.vector, last.load, self.lengths)
        if afresh or len(rows):
            product = self.shared.kernel.finite(self.combine(rows, weights) + (0.0 if afresh else last.value))
            self._last = last = _Product(vector, read_only(product), load)
        return last.value

    def rounding(self, vector: Array) -> float:
        """Rounding may move entry i of `K @ vector` by this times `lengths[i]`: generous, if errors are random."""
        weighted = vector * self.lengths
        return 8 * EPSILON * dot(weighted, weighted) ** 0.5


@brief
def plan_product(vector: Array, last: Array, last_load: float, lengths: Array) -> tuple[Index, Array, float, bool]:
    """The rows and weights of a fresh product or of an update, and the sum of squares that its rounding grows with."""
    count = changes = 0
    load, gathered = 0.0, last_load
    for t in range(len(vector)):
        count, changes = count + (vector[t] != 0), changes + (vector[t] != last[t])
        load += (vector[t] * lengths[t]) ** 2
        gathered += ((vector[t] - last[t]) * lengths[t]) ** 2
    afresh = changes > 0 and (changes >= count or gathered > 4 * load)
    rows, weights, count = np.empty(len(vector) + 1, np.intp), np.empty(len(vector) + 1), 0
    for t in range(len(vector)):
        rows[count], weights[count] = t, vector[t] if afresh else vector[t] - last[t]
        count += weights[count] != 0
    return rows[:count], weights[:count], load if afresh else gathered, afresh
