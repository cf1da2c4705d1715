"""Sequential minimal optimisation on one dense block of a box QP.

Pairs are chosen as in *Working Set Selection Using Second Order Information for Training Support Vector Machines*.
A step is two vector passes: one updates the residual and finds the first variable, and one finds its partner.
Variables in no group can pair with a phantom, the block's first padding row, which is unbounded and costs nothing.
"""

from typing import NamedTuple

import numpy as np

from optkm.arrays import Array
from optkm.compiled.jit import entry, inner
from optkm.compiled.lanes import Vector, full_like, larger, largest, load, maximum, narrow_count, smaller, store, where
from optkm.kernels.block import Block, Supply, has_row
from optkm.solvers.working_set import LEVEL, State, survey

# The rows of the working memory. After them come two for each group, which hold 0 where a member can rise, or fall,
# and infinity elsewhere: adding them masks a pass without a branch.
_RESIDUAL, _DIAGONAL, _LANE, MASKS = range(4)


class Stop(NamedTuple):
    """When to stop: at this violation, at this relative gap, or after this many steps. `lean` is as in `survey`."""

    violation: float
    tol: float
    steps: int
    lean: float


def working_rows(groups: Array) -> int:
    return MASKS + 2 * len(groups)


@inner
def _position(work: Array, best: Vector, offsets: Vector) -> int:
    return int(largest(where(best == largest(best), offsets + load(work, (_LANE, 0)), 0.0)))


@inner
def _update_and_find_riser(Ki: Array, Kj: Array, work: Array, step: float, group: int) -> int:
    offsets = full_like(load(work, (_LANE, 0)), 0.0)
    best = offsets - np.inf
    for t in range(0, len(Ki), narrow_count(Ki)):
        residual = load(work, (_RESIDUAL, t)) - step * (load(Ki, (t,)) - load(Kj, (t,)))
        store(work, (_RESIDUAL, t), residual)
        score = residual - load(work, (MASKS + 2 * group, t))
        offsets, best = where(score > best, t, offsets), maximum(best, score)
    return _position(work, best, offsets)


@inner
def _find_faller(Ki: Array, work: Array, i: int, group: int, flat: float) -> int:
    """The partner with which an unclipped step gains most."""
    top, own = work[_RESIDUAL, i], work[_DIAGONAL, i]
    best = offsets = full_like(load(work, (_LANE, 0)), 0.0)
    for t in range(0, len(Ki), narrow_count(Ki)):
        drop = maximum(top - load(work, (_RESIDUAL, t)) - load(work, (MASKS + 2 * group + 1, t)), 0.0)
        gain = drop * drop / maximum(own + load(work, (_DIAGONAL, t)) - 2.0 * load(Ki, (t,)), flat)
        offsets, best = where(gain > best, t, offsets), maximum(best, gain)
    return _position(work, best, offsets)


@inner
def _move(state: State, work: Array, t: int, step: float) -> None:
    """Change one variable, landing exactly on a bound that it reaches."""
    if t < len(state.x):
        x, low, high = state.x[t], state.low[t], state.high[t]
        state.x[t] = x = high if step >= high - x else low if step <= low - x else x + step
        work[_RESIDUAL, t] -= step * state.curvature[t]
        work[MASKS + 2 * state.group[t], t] = 0.0 if x < high else np.inf
        work[MASKS + 2 * state.group[t] + 1, t] = 0.0 if x > low else np.inf


@inner
def _set_up(K: Block, work: Array, state: State, groups: Array) -> int:
    """Fill the working memory, and return how many groups take turns."""
    n, turns = len(state.x), len(groups) - 1
    for row in range(len(work)):
        for t in range(work.shape[1]):
            work[row, t] = t if row == _LANE else 0.0 if row < MASKS else np.inf
    work[-2, n] = work[-1, n] = 0.0
    for t in range(n):
        # Only differences within a group matter, and without their common level they keep their digits in float32.
        work[_RESIDUAL, t] = state.residual[t] - groups[state.group[t], LEVEL]
        work[_DIAGONAL, t] = K.diagonal[t] + state.curvature[t]
        _move(state, work, t, 0.0)
        turns = max(turns, state.group[t] + 1)
    return turns


@inner
def _store_residual(work: Array, state: State, groups: Array) -> None:
    for t in range(len(state.x)):
        state.residual[t] = work[_RESIDUAL, t] + groups[np.uintp(state.group[t]), LEVEL]


@entry
def descend(
    K: Block, supply: Supply | None, work: Array, state: State, groups: Array, stop: Stop, objective: float
) -> tuple[int, float, int]:
    """Improve `state` in place, in K's precision, from its survey `groups`.

    Return the steps taken, the new objective, and a row that is missing from K, or -1 if none was.
    """
    x, n, rows, epsilon = state.x, len(state.x), K.values, np.finfo(K.values.dtype).eps
    turns = _set_up(K, work, state, groups)
    i = j = n
    g = steps = idle = 0
    step, check, missing, scratch = 0.0, 32, -1, np.empty(groups.shape)
    while True:
        g = g + 1 if g + 1 < turns else 0
        # When no variable can rise, the search ends anywhere in the padding, of which only the phantom has a row.
        i = min(_update_and_find_riser(rows[K.slot[i]], rows[K.slot[j]], work, step, g), n)
        if steps >= stop.steps or idle >= turns:
            break
        if steps >= check:
            _store_residual(work, state, groups)
            violation, gap = survey(state, scratch, stop.lean)
            if violation <= stop.violation or gap <= stop.tol * abs(objective):
                break
            check = steps + max(32, steps // 8)
        if not has_row(K, supply, i):
            missing = i
            break
        flat = epsilon * abs(work[_DIAGONAL, i]) + 1e-30
        j = _find_faller(rows[K.slot[i]], work, i, g, flat)
        drop = np.float64(work[_RESIDUAL, i] - work[MASKS + 2 * g, i])
        drop -= work[_RESIDUAL, j] + work[MASKS + 2 * g + 1, j]
        if not drop > 0:
            i, j, idle = n, n, idle + 1
            continue
        if not has_row(K, supply, j):
            missing = j
            break
        curvature = larger(np.float64(work[_DIAGONAL, i]) + work[_DIAGONAL, j] - 2.0 * rows[K.slot[i], j], flat)
        room = smaller(state.high[i] - x[i] if i < n else np.inf, x[j] - state.low[j] if j < n else np.inf)
        step = smaller(drop / curvature, room)
        objective -= step * (drop - step * curvature / 2)
        _move(state, work, i, step)
        _move(state, work, j, -step)
        steps, idle = steps + 1, 0
    _store_residual(work, state, groups)
    return steps, objective, missing
