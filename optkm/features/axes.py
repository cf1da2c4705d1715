"""The principal axes of explicit features, in which nearly dependent ones keep their digits."""

from scipy import linalg

from optkm.arrays import Array


def principal_axes(F: Array) -> tuple[Array, Array, Array]:
    """U, s and V with F = U diag(s) Vᵀ. The slower of LAPACK's methods is the more accurate on small s."""
    U, s, transposed = linalg.svd(F, full_matrices=False, lapack_driver="gesvd")
    return U, s, transposed.T


def is_small(n: int, width: int) -> bool:
    """Whether the axes of such a matrix take at most about a second, and little memory."""
    return 0 < n * width * max(min(n, width), 100) <= 1e9
