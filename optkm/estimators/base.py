"""What all estimators share: the steps of a fit, its input checks, and its evidence."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from optkm.arrays import Array, Index
from optkm.caller import warn
from optkm.estimators.evidence import Solutions
from optkm.estimators.fields import Fields
from optkm.estimators.loan import Loan
from optkm.estimators.solving import Solving, Together
from optkm.estimators.task import Task
from optkm.inputs import as_points, as_weights, is_clean, require_flag, require_number
from optkm.kernels import Precomputed
from optkm.kernels.gram import MEGABYTES
from optkm.kernels.samples import Samples
from optkm.problems import Machine, Problem
from optkm.resources import using
from optkm.solvers import Solution, Solver
from optkm.solvers.driver import as_solver


class Estimator(Fields, ABC):
    """A scikit-learn estimator that is given by its `formulate` method."""

    solver: str | Solver = "auto"
    tol: float = 1e-4
    max_iter: int | None = -1
    max_time: float | None = None
    warm_start: bool = False
    cache_size: float = MEGABYTES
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise, tags.input_tags.sparse = self._is_precomputed, True
        return tags

    @property
    def _is_precomputed(self) -> bool:
        kernel = getattr(self, "kernel", None)
        return kernel == "precomputed" if isinstance(kernel, str) else isinstance(kernel, Precomputed)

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
            self._check_settings()
            with using(device=self.device, n_jobs=self.n_jobs):
                self._fit(self._points(X, y=y, reset=True), y, sample_weight)
        except BaseException:
            self.__dict__ = before
            raise
        return self

    def _check_settings(self) -> None:
        """Refuse bad values of the parameters that no problem or solver checks."""
        require_number("cache_size", self.cache_size, above=0)
        require_flag("warm_start", self.warm_start)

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
        return not self._is_precomputed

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
        self._solutions, self.n_iter_, self._predictor, self._short = Solving(self, tasks, sizes).finish()
        self._sizes = list(sizes)
        self.__dict__.pop("solution_", None)
        if self._short:
            share = f"{self._short} of {len(tasks)} tasks fell short. " if len(tasks) > 1 else ""
            warn(f"{type(self).__name__}: {share}{self.solution_.message}", ConvergenceWarning)
