"""What all estimators share: parameters from fields, input checks, solving, and evidence."""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any, NamedTuple, Self, dataclass_transform

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from optkm.arrays import Array
from optkm.compiled.threads import parallel_map
from optkm.estimators.evidence import Solutions
from optkm.inputs import as_points, is_clean, require_number
from optkm.kernels import Precomputed
from optkm.kernels.expansion import Expansion, Predictor
from optkm.kernels.samples import Samples
from optkm.parameters import Parameterised
from optkm.problems import KernelMachine
from optkm.solvers import Solution, Solver, Status
from optkm.solvers.native import Native
from optkm.solvers.solve import as_solver, attempt, checked_run

_WORTH_THREADS = 400  # samples in a task; smaller ones spend their time in Python, where threads only queue


class Task(NamedTuple):
    """The data of one problem. For a classifier, `y` is ±1 and `weight` includes the class weights."""

    X: Samples
    y: Array
    weight: Array
    name: str = ""


@dataclass_transform(kw_only_default=True, eq_default=False)
class _Fields(BaseEstimator):
    """Turns the annotated attributes of each subclass into its constructor's parameters."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        dataclass(kw_only=True, eq=False, repr=False)(cls)


class Estimator(_Fields, ABC):
    """A scikit-learn estimator that is given by its `formulate` method."""

    solver: str | Solver = "native"
    tol: float = 1e-4
    max_iter: int | None = -1
    max_time: float | None = None
    warm_start: bool = False
    cache_size: float = 200
    verbose: bool | int = False

    @abstractmethod
    def formulate(self, data: Task) -> KernelMachine:
        """The problem for one task."""

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A nested one, such as `kernel__gamma`, replaces the frozen kernel by a changed copy."""
        nested: dict[str, dict[str, Any]] = {}
        for key in list(params):
            name, _, inner = key.partition("__")
            if inner and isinstance(params.get(name, getattr(self, name, None)), Parameterised):
                nested.setdefault(name, {})[inner] = params.pop(key)
        for name, changes in nested.items():
            params[name] = params.get(name, getattr(self, name)).replace(**changes)
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Tags:
        tags, kernel = super().__sklearn_tags__(), getattr(self, "kernel", None)
        tags.input_tags.pairwise = isinstance(kernel, Precomputed) or (isinstance(kernel, str) and kernel == "precomputed")
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "solution_" in vars(self)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Solve the estimator's problems on these data. If that fails, the estimator is left as it was."""
        before = dict(vars(self))
        try:
            require_number("cache_size", self.cache_size, above=0)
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
        points = as_points(X)
        validate_data(self, X if hasattr(X, "columns") else points, y, reset=reset, skip_check_array=True)
        return points

    def _prepare(self, X: Array, weight: Array) -> None:
        """Learn from all training rows whatever `formulate` needs besides its own task."""

    def _solver(self) -> Solver:
        return as_solver(self.solver)

    def _solve(self, tasks: Sequence[Task], sizes: Sequence[int]) -> None:
        """Solve the tasks, which have these numbers of samples, and set `solution_`, `n_iter_` and the predictor."""
        solver, began = self._solver(), perf_counter()
        max_iter = None if self.max_iter == -1 else self.max_iter
        checked_run(self.tol, max_iter, self.max_time)
        resumes = self.warm_start and self.__sklearn_is_fitted__() and self._sizes == list(sizes)

        def solve_task(number: int) -> tuple[Solution, Expansion]:
            task = tasks[number]
            problem = self.formulate(task)
            max_time = None if self.max_time is None else max(0.0, self.max_time - (perf_counter() - began))
            label = f"{type(self).__name__} {task.name}".strip() if self.verbose else None
            run = checked_run(self.tol, max_iter, max_time, label)
            solution = attempt(problem, solver, run, self._solutions[number] if resumes else None)
            if solution.status == Status.INFEASIBLE:
                raise ValueError(f"{problem!r} is infeasible{task.name and ' for ' + task.name}: {solution.message}")
            return solution, problem.expansion(solution)

        numbers = range(len(tasks))
        threaded = isinstance(solver, Native) and max(sizes) >= _WORTH_THREADS
        solutions, expansions = zip(*(parallel_map if threaded else map)(solve_task, numbers), strict=True)
        self._sizes, self._solutions = list(sizes), Solutions(solutions)
        self._predictor = Predictor.of(expansions)
        self.solution_ = solutions[0] if len(solutions) == 1 else self._solutions
        self.n_iter_ = np.array([solution.iterations for solution in solutions])
        if short := sum(not solution.status.settled for solution in solutions):
            share = f"{short} of {len(solutions)} tasks fell short. " if len(solutions) > 1 else ""
            warnings.warn(f"{type(self).__name__}: {share}{self.solution_.message}", ConvergenceWarning, stacklevel=4)
