"""A box QP as plain arrays, and what compiled code can prove about a point of it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from optkm.arrays import EPSILON, Array, Index
from optkm.compiled.jit import entry
from optkm.compiled.lanes import larger, smaller
from optkm.forms.box_qp import STAKE, mend_sum
from optkm.solvers.stored import Position
from optkm.solvers.working_set import LEVEL, State, survey


class Box(NamedTuple):
    """As in `BoxQP`, without curvature. Zero is a bound of each variable, and each is in a group."""

    linear: Array
    low: Array
    high: Array
    group: Index
    totals: Array

    @classmethod
    def signed(cls, linear: Array, bound: Array, totals: Array) -> Box:
        """Variables between zero and `bound`, for QPs that each have one sum."""
        return cls(linear, np.minimum(bound, 0), np.maximum(bound, 0), np.zeros(len(bound), np.intp), totals[:, None])


@entry
def restore(x: Array, box: Box) -> None:
    """Make the point feasible, free variables first. None may be free by rounding alone: it would set the bias."""
    _, low, high, group, totals = box
    order, size = np.empty(len(x), np.intp), 0.0
    for t in range(len(x)):
        size += abs(x[t])
    noise = 8 * EPSILON * size
    for t in range(len(x)):
        below, above = x[t] - low[t], high[t] - x[t]
        x[t] = x[t] if smaller(below, above) > noise else low[t] if below < above else high[t]
    for g in range(len(totals)):
        count, lack = 0, totals[g]
        for t in range(len(x)):
            lack -= x[t] if group[t] == g else 0.0
        for turn in range(2 if abs(lack) > 2 * noise else 0):
            for t in range(len(x)):
                if group[t] == g and (low[t] < x[t] < high[t]) == (turn == 0):
                    order[count], count = t, count + 1
        mend_sum(x, low, high, order[:count], lack)


class Outcome(NamedTuple):
    """The value -½ xᵀKx + linearᵀx, with its duality gap, in float64."""

    value: float
    gap: float
    roundoff: float
    excess: float  # the gap with its roundoff, as a share of what `tol` allows
    steps: float
    work: float  # nanoseconds


@entry
def assess(
    box: Box, at: Position, lengths: Array, state: State, groups: Array, levels: Array, tol: float
) -> tuple[Outcome, float, float]:
    """Certify a feasible position, and set its `state`, its survey and its `levels`.

    Also return the largest violation, and the gap that `tol` allows.
    """
    (linear, low, high, group, totals), x = box, at.beta
    gain = norm = reach = size = terms = swing = 0.0
    for t in range(len(x)):
        state.residual[t], room = linear[t] - at.f[t], high[t] - low[t] if x[t] else 0.0
        gain, norm, size = gain + linear[t] * x[t], norm + x[t] * at.f[t], size + abs(x[t])
        terms, swing = terms + abs(linear[t] * x[t]), swing + abs(linear[t]) * room
        reach += (abs(x[t]) + room) * lengths[t]
    (violation, gap), value = survey(state, groups, 0.0), gain - norm / 2
    roundoff = 8 * EPSILON * (at.load[0] ** 0.5 * reach + 2 * terms) + EPSILON * swing
    for g in range(len(totals)):
        levels[g], lack = groups[g, LEVEL], totals[g]
        for t in range(len(x)):
            lack -= x[t] if group[t] == g else 0.0
        roundoff += abs(lack) * (terms / (size + 1e-300) + abs(levels[g]))
    allowed = tol * smaller(abs(value), STAKE / 2 * abs(norm))
    excess = larger(gap / allowed, (gap + roundoff) / (tol * abs(value))) if allowed > 0 else np.inf
    return Outcome(value, gap, roundoff, excess if np.isfinite(norm) else np.inf, 0.0, 0.0), violation, allowed
