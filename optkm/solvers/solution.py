"""An answer with its evidence."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from optkm.problems import Certificate


class Status(StrEnum):
    """How a solve ended, from best to worst. Each compares equal to its string."""

    OPTIMAL = "optimal"  # the certificate proves a gap within tol
    STATIONARY = "stationary"  # the gap is within tol, but the problem is not convex
    UNCERTIFIED = "uncertified"  # the point is feasible, and a backend says that it is optimal
    VACUOUS = "vacuous"  # the optimum is a guarantee of 100%, which means nothing
    ITERATION_LIMIT = "iteration_limit"
    TIME_LIMIT = "time_limit"
    STALLED = "stalled"  # the solver could do no better
    INFEASIBLE = "infeasible"  # the certificate proves that there is no solution

    def __repr__(self) -> str:
        return repr(self.value)

    @classmethod
    def worst(cls, statuses: Iterable[Status]) -> Status:
        return max(statuses, key=list(cls).index)

    @property
    def settled(self) -> bool:
        """Whether the solver reached an answer."""
        return self not in (Status.ITERATION_LIMIT, Status.TIME_LIMIT, Status.STALLED)


class Progress(NamedTuple):
    """The relative gap at one moment: `certified` by the problem, or else the solver's own estimate."""

    iteration: int
    time: float
    gap: float
    certified: bool


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Mapping[str, Any]):
    """A problem's variables, as `solution["alpha"]` or `solution.alpha`, and what is known about them.

    It also has the attributes of its certificate: `objective`, `lower`, `upper`, `gap`, `feasible`, `infeasibility`
    and `convexity`. `time` is in seconds, and includes the certificate.
    """

    variables: dict[str, Any]
    certificate: Certificate
    status: Status
    message: str
    solver: str
    iterations: int
    time: float
    history: tuple[Progress, ...]

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __getitem__(self, name: str) -> Any:
        return self.variables[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.variables)

    def __len__(self) -> int:
        return len(self.variables)

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and name not in self.__dataclass_fields__:
            if hasattr(self.certificate, name):
                return getattr(self.certificate, name)
            if name in self.variables:
                return self.variables[name]
        raise AttributeError(f"a solution has no attribute or variable {name!r}")

    def __repr__(self) -> str:
        return (
            f"Solution(status={self.status!r}, objective={self.objective:.9g}, gap={self.gap:.1e}, "
            f"convexity={self.convexity.value!r}, solver={self.solver!r}, variables={list(self)})"
        )
