"""A batch of box QPs whose Gram matrix is too large to store, such as the pairs of many classes.

Each round takes pair steps on each open QP, with rows in float32 that are computed when needed. Then one float64
product for each class certifies all the QPs that it is part of, because they share many support vectors.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from optkm.arrays import Array, Index, suits_float32, support
from optkm.compiled.jit import entry
from optkm.compiled.memory import Room, aligned
from optkm.compiled.threads import out_of_turn, parallel_map_in_turns
from optkm.kernels.block import Block, supply_of
from optkm.kernels.engine.sources import Tiled
from optkm.kernels.engine.weights import Weights
from optkm.kernels.gram import Gram, Shared
from optkm.solvers import pair_steps
from optkm.solvers.batch import Answers, Batch, part_of, record
from optkm.solvers.box import assess, restore
from optkm.solvers.stored import Position
from optkm.solvers.working_set import State, push_outward, survey

_USUAL, _LARGEST = 2500, 4000  # variables in a QP; beyond that, working sets are faster
_STEPS = 4  # for each variable. A QP that needs more is better served by shrinking and Newton steps.
_ROUNDS = 3


class Side(NamedTuple):
    """Points that several QPs have, in this order, from their variables `first` on."""

    points: Index
    first: Index


def lockstep_pays(shared: Shared, sizes: Sequence[int], storable: bool) -> bool:
    """Whether QPs of these sizes are solved faster in lockstep than one by one, or on a stored matrix if `storable`."""
    storing, stepping = 7 * len(shared.diagonal) ** 2, 2e6 + 1.2e5 * len(sizes)  # nanoseconds
    if storable and storing < stepping + shared.source.cost * sum(size**2 for size in sizes) / 2:
        return False
    small = np.mean(sizes) <= _USUAL and max(sizes) <= min(_LARGEST, (shared.megabytes * 2**18) ** 0.5)
    supplied = isinstance(shared.source, Tiled) and shared.source.supplies
    return bool(small) and supplied and suits_float32(shared.diagonal.max())


def solve_in_lockstep(shared: Shared, batch: Batch, sides: Sequence[Side], tol: float) -> Answers:
    """Solve each QP, or give up on it."""
    out, lengths = Answers.blank(batch), np.sqrt(abs(shared.diagonal))[batch.rows]
    steps, sizes, room = np.zeros(len(out.levels)), np.diff(batch.start), Room()

    def improve(k: int) -> None:
        part, box = batch.part(k)
        state = State(out.x[part], box.linear - out.f[part], box.low, box.high, np.zeros(sizes[k]), box.group)
        gram, groups = Gram(shared, batch.rows[part]), np.empty((len(box.totals) + 1, 4))
        block = Block.of(gram, np.float32, room)
        survey(state, groups, lean := push_outward(state, box.linear, aim[k]))
        scratch = aligned((pair_steps.working_rows(groups), block.values.shape[1]), np.float32)
        stop = pair_steps.Stop(0.0, aim[k], int(_STEPS * sizes[k] - steps[k]), lean)
        arguments = block, supply_of(gram, np.float32), scratch, state, groups, stop, -value[k]
        steps[k] += out_of_turn(pair_steps.descend, *arguments)[0]
        restore(state.x, box)

    numbers, aim, value = np.arange(len(sizes)), np.full(len(sizes), 0.8 * tol), out.outcome.value
    _restore_each(batch, out.x)
    for turn in range(_ROUNDS + 1):
        _multiply(shared, batch, sides, numbers, out)
        _assess_each(batch, numbers, lengths, tol, out)
        if not len(numbers := numbers[out.outcome.excess[numbers] > 1]) or turn == _ROUNDS:
            break
        aim[numbers] /= np.minimum(1.5 * out.outcome.excess[numbers], 100) if turn else 1
        parallel_map_in_turns(improve, numbers[(-sizes[numbers]).argsort()].tolist())
        numbers = numbers[steps[numbers] < _STEPS * sizes[numbers]]
    out.outcome.steps[:] = steps
    return out


def _multiply(shared: Shared, batch: Batch, sides: Sequence[Side], numbers: Index, out: Answers) -> None:
    """Set f = K x for these QPs."""
    if not len(used := support(out.x)):
        return
    every = Weights.of_entries(used.searchsorted(batch.start), batch.rows[used], out.x[used])

    def multiply(side: Side) -> None:
        owners = batch.start.searchsorted(side.first, side="right") - 1
        if (wanted := np.isin(owners, numbers)).any():
            places = side.first[wanted, None] + np.arange(len(side.points))
            out.f[places] = Gram(shared, side.points).product(*every.take(owners[wanted]).compact())

    parallel_map_in_turns(multiply, sides)


@entry
def _restore_each(batch: Batch, x: Array) -> None:
    for k in range(len(batch.start) - 1):
        part, box = part_of(batch, k)
        restore(x[part], box)


@entry
def _assess_each(batch: Batch, numbers: Index, lengths: Array, tol: float, out: Answers) -> None:
    for k in numbers:
        part, box = part_of(batch, k)
        at, n = Position(out.x[part], out.f[part], np.zeros(1)), len(box.linear)
        for t in range(n):
            at.load[0] += (at.beta[t] * lengths[part.start + t]) ** 2
        state = State(at.beta, np.empty(n), box.low, box.high, np.zeros(n), box.group)
        record(out, k, assess(box, at, lengths[part], state, np.empty((len(box.totals) + 1, 4)), out.levels[k], tol)[0])
