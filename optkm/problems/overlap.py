"""When w = 0 is feasible: the classes' convex hulls, or their reduced hulls, share a point in feature space."""

import numpy as np

from optkm.arrays import Array, dot
from optkm.forms import BoxQP
from optkm.kernels.gram import EPSILON, Gram
from optkm.problems.base import Lowering, Statement


def cancels(gram: Gram, beta: Array) -> bool:
    """Whether w = Σ β_i φ(x_i) is zero to within rounding, and that rounding is far below the points' own spread."""
    norm, size = dot(beta, gram @ beta), abs(beta).sum()
    if norm > 8 * EPSILON * (size * gram.lengths.max()) ** 2:
        return False
    # β may rest on points at the origin, whose own rounding is nil. So a typical point's counts too.
    typical = np.median(gram.lengths[gram.lengths > 0]) if gram.lengths.any() else 0.0
    error = max(gram.rounding(beta) * dot(abs(beta), gram.lengths), EPSILON * (size * typical) ** 2)
    spread = np.mean(abs(gram.diagonal + gram.diagonal[0] - 2 * gram.rows(np.zeros(1, np.intp))[0]))
    return bool(norm <= error and (spread == 0 or error <= 1e-9 * spread * size**2))


def overlap_statement(lowering: Lowering, L: Array) -> Statement:
    """The search for such a β. Minimising ‖w‖² instead would find it to only half the digits."""
    import cvxpy as cp

    form: BoxQP = lowering.form
    beta = cp.Variable(len(form), name="beta")
    sums = [cp.sum(beta[form.group == number]) == total for number, total in enumerate(form.totals)]
    directions = L / np.maximum(np.linalg.norm(L, axis=0), 1e-300)
    problem = cp.Problem(cp.Minimize(0), [directions.T @ beta == 0, beta >= form.low, beta <= form.high, *sums])
    return Statement(problem, lambda _: lowering.recover(form.feasible(beta.value)), solvable=False)
