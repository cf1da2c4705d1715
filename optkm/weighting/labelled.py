"""Samples of two or more classes."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from optkm.arrays import Array, Index, read_only
from optkm.inputs import as_codes, as_points, as_weights


class Labelled(NamedTuple):
    """A copy of the samples that have a positive weight. A weight counts like so many repetitions of its row."""

    X: Array
    codes: Index
    weight: Array
    kept: Array  # which of the given rows these are

    @classmethod
    def of(cls, X: Any, y: Any, sample_weight: Any) -> Labelled:
        X = as_points(X)
        weight = as_weights(sample_weight, len(X))
        return cls(read_only(X[kept := weight > 0]), as_codes(y, weight), weight[kept], kept)

    def members(self) -> list[Index]:
        """The rows of each class."""
        return [np.flatnonzero(self.codes == code) for code in range(self.codes.max() + 1)]
