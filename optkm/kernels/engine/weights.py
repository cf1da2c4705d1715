"""Weighted sums of the rows of a kernel matrix."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from optkm.arrays import Array, Index, read_only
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

    @staticmethod
    @cache
    def none() -> Weights:
        return Weights(np.zeros(1, np.intp), np.empty(0, np.intp), np.empty(0))


def add_rows(matrix: Array, slots: Index, weights: Weights, out: Array) -> None:
    """`out += weights @ matrix[slots]`, where a negative slot stands for a row of zeros."""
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
def gather(matrix: Array, slots: Index, columns: Index, out: Array, rows: Index, places: Index) -> None:
    """`out[np.ix_(rows, places)] = matrix[np.ix_(slots, columns)]`, without the temporary."""
    for r in range(len(slots)):
        source, target = np.uintp(slots[r]), np.uintp(rows[r])
        for c in range(len(columns)):
            out[target, np.uintp(places[c])] = matrix[source, np.uintp(columns[c])]
