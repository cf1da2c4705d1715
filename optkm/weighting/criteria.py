"""How well a kernel fits the labels of two or more classes. Y is +1 for equal labels and -1 otherwise.

Each function takes one kernel and returns a number, or takes a list and returns an array. Sums include the diagonal.
A Gram matrix is never held.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from optkm.arrays import Array
from optkm.caller import warn
from optkm.kernels import Kernel, Laplacian, PNormT
from optkm.kernels.bank import Bank
from optkm.kernels.given import as_kernels
from optkm.weighting.curves import polarizations
from optkm.weighting.labelled import Labelled
from optkm.weighting.products import InnerProducts


def _listed(kernels: Any, X: Any, sample_weight: Any) -> Sequence[Kernel]:
    return as_kernels([kernels] if callable(kernels) else kernels, X, sample_weight)


def _like(kernels: Any, values: Array) -> Any:
    return float(values[0]) if callable(kernels) else values


def _cosines(X: Any, y: Any, kernels: Any, sample_weight: Any, *, centred: bool) -> Any:
    data = Labelled.of(X, y, sample_weight)
    bank = Bank(_listed(kernels, X, sample_weight), data.X)
    return _like(kernels, InnerProducts.of(bank, data.codes, data.weight, centred=centred).cosines())


def _local(X: Any, y: Any, kernels: Any, sample_weight: Any, affinity: Kernel | None) -> Any:
    data = Labelled.of(X, y, sample_weight)
    scores, _ = polarizations(data, affinity, _listed(kernels, X, sample_weight))
    return _like(kernels, scores)


def alignment(X: Any, y: Any, kernels: Any, sample_weight: Any = None) -> Any:
    """⟨K, Y⟩ / (‖K‖ ‖Y‖). It rewards a constant offset in K, which an SVM ignores."""
    return _cosines(X, y, kernels, sample_weight, centred=False)


def centered_alignment(X: Any, y: Any, kernels: Any, sample_weight: Any = None) -> Any:
    """The alignment of the centred K and Y, and 0 for a constant kernel."""
    return _cosines(X, y, kernels, sample_weight, centred=True)


def polarization(X: Any, y: Any, kernels: Any, sample_weight: Any = None) -> Any:
    """⟨K, Y⟩."""
    return _local(X, y, kernels, sample_weight, None)


def local_polarization(X: Any, y: Any, kernels: Any, sample_weight: Any = None, *, tau: float = 1.0) -> Any:
    """⟨K, A ∘ Y⟩, where A is exp(-tau ‖x - z‖₂) within a class and 1 across classes."""
    return _local(X, y, kernels, sample_weight, Laplacian(tau))


def improved_local_polarization(X: Any, y: Any, kernels: Any, sample_weight: Any = None, *, p: float = 2.0) -> Any:
    """⟨K, A ∘ Y⟩, where A is 1 / (1 + ‖x - z‖_p) within a class and 1 across classes."""
    return _local(X, y, kernels, sample_weight, PNormT(p))


def proportional_weights(X: Any, y: Any, kernels: Any, sample_weight: Any = None) -> Array:
    """Weights on the simplex, in proportion to the centred alignments. It is a heuristic, with no certificate."""
    scores = centered_alignment(X, y, _listed(kernels, X, sample_weight), sample_weight)
    if scores.max() <= 1e-12:
        warn("no kernel is aligned with the labels, so the kernels get equal weights")
    return shares(scores * (scores > 1e-12))


def shares(values: Array) -> Array:
    """Non-negative values over their sum, and equal shares if they are all zero."""
    return values / values.sum() if values.any() else np.full(len(values), 1 / len(values))
