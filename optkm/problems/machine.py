"""What problems have in common when their answer is a function f(x) = Σ β_i k(x_i, x) + b."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

import numpy as np

from optkm.arrays import Array, read_only
from optkm.inputs import as_labels, as_points, as_weights, memory_objection, require_choice
from optkm.kernels import Convexity, Precomputed
from optkm.kernels.definiteness import INDEFINITE, Clipped
from optkm.kernels.expansion import Expansion, Predictor
from optkm.kernels.given import as_kernel
from optkm.kernels.samples import Samples
from optkm.problems.base import Point, Problem

_CVXPY_BYTES = 250  # for each entry of the Gram matrix, with Clarabel's factorisation


class KernelMachine(Problem):
    """A problem on the Gram matrix of weighted samples.

    Samples without weight take no part. `kept` lists the others, and `gram` is their matrix, clipped if need be.
    """

    def __init__(self, X: Any, kernel: Any, sample_weight: Any, indefinite: str) -> None:
        require_choice("indefinite", indefinite, INDEFINITE)
        self.kernel = as_kernel(kernel)
        if not isinstance(X, Samples):
            X = as_points(X, copy=True)
        self.sample_weight = read_only(as_weights(sample_weight, len(X)))
        self.samples = X if isinstance(X, Samples) else Samples.of(X, self.sample_weight)
        self.kept = np.flatnonzero(self.sample_weight)
        self.gram, verdict = self.samples.take(self.kept).gram(self.kernel, indefinite)
        self.convexity, self._original, self._clipped = verdict.convexity, self.gram, None
        if verdict.eigenvalue is not None and indefinite == "clip":
            self._clipped = Clipped.of(self.gram)
            self.gram, self.convexity = self._clipped.gram, Convexity.CLIPPED

    @abstractmethod
    def coefficients(self, point: Point) -> tuple[Array, float]:
        """β, over the kept samples, and b of a complete point."""

    def expansion(self, point: Point) -> Expansion:
        """The function that a complete point stands for, in terms of the kernel as it was given."""
        beta, b = self.coefficients(point)
        return Expansion.of(self._original, self._clipped.project(beta) if self._clipped else beta, b)

    def decision_function(self, point: Any, X: Any) -> Array:
        """f at each row of X, for a solution or any other point."""
        X, expected = as_points(X), self.samples.table.X.shape[1]
        if X.shape[1] != expected:
            each = "training sample" if isinstance(self.kernel, Precomputed) else "feature"
            raise ValueError(f"X must have {expected} columns, one for each {each}, but it has {X.shape[1]}")
        return Predictor.of([self.expansion(self.complete(point))])(X)[0]

    def cvxpy_objection(self) -> str | None:
        if self.convexity == Convexity.UNKNOWN:
            return 'cvxpy takes only convex problems, and this Gram matrix is or may be indefinite; try indefinite="clip"'
        n = len(self.gram)
        return memory_objection(_CVXPY_BYTES * n**2, f"the cvxpy model of {n} samples", 'use solver="native"')

    def spread(self, values: Array) -> Array:
        """Values of the kept samples, with zeros put in for the others."""
        out = np.zeros(len(self.samples))
        out[self.kept] = values
        return out

    def two_classes(self, y: Any) -> tuple[Array, Array]:
        """The two labels in sorted order, and y as -1 for the first and +1 for the second."""
        y = as_labels(y, len(self.samples))
        first = y == y[0]
        classes = np.array([y[0], y[first.argmin()]], y.dtype)
        if not (first | (y == classes[1])).all():
            raise ValueError(f"a problem takes two classes, but y has {len(np.unique(y))}; the estimators take more")
        classes.sort()
        signs = np.where(y == classes[0], -1.0, 1.0)
        if abs(signs[self.kept].sum()) == len(self.kept):
            raise ValueError("two classes are needed, but the samples with a positive weight are all of one class")
        return classes, read_only(signs)
