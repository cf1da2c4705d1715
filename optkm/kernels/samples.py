"""Training points, whose subsets share Gram matrices."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from threading import Lock
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from optkm.arrays import Array, Index, support
from optkm.kernels.base import Kernel
from optkm.kernels.definiteness import Verdict, judge
from optkm.kernels.gram import Gram


@dataclass(eq=False)
class _Table:
    X: Array
    usable: Index
    segments: Sequence[Index]
    megabytes: float
    grams: list[tuple[Kernel, str, Gram, Verdict]] = field(default_factory=list)
    lock: Lock = field(default_factory=Lock)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Table, (self.X, self.usable, self.segments, self.megabytes)


@dataclass(frozen=True, eq=False)
class Samples(NDArrayOperatorsMixin):
    """Some rows of a table. A problem takes it in place of X, and then shares kernel work with its siblings.

    It can be read like an array. The sharing ends when the last subset is dropped: there is no global cache.
    """

    table: _Table
    index: Index

    @classmethod
    def of(cls, X: Array, weight: Array, segments: Sequence[Index] = (), megabytes: float = 200) -> Samples:
        """All rows of a clean X. Rows without weight take no part in deciding whether a kernel is definite."""
        return cls(_Table(X, support(weight), segments, megabytes), np.arange(len(X)))

    def __len__(self) -> int:
        return len(self.index)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.table.X.shape[1]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.table.X[self.index], dtype)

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

    def contains(self, other: Samples) -> bool:
        """Whether each of the other's points is one of these."""
        return other.table is self.table or {x.tobytes() for x in other[:]} <= {x.tobytes() for x in self[:]}

    def gram(self, kernel: Kernel, indefinite: str = "raise") -> tuple[Gram, Verdict]:
        """The Gram matrix of these rows, and what is known about its definiteness."""
        table = self.table
        with table.lock:
            known = (entry[2:] for entry in table.grams if entry[1] == indefinite and _same(entry[0], kernel))
            if (found := next(known, None)) is None:
                gram = Gram.of(kernel, table.X, table.segments, table.megabytes)
                found = gram, judge(gram.take(table.usable), indefinite)
                table.grams.append((kernel, indefinite, *found))
        return found[0].take(self.index), found[1]


def _same(a: Kernel, b: Kernel) -> bool:
    try:
        return a is b or bool(a == b)
    except ValueError:  # They have arrays for parameters.
        return False
