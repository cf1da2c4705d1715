"""The evidence of an estimator that solved several problems."""

from __future__ import annotations

from optkm.solvers import Solution, Status


class Solutions(tuple[Solution, ...]):
    """One solution for each binary task, which together answer like one: by the worst of them, or by their sum."""

    @property
    def worst(self) -> Solution:
        status = self.status
        return max((solution for solution in self if solution.status == status), key=lambda solution: solution.gap)

    @property
    def status(self) -> Status:
        return Status.worst({solution.status for solution in self})

    @property
    def message(self) -> str:
        return self.worst.message

    @property
    def convexity(self) -> str:
        return self.worst.convexity

    @property
    def gap(self) -> float:
        return max(solution.gap for solution in self)

    @property
    def objective(self) -> float:
        return sum(solution.objective for solution in self)

    @property
    def iterations(self) -> int:
        return sum(solution.iterations for solution in self)

    @property
    def time(self) -> float:
        """Seconds, summed over solves that may have run at the same time."""
        return sum(solution.time for solution in self)

    def __repr__(self) -> str:
        return f"Solutions({len(self)} tasks, status={self.status!r}, largest gap={self.gap:.1e})"
