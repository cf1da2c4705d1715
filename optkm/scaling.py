"""Features in standard units."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from optkm.arrays import Array


@dataclass(frozen=True, eq=False)
class Scaling:
    """The map x -> (x - centre) * factor, with one number of each for each feature."""

    centre: Array
    factor: Array

    @classmethod
    def standard(cls, X: Array, weight: Array) -> Scaling:
        """To mean 0 and variance 1. A feature that is constant to within rounding becomes 0."""
        centre = np.average(X, axis=0, weights=weight)
        deviation = np.sqrt(np.average((X - centre) ** 2, axis=0, weights=weight))
        return cls(centre, 1 / np.where(deviation > 1e-13 * abs(centre), deviation, np.inf))

    def __call__(self, X: Array) -> Array:
        return (X - self.centre) * self.factor
