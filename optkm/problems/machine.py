"""What problems have in common when their answer is a function f(x) = Σ β_i k(x_i, x) + b."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from optkm.arrays import Array, read_only
from optkm.inputs import as_labels, as_points, as_vector, require_number
from optkm.kernels import Precomputed
from optkm.kernels.expansion import Expansion, Predictor
from optkm.problems.base import Point, Problem
from optkm.problems.space import KernelSpace


class KernelMachine(Problem):
    """A problem over a `KernelSpace`. Its solutions predict, so an estimator can be built on it."""

    def __init__(self, space: KernelSpace) -> None:
        self.space, self.kernel, self.sample_weight = space, space.kernel, space.sample_weight
        self.gram, self.kept, self.convexity = space.gram, space.kept, space.convexity

    @abstractmethod
    def coefficients(self, point: Point) -> tuple[Array, float]:
        """β, over the kept samples, and b of a complete point."""

    def expansion(self, point: Point) -> Expansion:
        """The function that a complete point stands for."""
        return self.space.expansion(*self.coefficients(point))

    def decision_function(self, point: Any, X: Any) -> Array:
        """f at each row of X, for a solution or any other point."""
        X, expected = as_points(X), self.space.samples.shape[1]
        if X.shape[1] != expected:
            each = "training sample" if isinstance(self.kernel, Precomputed) else "feature"
            raise ValueError(f"X must have {expected} columns, one for each {each}, but it has {X.shape[1]}")
        return Predictor.of([self.expansion(self.complete(point))])(X)[0]

    def cvxpy_objection(self) -> str | None:
        return self.space.cvxpy_objection()

    def given(self, point: Any, name: str) -> dict[str, Any]:
        """A candidate's variables, checked and copied: `name`, with a value for each sample, and `b` and `rho`.

        An array alone stands for `name`.
        """
        given = point if isinstance(point, Mapping) else {name: point}
        if name not in given:
            raise ValueError(f"a point of {self!r} needs the variable {name!r}, but it has {list(given)}")
        vector = as_vector(given[name], len(self.sample_weight), name)
        if len(self.kept) < len(vector) and np.count_nonzero(vector[self.kept]) < np.count_nonzero(vector):
            raise ValueError(f"{name} must be zero for the samples that have no weight")
        for key in (numbers := [key for key in ("b", "rho") if key in given]):
            require_number(key, np.asarray(given[key])[()])
        return {name: vector} | {key: float(given[key]) for key in numbers}

    def spread(self, values: Array) -> Array:
        """Values of the kept samples, with zeros put in for the others."""
        if len(values) == len(self.sample_weight):
            return values
        out = np.zeros(len(self.sample_weight))
        out[self.kept] = values
        return out

    def two_classes(self, y: Any) -> tuple[Array, Array]:
        """The two labels in sorted order, and y as -1 for the first and +1 for the second."""
        y = as_labels(y, len(self.sample_weight))
        first = y == y[0]
        classes = np.array([y[0], y[first.argmin()]], y.dtype)
        if np.count_nonzero(first | (y == classes[1])) < len(y):
            raise ValueError(f"a problem takes two classes, but y has {len(np.unique(y))}; the estimators take more")
        if np.count_nonzero(first[self.kept]) in (0, len(self.kept)):
            raise ValueError("two classes are needed, but the samples with a positive weight are all of one class")
        classes.sort()
        return classes, read_only(np.where(y == classes[0], -1.0, 1.0))
