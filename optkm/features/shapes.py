"""The kind of a fitted quadratic surface. No fitted coefficient is exactly zero, so each kind has a margin."""

import numpy as np

from optkm.arrays import Array

_FLAT = 0.25  # curvature along the boundary, per standard deviation, below which it is a plane
_WEAK = 0.1  # the share of the largest eigenvalue below which an axis may be a paraboloid's
_FAR = 3.0  # standard deviations to the centre along such an axis
_ZERO = 0.01  # the share below which an eigenvalue has no sign
_ROUND = 0.7  # eigenvalues above this share of the largest count as equal


def kind_of(A: Array, b: Array, factor: Array) -> str:
    """The kind of ½ sᵀAs + bᵀs = c, for standardised points s = factor · x. Only "sphere" depends on the units of x."""
    used = A.any(axis=0) | (b != 0)
    A, b, factor = A[np.ix_(used, used)], b[used], factor[used]
    (eigenvalues, axes), slope = np.linalg.eigh(A), np.linalg.norm(b)
    if not (largest := abs(eigenvalues).max(initial=0)):
        return "plane"
    if largest <= slope:  # A second sheet is then two deviations away at least.
        tangent = np.eye(len(b)) - np.outer(b, b) / slope**2
        if np.linalg.norm(tangent @ A @ tangent, 2) <= _FLAT * slope:
            return "plane"
    shares, pulls = eigenvalues / largest, abs(b @ axes) / largest
    is_open = (abs(shares) <= _WEAK) & (pulls > np.maximum(_FAR * abs(shares), _WEAK))
    if shares[~is_open].min() < -_ZERO and shares[~is_open].max() > _ZERO:
        return "hyperboloid"
    if is_open.any():
        return "paraboloid"
    given = abs(np.linalg.eigvalsh(A * factor * factor[:, None]))
    return "sphere" if given.min() >= _ROUND * given.max() else "ellipsoid"
