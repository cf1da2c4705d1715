"""Solve a problem, and let its certificate name the status."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from optkm.caller import warn
from optkm.inputs import require_count, require_number
from optkm.kernels import Convexity
from optkm.problems import Certificate, Problem
from optkm.resources import using
from optkm.solvers.alternating import Alternating
from optkm.solvers.bfgs import BFGS
from optkm.solvers.generic import Cvxpy
from optkm.solvers.interior_point import InteriorPoint
from optkm.solvers.lagrangian import AugmentedLagrangian
from optkm.solvers.multipliers import Multipliers
from optkm.solvers.native import Native
from optkm.solvers.protocol import Run, Solver, SolverError, Unsuitable
from optkm.solvers.smo import SMO
from optkm.solvers.smooth_newton import Newton
from optkm.solvers.solution import Solution, Status

ALGORITHMS: tuple[Solver, ...] = (
    SMO(),
    InteriorPoint(),
    Multipliers(),
    AugmentedLagrangian(),
    Alternating(),
    Newton(),
    BFGS(),
)
"""The native algorithms. They can be asked for by name."""


def solve(
    problem: Problem,
    solver: str | Solver = "auto",
    *,
    tol: float = 1e-6,
    start: Any = None,
    max_iter: int | None = None,
    max_time: float | None = None,
    verbose: bool = False,
    device: str | None = None,
    n_jobs: int | None = None,
) -> Solution:
    """Solve a problem to a certified relative gap.

    Parameters
    ----------
    solver : "native", the name of a native algorithm or of an installed cvxpy solver, or a `Solver`. "auto" is
        "native" if that can take the problem, and else "clarabel".
    tol : the relative gap to reach
    start : a solution or any other point to start from. It need not be feasible. cvxpy's solvers do not use it.
    max_iter : a limit on the solver's own iterations
    max_time : a limit in seconds. Certifying the point that was reached comes on top.
    verbose : print progress twice a second
    device, n_jobs : as in `optkm.using`

    If the solver stops short, the best point is returned with a status that says why, and a `ConvergenceWarning`.
    """
    run = checked_run(tol, max_iter, max_time, label=type(problem).__name__ if verbose else None)
    require_problem(problem)
    with using(device=device, n_jobs=n_jobs):
        solution = attempt(problem, as_solver(solver, problem), run, start)
    if not solution.status.settled:
        warn(f"{type(problem).__name__}: {solution.message}", ConvergenceWarning)
    return solution


def checked_run(tol: float, max_iter: int | None, max_time: float | None, label: str | None = None) -> Run:
    require_number("tol", tol, above=0)
    if max_iter is not None:
        require_count("max_iter", max_iter, least=0)
    if max_time is not None:
        require_number("max_time", max_time, least=0, most=math.inf)
    return Run(tol, None, max_iter, max_time, label)


def as_solver(solver: str | Solver, problem: Problem) -> Solver:
    """The solver that this name stands for on this problem, or the object itself."""
    if isinstance(solver, str):
        if (name := solver.lower()) == "auto":
            name = "clarabel" if problem.native_objection() else "native"
        return next((native for native in (Native(), *ALGORITHMS) if native.name == name), None) or Cvxpy(name)
    if isinstance(solver, type) or not isinstance(solver, Solver):
        raise TypeError(f"solver must be a name, or an object with name, objection and candidates, not {solver!r}")
    return solver


def require_problem(problem: Any) -> None:
    if not isinstance(problem, Problem):
        raise TypeError(f"expected an optkm problem, such as SVMDual(X, y), not {type(problem).__name__}")


@np.errstate(over="ignore", invalid="ignore")  # A solver that overflows is found out by the certificate.
def attempt(problem: Problem, solver: Solver, run: Run, start: Any = None) -> Solution:
    """Certify a solver's candidates until one is good enough, and keep the best. It never warns."""
    if objection := solver.objection(problem):
        raise Unsuitable(solver.name, objection)
    if start is not None:
        run.start = problem.as_start(start)
    best: tuple[dict[str, Any], Certificate] | None = None
    for candidate in solver.candidates(problem, run):
        point = problem.complete(candidate)
        certificate = problem.bounds(point)
        run.record(certificate.gap, certified=True)
        if best is None or _shortfall(certificate) <= _shortfall(best[1]):
            best = point, certificate
        if certificate.proven_gap <= run.tol or _taken_on_trust(certificate, run) or run.limit:
            break
    if best is None:
        raise SolverError(f"the solver {solver.name!r} found no point")
    status, message = _conclusion(best[1], run)
    message = f"{message} {problem.remarks(best[0])}".strip()
    return Solution(*best, status, message, solver.name, run.iterations, run.elapsed, tuple(run.history))


def _shortfall(certificate: Certificate) -> tuple[float, float, float]:
    """Relative gaps near 1 are all alike, so among those the absolute gap decides, or else the lower bound."""
    gap, width = certificate.proven_gap, abs(certificate.upper - certificate.lower) + certificate.roundoff
    return (gap, 0.0, 0.0) if gap < 0.9 else (0.9, width if gap < math.inf else gap, -certificate.lower)


def _taken_on_trust(certificate: Certificate, run: Run) -> bool:
    return run.vouched and not certificate.has_dual and certificate.feasible


def success(gap: float, convexity: Convexity) -> tuple[Status, str]:
    """The status and the message of a point whose gap is proved to be within the tolerance."""
    if convexity == Convexity.UNKNOWN:
        caveat = "Without convexity, there may be better points."
        return Status.STATIONARY, f"Stationary to a relative gap of {gap:.1e}. {caveat}"
    tested = convexity == Convexity.TESTED
    caveat = " It rests on a claim about eigenvalues that was only tested, not proved." if tested else ""
    return Status.OPTIMAL, f"Optimal to a relative gap of {gap:.1e}.{caveat}"


def _conclusion(certificate: Certificate, run: Run) -> tuple[Status, str]:
    gap = f"a relative gap of {max(certificate.gap, min(certificate.gap + certificate.blur, 1)):.1e}"
    if certificate.proves_infeasible:
        return Status.INFEASIBLE, "The constraints cannot be met."
    if certificate.vacuous:
        return Status.VACUOUS, "The guarantee is vacuous."
    if certificate.proven_gap <= run.tol:
        return success(certificate.gap, certificate.convexity)
    if _taken_on_trust(certificate, run):
        return Status.UNCERTIFIED, "The point is feasible. That it is optimal is the backend's word, without a proof."
    short = f"at {gap}, short of tol={run.tol:g}" if certificate.has_dual else "before it reached an optimum"
    if limit := run.limit:
        setting = f"max_iter={run.max_iter}" if limit == Status.ITERATION_LIMIT else "max_time"
        return limit, f"Stopped by {setting} {short}."
    if not certificate.feasible:
        return Status.STALLED, f"The point violates its constraints by {certificate.infeasibility:.1e}, relatively."
    if (blur := certificate.blur) > run.tol / 2:
        return Status.STALLED, (
            f"Stalled {short}, because float64 rounding alone accounts for {min(blur, 1):.1e}. "
            "Scale the features, regularise more, or raise tol."
        )
    return Status.STALLED, f"The solver stopped {short}. Unscaled features are the usual cause."
