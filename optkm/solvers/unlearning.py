"""Where an SVM's solution goes when one sample's coefficient is lowered to zero.

The solution moves along straight pieces, and at each corner one variable becomes free or reaches a bound. All samples
start from the same tableau, so a corner costs a few vector operations. The results are guesses: nothing relies on them.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from optkm.arrays import Array, Index
from optkm.compiled.jit import entry, inner
from optkm.compiled.lanes import larger, smaller
from optkm.kernels.factor import pivoted_factor

_CORNERS = 256  # at which a path is given up


class Tableau(NamedTuple):
    """Each sample has an input and an output: (slope, β) if it is free, and else (β, slope), with slope = f + b - y.

    Row j of `responses` is how all outputs follow input j, while Σβ stays 0.
    """

    responses: Array
    is_free: Array
    beta: Array
    slope: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, K: Array, y: Array, cost: Array, beta: Array, values: Array) -> Tableau | None:
        """From a solution and its `values` f + b, or None if it has no free variable."""
        low, high = np.minimum(y * cost, 0), np.maximum(y * cost, 0)
        if not len(free := np.flatnonzero((low < beta) & (beta < high))):
            return None
        # Of samples that others determine, as equal ones do, only some can move. The others wait as if at a bound.
        free = free[pivoted_factor(K[free].take(free, axis=1) + K.diagonal().max(), 1e-9)[1]]
        is_free = np.bincount(free, minlength=len(y)) > 0
        border = np.vstack([K[free], np.ones(len(y))])
        corner = np.column_stack([border[:, free], np.append(np.ones(len(free)), 0)])
        inverse = np.linalg.inv(corner)
        responses = border.T @ (reach := inverse @ border)
        np.subtract(K, responses, out=responses)
        responses[:, free], responses[free] = -reach[:-1].T, reach[:-1]
        responses[np.ix_(free, free)] = inverse[:-1, :-1]
        return cls(responses, is_free, beta, values - y, low, high)


@inner
def _exchange(response: Array, own: bool, j: int, pivot: Array) -> None:
    """Rewrite an input's response for when sample j, whose response is `pivot`, swaps its input and its output."""
    share = (1.0 if own else -response[j]) / pivot[j]
    for t in range(len(response)):
        response[t] = (0.0 if own else response[t]) + share * pivot[t]
    response[j] = share


@entry
def without_each(tableau: Tableau, samples: Index) -> Array:
    """β without each of these samples, in a row of its own."""
    n, low, high = len(tableau.beta), tableau.low, tableau.high
    out, pivots, corners = np.empty((len(samples), n)), np.empty((_CORNERS, n)), np.empty(_CORNERS, np.intp)
    drive, slope, room, is_free = np.empty(n), np.empty(n), np.empty(n), np.empty(n, np.bool_)
    for row, i in enumerate(samples):
        beta = out[row]
        for t in range(n):
            beta[t], slope[t], is_free[t] = tableau.beta[t], tableau.slope[t], tableau.is_free[t]
            drive[t] = tableau.responses[i, t]
        j = i if is_free[i] else -1
        for count in range(_CORNERS):
            corners[count], pivot = j, pivots[count]
            if j >= 0:
                for t in range(n):
                    pivot[t] = tableau.responses[j, t]
                for k in range(count):
                    if corners[k] >= 0:
                        _exchange(pivot, corners[k] == j, corners[k], pivots[k])
                if not pivot[j] > 1e-11:
                    break
                _exchange(drive, j == i, j, pivot)
                is_free[j] = not is_free[j]
            whole, share = -beta[i], 1.0
            for t in range(n):
                move = whole * drive[t]
                inside = ((high[t] if move > 0 else low[t]) - beta[t]) / move
                turns = ((move < -1e-9) & (beta[t] < high[t])) | ((move > 1e-9) & (beta[t] > low[t]))
                room[t] = (inside if move != 0 else 2.0) if is_free[t] else -slope[t] / move if turns else 2.0
            room[i], j = 2.0, -1
            for t in range(n):
                if room[t] < share:
                    share, j = room[t], t
            step = whole * larger(share, 0.0)
            for t in range(n):
                beta[t] = smaller(larger(beta[t] + (step * drive[t] if is_free[t] else 0.0), low[t]), high[t])
                slope[t] += 0.0 if is_free[t] else step * drive[t]
            beta[i] += step
            if j < 0:
                break
            if is_free[j]:
                beta[j] = high[j] if whole * drive[j] > 0 else low[j]
        beta[i] = 0.0
    return out
