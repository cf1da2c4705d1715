"""A loss in cvxpy, from its pieces as they were given."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from optkm.arrays import Array
from optkm.losses.pieces import Pieces

if TYPE_CHECKING:
    import cvxpy as cp


def total_in_cvxpy(
    pieces: Pieces, cost: Array, unit: float = 1.0
) -> tuple[cp.Expression, cp.Expression, list[cp.Constraint]]:
    """Σ cost_i ℓ(r_i), the expression r, and the constraints under which minimising the first is exact.

    r is the knot nearest to zero plus a step along each piece, away from that knot. The loss is convex, so a piece
    costs more than those before it, and a minimiser uses them in order. Unbounded linear steps are in this `unit`.
    """
    import cvxpy as cp

    edges, constant, linear, square = pieces
    knots = edges[1:-1]
    origin = float(knots[abs(knots).argmin()]) if len(knots) else 0.0
    here = pieces.locate(np.array(origin))
    total = cp.Constant(cost.sum() * (constant[here] + origin * (linear[here] + origin * square[here])))
    r, limits = origin, []
    for k in range(len(linear)):
        step: cp.Expression
        step, near = cp.Variable(len(cost), name=f"step{k}"), np.clip(origin, edges[k], edges[k + 1])
        size = 1.0 if 0 < k < len(knots) or square[k] else unit
        limits += [step >= (edges[k] - near) / size] if k > 0 else []
        limits += [step <= (edges[k + 1] - near) / size] if k < len(knots) else []
        step = step if size == 1 else size * step
        r, total = r + step, total + (linear[k] + 2 * square[k] * near) * cost @ step
        if square[k]:
            total += square[k] * cost @ cp.square(step)
    return total, r, limits
