"""Sequential minimal optimisation on one dense block of a box QP.

Pairs are chosen as in *Working Set Selection Using Second Order Information for Training Support Vector Machines*.
A step is two vector passes: one updates the residual and finds the first variable, and one finds its partner.
Variables in no group can pair with a phantom, the block's first padding row, which is unbounded and costs nothing.
"""

import numpy as np

from optkm.arrays import Array, Index
from optkm.compiled.jit import entry, inner
from optkm.compiled.lanes import Vector, full_like, largest, load, maximum, narrow_count, store, where
from optkm.solvers.working_set import LEVEL, State, survey_into

# The rows of the working memory. After them come two for each group, which hold 0 where a member can rise, or fall,
# and infinity elsewhere: adding them masks a pass without a branch.
_RESIDUAL, _DIAGONAL, _LANE, _MASKS = range(4)


def working_rows(groups: Array) -> int:
    return _MASKS + 2 * len(groups)


@inner
def _position(work: Array, best: Vector, offsets: Vector) -> int:
    return int(largest(where(best == largest(best), offsets + load(work, (_LANE, 0)), 0.0)))


@inner
def _update_and_find_riser(K: Array, work: Array, i: int, j: int, step: float, group: int) -> int:
    offsets = full_like(load(work, (_LANE, 0)), 0.0)
    best = offsets - np.inf
    for t in range(0, len(K), narrow_count(K)):
        residual = load(work, (_RESIDUAL, t)) - step * (load(K, (i, t)) - load(K, (j, t)))
        store(work, (_RESIDUAL, t), residual)
        score = residual - load(work, (_MASKS + 2 * group, t))
        offsets, best = where(score > best, t, offsets), maximum(best, score)
    return _position(work, best, offsets)


@inner
def _find_faller(K: Array, work: Array, i: int, group: int, flat: float) -> int:
    """The partner with which an unclipped step gains most."""
    top, own = work[_RESIDUAL, i], work[_DIAGONAL, i]
    best = offsets = full_like(load(work, (_LANE, 0)), 0.0)
    for t in range(0, len(K), narrow_count(K)):
        drop = maximum(top - load(work, (_RESIDUAL, t)) - load(work, (_MASKS + 2 * group + 1, t)), 0.0)
        gain = drop * drop / maximum(own + load(work, (_DIAGONAL, t)) - 2.0 * load(K, (i, t)), flat)
        offsets, best = where(gain > best, t, offsets), maximum(best, gain)
    return _position(work, best, offsets)


@inner
def _move(block: State, work: Array, t: int, step: float) -> None:
    """Change one variable, landing exactly on a bound that it reaches."""
    if t < len(block.x):
        x, low, high = block.x[t], block.low[t], block.high[t]
        block.x[t] = x = high if step >= high - x else low if step <= low - x else x + step
        work[_MASKS + 2 * block.group[t], t] = 0.0 if x < high else np.inf
        work[_MASKS + 2 * block.group[t] + 1, t] = 0.0 if x > low else np.inf


@inner
def _set_up(K: Array, work: Array, block: State, groups: Array) -> None:
    n = len(block.x)
    for t in range(len(K)):
        for row in range(len(work)):
            work[row, t] = 0.0 if row < _MASKS or (t == n and row >= len(work) - 2) else np.inf
        work[_LANE, t] = t
        if t < n:
            # Only differences within a group matter, and without their common level they keep their digits in float32.
            work[_RESIDUAL, t] = block.residual[t] - groups[block.group[t], LEVEL]
            work[_DIAGONAL, t] = K[t, t] + block.curvature[t]
            _move(block, work, t, 0.0)


@entry
def descend(
    K: Array, work: Array, block: State, levels: Array, reduction: float, tol: float, objective: float, max_steps: int
) -> tuple[int, float]:
    """Improve `block.x`, until its violation has fallen by `reduction` or its gap is below `tol * |objective|`.

    K is the block's padded Gram matrix, in the precision to work in. Return the steps taken and the new objective.
    """
    x, n, groups = block.x, len(block.x), np.empty(levels.shape)
    enough, epsilon = reduction * survey_into(block, groups)[0], np.finfo(K.dtype).eps
    _set_up(K, work, block, levels)
    turns = len(groups) - 1  # The groups take turns; the last only if it has members.
    for t in range(n):
        turns = max(turns, block.group[t] + 1)
    i = j = g = steps = idle = 0
    step, check = 0.0, 32
    while steps < max_steps and idle < turns:
        g = g + 1 if g + 1 < turns else 0
        i = _update_and_find_riser(K, work, i, j, step, g)
        if steps >= check:
            for t in range(n):
                block.residual[t] = work[_RESIDUAL, t]
            violation, gap = survey_into(block, groups)
            if violation <= enough or gap <= tol * abs(objective):
                break
            check = steps + max(32, steps // 8)
        flat = epsilon * abs(work[_DIAGONAL, i]) + 1e-30
        j = _find_faller(K, work, i, g, flat)
        drop = np.float64(work[_RESIDUAL, i] - work[_MASKS + 2 * g, i])
        drop -= work[_RESIDUAL, j] + work[_MASKS + 2 * g + 1, j]
        if not drop > 0:
            step, idle = 0.0, idle + 1
            continue
        curvature = max(np.float64(work[_DIAGONAL, i]) + work[_DIAGONAL, j] - 2.0 * K[i, j], flat)
        step = min(drop / curvature, block.high[i] - x[i] if i < n else np.inf, x[j] - block.low[j] if j < n else np.inf)
        objective -= step * (drop - step * curvature / 2)
        for t, change in (i, step), (j, -step):
            _move(block, work, t, change)
            work[_RESIDUAL, t] -= change * block.curvature[t] if t < n else 0.0
        steps, idle = steps + 1, 0
    return steps, objective


@entry
def write_back(state: State, rows: Index, block: State) -> tuple[Index, Array]:
    """Copy a block's variables into the state. Return those that changed, and by how much."""
    changed, change, count = np.empty(len(rows), np.intp), np.empty(len(rows)), 0
    for k, t in enumerate(rows):
        changed[count], change[count] = t, block.x[k] - state.x[t]
        state.residual[t] -= state.curvature[t] * change[count]
        state.x[t] = block.x[k]
        count += change[count] != 0
    return changed[:count], change[:count]
