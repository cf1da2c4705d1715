"""What all estimators share: parameters from fields, input checks, solving, and evidence."""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple, Self, dataclass_transform

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from optkm.arrays import Array, Index
from optkm.compiled.threads import parallel_map_in_turns
from optkm.estimators.evidence import Solutions
from optkm.estimators.loan import Loan
from optkm.inputs import as_points, as_weights, is_clean, require_number
from optkm.kernels import Precomputed
from optkm.kernels.engine.weights import Weights
from optkm.kernels.expansion import Expansion, Predictor
from optkm.kernels.gram import Shared
from optkm.kernels.samples import Samples
from optkm.parameters import changed
from optkm.problems import Machine, Problem
from optkm.resources import using
from optkm.solvers import Solution, Solver, Status
from optkm.solvers.native import Native
from optkm.solvers.solve import as_solver, attempt, checked_run

_WORTH_THREADS = 400  # samples in a task; smaller ones spend their time in Python, where threads only queue


class Task(NamedTuple):
    """The data of one problem. For a classifier, `y` is ±1 and `weight` includes the class weights.

    `X` can be read like an array. Pass it on as it is, so that the tasks of one fit share their kernel work.
    """

    X: Samples
    y: Array
    weight: Array
    name: str = ""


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


@dataclass_transform(kw_only_default=True, eq_default=False)
class _Fields(BaseEstimator):
    """Turns the annotated attributes of each subclass into its constructor's parameters."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        dataclass(kw_only=True, eq=False, repr=False)(cls)

    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        return super()._get_param_names()  # Reading the signature anew would be most of the time of a clone.


class Estimator(_Fields, ABC):
    """A scikit-learn estimator that is given by its `formulate` method."""

    solver: str | Solver = "auto"
    tol: float = 1e-4
    max_iter: int | None = -1
    max_time: float | None = None
    warm_start: bool = False
    cache_size: float = 200
    verbose: bool | int = False
    device: str | None = None
    n_jobs: int | None = None

    if TYPE_CHECKING:  # At run time, an annotation would make these parameters.
        _predictor: Any = None
        n_iter_: Any = None
        _sizes: Sequence[int] = ()
        _solutions: Sequence[Solution] = ()
        _loan: Loan | None = None
    else:
        _loan = None  # A search sets it for the time of one fit.

    @abstractmethod
    def formulate(self, data: Task) -> Machine:
        """The problem for one task."""

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A nested one, such as `kernel__gamma`, replaces the frozen kernel by a changed copy."""
        for key in sorted(params):  # A new part comes before changes to it.
            name, _, inner = key.partition("__")
            part = params.get(name, getattr(self, name, None))
            if inner and hasattr(self, name) and not isinstance(part, BaseEstimator):
                params[name] = changed(part, inner, params.pop(key), name)
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Tags:
        tags, kernel = super().__sklearn_tags__(), getattr(self, "kernel", None)
        tags.input_tags.pairwise = isinstance(kernel, Precomputed) or (
            isinstance(kernel, str) and kernel == "precomputed"
        )
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_solutions" in vars(self) or "solution_" in vars(self)

    @cached_property
    def solution_(self) -> Any:
        """The `Solution`; with several tasks, a tuple of them that has their worst `status` and `gap`."""
        check_is_fitted(self)
        return self._solutions[0] if len(self._solutions) == 1 else Solutions(self._solutions)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Solve the estimator's problems on these data. If that fails, the estimator is left as it was."""
        before = dict(vars(self))
        try:
            require_number("cache_size", self.cache_size, above=0)
            with using(device=self.device, n_jobs=self.n_jobs):
                self._fit(self._points(X, y=y, reset=True), y, sample_weight)
        except BaseException:
            self.__dict__ = before
            raise
        return self

    @abstractmethod
    def _fit(self, X: Array, y: Any, sample_weight: Any) -> None: ...

    def _points(self, X: Any, *, reset: bool, y: Any = "no_validation") -> Array:
        """X as a clean array, with its feature names and count recorded, or compared with those recorded."""
        if not reset and not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if y is not None and "feature_names_in_" not in vars(self) and is_clean(X):
            if reset:
                self.n_features_in_ = X.shape[1]
            if X.shape[1] == self.n_features_in_:
                return X
        points = as_points(X, keep_sparse=self._keeps_sparse or not reset)
        validate_data(self, X if hasattr(X, "columns") else points, y, reset=reset, skip_check_array=True)
        return points

    @property
    def _keeps_sparse(self) -> bool:
        """Whether the estimator passes sparse X on to its problems. If not, it is made dense."""
        return not self.__sklearn_tags__().input_tags.pairwise

    def _values(self, X: Any, *reduce: Callable[[Array], Array]) -> Array:
        """The fitted functions at the rows of X, one row for each."""
        X = self._points(X, reset=False)
        with using(device=self.device, n_jobs=self.n_jobs):
            return self._predictor(X, *reduce)

    def _prepare(self, X: Array, y: Any, weight: Array, cost: Array) -> None:
        """Learn from all training rows whatever `formulate` needs. `cost` is the weight times the class weight."""

    def _describe(self, X: Array) -> None:
        """Set further fitted attributes of an estimator with one task."""

    def _solver(self, problem: Problem) -> Solver:
        return as_solver(self.solver, problem)

    def _samples(self, X: Array, weight: Array, segments: Sequence[Index] = ()) -> Samples:
        return (self._loan.samples if self._loan else Samples.of)(X, weight, segments, self.cache_size)

    def _solve_one(self, X: Array, y: Array, sample_weight: Any) -> None:
        weight = as_weights(sample_weight, X.shape[0])
        self._prepare(X, y, weight, weight)
        self._solve([Task(self._samples(X, weight), y, weight)], [X.shape[0]])
        self.n_iter_ = int(self.n_iter_[0])
        self._describe(X)

    def _problem(self, task: Task) -> Machine:
        problem = self.formulate(task)
        if not isinstance(problem, Machine):
            raise TypeError(f"formulate must return a problem that predicts, such as a KernelRisk, not {problem!r}")
        if not task.X.contains(problem.samples):
            raise ValueError(
                "formulate must give its problem rows of data.X as they are, because new points reach the kernel "
                "unchanged; transform the features in a Pipeline, or select some with kernel.on(columns)"
            )
        return problem

    def _solve_together(self, tasks: Sequence[Task], sizes: Sequence[int], first: Any) -> Together | None:
        """Solve the tasks without a problem for each, if that is possible, given the problem of the first."""
        return None

    def _solve(self, tasks: Sequence[Task], sizes: Sequence[int]) -> None:
        """Solve the tasks, which have these numbers of samples, and set `solution_`, `n_iter_` and the predictor."""
        began = perf_counter()
        max_iter = None if self.max_iter == -1 else self.max_iter
        checked_run(self.tol, max_iter, self.max_time)
        resumes = self.warm_start and self.__sklearn_is_fitted__() and self._sizes == list(sizes)
        first, unlimited = self._problem(tasks[0]), max_iter is None and self.max_time is None
        loan = self._loan if unlimited else None  # A fit that is cut short would depend on its start.

        def solve_task(number: int) -> tuple[Solution, Any]:
            task = tasks[number]
            problem = self._problem(task) if number else first
            max_time = None if self.max_time is None else max(0.0, self.max_time - (perf_counter() - began))
            label = f"{type(self).__name__} {task.name}".strip() if self.verbose else None
            run = checked_run(self.tol, max_iter, max_time, label)
            start = self._solutions[number] if resumes and problem.native_objection() is None else None
            start = loan.start(task.name, problem, self.tol) if loan else start
            start = together.solutions[number] if together else start
            solution = attempt(problem, self._solver(problem), run, start)
            if solution.status == Status.INFEASIBLE:
                raise ValueError(f"{problem!r} is infeasible{task.name and ' for ' + task.name}: {solution.message}")
            if loan:
                loan.keep(task.name, problem, solution)
            return solution, problem.function(solution)

        native = isinstance(self._solver(first), Native)
        plain = native and unlimited and not (resumes or loan or self.verbose)
        together = self._solve_together(tasks, sizes, first) if plain else None
        numbers = together.left.tolist() if together else range(len(tasks))
        threaded = numbers and max(sizes) >= _WORTH_THREADS and first.concurrent and native
        solved = dict(zip(numbers, (parallel_map_in_turns if threaded else map)(solve_task, numbers), strict=True))
        if together and not solved:
            self._solutions, self.n_iter_ = together.solutions, together.steps
            self._predictor = Predictor.of_rows(together.shared, together.weights, together.bias)
        else:
            pairs = [together.task(k) if together and k not in solved else solved[k] for k in range(len(tasks))]
            self._solutions, functions = [solution for solution, _ in pairs], [function for _, function in pairs]
            self._predictor = functions[0].together(functions)
            self.n_iter_ = np.array([solution.iterations for solution in self._solutions])
        self.__dict__.pop("solution_", None)
        self._sizes, self._short = list(sizes), sum(not solution.status.settled for solution, _ in solved.values())
        if self._short:
            share = f"{self._short} of {len(tasks)} tasks fell short. " if len(tasks) > 1 else ""
            warnings.warn(f"{type(self).__name__}: {share}{self.solution_.message}", ConvergenceWarning, stacklevel=4)
