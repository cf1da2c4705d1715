"""Solve one problem by several solvers, and say whether they agree."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

from optkm.kernels import Convexity
from optkm.problems import Problem
from optkm.solvers.driver import as_solver, attempt, checked_run, require_problem
from optkm.solvers.protocol import Solver, SolverError, Unsuitable
from optkm.solvers.report import Entry, Report, Verdict
from optkm.solvers.solution import Solution, Status

_PATIENCE = 10.0  # seconds for an optional solver


def cross_check(
    problem: Problem,
    solvers: Sequence[str | Solver] | None = None,
    *,
    optional: Sequence[str | Solver] = (),
    tol: float = 1e-6,
    max_time: float | None = None,
) -> Report:
    """Solve a problem by each solver, and compare what is unique: the brackets on the optimum.

    The solvers agree if at least two could take the problem, each reached a feasible point within `tol`, and their
    brackets overlap. A problem without a dual has no brackets, so there the objectives must be within `tol`.

    Parameters
    ----------
    solvers : as in `solve`. By default "native", "interior_point" and "clarabel", and "scs" if no native one applies.
    optional : more solvers. One that falls short of `tol` within ten seconds is reported, but does not count.
    tol : the relative gap that each must reach
    max_time : seconds for each solver
    """
    require_problem(problem)
    checked_run(tol, None, max_time)
    if solvers is None:
        solvers = ["native", "interior_point", "clarabel", *(["scs"] if problem.native_objection() else [])]
    if isinstance(solvers, str) or isinstance(optional, str):
        raise TypeError('solvers must be a list, such as ["native", "clarabel"], not one string')
    required, further = ([as_solver(solver, problem) for solver in group] for group in (solvers, optional))
    required = [solver for k, solver in enumerate(required) if solver not in required[:k]]
    entries = [_entry(problem, solver, tol, max_time) for solver in required]
    if not any(entry.verdict == Verdict.AGREES for entry in entries):  # Then it may be the problem that is at fault.
        entries = [entry._replace(verdict=Verdict.SHORT) if _excused(entry) else entry for entry in entries]
    for solver in further:
        if solver not in required:
            entry = _entry(problem, solver, tol, min(max_time or _PATIENCE, _PATIENCE))
            entries.append(entry._replace(verdict=Verdict.SHORT) if entry.verdict == Verdict.WRONG else entry)
    return Report(repr(problem), tuple(_compared(entries, tol)))


def _entry(problem: Problem, solver: Solver, tol: float, max_time: float | None) -> Entry:
    """One solver's answer, judged by its own certificate alone."""
    try:
        solution = attempt(problem, solver, checked_run(tol, None, max_time))
    except Unsuitable as refusal:
        return Entry(solver.name, None, Verdict.SKIPPED, refusal.reason)
    except MemoryError as refusal:
        return Entry(solver.name, None, Verdict.SKIPPED, str(refusal) or "it ran out of memory")
    except SolverError as error:
        return Entry(solver.name, None, Verdict.WRONG, str(error), found_nothing=True)
    except Exception as error:  # A solver that crashes is a finding, and must not hide the others.
        return Entry(solver.name, None, Verdict.WRONG, f"it raised {type(error).__name__}: {error}")
    if solution.status.settled:
        return Entry(solver.name, solution, Verdict.AGREES, "")
    return Entry(solver.name, solution, Verdict.WRONG, solution.message)


def _excused(entry: Entry) -> bool:
    """Whether the solver found no point, or got as far as rounding allows."""
    return entry.found_nothing or (entry.solution is not None and entry.solution.blur > entry.solution.gap)


def _compared(entries: list[Entry], tol: float) -> list[Entry]:
    """Mark the answers that conflict with each other, although each passed by itself."""
    passed = [(k, e.solution) for k, e in enumerate(entries) if e.verdict == Verdict.AGREES and e.solution is not None]
    rivals: dict[int, list[int]] = {k: [] for k, _ in passed}
    for (i, a), (j, b) in combinations(passed, 2):
        if _conflict(a, b, tol):
            rivals[i].append(j)
            rivals[j].append(i)
    for k, solution in passed:
        # An answer is to blame unless each of its rivals is in more conflicts than it is.
        if any(len(rivals[j]) <= len(rivals[k]) for j in rivals[k]):
            names = ", ".join(entries[j].solver for j in rivals[k])
            reason = f"its bounds exclude those of {names}, so the problem's certificate is at fault"
            if solution.status == Status.UNCERTIFIED:
                reason = f"its objective differs from that of {names}"
            entries[k] = entries[k]._replace(verdict=Verdict.WRONG, reason=reason)
    return entries


def _conflict(a: Solution, b: Solution, tol: float) -> bool:
    if Convexity.UNKNOWN in (a.convexity, b.convexity):
        return False  # Stationary points need not be the same.
    if Status.UNCERTIFIED in (a.status, b.status):
        return abs(a.objective - b.objective) > 2 * tol * max(abs(a.objective), abs(b.objective)) + a.roundoff
    return max(a.lower, b.lower) > min(a.upper, b.upper) + a.roundoff + b.roundoff
