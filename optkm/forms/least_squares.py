"""Least squares in a few non-negative variables."""

from typing import NamedTuple

from optkm.arrays import Array


class NonnegativeLeastSquares(NamedTuple):
    """minimise ‖matrix @ x - target‖² over x ≥ 0."""

    matrix: Array
    target: Array
