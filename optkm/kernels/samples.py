"""Training points, whose subsets share Gram matrices."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from threading import Lock
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from optkm.arrays import Array, Index, read_only, support
from optkm.inputs import as_points, as_weights, dense
from optkm.kernels.base import Kernel
from optkm.kernels.definiteness import Verdict, judge
from optkm.kernels.gram import MEGABYTES, Gram, Lender


@dataclass(eq=False)
class _Table:
    X: Array
    usable: Index
    segments: Sequence[Index]
    megabytes: float
    lender: Lender | None = None
    grams: list[tuple[Kernel, Gram, dict[str, Verdict]]] = field(default_factory=list)
    lock: Lock = field(default_factory=Lock)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Table, (self.X, self.usable, self.segments, self.megabytes)

    def entry(self, kernel: Kernel) -> tuple[Gram, dict[str, Verdict]]:
        """The Gram matrix of all rows, with the verdicts on it so far. Hold the lock."""
        for known, gram, verdicts in self.grams:
            if same_kernel(known, kernel):
                return gram, verdicts
        fitted = kernel.fitted(self.X, np.bincount(self.usable, minlength=self.X.shape[0])) if kernel.learns else kernel
        self.grams.append((kernel, Gram.of(fitted, self.X, self.segments, self.megabytes, self.lender), {}))
        return self.grams[-1][1:]


@dataclass(frozen=True, eq=False)
class Samples(NDArrayOperatorsMixin):
    """Some rows of a table. A problem takes it in place of X, and then shares kernel work with its siblings.

    It can be read like an array. The sharing ends when the last subset is dropped: there is no global cache.
    """

    table: _Table
    index: Index

    @classmethod
    def of(
        cls,
        X: Array,
        weight: Array,
        segments: Sequence[Index] = (),
        megabytes: float = MEGABYTES,
        lender: Lender | None = None,
    ) -> Samples:
        """All rows of a clean X. Rows without weight take no part in deciding whether a kernel is definite."""
        return cls(_Table(X, support(weight), segments, megabytes, lender), np.arange(len(weight)))

    def __len__(self) -> int:
        return len(self.index)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.table.X.shape[1]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(dense(self.table.X[self.index]), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return getattr(ufunc, method)(*(x[:] if isinstance(x, Samples) else x for x in inputs), **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"neither the samples nor an array has the attribute {name!r}")
        return getattr(self[:], name)

    def __iter__(self) -> Iterator[Array]:
        return iter(self[:])

    def __getitem__(self, key: Any) -> Array:
        return np.asarray(self)[key]

    def take(self, rows: Index) -> Samples:
        return Samples(self.table, self.index[rows])

    def new_points(self, X: Any, *, precomputed: bool = False) -> Any:
        """X as a clean matrix that has the columns of these points."""
        X, expected = as_points(X, keep_sparse=True), self.shape[1]
        if X.shape[1] != expected:
            each = "training sample" if precomputed else "feature"
            raise ValueError(f"X must have {expected} columns, one for each {each}, but it has {X.shape[1]}")
        return X

    def contains(self, other: Samples) -> bool:
        """Whether each of the other's points is one of these."""
        return other.table is self.table or {x.tobytes() for x in other[:]} <= {x.tobytes() for x in self[:]}

    def gram(self, kernel: Kernel, indefinite: str = "raise") -> tuple[Gram, Verdict]:
        """The Gram matrix of these rows, and what is known about its definiteness."""
        with self.table.lock:
            gram, verdicts = self.table.entry(kernel)
            if indefinite not in verdicts:
                verdicts[indefinite] = judge(gram.take(self.table.usable), indefinite)
        return gram.take(self.index), verdicts[indefinite]

    def unjudged_gram(self, kernel: Kernel) -> Gram:
        """The Gram matrix of these rows, for a model that does not need it to be definite."""
        with self.table.lock:
            return self.table.entry(kernel)[0].take(self.index)


def weighted_samples(X: Any, sample_weight: Any, *, sparse: bool = False) -> tuple[Samples, Array, Index]:
    """A problem's own copy of its points and their weights, and the rows whose weight is not zero."""
    if not isinstance(X, Samples):
        X = as_points(X, copy=True, keep_sparse=sparse)
    elif not (sparse or isinstance(X.table.X, np.ndarray)):
        X = Samples(replace(X.table, X=dense(X.table.X), grams=[], lock=Lock()), X.index)
    weight = read_only(as_weights(sample_weight, X.shape[0]))
    return X if isinstance(X, Samples) else Samples.of(X, weight), weight, support(weight)


def same_kernel(a: Kernel, b: Kernel) -> bool:
    try:
        return a is b or bool(a == b)
    except ValueError:  # They have arrays for parameters.
        return False
