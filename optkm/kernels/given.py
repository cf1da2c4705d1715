"""Kernels whose values the user supplies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from optkm.arrays import Array
from optkm.inputs import as_points
from optkm.kernels.base import Kernel
from optkm.kernels.engine.sources import Stored
from optkm.kernels.pairs import Pairs, Values
from optkm.parameters import require_fields


@dataclass(frozen=True)
class Function(Kernel):
    """Any `function(X, Z)` that returns the matrix of k(X[i], Z[j]).

    Pass `psd=True` only if you can prove it. Otherwise its Gram matrix is measured.
    """

    function: Callable[[Array, Array], Any]
    psd: bool = False

    def formula(self, pairs: Pairs) -> Values:
        return pairs.call(self.function)

    def is_psd(self, n_features: int | None = None) -> bool:
        return self.psd


@dataclass(frozen=True)
class Precomputed(Kernel):
    """The data are kernel values already: the Gram matrix to train on, and k(new, training) to predict from.

    Pass `psd=True` only if you can prove it. Otherwise the Gram matrix is measured.
    """

    psd: bool = False

    def formula(self, pairs: Pairs) -> Values:
        raise ValueError("a precomputed kernel cannot be part of another kernel; combine the matrices instead")

    def is_psd(self, n_features: int | None = None) -> bool:
        return self.psd

    def __call__(self, X: Any, Z: Any = None) -> Array:
        return as_points(X).copy()

    def diagonal(self, X: Array) -> Array:
        if X.shape[0] != X.shape[1]:
            raise ValueError(f"a precomputed kernel matrix must be square to train on, but its shape is {X.shape}")
        return np.array(X.diagonal())

    def source(self, X: Array) -> Stored:
        return Stored(np.arange(X.shape[0]))


def as_kernels(kernels: Any, X: Any, sample_weight: Any) -> tuple[Kernel, ...]:
    """At least one kernel, to be mixed on these points."""
    if not isinstance(kernels, Sequence | np.ndarray) or isinstance(kernels, str) or not len(kernels):
        raise ValueError(f"kernels must be a list of at least one kernel, such as [RBF(), Linear()], not {kernels!r}")
    return tuple(as_kernel(kernel).fitted(X, sample_weight) for kernel in kernels)


def as_kernel(kernel: Any) -> Kernel:
    """A kernel object as it is, and a function wrapped."""
    if isinstance(kernel, Kernel):
        require_fields(type(kernel))
        return kernel
    if callable(kernel) and not isinstance(kernel, type):
        return Function(kernel)
    raise TypeError(f"kernel must be a kernel object, such as RBF(gamma=0.1), or a function (X, Z), not {kernel!r}")
