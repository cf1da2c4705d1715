"""Where a point of a box QP stands, and which variables to work on next."""

from typing import NamedTuple

import numpy as np

from optkm.arrays import Array, Index
from optkm.compiled.jit import brief, entry, inner
from optkm.compiled.lanes import larger, smaller


class State(NamedTuple):
    """Some variables of a `BoxQP`, with the negative gradient at the current point."""

    x: Array
    residual: Array
    low: Array
    high: Array
    curvature: Array
    group: Index

    def take(self, rows: Index) -> "State":
        return State(*[field[rows] for field in self])

    def free(self) -> Array:
        return (self.low < self.x) & (self.x < self.high)


TOP, BOTTOM, LEVEL, FREE = range(4)
"""The columns of a survey, which has a row for each group and a last row for the variables in none.

TOP is the largest residual of a variable that can rise, and BOTTOM the least of one that can fall. At the optimum
TOP ≤ BOTTOM, and the group's multiplier lies between them. LEVEL estimates it, from the FREE variables if any.
"""


@inner
def outward(low: float, high: float) -> float:
    """The direction away from zero, for a variable that has zero as a bound, and else 0.

    A free variable adds its slope times its room to the gap, and at a large C it has far more room outward than
    inward. Pushing it a little too far out keeps its slope pointing inward, so the gap closes many steps sooner.
    """
    return (1.0 if low == 0 else 0.0) - (1.0 if high == 0 else 0.0)


@brief
def push_outward(state: State, linear: Array, tol: float) -> float:
    """Add a push to the residual that costs at most half of `tol`, and return its size."""
    lean, share = np.inf, smaller(tol, 1e-2) * 0.25
    for t in range(len(linear)):
        lean = smaller(lean, share * larger(linear[t] * outward(state.low[t], state.high[t]), 0.0))
    for t in range(len(linear)):
        state.residual[t] += lean * outward(state.low[t], state.high[t])
    return lean


@brief
def survey(state: State, groups: Array, lean: float) -> tuple[float, float]:
    """Fill in the survey. Return the largest TOP - BOTTOM, and a bound on how far the objective can still fall.

    The residual includes a push `outward` of the size `lean`, which the bound takes out again.
    """
    x, residual, low, high, curvature, group = state
    violation = gap = 0.0
    unseen = len(x)
    for g in range(len(groups)):
        top, bottom, total, free, members = -np.inf, np.inf, 0.0, 0, 0
        for t in range(len(x) if unseen else 0):
            member, r = group[t] == g, residual[t]
            rises, falls = member & (x[t] < high[t]), member & (x[t] > low[t])
            top, bottom = larger(top, r if rises else -np.inf), smaller(bottom, r if falls else np.inf)
            total, free, members = total + (r if rises & falls else 0.0), free + (rises & falls), members + member
        if g == len(groups) - 1:
            top, bottom, level = larger(top, 0.0), smaller(bottom, 0.0), 0.0
        elif free:
            level = total / free
        else:
            level = smaller(bottom, 1e300) if top == -np.inf else top if bottom == np.inf else (top + bottom) / 2
        groups[g, TOP], groups[g, BOTTOM], groups[g, LEVEL], groups[g, FREE] = top, bottom, level, free
        violation, unseen = larger(violation, top - bottom), unseen - members
        for t in range(len(x) if members else 0):
            # Each variable's best move if the Gram matrix did not resist. The gains add up to the duality gap.
            slope = residual[t] - level - lean * outward(low[t], high[t])
            up, down, c = high[t] - x[t], x[t] - low[t], curvature[t]
            move = smaller(up if slope > 0 else down, abs(slope) / (c + 1e-150))
            gap += move * (abs(slope) - c * move / 2) if group[t] == g else 0.0
    return violation, gap


@brief
def in_play(state: State, groups: Array, margin: float) -> Array:
    """Which variables are free, or within `margin` of being part of a violating pair."""
    x, residual, low, high, _, group = state
    mask = np.empty(len(x), np.bool_)
    for t in range(len(x)):
        may_rise = (x[t] < high[t]) & (residual[t] >= groups[np.uintp(group[t]), BOTTOM] - margin)
        mask[t] = may_rise | ((x[t] > low[t]) & (residual[t] <= groups[np.uintp(group[t]), TOP] + margin))
    return mask


def violators(state: State, groups: Array, passed_over: Array, count: int, *, scatter: float = 0.0) -> Index:
    """At most `count` variables that want to move, or nearly do, half up and half down, apart from those `passed_over`.

    The worst violators tend to be neighbours, which one step satisfies together. A `scatter` other than 0 seeds
    a choice that takes any violator as soon as another, and several times as many of them then end up moving.
    """
    scores, chosen = _scores(state, groups, passed_over, scatter), []
    for side in scores:
        quota = min(count // 2, len(side) - 1)
        best = side.argpartition(quota)[:quota]
        chosen.append(best[side[best] < np.inf])
    return np.concatenate(chosen)


@entry
def _scores(state: State, groups: Array, passed_over: Array, scatter: float) -> Array:
    """The rank of each variable as a riser or as a faller, lowest first."""
    x, residual, low, high, _, group = state
    scores = np.empty((2, len(x)))
    for t in range(len(x)):
        g, r = np.uintp(group[t]), residual[t]
        slope, rises, falls = r - groups[g, LEVEL], x[t] < high[t], x[t] > low[t]
        upward = rises & ((slope > 0) | ~falls)
        urge = slope if upward else -slope
        blur = t * 0.6180339887498949 + r * 1e4 + scatter
        urge = (1.0 if scatter else urge) * (blur - np.floor(blur)) if urge > 0 else urge
        # The worst pair of each group comes first, which guarantees progress.
        score = -np.inf if r == groups[g, TOP if upward else BOTTOM] else -urge
        scores[0, t] = score if upward & ~passed_over[t] else np.inf
        scores[1, t] = score if falls & ~upward & ~passed_over[t] else np.inf
    return scores
