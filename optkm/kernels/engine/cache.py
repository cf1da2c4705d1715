"""Rows of a Gram matrix that are remembered, for kernels that cost more to compute than to read from memory.

The columns are cut into segments, such as the classes, and a row is remembered one segment at a time. So a pair of
classes computes only the part that it needs, and leaves it for every other pair that has one of those classes.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from optkm.arrays import Array, Index, read_only
from optkm.compiled.threads import out_of_turn
from optkm.kernels.engine.sources import Source
from optkm.kernels.engine.tiles import Supply
from optkm.kernels.engine.weights import Weights, add_rows, gather


class Segment:
    """The most recently used rows, within some columns. Hold `lock` while reading them."""

    def __init__(self, source: Source, X: Array, members: Index, capacity: int) -> None:
        self.source, self.X, self.members, self.capacity = source, X, members, capacity
        self.lock = Lock()
        self.values = np.empty((capacity, len(members)))  # Memory is committed only as rows are written.
        self.slot = np.full(X.shape[0], -1)  # row -> slot
        self._owner = np.full(capacity, -1)  # slot -> row
        self._last_use = np.zeros(capacity, np.intp)
        self._clock = self._filled = 0
        self._columns: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.source, self.X, self.members, self.capacity)

    def fetch(self, rows: Index) -> Index:
        """The slots of at most `capacity` rows, computing those that are missing."""
        slots = self.slot[rows]
        self._clock += 1
        self._last_use[slots[slots >= 0]] = self._clock
        missing = np.unique(rows[slots < 0])
        if not len(missing):
            return slots
        if self._columns is None:
            self._columns = self.source.columns(self.X, self.members)
        if self._filled + len(missing) <= self.capacity:
            fresh = np.arange(self._filled, self._filled + len(missing))
            self.source.fill(missing, self._columns, self.values[fresh[0] : fresh[-1] + 1])
            self._filled += len(missing)
        else:
            fresh, self._filled = self._evict(len(missing)), self.capacity
            for first in range(0, len(missing), step := min(128, 1 + self.capacity // 8)):
                block = np.empty((len(missing[first : first + step]), len(self.members)))
                self.source.fill(missing[first : first + step], self._columns, block)
                self.values[fresh[first : first + step]] = block
        # Rows are entered only once they are complete, so an interrupt cannot leave a half-written one.
        self._owner[fresh], self._last_use[fresh], self.slot[missing] = missing, self._clock, fresh
        return self.slot[rows]

    def _evict(self, count: int) -> Index:
        oldest = np.argpartition(self._last_use, count - 1)[:count]
        owners = self._owner[oldest]
        self.slot[owners[owners >= 0]], self._owner[oldest] = -1, -1
        return oldest

    def batches(self, rows: Index) -> Iterator[Index]:
        """Slots for `rows`, as many at a time as fit, and -1 for the others. Rows already here come first."""
        if len(rows) <= self.capacity:
            yield self.fetch(rows)
            return
        order = np.argsort(self.slot[rows] < 0, kind="stable")
        for first in range(0, len(rows), self.capacity):
            slots, batch = np.full(len(rows), -1), order[first : first + self.capacity]
            slots[batch] = self.fetch(rows[batch])
            yield slots


class _Whole(Segment):
    """A symmetric matrix that is in memory already."""

    def __init__(self, source: Source, X: Array, members: Index, capacity: int) -> None:
        self.source, self.X, self.members, self.capacity = source, X, members, capacity
        self.lock, self.values, self.slot = Lock(), X, members

    def fetch(self, rows: Index) -> Index:
        return rows


class _Part(NamedTuple):
    """The columns that lie in one segment: their offsets there, and their places among all the columns."""

    segment: Segment
    offsets: Index
    places: Index

    def fill(self, rows: Index, out: Array) -> None:
        with self.segment.lock:
            for slots in self.segment.batches(rows):
                here = np.flatnonzero(slots >= 0)
                gather(read_only(self.segment.values), slots[here], self.offsets, out, here, self.places)

    def product(self, rows: Index, weights: Weights) -> Array:
        total = np.zeros((weights.outputs, len(self.segment.members)))
        with self.segment.lock:
            for slots in self.segment.batches(rows):
                add_rows(self.segment.values, slots, weights, total)
        return total[:, self.offsets]


class _Parts(NamedTuple):
    parts: list[_Part]
    size: int
    points: Index


class Cached(Source):
    """A source whose rows and columns are the same points X. It stores float64, so certificates can read it too."""

    def __init__(self, source: Source, X: Array, segments: Sequence[Segment]) -> None:
        self.source, self.X, self.segments, self.cost = source, X, segments, source.cost
        self._segment, self._offset = np.empty(X.shape[0], np.intp), np.empty(X.shape[0], np.intp)
        for number, segment in enumerate(segments):
            self._segment[segment.members], self._offset[segment.members] = number, np.arange(len(segment.members))

    @classmethod
    def of_rows(cls, source: Source, X: Array, segments: Sequence[Index], capacity: int) -> Cached:
        return cls(source, X, [Segment(source, X, members, capacity) for members in segments])

    @classmethod
    def of_matrix(cls, source: Source, X: Array, K: Array) -> Cached:
        return cls(source, X, [_Whole(source, K, np.arange(len(K)), len(K))])

    @property
    def complete(self) -> bool:
        """Whether the whole matrix is in memory already."""
        return isinstance(self.segments[0], _Whole)

    def keep(self, rows: Index) -> Source:
        return self.source.keep(rows)

    def supply(self, index: Index, dtype: Any) -> Supply | None:
        return self.source.supply(index, dtype)

    def columns(self, Z: Array, index: Index, dtype: Any = np.float64) -> _Parts:
        if Z is not self.X:
            raise ValueError("a cache holds no values for new points")
        numbers, parts = self._segment[index], []
        for number in np.flatnonzero(np.bincount(numbers)).tolist():
            places = np.flatnonzero(numbers == number)
            parts.append(_Part(self.segments[number], self._offset[index[places]], places))
        return _Parts(parts, len(index), index)

    def fill(self, rows: Index, columns: _Parts, out: Array, *, symmetric: bool = False) -> None:
        # Whole rows are worth computing when the columns are much of them. Otherwise compute the block alone.
        width = sum(len(part.segment.members) for part in columns.parts)
        missing = sum(np.count_nonzero(s.slot[rows] < 0) * len(s.members) for s, _, _ in columns.parts)
        if 2 * columns.size < width and missing > len(rows) * columns.size / 2:
            self.source.fill(rows, self.source.columns(self.X, columns.points, out.dtype), out, symmetric=symmetric)
            return
        for part in columns.parts:
            out_of_turn(part.fill, rows, out)

    def product(self, rows: Index, weights: Weights, columns: _Parts) -> Array:
        out = np.empty((weights.outputs, columns.size))
        for part in columns.parts:
            out[:, part.places] = out_of_turn(part.product, rows, weights)
        return out
