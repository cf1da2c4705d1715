"""Factors L of a Gram matrix, with K = L Lᵀ to within rounding."""

import numpy as np
from scipy import linalg

from optkm.arrays import Array, Index
from optkm.compiled.threads import stop_if_abandoned
from optkm.kernels.gram import EPSILON, Gram


def eigen_factor(gram: Gram) -> Array:
    """The factor U √Λ of the dense matrix, without the directions that are rounding noise.

    The matrix is scaled to a unit diagonal first, so that a few long points do not drown the rest.
    """
    lengths = np.where(gram.lengths > 0, gram.lengths, 1.0)[:, None]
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


def low_rank_factor(gram: Gram, max_rank: int) -> Array | None:
    """A pivoted Cholesky factor, from one row of K for each column, or None if `max_rank` columns are not enough."""
    if len(gram) > 8 * max_rank and low_rank_factor(gram.take(np.arange(0, len(gram), 4)), max_rank) is None:
        return None  # A submatrix refutes it much sooner.
    columns, left = np.empty((max_rank, len(gram))), gram.diagonal.copy()
    for rank in range(max_rank + 1):
        unexplained = np.where(left > 2 * (rank + 4) * EPSILON * gram.diagonal, left, 0.0)
        pivot = unexplained.argmax(axis=0, keepdims=True)
        if not unexplained[pivot]:
            return columns[:rank].T
        if rank < max_rank:
            stop_if_abandoned()
            columns[rank] = (gram.rows(pivot)[0] - columns[:rank, pivot[0]] @ columns[:rank]) / np.sqrt(left[pivot])
            left -= columns[rank] ** 2
            left[pivot] = 0
    return None
