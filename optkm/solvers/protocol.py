"""What a solver must do, and what it is told."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, Protocol, runtime_checkable

from optkm.compiled.threads import stop_if_abandoned
from optkm.forms.box_qp import PrimalDual
from optkm.problems import Point, Problem
from optkm.solvers.solution import Progress, Status


class SolverError(RuntimeError):
    """A solver found no point at all."""


class Unsuitable(SolverError):
    """A solver cannot take a problem, for this `reason`."""

    def __init__(self, solver: str, reason: str) -> None:
        super().__init__(solver, reason)
        self.solver, self.reason = solver, reason

    def __str__(self) -> str:
        return f"the solver {self.solver!r} cannot take this problem: {self.reason}"


@runtime_checkable
class Solver(Protocol):
    """Anything that proposes points. It makes no claims about them: the problem certifies each one."""

    @property
    def name(self) -> str: ...

    def objection(self, problem: Problem) -> str | None:
        """Why this solver cannot take the problem, as a sentence, or None if it can."""

    def candidates(self, problem: Problem, run: Run) -> Iterable[Point]:
        """Yield a point that may be within `run.tol`. If it is not, the solver is resumed for a better one."""


def form_objection(problem: Problem, kind: type, name: str) -> str | None:
    """Why a solver that takes only this kind of form, which is for `name`, cannot take the problem."""
    return problem.native_objection() or (None if isinstance(problem.lower().form, kind) else f"it is only for {name}")


def as_taken_by(problem: Problem, points: Iterable[Any]) -> Iterator[Any]:
    """A form's points, without the weights of the kernel's features unless the problem can recover those."""
    return (p.x if isinstance(p, PrimalDual) and not problem.takes_feature_weights else p for p in points)


@dataclass
class Run:
    """The settings and the progress of one solve. A solver adds its work to `iterations`."""

    tol: float
    start: Point | None = None
    max_iter: int | None = None
    max_time: float | None = None
    label: str | None = None  # With a label, progress is printed.
    iterations: int = 0
    vouched: bool = False  # The solver believes in its latest point. That counts only where there is no dual.
    history: list[Progress] = field(default_factory=list)
    _began: float = field(default_factory=perf_counter)
    _printed: float = 0.0

    @property
    def elapsed(self) -> float:
        return perf_counter() - self._began

    @property
    def iterations_left(self) -> float:
        return math.inf if self.max_iter is None else self.max_iter - self.iterations

    @property
    def time_left(self) -> float:
        return math.inf if self.max_time is None else self.max_time - self.elapsed

    @property
    def limit(self) -> Status | None:
        """The limit that has been reached, if any. The solver should then yield what it has."""
        stop_if_abandoned()
        if self.iterations_left <= 0:
            return Status.ITERATION_LIMIT
        return Status.TIME_LIMIT if self.time_left <= 0 else None

    def record(self, gap: float, *, certified: bool = False) -> None:
        """Add a relative gap to the history."""
        now = self.elapsed
        self.history.append(Progress(self.iterations, now, gap, certified))
        if self.label is not None and (certified or now > self._printed + 0.5):
            self._printed, kind = now, "certified" if certified else "estimated"
            sys.stdout.write(f"{self.label}: {now:7.2f} s, iteration {self.iterations}, {kind} gap {gap:.1e}\n")
            sys.stdout.flush()
