"""Where a point of a box QP stands, and which variables to work on next."""

from typing import NamedTuple

import numpy as np

from optkm.arrays import Array, Index
from optkm.compiled.jit import entry, inner


class State(NamedTuple):
    """Some variables of a `BoxQP`, with the negative gradient at the current point."""

    x: Array
    residual: Array
    low: Array
    high: Array
    curvature: Array
    group: Index

    def take(self, rows: Index) -> "State":
        return State(*(field[rows] for field in self))


TOP, BOTTOM, LEVEL, FREE = range(4)
"""The columns of a survey, which has a row for each group and a last row for the variables in none.

TOP is the largest residual of a variable that can rise, and BOTTOM the least of one that can fall. At the optimum
TOP ≤ BOTTOM, and the group's multiplier lies between them. LEVEL estimates it, from the FREE variables if any.
"""


@inner
def survey_into(state: State, groups: Array) -> tuple[float, float]:
    """Fill in the survey. Return the largest TOP - BOTTOM, and a bound on how far the objective can still fall."""
    x, residual, low, high, curvature, group = state
    violation = gap = 0.0
    for g in range(len(groups)):
        top, bottom, total, free = -np.inf, np.inf, 0.0, 0.0
        for t in range(len(x)):
            rises, falls = (group[t] == g) & (x[t] < high[t]), (group[t] == g) & (x[t] > low[t])
            top, bottom = max(top, residual[t] if rises else -np.inf), min(bottom, residual[t] if falls else np.inf)
            total += residual[t] if rises & falls else 0.0
            free += rises & falls
        if g == len(groups) - 1:
            top, bottom, level = max(top, 0.0), min(bottom, 0.0), 0.0
        elif free:
            level = total / free
        else:
            level = (top + bottom) / 2 if np.isfinite(top + bottom) else top if top > -np.inf else min(bottom, 1e300)
        groups[g, TOP], groups[g, BOTTOM], groups[g, LEVEL], groups[g, FREE] = top, bottom, level, free
        violation = max(violation, top - bottom)
        if top > bottom:
            for t in range(len(x)):  # Each variable's best move, if the Gram matrix did not resist: the duality gap.
                slope = residual[t] - level
                move = min(high[t] - x[t] if slope > 0 else x[t] - low[t], abs(slope) / (curvature[t] + 1e-150))
                gap += move * (abs(slope) - curvature[t] * move / 2) if group[t] == g else 0.0
    return violation, gap


@entry
def survey(state: State, groups: Array) -> tuple[float, float]:
    return survey_into(state, groups)


@entry
def in_play(state: State, groups: Array, margin: float) -> Array:
    """Which variables are free, or within `margin` of being part of a violating pair."""
    x, residual, low, high, _, group = state
    mask = np.empty(len(x), np.bool_)
    for t in range(len(x)):
        may_rise = (x[t] < high[t]) & (residual[t] >= groups[group[t], BOTTOM] - margin)
        mask[t] = may_rise | ((x[t] > low[t]) & (residual[t] <= groups[group[t], TOP] + margin))
    return mask


@entry
def select(state: State, groups: Array, recent: Index, size: int) -> Index:
    """About `size` variables, in order: the `recent` ones that are still free, and the worst violators.

    Half of the violators want to rise and half to fall. Keeping recent variables stops the iteration from zigzagging.
    """
    x, residual, low, high, _, group = state
    chosen, scores, spare = np.zeros(len(x), np.bool_), np.empty(len(x)), np.empty(len(x))
    room = size
    for t in recent:
        if low[t] < x[t] < high[t] and room > size // 3:
            chosen[t], room = True, room - 1
    for rising in (True, False):
        quota = room // 2 if rising else room
        for t in range(len(x)):
            slope = residual[t] - groups[group[t], LEVEL]
            movable = (x[t] < high[t] if rising else x[t] > low[t]) & ~chosen[t]
            scores[t] = spare[t] = (slope if rising else -slope) if movable else -np.inf
        threshold = max(_largest_but(spare, quota), -1e300)
        for ties in (False, True):
            for t in range(len(x)):
                if quota and (scores[t] == threshold if ties else scores[t] > threshold):
                    chosen[t], quota, room = True, quota - 1, room - 1
    for g in range(len(groups)):  # The worst pair of each group guarantees progress.
        if groups[g, TOP] > groups[g, BOTTOM]:
            riser = faller = -1
            for t in range(len(x)):
                riser = t if (group[t] == g) & (residual[t] == groups[g, TOP]) & (x[t] < high[t]) else riser
                faller = t if (group[t] == g) & (residual[t] == groups[g, BOTTOM]) & (x[t] > low[t]) else faller
            chosen[riser] = chosen[faller] = True
    rows, count = np.empty(len(x) + 1, np.intp), 0
    for t in range(len(x)):
        rows[count] = t
        count += chosen[t]
    return rows[:count]


@inner
def _largest_but(values: Array, rank: int) -> float:
    """The value that `rank` others exceed or equal, by a quickselect with no branches. It destroys `values`."""
    size = len(values)
    while rank < size:
        a, b, c = values[size // 7], values[size // 2], values[size - 1]
        pivot, above, equal = max(min(a, b), min(max(a, b), c)), 0, 0
        for t in range(size):
            above += values[t] > pivot
            equal += values[t] == pivot
        if above <= rank < above + equal:
            return pivot
        kept, upper = np.uintp(0), rank < above
        for t in range(size):
            values[kept] = value = values[t]
            kept += np.uintp(value > pivot if upper else value < pivot)
        size, rank = np.intp(kept), rank if upper else rank - above - equal
    return -np.inf
