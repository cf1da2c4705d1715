"""Weighted sums of the rows of a kernel matrix."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from optkm.arrays import Array, Index, read_only, support
from optkm.compiled.jit import entry
from optkm.compiled.threads import parallel_range


class Weights(NamedTuple):
    """A matrix of outputs by rows, in compressed sparse row form with sorted indices."""

    start: Index
    row: Index
    value: Array

    @property
    def outputs(self) -> int:
        return len(self.start) - 1

    @classmethod
    def of_vector(cls, value: Array) -> Weights:
        return cls(np.array([0, len(value)]), np.arange(len(value)), value)

    @classmethod
    def of_matrix(cls, matrix: Array) -> Weights:
        outputs, rows = matrix.shape
        return cls(rows * np.arange(outputs + 1), np.tile(np.arange(rows), outputs), matrix.flatten())

    @classmethod
    def of_entries(cls, start: Index, row: Index, value: Array) -> Weights:
        """From each output's entries in any order."""
        order = (row + (row.max(initial=0) + 1) * cls(start, row, value).output).argsort(kind="stable")
        return cls(start, row[order], value[order])

    @property
    def output(self) -> Index:
        """That of each entry."""
        return np.arange(self.outputs).repeat(self.start[1:] - self.start[:-1])

    def take(self, outputs: Index) -> Weights:
        counts = self.start[outputs + 1] - self.start[outputs]
        start = np.append(0, counts.cumsum())
        entries = np.arange(start[-1]) + (self.start[outputs] - start[:-1]).repeat(counts)
        return Weights(start, self.row[entries], self.value[entries])

    def compact(self) -> tuple[Index, Weights]:
        """The rows that have a weight, and the weights of these alone."""
        place = np.bincount(self.row)
        used = support(place)
        place[used] = np.arange(len(used))
        return used, Weights(self.start, place[self.row], self.value)

    def matrix(self, rows: int) -> Any:
        """As a dense array if that multiplies faster, and else as a sparse one. Both slice quickly by rows."""
        if len(self.value) == self.outputs * rows:
            return self.value.reshape(self.outputs, rows)
        matrix = sparse.csr_array((self.value, self.row, self.start), shape=(self.outputs, rows))
        return matrix.toarray() if 12 * len(self.value) > self.outputs * rows else matrix.tocsc()

    @staticmethod
    @cache
    def none() -> Weights:
        return Weights(np.zeros(1, np.intp), np.empty(0, np.intp), np.empty(0))


def add_rows(matrix: Array, slots: Index, weights: Weights, out: Array) -> None:
    """`out += weights @ matrix[slots]`, where a negative slot stands for a row of zeros."""
    if weights.outputs >= 4 and len(weights.value) == weights.outputs * len(slots):  # BLAS reads each row only once.
        dense, rows = weights.matrix(len(slots)), np.flatnonzero(slots >= 0)
        whole = len(rows) == len(matrix) and (slots == np.arange(len(slots))).all()
        for some in [slice(None)] if whole else np.array_split(rows, 1 + len(rows) * out.shape[1] // 2**18):
            out += dense[:, some] @ matrix[some if whole else slots[some]]
        return
    matrix, work = read_only(matrix), 0.4 * len(weights.value) * out.shape[1]
    parallel_range(lambda begin, end: _add_rows(matrix, slots, weights, out, begin, end), out.shape[1], work)


@entry
def _add_rows(matrix: Array, slots: Index, weights: Weights, out: Array, begin: int, end: int) -> None:
    start, row, value = weights
    for output in range(len(out)):
        for e in range(start[output], start[output + 1]):
            slot, weight = slots[row[e]], value[e]
            if slot >= 0:
                for column in range(np.uintp(begin), np.uintp(end)):
                    out[output, column] += weight * matrix[slot, column]


@entry
def weighted_sums(weights: Weights, values: Array) -> Array:
    """`weights @ values.T`."""
    start, row, value = weights
    out = np.empty((len(start) - 1, len(values)))
    for t in range(len(values)):
        for output in range(len(out)):
            total = 0.0
            for e in range(np.uintp(start[output]), np.uintp(start[output + 1])):
                total += value[e] * values[t, np.uintp(row[e])]
            out[output, t] = total
    return out


@entry
def gather(matrix: Array, slots: Index, columns: Index, out: Array, rows: Index, places: Index) -> None:
    """`out[np.ix_(rows, places)] = matrix[np.ix_(slots, columns)]`, without the temporary."""
    for r in range(len(slots)):
        source, target = np.uintp(slots[r]), np.uintp(rows[r])
        for c in range(len(columns)):
            out[target, np.uintp(places[c])] = matrix[source, np.uintp(columns[c])]
