"""ReliefF feature weights, as in *Estimating Attributes: Analysis and Extensions of RELIEF*."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from optkm.arrays import Array, Index
from optkm.compiled.jit import entry
from optkm.compiled.threads import parallel_range
from optkm.inputs import require_count
from optkm.resources import using
from optkm.weighting.labelled import Labelled


def relief_weights(data: Labelled, n_neighbors: int = 10) -> Array:
    """For each feature, its mean difference to the nearest samples of other classes, less that within the class.

    Differences are relative to the feature's range. Nearness is their sum, with ties broken by position. Every sample
    is used, so the result is deterministic.
    """
    require_count("n_neighbors", n_neighbors, least=1)
    (n, d), spread = data.X.shape, np.ptp(data.X, axis=0)
    X = (data.X - data.X.min(axis=0)) / np.where(spread > 0, spread, 1.0)
    priors, each = np.bincount(data.codes, data.weight), np.zeros((n, d))
    copies, k = np.maximum(data.weight, 1), min(n_neighbors, int(n + data.weight.sum()))
    arguments = X, X.T.copy(), data.codes, copies, priors, k
    parallel_range(lambda begin, end: _score_rows(*arguments, each, begin, end), n, n * n * (1 + d / 5))
    return np.average(each, axis=0, weights=data.weight)


@entry
def _score_rows(
    X: Array, columns: Array, codes: Index, copies: Array, priors: Array, k: int, each: Array, begin: int, end: int
) -> None:
    n, d = X.shape
    distance, nearest, reach = np.empty(n), np.empty((len(priors), k), np.intp), np.empty((len(priors), k))
    for i in range(begin, end):
        distance[:], reach[:] = 0, np.inf
        for f in range(d):
            own = X[i, f]
            for j in range(n):
                distance[j] += abs(columns[f, j] - own)
        for j in range(n):
            # Rounded, so that distances that are equal on paper tie.
            c, place, length = codes[j], k - 1, np.rint(distance[j] * 1e11)
            if length < reach[c, place] and (j != i or copies[i] > 1):
                while place and length < reach[c, place - 1]:
                    reach[c, place], nearest[c, place], place = reach[c, place - 1], nearest[c, place - 1], place - 1
                reach[c, place], nearest[c, place] = length, j
        for c in range(len(priors)):
            taken = 0.0
            for place in range(k):  # Each neighbour's count takes the place of its distance.
                j = nearest[c, place]
                reach[c, place] = min(copies[j] - (j == i), k - taken) if reach[c, place] < np.inf else 0.0
                taken += reach[c, place]
            sign = -1.0 if c == codes[i] else priors[c] / (priors.sum() - priors[codes[i]])
            for place in range(k):
                for f in range(d if reach[c, place] else 0):
                    each[i, f] += sign * reach[c, place] / taken * abs(X[nearest[c, place], f] - X[i, f])


class ReliefF(SelectorMixin, BaseEstimator):
    """Select features by their ReliefF weights, for two or more classes.

    Parameters
    ----------
    n_features_to_select : how many to keep. None keeps those with a positive weight.
    n_neighbors : neighbours in each class, or as many as it has
    n_jobs : as in `optkm.using`

    Attributes
    ----------
    feature_importances_ : the weights, from -1 to 1
    """

    n_jobs: int | None = None  # for an estimator that version 0.1 stored

    def __init__(
        self, n_features_to_select: int | None = None, *, n_neighbors: int = 10, n_jobs: int | None = None
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.n_neighbors = n_neighbors
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Weigh the features. A sample weight above 1 counts like so many repetitions of its row."""
        if self.n_features_to_select is not None:
            require_count("n_features_to_select", self.n_features_to_select, least=1)
        if y is not None:
            with using(n_jobs=self.n_jobs):
                self.feature_importances_ = relief_weights(Labelled.of(X, y, sample_weight), self.n_neighbors)
        validate_data(self, X if hasattr(X, "shape") else np.asarray(X), y, skip_check_array=True)
        return self

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        if self.n_features_to_select is None:
            return self.feature_importances_ > 0
        return (-self.feature_importances_).argsort(kind="stable").argsort() < self.n_features_to_select

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
