"""The tasks of one fit: solved together where the estimator can do that, and the others each as its own problem."""

from __future__ import annotations

from collections.abc import Sequence
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from optkm.arrays import Array, Index
from optkm.compiled.threads import parallel_map_in_turns
from optkm.estimators.task import Task
from optkm.kernels.engine.weights import Weights
from optkm.kernels.expansion import Expansion, Predictor
from optkm.kernels.gram import Shared
from optkm.problems import Machine
from optkm.solvers import Run, Solution, Status
from optkm.solvers.driver import attempt, checked_run
from optkm.solvers.native import Native

if TYPE_CHECKING:
    from optkm.estimators.base import Estimator

_WORTH_A_START = 250  # samples in a task; smaller ones are solved faster together, from nothing
_WORTH_THREADS = 400  # samples in a task; smaller ones spend their time in Python, where threads only queue


class Together(NamedTuple):
    """Tasks that were solved at once, with their functions as in `Predictor.of_rows`. Those `left` fell short."""

    solutions: Sequence[Solution]
    steps: Index
    shared: Shared
    weights: Weights
    bias: Array
    left: Index

    def task(self, number: int) -> tuple[Solution, Expansion]:
        start, rows, values = self.weights
        part = slice(start[number], start[number + 1])
        return self.solutions[number], Expansion(self.shared, rows[part], values[part], self.bias[number])


class Solved(NamedTuple):
    """Each task's solution and steps, what predicts for all of them, and how many fell short of `tol`."""

    solutions: Sequence[Solution]
    steps: Index
    predictor: Any
    short: int


class Solving:
    """An estimator's tasks, which have these numbers of samples. It reads the estimator, and changes nothing in it."""

    def __init__(self, model: Estimator, tasks: Sequence[Task], sizes: Sequence[int]) -> None:
        self.model, self.tasks, self.began = model, tasks, perf_counter()
        self.max_iter = None if model.max_iter == -1 else model.max_iter
        checked_run(model.tol, self.max_iter, model.max_time)
        unlimited = self.max_iter is None and model.max_time is None
        self.loan = model._loan if unlimited else None  # A fit that is cut short would depend on its start.
        self.resumes = model.warm_start and model.__sklearn_is_fitted__() and model._sizes == list(sizes)
        self.first = model._problem(tasks[0])

        native, largest = isinstance(model._solver(self.first), Native), max(sizes)
        has_starts = self.resumes or (self.loan and largest > _WORTH_A_START)
        plain = native and unlimited and not (has_starts or model.verbose)
        self.together = model._solve_together(tasks, sizes, self.first) if plain else None
        self.threaded = native and self.first.concurrent and largest >= _WORTH_THREADS

    def finish(self) -> Solved:
        """Solve the tasks that are left, and gather all of them."""
        together, everyone = self.together, range(len(self.tasks))
        if together and not len(together.left):
            predictor = Predictor.of_rows(together.shared, together.weights, together.bias)
            return Solved(together.solutions, together.steps, predictor, 0)
        left = together.left.tolist() if together else everyone
        alone = dict(zip(left, (parallel_map_in_turns if self.threaded else map)(self._alone, left), strict=True))
        pairs = [together.task(k) if together and k not in alone else alone[k] for k in everyone]
        solutions, functions = map(list, zip(*pairs, strict=True))
        steps = np.array([solution.iterations for solution in solutions])
        short = sum(not solution.status.settled for solution in solutions)
        return Solved(solutions, steps, functions[0].together(functions), short)

    def _alone(self, number: int) -> tuple[Solution, Any]:
        """A task's solution and its function."""
        task = self.tasks[number]
        problem = self.model._problem(task) if number else self.first
        run = self._run(task)
        solution = attempt(problem, self.model._solver(problem), run, self._start(number, task, problem))
        if solution.status == Status.INFEASIBLE:
            raise ValueError(f"{problem!r} is infeasible{task.name and ' for ' + task.name}: {solution.message}")
        if self.loan:
            self.loan.keep(task.name, problem, solution)
        return solution, problem.function(solution)

    def _run(self, task: Task) -> Run:
        """`max_iter` counts for each task, but `max_time` for the whole fit."""
        model, spent = self.model, perf_counter() - self.began
        max_time = None if model.max_time is None else max(0.0, model.max_time - spent)
        label = f"{type(model).__name__} {task.name}".strip() if model.verbose else None
        return Run(model.tol, None, self.max_iter, max_time, label)

    def _start(self, number: int, task: Task, problem: Machine) -> Any:
        if self.together:
            return self.together.solutions[number]
        if self.loan:
            return self.loan.start(task.name, problem, self.model.tol)
        return self.model._solutions[number] if self.resumes and problem.native_objection() is None else None
