"""Many SVMs on one stored Gram matrix, which differ only in their costs, each started from the one before.

A sample without cost is held out, so folds and values of C are all just costs. Compiled code runs a whole series,
because on a few hundred samples a solve takes less time than declaring its problem would.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from optkm.arrays import Array, Index, read_only
from optkm.compiled.jit import entry, inner
from optkm.compiled.lanes import WIDE, Room, larger, smaller
from optkm.compiled.threads import out_of_turn, stop_if_abandoned
from optkm.forms.box_qp import mend_sum
from optkm.kernels import Precomputed
from optkm.kernels.block import Block
from optkm.kernels.gram import EPSILON, plan_product
from optkm.kernels.samples import Samples
from optkm.problems import SVMDual
from optkm.solvers.face import settle_face
from optkm.solvers.pair_steps import Goal, descend, working_rows
from optkm.solvers.solve import solve
from optkm.solvers.working_set import FREE, LEVEL, State, in_play, push_outward, survey

_LANES = WIDE // 4
_WORK_ROWS = working_rows(np.empty((2, 4)))  # for the survey of one group
_MARGIN = 0.03  # of the violation, by which a variable must rest on its bound to sit out a round
_REDUCTION = 0.01  # of the violation, at which a round ends
_LONGEST_CALL = 3e8  # nanoseconds; compiled code is deaf to Ctrl-C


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
def _move(matrix: Matrix, at: Position, beta: Array) -> int:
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
def _stretch(at: Position, y: Array, cost: Array) -> None:
    """Scale the position up to the best point on its ray that the costs allow."""
    gain = norm = 0.0
    room = np.inf
    for t in range(len(y)):
        gain, norm = gain + y[t] * at.beta[t], norm + at.beta[t] * at.f[t]
        if at.beta[t]:
            room = smaller(room, cost[t] / abs(at.beta[t]))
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
def _restore(state: State) -> None:
    """Make the point feasible, free variables first. None may be free by rounding alone: it would set the bias."""
    x, low, high = state.x, state.low, state.high
    order, first, last, total, size = np.empty(len(x), np.intp), 0, len(x), 0.0, 0.0
    for t in range(len(x)):
        size += abs(x[t])
    noise = 8 * EPSILON * size
    for t in range(len(x)):
        below, above = x[t] - low[t], high[t] - x[t]
        x[t] = x[t] if smaller(below, above) > noise else low[t] if below < above else high[t]
        total += x[t]
        if low[t] < x[t] < high[t]:
            order[first], first = t, first + 1
        else:
            order[last - 1], last = t, last - 1
    if abs(total) > 2 * noise:
        mend_sum(x, low, high, order, -total)


@entry
def _blank(height: int, width: int) -> Array:
    raw = np.empty(height * width + 16, np.float32)
    start = (-np.intp(raw.ctypes.data) % 64) // 4
    return raw[start : start + height * width].reshape((height, width))


@entry
def _pair_steps(matrix: Matrix, state: State, rows: Index, groups: Array, goal: Goal, objective: float) -> float:
    """Improve these variables, on a block of their own if that pays. Return the work, in nanoseconds."""
    block, part, m, work = matrix.rough, state, len(rows), 0.0
    width = (m // _LANES + 1) * _LANES
    own = 0.5 * m * width < goal.steps * (block.values.shape[1] - width) / 6
    if own:
        values, numbers = _blank(m + 1, width), np.empty((5, m))
        part = State(numbers[0], numbers[1], numbers[2], numbers[3], state.curvature[:m], state.group[:m])
        for i in range(m + 1):
            source = block.values[rows[i] if i < m else len(state.x)]
            for j in range(m):
                values[i, j] = source[np.uintp(rows[j])]
            for j in range(m, width):
                values[i, j] = 0.0
        for i, t in enumerate(rows):
            part.x[i], part.residual[i] = state.x[t], state.residual[t]
            part.low[i], part.high[i], numbers[4, i] = state.low[t], state.high[t], block.diagonal[t]
        block, work = Block(values, block.slot[: m + 1], numbers[4], block.used), 0.5 * m * width
    steps = descend(block, None, _blank(_WORK_ROWS, block.values.shape[1]), part, groups, goal, objective)[0]
    for i in range(m if own else 0):
        state.x[rows[i]] = part.x[i]
    return work + steps * (40 + block.values.shape[1] / 6)


@entry
def _settle(matrix: Matrix, y: Array, cost: Array, at: Position, tol: float, budget: float) -> tuple[float, ...]:
    """Move towards the SVM with these costs, for about so many nanoseconds.

    Return its bias; the float64 duality gap with its roundoff, as a share of what `tol` allows; and the work.
    """
    n, groups, is_free = len(y), np.empty((2, 4)), np.empty(len(y), np.bool_)
    state = State(np.empty(n), np.empty(n), np.empty(n), np.empty(n), np.zeros(n), np.zeros(n, np.intp))
    x, residual, low, high = state[:4]
    _stretch(at, y, cost)
    for t in range(n):
        x[t], low[t], high[t] = at.beta[t], smaller(y[t] * cost[t], 0.0), larger(y[t] * cost[t], 0.0)
    work = unpolished = 0.0
    while True:
        _restore(state)
        work += 2000 + n * (10 + _move(matrix, at, x) / 6)
        gain = norm = reach = total = 0.0
        for t in range(n):
            residual[t], is_free[t] = y[t] - at.f[t], (low[t] < x[t]) & (x[t] < high[t])
            gain, norm, total = gain + y[t] * x[t], norm + x[t] * at.f[t], total + x[t]
            reach += (abs(x[t]) + cost[t]) * matrix.lengths[t] if x[t] else 0.0
        (violation, gap), dual, bias = survey(state, groups, 0.0), gain - norm / 2, groups[0, LEVEL]
        roundoff = 8 * EPSILON * (at.load[0] ** 0.5 * reach + 2 * gain) + abs(total) * (1 + abs(bias))
        goal = tol * smaller(dual, 50 * norm)  # as in `BoxQP.stake`
        excess = larger(gap / goal, (gap + roundoff) / (tol * dual)) if goal > 0 else np.inf
        if excess <= 1 or work > budget or not gap > roundoff:
            return bias, excess, work
        # Newton steps get their turn when pair steps have cost twice as much as a factorisation would.
        free = groups[0, FREE]
        if free > 1 and unpolished > 2 * free**2 * (2 + free / 60):
            steps = settle_face(matrix.K, state, _rows_where(is_free), int(1 + 6 * unpolished / free**2))
            work, unpolished = work + free**2 * (2 + free / 60 + steps / 6), 0.0
            continue
        lean = push_outward(state, y, smaller(tol, 1e-2) * 0.25)
        survey(state, groups, lean)
        rows = _rows_where(in_play(state, groups, _MARGIN * violation))
        steps = int(larger(2.0 * len(rows) + 64, 0.5 * work / (40 + len(rows) / 6)))
        share = 0.8 * goal / dual if goal > 0 else tol
        spent = _pair_steps(matrix, state, rows, groups, Goal(_REDUCTION * violation, share, steps, lean), -dual)
        work, unpolished = work + spent, unpolished + spent + 10 * n


class Series(NamedTuple):
    """Solutions, one in each row. The rows of `beta`, `f` and `load` are positions."""

    beta: Array
    f: Array
    load: Array
    bias: Array
    excess: Array

    def position(self, k: int) -> Position:
        return Position(self.beta[k], self.f[k], self.load[k])


@entry
def _in_turn(
    matrix: Matrix, y: Array, costs: Array, start: Position, guesses: Array, tol: float, budget: float, out: Series
) -> int:
    """Settle rows until one falls short or the budget is spent, and return how many were begun."""
    spent = 0.0
    for k in range(len(costs)):
        at = Position(out.beta[k], out.f[k], out.load[k])
        for t in range(len(y)):
            at.beta[t], at.f[t] = start.beta[t], start.f[t]
        at.load[0] = start.load[0]
        if len(guesses):
            _move(matrix, at, guesses[k])
        else:
            start = at
        out.bias[k], out.excess[k], work = _settle(matrix, y, costs[k], at, tol, budget)
        spent += work
        if spent > _LONGEST_CALL or not out.excess[k] <= 1:
            return k + 1
    return len(costs)


def solve_series(
    matrix: Matrix, y: Array, costs: Array, start: Position, tol: float, guesses: Array | None = None
) -> Series:
    """The SVM for each row of `costs`, each from the one before, or from its guess at β near `start`."""
    count, n = costs.shape
    out = Series(np.empty((count, n)), np.empty((count, n)), np.empty((count, 1)), np.empty(count), np.empty(count))
    patience = min(3e6 + n**3, 25 * _LONGEST_CALL)  # nanoseconds, about what the interior-point method would take
    budget, k = min(patience, _LONGEST_CALL), -1
    while k + 1 < count:
        stop_if_abandoned()
        rest = slice(k + 1, None)
        given, part = costs[:0] if guesses is None else guesses[rest], Series(*(field[rest] for field in out))
        k += out_of_turn(_in_turn, matrix, y, costs[rest], start, given, tol, budget, part)
        spent, mark, at = budget, np.nan, out.position(k)
        while 1 < out.excess[k] != mark and spent < patience:
            stop_if_abandoned()
            spent, mark = spent + budget, out.excess[k]
            out.bias[k], out.excess[k], _ = out_of_turn(_settle, matrix, y, costs[k], at, tol, budget)
        if not out.excess[k] <= 1:
            out.bias[k] = _by_the_general_solver(matrix, y, costs[k], at, tol)
        start = at if guesses is None else start
    return out


def _by_the_general_solver(matrix: Matrix, y: Array, cost: Array, at: Position, tol: float) -> float:
    problem = SVMDual(
        Samples.of(read_only(np.ascontiguousarray(matrix.K[:, : len(y)])), cost), y, Precomputed(psd=True), 1.0, cost
    )
    solution = solve(problem, tol=tol, start=abs(at.beta))
    _move(matrix, at, y * solution["alpha"])
    return solution["b"]
