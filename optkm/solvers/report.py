"""The outcome of a cross-check, as data and as a table."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from html import escape
from typing import NamedTuple

from optkm.solvers.solution import Solution, Status


class Verdict(StrEnum):
    AGREES = "agrees"
    WRONG = "wrong"
    SHORT = "short"  # it did not reach the tolerance, but it is optional, or no solver could
    SKIPPED = "skipped"


class Entry(NamedTuple):
    """One solver's part in a cross-check. `reason` explains any verdict but "agrees"."""

    solver: str
    solution: Solution | None
    verdict: Verdict
    reason: str
    found_nothing: bool = False  # The solver said that it found no point.

    def cells(self) -> list[str]:
        if (s := self.solution) is None:
            return [self.solver, "", "", "", "", self.verdict]
        gap = f"{s.gap:.1e}" if s.has_dual else "unknown"
        return [self.solver, s.status, f"{s.objective:.9g}", gap, f"{1e3 * s.time:.1f}", self.verdict]


@dataclass(frozen=True, repr=False)
class Report:
    """It prints as a table, in a terminal or a notebook. It is true if the solvers agree."""

    problem: str
    entries: tuple[Entry, ...]

    @property
    def solutions(self) -> dict[str, Solution]:
        return {entry.solver: entry.solution for entry in self.entries if entry.solution is not None}

    @property
    def wrong(self) -> dict[str, str]:
        """The solvers that failed, each with the reason."""
        return self._with(Verdict.WRONG)

    @property
    def skipped(self) -> dict[str, str]:
        """The solvers that cannot take the problem, each with the reason."""
        return self._with(Verdict.SKIPPED)

    def _with(self, verdict: Verdict) -> dict[str, str]:
        return {entry.solver: entry.reason for entry in self.entries if entry.verdict == verdict}

    @property
    def _statuses(self) -> list[Status]:
        return [e.solution.status for e in self.entries if e.verdict == Verdict.AGREES and e.solution is not None]

    @property
    def agree(self) -> bool:
        return not self.wrong and len(self._statuses) >= 2

    def __bool__(self) -> bool:
        return self.agree

    def assert_agree(self) -> None:
        """Raise an `AssertionError` that holds the table, unless the solvers agree."""
        if not self.agree:
            raise AssertionError(f"\n{self}")

    @property
    def conclusion(self) -> str:
        if self.wrong:
            return f"DISAGREE: {', '.join(self.wrong)} failed."
        if not self.agree:
            return "NOT COMPARED: fewer than two solvers could solve this problem."
        caveat = {
            Status.UNCERTIFIED: " on the objective, but there is no certificate",
            Status.STATIONARY: " only in that each point is stationary",
            Status.VACUOUS: " that the guarantee is vacuous",
            Status.INFEASIBLE: " that the problem is infeasible",
        }
        return f"{len(self._statuses)} solvers agree{caveat.get(self._statuses[0], '')}."

    def _table(self, style: str) -> str:
        from tabulate import tabulate

        headers = "solver", "status", "objective", "gap", "ms", "verdict"
        rows, align = [entry.cells() for entry in self.entries], ("left", "left", "right", "right", "right", "left")
        return tabulate(rows, headers, style, disable_numparse=True, colalign=align if rows else None)

    def _notes(self) -> list[str]:
        return [*(f"{e.solver} ({e.verdict}): {e.reason}" for e in self.entries if e.reason), self.conclusion]

    def __repr__(self) -> str:
        return "\n".join([self.problem, self._table("simple"), *self._notes()])

    def _repr_html_(self) -> str:
        notes = "<br>".join(map(escape, self._notes()))
        return f"<p><code>{escape(self.problem)}</code></p>{self._table('html')}<p>{notes}</p>"
