"""The small tasks of an estimator, solved as one batch. Declaring a problem for each would take far longer."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from optkm.arrays import Array, Index, support
from optkm.estimators.base import Estimator
from optkm.estimators.multiclass import BinaryTasks
from optkm.estimators.solving import Together
from optkm.estimators.task import Task
from optkm.kernels import Convexity
from optkm.kernels.engine.weights import Weights
from optkm.problems import Certificate
from optkm.solvers import Progress, Solution
from optkm.solvers.batch import Answers, Batch, batch_pays, solve_batch
from optkm.solvers.box import Box
from optkm.solvers.driver import success
from optkm.solvers.lockstep import Side, lockstep_pays, solve_in_lockstep


class Reading(NamedTuple):
    """What the answers of a batch mean. Each array has one number for each task, but `vector` one for each sample."""

    vector: Array  # the problem's dual variable
    numbers: dict[str, Array]  # its other variables
    bounds: tuple[Array, Array, Array]  # objective, lower and upper
    bias: Array
    scale: Array | None = None  # what the function is divided by


@dataclass(frozen=True)
class _Solutions(Sequence[Solution]):
    """Each is made when it is asked for, because that takes longer than solving a small task."""

    variable: str
    start: Index
    reading: Reading
    roundoff: Array
    steps: Index
    convexity: Convexity
    seconds: float

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, k: Any) -> Any:
        vector, numbers, bounds, *_ = self.reading
        objective, lower, upper, roundoff = (float(values[k]) for values in (*bounds, self.roundoff))
        certificate = Certificate(objective, lower, upper, roundoff, convexity=self.convexity)
        point = {self.variable: vector[self.start[k] : self.start[k + 1]]}
        point |= {name: values[k].item() for name, values in numbers.items()}
        status, message = success(certificate.gap, self.convexity)
        steps = int(self.steps[k])
        history = (Progress(steps, self.seconds, certificate.gap, True),)
        return Solution(point, certificate, status, message, "native", steps, self.seconds, history)


def _sides(pairs: Any, start: Index) -> list[Side]:
    """Each class, and where it lies in the pairs that have it."""
    sides, counts = np.array(pairs.sides), np.array([len(members) for members in pairs.members])
    first = np.column_stack([start[:-1], start[:-1] + counts[sides[:, 0]]])
    return [Side(members, first[sides == number]) for number, members in enumerate(pairs.members)]


class Batched(Estimator):
    """An estimator that can state all its tasks at once. A subclass's own `formulate` turns that off."""

    _copies = 1  # variables for each sample, which add up to its β. Only an estimator with one task may have several.

    @abstractmethod
    def _box(self, first: Any, data: Task, start: Index) -> Box | None:
        """The duals of the tasks, which begin in `data` at `start`; or None. `first` is the first task's problem."""

    @abstractmethod
    def _reading(self, first: Any, beta: Array, answers: Answers) -> Reading: ...

    def _solve_together(self, tasks: Sequence[Task], sizes: Sequence[int], first: Any) -> Together | None:
        own = next(vars(base) for base in type(self).__mro__ if "formulate" in vars(base))
        if "_box" not in own or first.convexity == Convexity.CLIPPED:
            return None
        shared, copies, began = first.gram.shared, self._copies, perf_counter()
        stored, paired = batch_pays(shared, sizes, copies), isinstance(tasks, BinaryTasks) and tasks.paired
        if paired and lockstep_pays(shared, sizes, stored):
            stored = False
        elif not stored:
            return None
        start, data = tasks.end_to_end() if isinstance(tasks, BinaryTasks) else (np.array([0, *sizes]), tasks[0])
        if (box := self._box(first, data, start)) is None:
            return None
        batch = Batch(copies * start, np.concatenate([data.X.index] * copies), box)
        if stored:
            answers = solve_batch(shared, batch, self.tol)
        else:
            answers = solve_in_lockstep(shared, batch, _sides(tasks, start), self.tol)
        if not np.isfinite(answers.x).all():
            return None
        return self._gathered(first, data.X.index, start, answers, (perf_counter() - began) / len(tasks))

    def _gathered(self, first: Any, rows: Index, start: Index, answers: Answers, seconds: float) -> Together:
        """The answers as the tasks' solutions and functions. `rows` are the tasks' samples, end to end."""
        beta, outcome = answers.x.reshape(self._copies, -1).sum(axis=0), answers.outcome
        reading, steps, used = self._reading(first, beta, answers), outcome.steps.astype(int), support(beta)
        weights, bias = Weights.of_entries(used.searchsorted(start), rows[used], beta[used]), np.array(reading.bias)
        if reading.scale is not None:
            weights.value[:] /= reading.scale[weights.output]
            bias /= reading.scale
        solutions = _Solutions(first.variable, start, reading, outcome.roundoff, steps, first.convexity, seconds)
        return Together(solutions, steps, first.gram.shared, weights, bias, support(~(outcome.excess <= 1)))
