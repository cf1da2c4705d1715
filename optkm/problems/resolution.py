"""What a Gram matrix in float64 cannot show, and how an offset is kept out of it."""

from __future__ import annotations

from typing import Any

import numpy as np

from optkm.arrays import Array, sample
from optkm.inputs import dense
from optkm.kernels import Kernel, Linear, Precomputed, Scaled, Standardized
from optkm.kernels.base import Sum
from optkm.kernels.gram import Gram
from optkm.scaling import Scaling

PLAIN = 1e-9  # the share of the largest kernel value above which a difference is plainly no rounding


def recentred(kernel: Kernel, X: Any) -> Kernel:
    """The kernel with its linear terms taken about a typical point, if X is far from the origin.

    That only shifts the feature space, which a model with centred features or with a free bias does not notice.
    """
    if isinstance(kernel, Sum):
        return Sum(tuple(recentred(part, X) for part in kernel.parts))
    if type(kernel) is Scaled:
        return Scaled(recentred(kernel.kernel, X), kernel.weight)
    if type(kernel) is not Linear or not isinstance(X, np.ndarray):
        return kernel
    centre = np.median(some := X[:: 1 + len(X) // 64], axis=0)
    far = abs(centre).max() > 100 * np.median(abs(some - centre).max(axis=1))
    return Standardized(kernel, Scaling(centre, np.ones(len(centre)))) if far else kernel


def is_faint(gram: Gram) -> bool:
    """Whether K can hardly tell a typical point from its neighbour, as with an offset, a tiny gamma or an outlier."""
    some = gram.take(sample(len(gram), 200))
    squares, (_, point) = some.diagonal + some.diagonal[:, None] - 2 * some.toarray(), distinct_points(some)
    nearest = squares.min(axis=1, where=point != point[:, None], initial=np.inf)
    return bool(np.median(nearest) <= PLAIN * gram.diagonal.max())


def in_use(X: Any) -> Array:
    """X as an array. If it is sparse, without the columns that are all zero, but for the first."""
    return X if isinstance(X, np.ndarray) else dense(X[:, np.union1d(X.indices, [0])])


def distinct_points(gram: Gram) -> tuple[Array, Array]:
    """The distinct points of a Gram matrix, in the features that they use, and which of them each sample is."""
    return np.unique(in_use(gram.shared.X[gram.index]) + 0.0, axis=0, return_inverse=True)


def has_a_clear_rank(K: Array) -> bool:
    """Whether each eigenvalue is plainly zero or plainly not. Those of an RBF kernel fade into rounding instead."""
    lengths = np.sqrt(np.where(K.diagonal() > 0, K.diagonal(), 1.0))
    eigenvalues = np.linalg.eigvalsh(K / lengths / lengths[:, None])
    return not ((eigenvalues > 1e-14 * eigenvalues[-1]) & (eigenvalues < PLAIN * eigenvalues[-1])).any()


def shows_every_direction(gram: Gram) -> bool:
    """Whether the points lack any direction that K lacks. A feature that is far smaller than another drowns in K."""
    if is_faint(gram) or not has_a_clear_rank(gram.take(sample(len(gram), 500)).toarray()):
        return False
    return isinstance(gram.shared.kernel, Precomputed) or is_level(in_use(gram.shared.X[gram.index]))


def is_level(X: Array) -> bool:
    """Whether no feature varies by far less than the largest entry, as it does with an offset or an outlier."""
    sizes = typical_sizes(X - np.median(X, axis=0))
    return bool(abs(X).max() < 1e4 * sizes.min(where=sizes > 0, initial=np.inf))


def typical_sizes(X: Array) -> Array:
    """The median size of each column's entries that are not zero, or else 0."""
    sizes = np.sort(abs(X), axis=0)
    return sizes[len(X) - 1 - np.count_nonzero(sizes, axis=0) // 2, np.arange(X.shape[1])]
