"""The two kinds of array that the package passes around, and their precision."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
"""Real values: float64, unless a function says that it also works in float32."""

Index = NDArray[Any]
"""Integer positions."""

EPSILON = float(np.finfo(np.float64).eps)


def suits_float32(largest: float) -> bool:
    """Whether steps in float32 neither overflow nor vanish, on a Gram matrix with this largest entry."""
    return 1e-8 < largest < 1e8


def read_only(array: Array) -> Array:
    """A view that cannot be written to. Numba compiles once for it, whether the array itself is writable or not."""
    if array.flags.writeable:
        array = array.view()
        array.setflags(write=False)
    return array


def support(vector: Array) -> Index:
    """The positions of the entries that are not zero. NumPy finds them several times faster among Booleans."""
    return (vector != 0).nonzero()[0]


def dot(a: Array, b: Array) -> float:
    """aᵀb. BLAS would share a long one among threads, which then go on spinning on the cores that ours need."""
    return float(a.dot(b) if len(a) < 8192 else np.einsum("i,i", a, b))


def sample(n: int, count: int) -> Index:
    """At most `count` of n positions, in order. They are seeded and random: a stride might follow the labels."""
    return np.arange(n) if n <= count else np.sort(np.random.default_rng(0).choice(n, count, replace=False))
