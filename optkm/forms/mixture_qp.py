"""Box QPs whose Gram matrix is a mixture with weights to be learned."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from optkm.arrays import Array
from optkm.forms.box_qp import BoxQP


class MixtureQP(NamedTuple):
    """maximise, over weights ω ≥ 0 with ‖ω‖_norm ≤ 1, the summed minima of the QPs `at(ω)`.

    Each QP's Gram matrix is Σ ω_s K_s, plus a part that is fixed. `products(xs)` gives the K_s x of each QP, with a row
    for each s. A point of this form is the pair (ω, xs).
    """

    size: int
    norm: float
    at: Callable[[Array], Sequence[BoxQP]]
    products: Callable[[Sequence[Array]], Sequence[Array]]


def p_norm(values: Array, p: float) -> float:
    """‖values‖_p, for any p from 1 to infinity, without overflow."""
    largest = float(abs(values).max())
    return largest * float(np.linalg.norm(values / largest, p)) if largest else 0.0


def dual_norm(values: Array, p: float) -> float:
    """The most that ωᵀ values can be for such weights."""
    return p_norm(np.maximum(values, 0), np.inf if p == 1 else 1 + 1 / (p - 1))


def normalised(weights: Array, p: float) -> Array:
    """Weights on the boundary of the feasible set."""
    weights = np.maximum(weights, 0) if weights.max() > 0 else np.ones(len(weights))
    return weights / p_norm(weights, p)
