"""The epigraph of a rational smoothing as semidefinite constraints.

The moments m_j of a measure on an interval are exactly the vectors whose two Hankel matrices below are positive
semidefinite. With Σ q_j m_j = 1, the pair (Σ q_j m_{j+1}, Σ p_j m_j) then ranges over the convex hull of the graph of
p / q, whose lower edge is that graph if it is convex.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.polynomial import Polynomial

if TYPE_CHECKING:
    import cvxpy as cp


def rational_epigraph(p: Polynomial, q: Polynomial, t: cp.Expression) -> tuple[cp.Expression, list[cp.Constraint]]:
    """An expression and constraints for the smoothing whose tail is p / q on [-1, 0]."""
    import cvxpy as cp

    x, rest = Polynomial([0, 1]), cp.Variable(t.size, nonneg=True)
    right_p, right_q = x * q(-x) + p(-x), q(-x)  # On [0, 1] the function is t + h(-t).
    if np.allclose((right_p * q - p * right_q).coef, 0):
        argument, value, constraints = _hull(p, q, -1, 1, t.size)
    else:
        left, right = _hull(p, q, -1, 0, t.size), _hull(right_p, right_q, 0, 1, t.size)
        argument, value, constraints = left[0] + right[0], left[1] + right[1] - p(0) / q(0), left[2] + right[2]
    return value + rest, [*constraints, argument + rest >= t]


def _hull(
    p: Polynomial, q: Polynomial, low: float, high: float, n: int
) -> tuple[cp.Expression, cp.Expression, list[cp.Constraint]]:
    """n points (argument, value) of the convex hull of the graph of p / q on [low, high], with their constraints."""
    import cvxpy as cp

    size = max(p.degree(), q.degree() + 1) // 2 + 1
    moments, sums = cp.Variable((n, 2 * size)), np.add.outer(np.arange(size), np.arange(size)).ravel()
    plain, shifted = (cp.reshape(moments[:, sums + step], (n, size, size), order="C") for step in (0, 1))

    def mean(polynomial: Polynomial) -> cp.Expression:
        return moments[:, : len(polynomial.coef)] @ (polynomial.coef.astype(float) / q(0))

    constraints = [mean(q) == 1, cp.PSD(shifted - low * plain), cp.PSD(high * plain - shifted)]
    return mean(Polynomial([0, 1]) * q), mean(p), constraints
