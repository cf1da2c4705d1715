"""A box QP on a stored Gram matrix, solved and certified in one compiled call. Python would take longer than that."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from optkm.arrays import EPSILON, Array, Index
from optkm.compiled.jit import entry, inlined, inner
from optkm.compiled.lanes import WIDE, larger, smaller
from optkm.compiled.memory import Room
from optkm.forms.box_qp import mend_sum
from optkm.kernels.block import Block
from optkm.kernels.gram import plan_product
from optkm.solvers.face import face_steps, face_work, settle_face
from optkm.solvers.pair_steps import MASKS, Goal, descend
from optkm.solvers.working_set import FREE, LEVEL, State, in_play, push_outward, survey

_LANES = WIDE // 4
_MARGIN = 0.03  # of the violation, by which a variable must rest on its bound to sit out a round
_REDUCTION = 0.01  # of the violation, at which a round ends

LONGEST_CALL = 3e8
"""Nanoseconds. Compiled code is deaf to Ctrl-C."""


def patience(n: int) -> float:
    """About the nanoseconds that the interior-point method would take on n variables."""
    return min(3e6 + n**3, 25 * LONGEST_CALL)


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


class Matrix(NamedTuple):
    """A Gram matrix in float64 for proofs, and in float32 for steps. K may have further columns, which are ignored."""

    K: Array
    lengths: Array
    rough: Block

    @classmethod
    def of(cls, K: Array, room: Room | None = None) -> Matrix:
        n, diagonal = len(K), K.diagonal().copy()
        values = (room or Room()).array((n + 1, (n // _LANES + 1) * _LANES), np.float32)
        values[:n, :n], values[:n, n:], values[n] = K[:, :n], 0, 0
        return cls(K, np.sqrt(abs(diagonal)), Block(values, np.arange(n + 1), diagonal, np.array([n + 1])))


class Position(NamedTuple):
    """β with f = K β, and the sum of squares that the rounding of f has grown with."""

    beta: Array
    f: Array
    load: Array

    @classmethod
    def zero(cls, n: int) -> Position:
        return cls(np.zeros(n), np.zeros(n), np.zeros(1))


@entry
def move(matrix: Matrix, at: Position, beta: Array) -> int:
    """Set the position, and return how many rows of K that took."""
    rows, weights, at.load[0], afresh = plan_product(beta, at.beta, at.load[0], matrix.lengths)
    K, f = matrix.K, at.f
    for t in range(len(f)):
        at.beta[t], f[t] = beta[t], 0.0 if afresh else f[t]
    for e in range(0, len(rows) - 3, 4):
        a, b, c, d = K[rows[e]], K[rows[e + 1]], K[rows[e + 2]], K[rows[e + 3]]
        u, v, w, z = weights[e], weights[e + 1], weights[e + 2], weights[e + 3]
        for t in range(len(f)):
            f[t] += u * a[t] + v * b[t] + w * c[t] + z * d[t]
    for e in range(len(rows) - len(rows) % 4, len(rows)):
        for t in range(len(f)):
            f[t] += weights[e] * K[rows[e], t]
    return len(rows)


@inner
def _stretch(at: Position, box: Box) -> None:
    """Scale the position up to the best point on its ray that the box allows."""
    y = box.linear
    gain = norm = 0.0
    room = np.inf
    for t in range(len(y)):
        gain, norm = gain + y[t] * at.beta[t], norm + at.beta[t] * at.f[t]
        if at.beta[t]:
            room = smaller(room, (box.high[t] - box.low[t]) / abs(at.beta[t]))
    factor = smaller(gain / norm, room) if norm > 0 else 1.0
    if factor > 1.01:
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


@entry
def blank(height: int, width: int) -> Array:
    raw = np.empty(height * width + 16, np.float32)
    start = (-np.intp(raw.ctypes.data) % 64) // 4
    return raw[start : start + height * width].reshape((height, width))


@inner
def width_for(n: int) -> int:
    """The columns of a float32 `Block` of n rows."""
    return (n // _LANES + 1) * _LANES


@inlined
def _pair_steps(
    block: Block, state: State, rows: Index, groups: Array, goal: Goal, objective: float
) -> tuple[int, float]:
    """Improve these variables, on a block of their own if that pays. Return the steps, and the work in nanoseconds."""
    part, m, width, work = state, len(rows), width_for(len(rows)), 0.0
    own = 0.5 * m * width < goal.steps * (block.values.shape[1] - width) / 6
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
    steps = descend(block, None, scratch, part, groups, goal, objective)[0]
    for i in range(m if own else 0):
        state.x[rows[i]] = part.x[i]
    return steps, work + steps * (40 + block.values.shape[1] / 6)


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
    goal = tol * smaller(abs(value), 50 * abs(norm))  # as in `BoxQP.stake`
    excess = larger(gap / goal, (gap + roundoff) / (tol * abs(value))) if goal > 0 else np.inf
    return Outcome(value, gap, roundoff, excess if np.isfinite(norm) else np.inf, 0.0, 0.0), violation, goal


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
        (value, gap, roundoff, excess, _, _), violation, goal = assess(
            box, at, matrix.lengths, state, groups, levels, tol
        )
        if excess <= 1 or work > budget or not gap > roundoff:
            return Outcome(value, gap, roundoff, excess, steps, work)
        due = face_steps(groups[0, FREE], unpolished) if len(totals) == 1 else 0
        if due:
            for t in range(n):
                is_free[t] = (low[t] < state.x[t]) & (state.x[t] < high[t])
            taken = settle_face(matrix.K, state, _rows_where(is_free), due)
            work, unpolished, steps = work + face_work(groups[0, FREE], float(taken)), 0.0, steps + taken
            continue
        lean = push_outward(state, linear, smaller(tol, 1e-2) * 0.25)
        survey(state, groups, lean)
        rows = _rows_where(in_play(state, groups, _MARGIN * violation))
        most = int(larger(2.0 * len(rows) + 64, 0.5 * work / (40 + len(rows) / 6)))
        share = 0.8 * goal / abs(value) if goal > 0 else 0.8 * tol
        aim = Goal(_REDUCTION * violation, share, most, lean)
        taken, spent = _pair_steps(matrix.rough, state, rows, groups, aim, -value)
        work, unpolished, steps = work + spent, unpolished + spent + 10 * n, steps + taken
