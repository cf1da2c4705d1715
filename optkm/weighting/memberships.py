"""Fuzzy memberships, after *Fuzzy Multiple Kernel Support Vector Machine Based on Weighted Mahalanobis Distance*.

The formulas are reconstructed from that paper's prose. The place of W in the distance is the least certain part.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg
from sklearn.utils.multiclass import type_of_target

from optkm.arrays import Array
from optkm.inputs import as_labels, as_points, as_vector, require_choice
from optkm.scaling import Scaling
from optkm.weighting.labelled import Labelled
from optkm.weighting.relief import relief_weights

KINDS = ("weighted_mahalanobis", "mahalanobis", "euclidean")

_SLACK = 1e-3  # of a class's radius; without it, the farthest sample would drop out


def memberships(
    X: Any, y: Any, membership: Any = KINDS[0], sample_weight: Any = None, *, feature_weights: Any = None
) -> Array:
    """s_i = 1 - d_i / (1.001 r), where d_i is the distance to the class's mean, and r the largest in the class.

    Parameters
    ----------
    membership : the distance, with d² = (x - m)ᵀ W Σ⁻¹ W (x - m) and Σ the covariance of all samples.
        "weighted_mahalanobis" has ReliefF's weights in W, "mahalanobis" has W = I, and "euclidean" has W = Σ = I.
        An array of memberships, or a function `(X, y)` that returns one, is checked and passed on.
    feature_weights : the diagonal of W, in place of ReliefF's
    """
    if not isinstance(membership, str):
        labels = as_labels(y, len(X := as_points(X)))
        given = as_vector(membership(X, labels) if callable(membership) else membership, len(X), "membership")
        if given.min() < 0:
            raise ValueError(f"membership must not be negative, but it is {given.min()} at position {given.argmin()}")
        if type_of_target(labels) != "continuous" and (empty := set(labels) - set(labels[given > 0])):
            raise ValueError(f"membership is zero for every sample of the class {min(empty)}")
        return given
    require_choice("membership", membership, KINDS)
    if feature_weights is not None and membership != KINDS[0]:
        raise ValueError(f"feature_weights are for membership={KINDS[0]!r}, not for {membership!r}")
    data, values = Labelled.of(X, y, sample_weight), []
    Z = data.X if membership == "euclidean" else _whitened(data, _diagonal(data, membership, feature_weights))
    for rows in (members := data.members()):
        offsets = Z[rows] - Z[rows[0]]  # Equal rows then have a radius of exactly zero.
        distance = np.linalg.norm(offsets - np.average(offsets, axis=0, weights=data.weight[rows]), axis=1)
        telling = np.ptp(distance) > 1e-9 * distance.max()  # In a class of one or two, no sample is the odd one out.
        values.append(1 - distance / ((1 + _SLACK) * distance.max()) if telling else np.ones(len(rows)))
    out = np.zeros(len(data.kept))
    out[np.flatnonzero(data.kept)[np.concatenate(members)]] = np.concatenate(values)
    return out


def _diagonal(data: Labelled, membership: str, given: Any) -> Array:
    """W appears twice, so a negative weight would count like a positive one. It becomes 0, and W = I if all do."""
    ones = np.ones(data.X.shape[1])
    if membership == "mahalanobis":
        return ones
    weights = relief_weights(data) if given is None else np.asarray(given, np.float64)
    if weights.shape != ones.shape or not np.isfinite(weights).all():
        raise ValueError(f"feature_weights must be {len(ones)} finite numbers, one for each feature, not {given!r}")
    return np.maximum(weights, 0) if weights.max() > 0 else ones


def _whitened(data: Labelled, diagonal: Array) -> Array:
    """Σ^(-½) W x. Σ is that of the unweighted features, because afterwards it would cancel W."""
    Z = Scaling.standard(data.X, data.weight)(data.X)
    _, deviations, axes = linalg.svd(Z * np.sqrt(data.weight / data.weight.sum())[:, None], full_matrices=False)
    kept = deviations > 1e-7 * deviations[0]
    # With about as many features as samples, whitening makes all samples equally far apart. So Σ moves towards I.
    shrinkage = np.clip(2 * np.count_nonzero(Z.any(axis=0)) / len({z.tobytes() for z in Z}) - 1, 0, 1)
    if shrinkage == 1:
        return Z * diagonal
    variances = (1 - shrinkage) * deviations[kept] ** 2 + shrinkage
    return np.einsum("if,af->ia", Z * diagonal, axes[kept] / np.sqrt(variances)[:, None])
