"""Many small box QPs on rows of one Gram matrix, such as the pairs of many classes, with no Python between them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from optkm.arrays import Array, Index, suits_float32
from optkm.compiled.jit import entry, inlined
from optkm.compiled.lanes import WIDE
from optkm.compiled.memory import Room
from optkm.compiled.threads import parallel_range, stop_if_abandoned
from optkm.kernels.engine.sources import Factored
from optkm.kernels.gram import WORTH_STORING, Gram, Shared
from optkm.solvers.box import Box, Outcome
from optkm.solvers.costs import LONGEST_CALL, multipliers_work, patience
from optkm.solvers.settling import settle
from optkm.solvers.stored import Position, submatrix

_STORED = 3000  # points
_CHEAP = 7e5  # nanoseconds for a task; about what the general solver spends in Python
_KEPT = 1000  # points, up to which a thread keeps the memory for its next batch: fresh pages take as long as a solve

_room = Room()


class Batch(NamedTuple):
    """QP k has the variables from `start[k]` to `start[k + 1]` of a `Box`, and row k of its totals."""

    start: Index
    rows: Index  # variable -> its point
    box: Box

    def part(self, k: int) -> tuple[slice, Box]:
        """The variables of QP k, and its own box."""
        linear, low, high, group, totals = self.box
        part = slice(self.start[k], self.start[k + 1])
        return part, Box(linear[part], low[part], high[part], group[part], totals[k])


part_of = inlined(Batch.part)  # Compiled code cannot call a method.


class Answers(NamedTuple):
    x: Array
    f: Array  # K x
    levels: Array  # (QP, group)
    outcomes: Array  # (QP, field of an `Outcome`)

    @classmethod
    def blank(cls, batch: Batch) -> Answers:
        x, f = np.zeros((2, len(batch.rows)))
        return cls(x, f, np.empty(batch.box.totals.shape), np.empty((len(batch.start) - 1, len(Outcome._fields))))

    @property
    def outcome(self) -> Any:
        """An `Outcome` of arrays."""
        return Outcome(*self.outcomes.T)


@inlined
def record(out: Answers, k: int, outcome: Outcome) -> None:
    for field, value in enumerate(outcome):
        out.outcomes[k, field] = value


def batch_pays(shared: Shared, sizes: Sequence[int], copies: int) -> bool:
    """Whether a batch is faster, although it computes the whole Gram matrix, for QPs on `copies` of so many points."""
    n, cost = len(shared.diagonal), shared.source.cost
    fits = n <= _STORED and 8 * n**2 + 12 * (copies * max(sizes)) ** 2 <= shared.megabytes * 2**20
    cheap = (copies * n) ** 2 * min(cost, 2) / 2 < _CHEAP * len(sizes)
    pays = cheap or (cost > copies**3 * WORTH_STORING and not shared.held)
    return fits and pays and suits_float32(shared.diagonal.max())


def solve_batch(shared: Shared, batch: Batch, tol: float) -> Answers:
    """Solve each QP, or give up on it once a Newton method would have been faster."""
    start, count, n = batch.start, len(batch.start) - 1, len(shared.diagonal)
    room = _room if n <= _KEPT else Room()
    Gram(shared, np.arange(n)).fill_whole(K := room.array((n, n), np.float64), mirrored=shared.source.cost > 2)
    out, size = Answers.blank(batch), int(start[-1]) // count
    budget = min(patience(size), LONGEST_CALL)
    if isinstance(shared.source, Factored):
        budget = min(budget, multipliers_work(size, shared.F.shape[1]))

    def run(begin: int, end: int) -> None:
        largest = int(np.diff(start[begin : end + 1]).max()) if count > 1 else size
        memory = room.array(((largest + 1) * (largest + WIDE // 4),), np.float32)
        while begin < end:
            stop_if_abandoned()
            begin = _in_turn(K, memory, batch, begin, end, tol, budget, out)

    parallel_range(run, count, count * size * (size + 200) if count > 1 else 0.0)
    return out


@entry
def _in_turn(
    K: Array, memory: Array, batch: Batch, begin: int, end: int, tol: float, budget: float, out: Answers
) -> int:
    """Solve QPs until it is time to hear Ctrl-C, and return the next one's number."""
    spent = 0.0
    for k in range(begin, end):
        part, box = part_of(batch, k)
        at = Position(out.x[part], out.f[part], np.zeros(1))
        outcome = settle(submatrix(K, batch.rows[part], memory), box, at, out.levels[k], tol, budget)
        record(out, k, outcome)
        spent += outcome.work
        if spent > LONGEST_CALL:
            return k + 1
    return end
