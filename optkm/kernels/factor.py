"""Factors L of a Gram matrix, with K = L Lᵀ to within rounding."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import linalg

from optkm.arrays import EPSILON, Array, Index
from optkm.compiled.threads import stop_if_abandoned
from optkm.inputs import require_memory
from optkm.kernels.engine.sources import Factored
from optkm.kernels.gram import Gram


def is_narrow(gram: Gram) -> bool:
    """Whether the matrix is held as a factor that has fewer columns than rows."""
    return isinstance(gram.shared.source, Factored) and gram.shared.width < len(gram)


def dense_features(gram: Gram) -> Array:
    """A copy of the kernel's explicit features, if there is room to decompose it."""
    assert gram.factor is not None
    n, width = len(gram), gram.factor.width
    require_memory(32 * n * width, f"decomposing {width} features of {n} samples", "use LowRank with a lower rank")
    return gram.factor.toarray()


def eigen_factor(gram: Gram) -> Array:
    """The factor U √Λ, without the directions that are rounding noise.

    The matrix is scaled to a unit diagonal first, so that a few long points do not drown the rest.
    """
    lengths = np.where(gram.lengths > 0, gram.lengths, 1.0)[:, None]
    if 0 < gram.shared.width < len(gram) and gram.factor is not None:
        vectors, roots, _ = linalg.svd(gram.shared.kernel.finite(dense_features(gram)) / lengths, full_matrices=False)
        eigenvalues, vectors = roots[::-1] ** 2, vectors[:, ::-1]
    else:
        eigenvalues, vectors = linalg.eigh(gram.toarray() / lengths / lengths.T, overwrite_a=True, driver="evd")
    kept = eigenvalues > 4 * EPSILON * eigenvalues[-1]
    kept[-1] = True  # A zero matrix gets one column of zeros.
    return lengths * vectors[:, kept] * np.sqrt(abs(eigenvalues[kept]))


def pivoted_factor(matrix: Array, tolerance: float) -> tuple[Array, Index]:
    """A Cholesky factor of a semidefinite matrix, which is destroyed, and the pivots, whose rows are triangular.

    It leaves out at most `tolerance` of each diagonal entry.
    """
    lengths = np.sqrt(np.maximum(matrix.diagonal(), 0))
    scale = 1 / np.where(lengths > 0, lengths, np.inf)
    matrix *= scale
    matrix *= scale[:, None]
    triangle, order, rank, _ = linalg.lapack.dpstrf(matrix.T, tolerance, overwrite_a=True)
    factor = np.empty((len(order), rank))
    factor[order - 1] = np.tril(triangle.T[:, :rank])
    factor *= lengths[:, None]
    return factor, order[:rank].astype(np.intp) - 1


def pivoted_features(gram: Gram, tolerance: float) -> tuple[Array, Index]:
    """The same from the kernel's explicit features, without the matrix."""
    lengths = np.where(gram.lengths > 0, gram.lengths, 1.0)[:, None]
    triangle, order = linalg.qr((dense_features(gram) / lengths).T, overwrite_a=True, mode="r", pivoting=True)
    factor = np.empty((len(order), rank := np.count_nonzero(triangle.diagonal() ** 2 > tolerance)))
    factor[order] = triangle[:rank].T * np.sign(triangle.diagonal()[:rank])
    factor *= lengths
    return factor, order[:rank].astype(np.intp)


def low_rank_factor(gram: Gram, max_rank: int) -> Array | None:
    """A pivoted Cholesky factor, from one row of K for each column, or None if `max_rank` columns are not enough."""
    if 0 < gram.shared.width <= max_rank and gram.factor is not None:
        return gram.factor.toarray()
    if len(gram) > 8 * max_rank and low_rank_factor(gram.take(np.arange(0, len(gram), 4)), max_rank) is None:
        return None  # A submatrix refutes it much sooner.
    factor = np.empty((len(gram), 0))
    for _, so_far in cholesky_columns(gram, max_rank + 1, np.argmax):
        factor = so_far
    return factor if factor.shape[1] <= max_rank else None


def cholesky_columns(gram: Gram, most: int, choose: Callable[[Array], Any]) -> Iterator[tuple[int, Array]]:
    """Each pivot with the factor so far, until only rounding is left. `choose` sees what is left of the diagonal."""
    columns, left = np.empty((most, len(gram))), gram.diagonal.copy()
    for rank in range(most):
        unexplained = np.where(left > 2 * (rank + 4) * EPSILON * gram.diagonal, left, 0.0)
        if not unexplained.any():
            return
        stop_if_abandoned()
        pivot = int(choose(unexplained))
        columns[rank] = (gram.rows(np.array([pivot]))[0] - columns[:rank, pivot] @ columns[:rank]) / left[pivot] ** 0.5
        left -= columns[rank] ** 2
        left[pivot] = 0
        yield pivot, columns[: rank + 1].T
