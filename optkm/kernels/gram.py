"""The Gram matrix as an operator: blocks and products on demand, in bounded memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.extmath import row_norms

from optkm.arrays import EPSILON, Array, Index, dot, read_only, support
from optkm.compiled.jit import brief
from optkm.inputs import dense, require_memory
from optkm.kernels.base import Kernel
from optkm.kernels.engine.cache import Cached
from optkm.kernels.engine.factor import Factor
from optkm.kernels.engine.factoring import WIDEST
from optkm.kernels.engine.placement import placed
from optkm.kernels.engine.sources import Called, Factored, Source, Stored, Tiled
from optkm.kernels.engine.staged import Staged
from optkm.kernels.engine.tracing import Op
from optkm.kernels.engine.weights import Weights
from optkm.kernels.given import Precomputed
from optkm.kernels.pairs import block_of, explicit_features, source_of
from optkm.resources import accelerator

ALTERNATIVE = "use fewer samples, or LowRank(kernel) with a model and a solver that need only its factor"

Lender = Callable[[Kernel], Array]

_FEATURES = 2**30  # bytes for the explicit features of a kernel that could do without them

MEGABYTES = 200
"""The room for kernel values, unless an estimator's `cache_size` says otherwise."""

EXACT_LIMIT = 2000
"""Up to this many samples a factorisation of the whole matrix decides whether it is definite."""

WORTH_STORING = 4.0  # nanoseconds for a value; below this, computing it in float32 beats reading it from memory


@dataclass(frozen=True, eq=False)
class Shared:
    """What all views of one Gram matrix have in common."""

    kernel: Kernel
    X: Array
    source: Source
    diagonal: Array
    megabytes: float

    @property
    def held(self) -> bool:
        """Whether the whole matrix is in memory."""
        return isinstance(self.source, Cached) and self.source.complete

    @cached_property
    def width(self) -> int:
        """The number of the kernel's explicit features, or 0 if it has none that fit in memory."""
        if isinstance(self.source, Factored):
            return self.source.F.shape[1]
        width = _width(self.kernel, self.X)
        return width if width <= WIDEST and 8 * width * self.X.shape[0] <= _FEATURES else 0

    @cached_property
    def F(self) -> Any:
        """Those features, with K = F Fᵀ, or None."""
        if isinstance(self.source, Factored):
            return self.source.F
        return explicit_features(self.kernel.formula, self.X) if self.width else None


def _width(kernel: Kernel, X: Any) -> int:
    """How many explicit features the kernel has, or 0."""
    F = None if isinstance(kernel, Precomputed) else explicit_features(kernel.formula, X[:2])
    return 0 if F is None else F.shape[1]


def factored(kernel: Kernel, X: Any, source: Source) -> Factored | None:
    """A source that multiplies by way of the kernel's features, if that is cheaper than by its values."""
    n, own = X.shape[0], isinstance(source, Called)
    by_distances = isinstance(source, Tiled) and source.program.code[0, 0] != Op.DOT
    if by_distances or (n < 200 and not own) or not (width := _width(kernel, X)):
        return None
    fits = width <= X.shape[1] or 8 * n * width <= _FEATURES
    if not (own or source.takes_sparse or (4 * width < n and fits)):
        return None
    if (F := explicit_features(kernel.formula, X)) is None:
        return None
    blocks = source_of(lambda pairs: pairs.dot(), F) if own else source
    return Factored(F, blocks, F if own else X, blocks.cost)


def _needs_all(kernel: Kernel, X: Any, source: Source) -> bool:
    """Whether judging definiteness needs all values, or they come far cheaper together than a few rows at a time."""
    return isinstance(source, Staged) or not kernel.is_psd(X.shape[1])


