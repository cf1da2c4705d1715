"""What the problems that learn a mixture of kernels have in common."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from optkm.arrays import Array
from optkm.kernels import IndefiniteKernelError, Kernel
from optkm.kernels.base import mixture
from optkm.problems.base import Point, Problem


class Mixing(Problem):
    """A problem whose points have the `weights` of some `kernels`."""

    kernels: Sequence[Kernel]

    def kernels_at(self, point: Point) -> Sequence[Kernel]:
        """The kernels that the weights of a complete point are for."""
        return self.kernels

    def mixture(self, point: Any) -> Kernel:
        """The learned kernel of a solution or any other point."""
        point = self.complete(point)
        return mixture(self.kernels_at(point), point["weights"])

    def _per_kernel(self, point: Any, name: str) -> Array:
        """A candidate's variable that has a number for each kernel, checked and copied."""
        return _numbers(point.get(name, []) if isinstance(point, Mapping) else point, len(self.kernels), name)


@contextmanager
def definite(kernel: object, advice: str = "") -> Iterator[None]:
    """Refuse an indefinite kernel without the usual advice, for a model that has no stationary form."""
    try:
        yield
    except IndefiniteKernelError as error:
        message = f"{kernel} has the eigenvalue {error.eigenvalue:.6g} here, but this method needs definite kernels"
        raise IndefiniteKernelError(message + advice, error.eigenvalue) from None


def checked_weights(weights: Any, count: int) -> Array:
    """Weights that a user has fixed."""
    weights = _numbers(weights, count, "weights")
    if not weights.min() >= 0 < weights.max():
        raise ValueError(f"weights must not be negative, and one must be positive, but they are {weights}")
    return weights


def _numbers(given: Any, count: int, name: str) -> Array:
    values = np.array(given)
    if values.shape != (count,) or values.dtype.kind not in "biuf" or not np.isfinite(values).all():
        raise ValueError(f"{name} must be a finite number for each of the {count} kernels, not {given!r}")
    return values.astype(np.float64)
