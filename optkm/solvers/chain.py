"""Many SVMs on one stored Gram matrix, which differ only in their costs, each started from the one before.

A sample without cost is held out, so folds and values of C are all just costs. Compiled code runs a whole series,
because on a few hundred samples a solve takes less time than declaring its problem would.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from optkm.arrays import Array, read_only
from optkm.compiled.jit import entry
from optkm.compiled.lanes import larger, smaller
from optkm.compiled.threads import out_of_turn, stop_if_abandoned
from optkm.kernels import Precomputed
from optkm.kernels.samples import Samples
from optkm.problems import SVMDual
from optkm.solvers.box import Box
from optkm.solvers.costs import LONGEST_CALL, patience
from optkm.solvers.driver import solve
from optkm.solvers.settling import settle
from optkm.solvers.stored import Matrix, Position, move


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
    spent, box = 0.0, Box(y, np.empty(len(y)), np.empty(len(y)), np.zeros(len(y), np.intp), np.zeros(1))
    for k in range(len(costs)):
        at = Position(out.beta[k], out.f[k], out.load[k])
        for t in range(len(y)):
            at.beta[t], at.f[t] = start.beta[t], start.f[t]
            box.low[t], box.high[t] = smaller(y[t] * costs[k, t], 0.0), larger(y[t] * costs[k, t], 0.0)
        at.load[0] = start.load[0]
        if len(guesses):
            move(matrix, at, guesses[k])
        else:
            start = at
        outcome = settle(matrix, box, at, out.bias[k : k + 1], tol, budget)
        out.excess[k], spent = outcome.excess, spent + outcome.work
        if spent > LONGEST_CALL or not outcome.excess <= 1:
            return k + 1
    return len(costs)


def solve_series(
    matrix: Matrix, y: Array, costs: Array, start: Position, tol: float, guesses: Array | None = None
) -> Series:
    """The SVM for each row of `costs`, each from the one before, or from its guess at β near `start`."""
    count, n = costs.shape
    out = Series(np.empty((count, n)), np.empty((count, n)), np.empty((count, 1)), np.empty(count), np.empty(count))
    budget, k = min(patience(n), LONGEST_CALL), -1

    def run(rows: slice, start: Position, guesses: Array | None) -> int:
        stop_if_abandoned()
        given, part = costs[:0] if guesses is None else guesses[rows], Series(*(field[rows] for field in out))
        return out_of_turn(_in_turn, matrix, y, costs[rows], start, given, tol, budget, part)

    while k + 1 < count:
        k += run(slice(k + 1, None), start, guesses)
        spent, mark, at = budget, np.nan, out.position(k)
        while 1 < out.excess[k] != mark and spent < patience(n):
            spent, mark = spent + budget, out.excess[k]
            run(slice(k, k + 1), at, None)
        if not out.excess[k] <= 1:
            out.bias[k] = _by_the_general_solver(matrix, y, costs[k], at, tol)
        start = at if guesses is None else start
    return out


def _by_the_general_solver(matrix: Matrix, y: Array, cost: Array, at: Position, tol: float) -> float:
    K = read_only(np.ascontiguousarray(matrix.K[:, : len(y)]))
    problem = SVMDual(Samples.of(K, cost), y, Precomputed(psd=True), 1.0, cost)
    solution = solve(problem, tol=tol, start=abs(at.beta))
    move(matrix, at, y * solution["alpha"])
    return solution["b"]
