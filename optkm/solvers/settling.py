"""A box QP on a stored Gram matrix, solved and certified in one compiled call. Python would take longer than that."""

from __future__ import annotations

import numpy as np

from optkm.arrays import Array, Index
from optkm.compiled.jit import entry, inlined, inner
from optkm.compiled.lanes import larger, smaller
from optkm.forms.box_qp import WORTH_STRETCHING
from optkm.kernels.block import Block
from optkm.solvers.box import Box, Outcome, assess, restore
from optkm.solvers.face import face_steps, face_work, settle_face
from optkm.solvers.pair_steps import MASKS, Stop, descend
from optkm.solvers.stored import Matrix, Position, blank, move, width_for
from optkm.solvers.working_set import FREE, State, in_play, push_outward, survey

_MARGIN = 0.03  # of the violation, by which a variable must rest on its bound to sit out a round
_REDUCTION = 0.01  # of the violation, at which a round ends


@inner
def _stretch(at: Position, box: Box) -> None:
    """Scale the position up to the best point on its ray that the box allows. Unlike `BoxQP.stretched`, it keeps f."""
    y = box.linear
    gain = norm = 0.0
    room = np.inf
    for t in range(len(y)):
        gain, norm = gain + y[t] * at.beta[t], norm + at.beta[t] * at.f[t]
        if at.beta[t]:
            room = smaller(room, (box.high[t] - box.low[t]) / abs(at.beta[t]))
    factor = smaller(gain / norm, room) if norm > 0 else 1.0
    if factor > WORTH_STRETCHING:
        for t in range(len(y)):
            at.beta[t], at.f[t] = factor * at.beta[t], factor * at.f[t]
        at.load[0] *= factor**2


@entry
def _rows_where(mask: Array) -> Index:
    rows, count = np.empty(len(mask) + 1, np.intp), 0
    for t in range(len(mask)):
        rows[count] = t
        count += mask[t]
    return rows[:count]


@inlined
def _pair_steps(
    block: Block, state: State, rows: Index, groups: Array, stop: Stop, objective: float
) -> tuple[int, float]:
    """Improve these variables, on a block of their own if that pays. Return the steps, and the work in nanoseconds."""
    part, m, width, work = state, len(rows), width_for(len(rows)), 0.0
    own = 0.5 * m * width < stop.steps * (block.values.shape[1] - width) / 6
    if own:
        values, numbers = blank(m + 1, width), np.empty((5, m))
        part = State(numbers[0], numbers[1], numbers[2], numbers[3], state.curvature[:m], np.empty(m, np.intp))
        for i in range(m + 1):
            source = block.values[rows[i] if i < m else len(state.x)]
            for j in range(m):
                values[i, j] = source[np.uintp(rows[j])]
            for j in range(m, width):
                values[i, j] = 0.0
        for i, t in enumerate(rows):
            part.x[i], part.residual[i], part.group[i] = state.x[t], state.residual[t], state.group[t]
            part.low[i], part.high[i], numbers[4, i] = state.low[t], state.high[t], block.diagonal[t]
        block, work = Block(values, block.slot[: m + 1], numbers[4], block.used), 0.5 * m * width
    scratch = blank(MASKS + 2 * len(groups), block.values.shape[1])
    steps = descend(block, None, scratch, part, groups, stop, objective)[0]
    for i in range(m if own else 0):
        state.x[rows[i]] = part.x[i]
    return steps, work + steps * (40 + block.values.shape[1] / 6)


@entry
def settle(matrix: Matrix, box: Box, at: Position, levels: Array, tol: float, budget: float) -> Outcome:
    """Move towards the optimum, for about so many nanoseconds, and set the groups' multipliers, `levels`."""
    linear, low, high, group, totals = box
    n, groups, is_free = len(linear), np.empty((len(totals) + 1, 4)), np.empty(len(linear), np.bool_)
    _stretch(at, box)
    state = State(at.beta.copy(), np.empty(n), low, high, np.zeros(n), group)
    work = unpolished = steps = 0.0
    while True:
        restore(state.x, box)
        work += 2000 + n * (10 + move(matrix, at, state.x) / 6)
        outcome, violation, allowed = assess(box, at, matrix.lengths, state, groups, levels, tol)
        value, gap, roundoff, excess, _, _ = outcome
        if excess <= 1 or work > budget or not gap > roundoff:
            return Outcome(value, gap, roundoff, excess, steps, work)
        due = face_steps(groups[0, FREE], unpolished) if len(totals) == 1 else 0
        if due:
            for t in range(n):
                is_free[t] = (low[t] < state.x[t]) & (state.x[t] < high[t])
            taken = settle_face(matrix.K, state, _rows_where(is_free), due)
            work, unpolished, steps = work + face_work(groups[0, FREE], float(taken)), 0.0, steps + taken
            continue
        lean = push_outward(state, linear, tol)
        survey(state, groups, lean)
        rows = _rows_where(in_play(state, groups, _MARGIN * violation))
        most = int(larger(2.0 * len(rows) + 64, 0.5 * work / (40 + len(rows) / 6)))
        share = 0.8 * allowed / abs(value) if allowed > 0 else 0.8 * tol
        stop = Stop(_REDUCTION * violation, share, most, lean)
        taken, spent = _pair_steps(matrix.rough, state, rows, groups, stop, -value)
        work, unpolished, steps = work + spent, unpolished + spent + 10 * n, steps + taken
