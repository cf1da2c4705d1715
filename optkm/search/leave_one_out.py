"""Exact leave-one-out predictions of a classifier."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import indexable
from sklearn.utils.metaestimators import _safe_split
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _num_samples

from optkm.arrays import Array, Index
from optkm.compiled.blas import single_blas
from optkm.compiled.memory import Room
from optkm.compiled.threads import parallel_map
from optkm.estimators import Classifier
from optkm.estimators.loan import Loan
from optkm.inputs import as_labels, as_weights, require_number
from optkm.resources import using
from optkm.search.lending import final_step, lent, matrices_of
from optkm.search.stored import Declined, StoredSVC, is_plain, learns_its_kernel
from optkm.solvers.chain import solve_series
from optkm.solvers.stored import Matrix, Position
from optkm.solvers.unlearning import Tableau, without_each

_TOL = 1e-6  # at most, because each refit starts from a solution that has seen its sample
_BATCH = 32  # refits that a thread takes at a time


@dataclass(frozen=True, eq=False)
class LeftOut:
    """For each sample, the `predictions` and `decision_values` of the model that was fitted without it.

    `accuracy` is weighted by the sample weights. `refits` counts the fits, or binary tasks, that had to be solved.
    """

    predictions: Array
    decision_values: Array
    accuracy: float
    refits: int

    def __repr__(self) -> str:
        return f"LeftOut(accuracy={self.accuracy:.4f}, {self.refits} refits for {len(self.predictions)} samples)"


def leave_one_out(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> LeftOut:
    """What n fits on n - 1 samples would predict, for an optkm classifier or a pipeline that ends in one.

    An `SVC` refits only for its support vectors, from the solution on all samples. That needs a model that learns
    nothing else from the data, so with `gamma="scale"`, `class_weight="balanced"` or a pipeline, every sample gets a
    fit. A convex dual problem then starts from the solution before.
    """
    if not isinstance(final := final_step(estimator)[1], Classifier):
        raise TypeError(f"leave_one_out needs an optkm classifier, not {final!r}")
    require_number("tol", final.tol, above=0)
    y, weight = as_labels(y, n := _num_samples(X)), as_weights(sample_weight, n)
    check_classification_targets(y)
    classes, codes = np.unique(y, return_inverse=True)
    if (counts := np.bincount(codes, weight > 0)).min() < 2:
        rarest = classes.tolist()[counts.argmin()]
        raise ValueError(f"each class needs two samples with a weight, but {rarest!r} has fewer")
    whole, found = matrices_of([estimator], X), None
    if whole and is_plain(final) and not learns_its_kernel(final) and not isinstance(final.class_weight, str):
        with suppress(Declined), using(n_jobs=final.n_jobs):
            found = _by_support(StoredSVC.of(final, whole, y, weight, Room()), weight)
    given = None if sample_weight is None else weight
    predictions, values, refits = found or _by_fits(estimator, indexable(X)[0], y, given, Loan(n, whole))
    return LeftOut(predictions, values, float(np.average(predictions == y, weights=weight)), refits)


def _by_fits(estimator: Any, X: Any, y: Array, weight: Array | None, loan: Loan) -> tuple[Array, Array, int]:
    (prefix, final), rows, predictions, values = final_step(estimator), np.arange(len(y)), [], []
    model = clone(estimator).set_params(**{f"{prefix}tol": min(final.tol, _TOL), f"{prefix}warm_start": False})
    for row in rows:
        loan.begin(train := np.delete(rows, row))
        params = {} if weight is None else {f"{prefix}sample_weight": weight[train]}
        with lent(model, loan):
            model.fit(*_safe_split(model, X, y, train), **params)
        point = _safe_split(model, X, None, rows[[row]], train)[0]
        predictions.append(model.predict(point))
        values.append(model.decision_function(point))
    return np.concatenate(predictions), np.concatenate(values), len(y)


@single_blas
def _by_support(stored: StoredSVC, weight: Array) -> tuple[Array, Array, int]:
    require_number("C", C := stored.model.C, above=0, most=np.inf)
    if np.inf == C:
        raise Declined
    stored.model.kernel_.finite(stored.K)
    costs, values, refits = C * stored.cost(weight), np.empty((len(stored.tasks), len(weight))), 0
    for row, (rows, y, matrix) in zip(values, stored.matrices(), strict=True):
        cost, tol = costs[rows], min(stored.model.tol, _TOL)
        full = solve_series(matrix, y, cost[None], Position.zero(len(y)), tol / 2)
        row[:] = full.beta[0] @ (stored.K[rows] if stored.tasks.paired else stored.K) + full.bias[0]
        tableau = Tableau.of(matrix.K, y, cost, full.beta[0], row[rows])
        # Without a free support vector the bias is the middle of an interval, which any sample may be an end of.
        changed = np.flatnonzero(cost if tableau is None else full.beta[0])
        batches = np.array_split(changed, 2 + len(changed) // _BATCH)
        refit = partial(_without, matrix, y, cost, full.position(0), tableau, tol)
        row[rows[changed]], refits = np.concatenate(parallel_map(refit, batches)), refits + len(changed)
    values = stored.reduced(values)
    return stored.predict(values), stored.decision_function(values), refits


def _without(
    matrix: Matrix, y: Array, cost: Array, start: Position, tableau: Tableau | None, tol: float, samples: Index
) -> Array:
    """Each of these samples' values, once it alone has no cost."""
    costs, own = np.tile(cost, (len(samples), 1)), (np.arange(len(samples)), samples)
    costs[own] = 0
    guesses = np.tile(start.beta, (len(samples), 1)) if tableau is None else without_each(tableau, samples)
    series = solve_series(matrix, y, costs, start, tol, guesses)
    return series.f[own] + series.bias
