"""Any solver that cvxpy can call, on the model as written."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from optkm.problems import Point, Problem, Statement
from optkm.solvers.protocol import Run, SolverError, Unsuitable


class _Options(NamedTuple):
    """A backend's words for our settings."""

    accuracy: Callable[[float], dict[str, Any]] = lambda _: {}
    max_iter: str | None = None
    max_time: str | None = None
    solvable: tuple[str, ...] = ()  # tolerances to set to zero when the problem is known to have a solution


_BACKENDS = {
    "clarabel": _Options(
        lambda eps: {"tol_gap_abs": eps, "tol_gap_rel": eps, "tol_feas": eps, "accept_unknown": True},
        "max_iter",
        "time_limit",
        ("tol_infeas_abs", "tol_infeas_rel"),  # Otherwise it calls bounded duals unbounded at a large C.
    ),
    "osqp": _Options(lambda eps: {"eps_abs": eps, "eps_rel": eps, "max_iter": 100_000}, "max_iter", "time_limit"),
    "scs": _Options(lambda eps: {"eps_abs": eps, "eps_rel": eps}, "max_iters", "time_limit_secs"),
    "highs": _Options(lambda _: {"qp_regularization_value": 1e-12}, "qp_iteration_limit", "time_limit"),
}


@cache
def installed() -> tuple[str, ...]:
    """The names of cvxpy's installed solvers, Clarabel first."""
    import cvxpy as cp

    return tuple(sorted((name.lower() for name in cp.installed_solvers()), key=lambda name: (name != "clarabel", name)))


@dataclass(frozen=True)
class Cvxpy:
    """One of cvxpy's solvers. Its status is not believed: it is asked again, more strictly, until it is certified."""

    name: str = "clarabel"

    def __post_init__(self) -> None:
        if self.name not in installed():
            raise ValueError(
                f"there is no solver {self.name!r}; use 'native', the name of a native algorithm, "
                f"or one of cvxpy's that is installed: {', '.join(map(repr, installed()))}"
            )

    def objection(self, problem: Problem) -> str | None:
        return problem.cvxpy_objection()

    def candidates(self, problem: Problem, run: Run) -> Iterator[Point]:
        import cvxpy as cp

        found, solvable, outcome = False, False, ""
        for statement in problem.statements():
            scale, solvable = statement.scale, solvable or statement.solvable
            for accuracy in (strict := min(run.tol, 1e-6) / 100), strict / 10, min(run.tol, 1e-8) / 1e5:
                try:
                    solved = self._solve(statement, scale, accuracy, run)
                except cp.SolverError as error:
                    outcome = str(error).partition(" Try another")[0]
                    continue
                if (outcome := solved.status) not in cp.settings.SOLUTION_PRESENT:
                    break
                # Backends' tolerances are partly absolute, so their word counts only once the optimum is of size 1.
                rescaled, found = scale != statement.scale, True
                telling = abs(solved.value) >= 0.1 or rescaled or abs(solved.value) * scale <= statement.negligible
                run.vouched = outcome == cp.OPTIMAL and telling
                point = statement.read(lambda constraint, scale=scale: scale * constraint.dual_value)  # type: ignore[misc]
                yield from filter(None, [problem.tidied(point), point])
                if statement.once:
                    break
                if 0 < abs(solved.value) < math.inf:
                    scale = max(scale * abs(solved.value) / 100, 1e-12 * statement.scale)
        if not found:
            cause = "The problem has a solution, so unscaled features are the likely cause. " * solvable
            raise SolverError(f"the solver {self.name!r} found no point. {cause}It reports: {outcome}")

    @np.errstate(invalid="ignore", divide="ignore")  # cvxpy multiplies infinite bounds by zero, and evaluates x² / 0.
    def _solve(self, statement: Statement, scale: float, accuracy: float, run: Run) -> Any:
        import cvxpy as cp

        words = _BACKENDS.get(self.name, _Options())
        options = words.accuracy(accuracy) | dict.fromkeys(words.solvable if statement.solvable else (), 0)
        # A new problem each time, because cvxpy keeps a solver's options with the problem.
        scaled = cp.Problem(statement.problem.objective / scale, statement.problem.constraints)
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".* Defaulting to the SCIPY backend")
                scaled.get_problem_data(self.name.upper())  # `solve` finds the result in a cache.
        except cp.SolverError as error:
            raise Unsuitable(self.name, "it does not support this kind of objective or constraint") from error
        limits = ("max_iter", words.max_iter, run.iterations_left), ("max_time", words.max_time, run.time_left)
        for ours, theirs, left in limits:
            if left < math.inf:
                if theirs is None:
                    raise Unsuitable(self.name, f"{ours} works only with {', '.join(_BACKENDS)}")
                options[theirs] = max(left, 1 if ours == "max_iter" else 1e-9)  # To some, zero means no limit.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Solution may be inaccurate")  # The certificate will say how much.
            scaled.solve(solver=self.name.upper(), **options)
        run.iterations += scaled.solver_stats.num_iters or 0
        return scaled
