"""When w = 0 is feasible: the classes' convex hulls, or their reduced hulls, share a point in feature space."""

import numpy as np

from optkm.arrays import EPSILON, Array, dot
from optkm.forms import BoxQP
from optkm.kernels import Linear, Precomputed
from optkm.kernels.factor import eigen_factor
from optkm.kernels.gram import Gram
from optkm.problems.base import Lowering, Statement
from optkm.problems.resolution import (
    PLAIN,
    distinct_points,
    has_a_clear_rank,
    in_use,
    is_faint,
    is_level,
    typical_sizes,
)


def cancels(form: BoxQP, beta: Array) -> bool:
    """Whether w = Σ β_i φ(x_i) is zero, and not merely too small for float64 to see."""
    gram = form.gram
    return _is_rounding(gram, beta) and (_clashes(form) or _cancels_plainly(gram, beta, balanced=not form.totals.sum()))


def balances(gram: Gram, beta: Array) -> bool:
    """The same for any β that adds up to zero."""
    return _is_rounding(gram, beta) and _cancels_plainly(gram, beta, balanced=True)


def _is_rounding(gram: Gram, beta: Array) -> bool:
    norm, size = dot(beta, gram @ beta), abs(beta).sum()
    if norm > 8 * EPSILON * (size * gram.lengths.max()) ** 2:
        return False
    # β may rest on points at the origin, whose own rounding is nil. So a typical point's counts too.
    typical = np.median(gram.lengths[gram.lengths > 0]) if gram.lengths.any() else 0.0
    return not norm > max(gram.rounding(beta) * dot(abs(beta), gram.lengths), EPSILON * (size * typical) ** 2)


def _clashes(form: BoxQP) -> bool:
    """Whether equal points with opposite labels can carry the sums alone. That settles it for any kernel."""
    point = distinct_points(form.gram)[1]
    return bool(np.minimum(np.bincount(point, form.high), -np.bincount(point, form.low)).sum() >= form.totals.max())


def _cancels_plainly(gram: Gram, beta: Array, *, balanced: bool) -> bool:
    """Whether β cancels in each feature, however small that is beside the others, and no direction is nearly lost."""
    some = gram.take(rows := (-abs(beta)).argsort()[:500])
    K = some.toarray()
    if isinstance(gram.shared.kernel, Precomputed) or not gram.lengths.any():
        return has_a_clear_rank(K)
    level = is_level(X := in_use(gram.shared.X[gram.index]))
    if gram.factor is None:
        # A nearly constant kernel's curvature is the square of its range, and must not pass for zero.
        if np.ptp(K) <= PLAIN**0.5 * K.max():
            return False
        if level:
            return has_a_clear_rank(K)
    F = X if gram.factor is None else in_use(gram.factor.whole[gram.index])
    exact = isinstance(gram.shared.kernel, Linear)
    noise = 1e-300 if exact else PLAIN * abs(F).max(axis=0) + 1e-300
    F = F - np.median(F, axis=0) * balanced
    F /= np.maximum(typical_sizes(F), noise)
    if abs(beta @ F).max() >= 1e-6 * abs(beta).sum():
        return False
    if exact:  # Neither the features' scales nor an offset matter.
        return has_a_clear_rank(F[rows] @ F[rows].T)
    return has_a_clear_rank(K) and (level or not is_faint(some))


def overlap_statement(lowering: Lowering) -> Statement:
    """The search for such a β. Minimising ‖w‖² instead would find it to only half the digits."""
    import cvxpy as cp

    form: BoxQP = lowering.form
    beta = cp.Variable(len(form), name="beta")
    sums = [cp.sum(beta[form.group == number]) == total for number, total in enumerate(form.totals)]
    gram = form.gram
    L = gram.factor.toarray() if 0 < gram.shared.width < len(gram) and gram.factor else eigen_factor(gram)
    L = L if form.totals.sum() else L - np.median(L, axis=0)
    directions = L / np.maximum(np.linalg.norm(L, axis=0), 1e-300)
    problem = cp.Problem(cp.Minimize(0), [directions.T @ beta == 0, beta >= form.low, beta <= form.high, *sums])
    return Statement(problem, lambda _: lowering.recover(form.feasible(beta.value)), solvable=False)