class Fit(NamedTuple):
    """A function's values at the samples and its squared norm; βᵀKβ; and how far rounding may have moved them."""

    values: Array
    errors: Array
    norm: float
    dual_norm: float
    norm_error: float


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
        megabytes: float = MEGABYTES,
        lender: Lender | None = None,
    ) -> Gram:
        """The Gram matrix of a dense or a CSR matrix X of float64. Views that are unions of `segments` share rows best.

        A `lender` is asked for the whole matrix of a kernel that is worth storing.
        """
        n, source = X.shape[0], kernel.source(X)
        X = dense(X) if isinstance(source, Stored) else source.X  # type: ignore[attr-defined]
        if by_features := factored(kernel, X, source):
            diagonal = kernel.finite(row_norms(by_features.F, squared=True))
            return cls(Shared(kernel, X, by_features, diagonal, megabytes), np.arange(n))
        diagonal = kernel.diagonal(X)
        capacity = int(min(n, max(1, megabytes * 2**20 / (8 * n))))
        if isinstance(source, Stored):
            source = Cached.of_matrix(source, X, X)
        elif lender and source.cost > WORTH_STORING and capacity == n:
            source = Cached.of_matrix(source, X, lender(kernel))
        elif source.cost > WORTH_STORING and capacity == n <= EXACT_LIMIT and _needs_all(kernel, X, source):
            source = Cached.of_matrix(source, X, block_of(source, n, X, symmetric=not isinstance(source, Called)))
        elif placed(source, n * n) is not source:
            pass  # A GPU computes values faster than memory delivers them.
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

    @cached_property
    def factor(self) -> Factor | None:
        """F with K = F Fᵀ, if the kernel has explicit features."""
        return None if self.shared.F is None else Factor(self.shared.F, self.index)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_columns": {}}  # They are laid out for one processor, or lie on a GPU.

    def _prepared(self, dtype: Any, rows: int, *, fetched: bool = False) -> tuple[Source, Any]:
        """The source for so many rows, and these points as its columns."""
        source = placed(self.shared.source, rows * len(self), fetched=fetched)
        if (key := (dtype, source is self.shared.source or accelerator.get())) not in self._columns:
            self._columns[key] = source.columns(self.shared.X, self.index, dtype)
        return source, self._columns[key]

    def fill(self, rows: Index, out: Array, *, symmetric: bool = False) -> None:
        """Write K[rows] into the left part of `out`, in its precision."""
        source, columns = self._prepared(out.dtype.type, len(rows), fetched=True)
        source.fill(self.index[rows], columns, out, symmetric=symmetric)

    def rows(self, rows: Index, *, symmetric: bool = False) -> Array:
        """K[rows]."""
        out = np.empty((len(rows), len(self)))
        self.fill(rows, out, symmetric=symmetric)
        return self.shared.kernel.finite(out)

    def block(self, rows: Index, columns: Index) -> Array:
        """K[rows][:, columns]."""
        source, prepared = self.take(columns)._prepared(np.float64, len(rows), fetched=True)
        source.fill(self.index[rows], prepared, out := np.empty((len(rows), len(columns))), symmetric=rows is columns)
        return self.shared.kernel.finite(out)

    def fill_whole(self, out: Array, *, mirrored: bool) -> None:
        """Write K. Unless one half is `mirrored` from the other, they may differ by rounding."""
        source = self.shared.source
        if isinstance(source, Cached) and not source.complete:  # Remembering the rows would only copy them.
            source = source.source
        source = placed(source, out.size, fetched=True)
        source.fill(self.index, source.columns(self.shared.X, self.index), out, symmetric=mirrored)

    def toarray(self) -> Array:
        """K as a new array."""
        require_memory(8 * len(self) ** 2, f"the Gram matrix of {len(self)} samples", ALTERNATIVE)
        self.fill_whole(out := np.empty((len(self), len(self))), mirrored=True)
        return self.shared.kernel.finite(out)

    def combine(self, rows: Index, weights: Array, dtype: Any = np.float64) -> Array:
        """`weights @ K[rows]`, from kernel values that need only have this precision."""
        return self.combine_points(self.index[rows], weights, dtype)

    def combine_points(self, points: Index, weights: Array, dtype: Any = np.float64) -> Array:
        """The same for the rows of any of the shared points, within this view or not."""
        return self.product(points, Weights.of_vector(weights), dtype)[0]

    def product(self, points: Index, weights: Weights, dtype: Any = np.float64) -> Array:
        """The same with several outputs."""
        if not len(points):
            return np.zeros((weights.outputs, len(self)))
        source, columns = self._prepared(dtype, len(points))
        return source.product(points, weights, columns)

    def times(self, matrix: Array, rows: Index | slice = slice(None), dtype: Any = np.float64) -> Array:
        """`K[:, rows] @ matrix`, in one pass, from kernel values that need only have this precision."""
        return self.shared.kernel.finite(self.product(self.index[rows], Weights.of_matrix(matrix.T), dtype).T)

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

    def fit(self, beta: Array, coef: Array | None = None) -> Fit:
        """The function K β or, given the weights `coef` of the `factor`'s features, the function F coef.

        Where Fᵀβ cancels most of its digits, as it does at a huge C, only such weights can be accurate.
        """
        if coef is None or (factor := self.factor) is None:
            values, errors = self @ beta, self.rounding(beta) * self.lengths
            return Fit(values, errors, norm := dot(beta, values), norm, dot(abs(beta), errors))
        used, norm = support(beta), dot(coef, coef)
        some = factor.take(used)
        w, error = some.sums(beta[used]), 8 * EPSILON * some.spread_of_sums(beta[used])
        values = self.shared.kernel.finite(factor.times(coef))
        # Terms of one sign also round each partial sum.
        errors = EPSILON * (4 * factor.spread_of_times(coef) + factor.width**0.5 * abs(values))
        return Fit(values, errors, norm, dot(w, w), dot(error, abs(w) + error) + 8 * EPSILON * norm)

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
