"""What problems have in common when their answer is a function that predicts."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from optkm.arrays import Array, Index, read_only
from optkm.inputs import as_labels, as_vector, require_number
from optkm.kernels import Precomputed
from optkm.kernels.engine.factoring import WIDEST
from optkm.kernels.samples import Samples
from optkm.problems.base import Point, Problem
from optkm.problems.coordinates import Coordinates
from optkm.problems.space import KernelSpace


class Machine(Problem):
    """A problem whose solutions predict, so an estimator can be built on it. `kept` lists the samples with a weight."""

    kernel: Any = None

    def __init__(self, samples: Samples, sample_weight: Array, kept: Index) -> None:
        self.samples, self.sample_weight, self.kept = samples, sample_weight, kept

    @abstractmethod
    def function(self, point: Point) -> Any:
        """What a complete point stands for: an `Expansion`, a `Plane` or a `Surface`."""

    def decision_function(self, point: Any, X: Any) -> Array:
        """f at each row of X, for a solution or any other point."""
        function = self.function(self.complete(point))
        X = self.samples.new_points(X, precomputed=isinstance(self.kernel, Precomputed))
        return function.together([function])(X)[0]

    def _of_kept(self, values: Array) -> Array:
        """Those of the samples' values that belong to kept ones."""
        return values if len(values) == len(self.kept) else values[self.kept]

    def _two_classes(self, y: Any, advice: str = "the estimators take more") -> tuple[Array, Array]:
        """The two labels in sorted order, and y as -1 for the first and +1 for the second."""
        y = as_labels(y, len(self.sample_weight))
        first = y == y[0]
        classes = np.array([y[0], y[first.argmin()]], y.dtype)
        if np.count_nonzero(first | (y == classes[1])) < len(y):
            raise ValueError(f"a problem takes two classes, but y has {len(np.unique(y))}; {advice}")
        if np.count_nonzero(self._of_kept(first)) in (0, len(self.kept)):
            raise ValueError("two classes are needed, but the samples with a positive weight are all of one class")
        classes.sort()
        return classes, read_only(np.where(y == classes[0], -1.0, 1.0))


class KernelMachine(Machine):
    """A machine over a `KernelSpace`, with f(x) = Σ β_i k(x_i, x) + b."""

    def __init__(self, space: KernelSpace) -> None:
        super().__init__(space.samples, space.sample_weight, space.kept)
        self.space, self.kernel, self.gram, self.convexity = space, space.kernel, space.gram, space.convexity

    @abstractmethod
    def coefficients(self, point: Point) -> tuple[Array, float]:
        """β, over the kept samples, and b of a complete point."""

    def function(self, point: Point) -> Any:
        return self.space.expansion(*self.coefficients(point), self.feature_weights(point))

    def feature_weights(self, point: Point) -> Array | None:
        """The weights of the kernel's explicit features in f, if the point has its own."""
        return None

    def cvxpy_objection(self) -> str | None:
        return self.space.cvxpy_objection()


class DualMachine(KernelMachine):
    """A machine whose points are one dual `variable` for each sample, and numbers that follow from it.

    If the kernel has explicit features, a point may also have their weights, `coef`. They are then its function, and
    give the primal bound, while the dual variable gives only the dual one.
    """

    variable: ClassVar[str] = "alpha"

    @abstractmethod
    def repair(self, values: Array, coef: Array | None = None) -> Point:
        """A feasible point near these values, for a solver that meets the constraints only to its own precision."""

    def _vector(self, point: Any) -> Array:
        if isinstance(point, Mapping) and self.variable not in point:
            raise ValueError(f"a point of {self!r} needs the variable {self.variable!r}, but it has {list(point)}")
        values = point[self.variable] if isinstance(point, Mapping) else point
        return as_vector(values, len(self.sample_weight), self.variable)

    def _checked(self, point: Any, *numbers: str) -> dict[str, Any]:
        """The variable, and those of these numbers that a candidate has, checked and copied."""
        vector = self._vector(point)
        if len(self.kept) < len(vector) and np.count_nonzero(vector[self.kept]) < np.count_nonzero(vector):
            raise ValueError(f"{self.variable} must be zero for the samples that have no weight")
        found = {name: np.asarray(point[name])[()] for name in numbers if isinstance(point, Mapping) and name in point}
        for name, value in found.items():
            require_number(name, value)
        out = {self.variable: vector} | {name: float(value) for name, value in found.items()}
        # Without a factor, `coef` is from the same model in another form, such as its precomputed matrix.
        if isinstance(point, Mapping) and "coef" in point and self.gram.factor is not None:
            out["coef"] = as_vector(point["coef"], self.gram.factor.width, "coef", "explicit features")
        return out

    def feature_weights(self, point: Point) -> Array | None:
        return point.get("coef")

    def _point_of(self, values: Array, coef: Array | None = None) -> Point:
        """The point with these values for the kept samples."""
        return {self.variable: self.spread(values)} | ({} if coef is None else {"coef": coef})

    def _values(self, beta: Array, point: Point) -> Array:
        """f - b at the kept samples, for a point with this β."""
        return self.gram.factor.times(point["coef"]) if "coef" in point else self.gram @ beta  # type: ignore[union-attr]

    def _coordinates(self, cost: float = 0.0, *, free_bias: bool) -> Iterator[Coordinates]:
        """For cvxpy: a factor as it is, and then scaled in several ways. `cost` is the largest that may be capped."""
        if objection := self.cvxpy_objection():
            raise ValueError(objection)
        factor = self.gram.factor
        if factor is None or factor.width > max(len(self.gram), WIDEST):
            yield (own := Coordinates(self.space.L))
        else:
            own = Coordinates(self.kernel.finite(factor.toarray()), lambda w: w)
            yield own if factor.width <= max(len(self.gram), 64) else Coordinates(self.space.L)
        yield from own.principal(cost, centred=free_bias)

    def tidied(self, point: Point) -> Point | None:
        traces = abs(values := point[self.variable]) < 1e-6 * abs(values).max()
        if not values[traces].any():
            return None
        return {**point, self.variable: self.repair(np.where(traces, 0.0, values))[self.variable]}

    def as_start(self, point: Any) -> dict[str, Any]:
        return self.complete(self.spread(self._vector(point)[self.kept]))

    def spread(self, values: Array) -> Array:
        """Values of the kept samples, with zeros put in for the others."""
        if len(values) == len(self.sample_weight):
            return values
        out = np.zeros(len(self.sample_weight))
        out[self.kept] = values
        return out
