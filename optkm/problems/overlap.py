"""When w = 0 is feasible: the classes' convex hulls, or their reduced hulls, share a point in feature space."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.sparsefuncs import mean_variance_axis

from optkm.arrays import Array, dot
from optkm.forms import BoxQP
from optkm.kernels import Precomputed
from optkm.kernels.gram import EPSILON, Gram
from optkm.problems.base import Lowering, Statement
from optkm.scaling import Scaling


def cancels(form: BoxQP, beta: Array) -> bool:
    """Whether w = Σ β_i φ(x_i) is zero, and not merely too small for float64 to see."""
    gram = form.gram
    norm, size = dot(beta, gram @ beta), abs(beta).sum()
    if norm > 8 * EPSILON * (size * gram.lengths.max()) ** 2:
        return False
    # β may rest on points at the origin, whose own rounding is nil. So a typical point's counts too.
    typical = np.median(gram.lengths[gram.lengths > 0]) if gram.lengths.any() else 0.0
    if norm > max(gram.rounding(beta) * dot(abs(beta), gram.lengths), EPSILON * (size * typical) ** 2):
        return False
    return _clashes(form) or (_has_a_clear_rank(gram, beta) and _hides_no_feature(gram, beta))


def _clashes(form: BoxQP) -> bool:
    """Whether equal points with opposite labels can carry the sums alone. That settles it for any kernel."""
    X: Any = form.gram.shared.X[form.gram.index]
    if sparse.issparse(X):
        X.eliminate_zeros()
        numbers: dict[bytes, int] = {}
        rows = (X.indices[i:j].tobytes() + X.data[i:j].tobytes() for i, j in pairwise(X.indptr))
        point = np.array([numbers.setdefault(row, len(numbers)) for row in rows])
    else:
        point = np.unique(X + 0.0, axis=0, return_inverse=True)[1]
    return bool(np.minimum(np.bincount(point, form.high), -np.bincount(point, form.low)).sum() >= form.totals.max())


def _has_a_clear_rank(gram: Gram, beta: Array) -> bool:
    """Whether each eigenvalue is plainly zero or plainly not. Those of an RBF kernel fade into rounding instead."""
    rows = (-abs(beta)).argsort()[:500]
    lengths = np.where(gram.lengths[rows] > 0, gram.lengths[rows], 1.0)
    eigenvalues = np.linalg.eigvalsh(gram.take(rows).toarray() / lengths / lengths[:, None])
    return not ((eigenvalues > 1e-14 * eigenvalues[-1]) & (eigenvalues < 1e-9 * eigenvalues[-1])).any()


def _hides_no_feature(gram: Gram, beta: Array) -> bool:
    """Whether no feature is so much smaller than another that it drowns in K, or else β cancels in each of them."""
    if isinstance(gram.shared.kernel, Precomputed):
        return True
    if sparse.issparse(X := gram.shared.X[gram.index]):
        deviation = np.sqrt(mean_variance_axis(X, axis=0)[1])
        factor = 1 / np.where(deviation > 0, deviation, np.inf)
        return bool(abs(X).max() * factor.max() < 1e4 or abs(beta @ X * factor).max() < 1e-6 * abs(beta).sum())
    scaling = Scaling.standard(X, np.ones(len(X)))
    level = abs(X).max() * scaling.factor.max() < 1e4
    return bool(
        level or abs(beta @ scaling(X) + beta.sum() * scaling.centre * scaling.factor).max() < 1e-6 * abs(beta).sum()
    )


def overlap_statement(lowering: Lowering, L: Array) -> Statement:
    """The search for such a β. Minimising ‖w‖² instead would find it to only half the digits."""
    import cvxpy as cp

    form: BoxQP = lowering.form
    beta = cp.Variable(len(form), name="beta")
    sums = [cp.sum(beta[form.group == number]) == total for number, total in enumerate(form.totals)]
    directions = L / np.maximum(np.linalg.norm(L, axis=0), 1e-300)
    problem = cp.Problem(cp.Minimize(0), [directions.T @ beta == 0, beta >= form.low, beta <= form.high, *sums])
    return Statement(problem, lambda _: lowering.recover(form.feasible(beta.value)), solvable=False)
