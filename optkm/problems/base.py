"""What every problem offers to solvers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from optkm.arrays import Array
from optkm.problems.certificate import Certificate
from optkm.problems.formulation import Formulation

if TYPE_CHECKING:
    import cvxpy as cp

Point = Mapping[str, Any]
"""A problem's variables, by name."""


class Lowering(NamedTuple):
    """A problem as a canonical form, with the ways between their variables."""

    form: Any  # one of `optkm.forms`, which says what its points are
    recover: Callable[[Any], Point]
    embed: Callable[[Point], Any]


class Statement(NamedTuple):
    """A problem as written in cvxpy.

    `read` gives the point once it is solved; its argument gives the multipliers of a constraint. Backends see the
    objective divided by `scale`, a guess at the optimum's size, because their tolerances are partly absolute. A problem
    that is known to be `solvable` spares them their tests for infeasibility, which misfire on badly scaled data.
    """

    problem: cp.Problem
    read: Callable[[Callable[[cp.Constraint], Array]], Point]
    scale: float = 1.0
    solvable: bool = True
    negligible: float = 0.0  # an objective that is as good as zero
    once: bool = False  # It is one step of a method, so it is not solved again more strictly.


class Problem(ABC):
    """A model with its data. It holds no solver state, and it alone judges the points that solvers return."""

    concurrent: ClassVar[bool] = True
    """Whether problems of this class may be built and solved on several threads at once."""

    takes_feature_weights: ClassVar[bool] = False
    """Whether the `recover` of its `BoxQP` takes a `PrimalDual` as well as an array."""

    @abstractmethod
    def complete(self, point: Any) -> dict[str, Any]:
        """All variables of a point, checked and copied, with the best values for any that may be left out."""

    @abstractmethod
    def bounds(self, point: Point) -> Certificate:
        """The certificate of a complete point."""

    @abstractmethod
    def lower(self) -> Lowering:
        """The form that native solvers take."""

    @abstractmethod
    def statements(self) -> Iterator[Statement]:
        """The model as written, for cvxpy; then any other ways to state it, in case a backend fails on that one."""

    def native_objection(self) -> str | None:
        """Why `lower` cannot work, or None if it can."""
        return None

    def cvxpy_objection(self) -> str | None:
        """Why `statements` cannot work, or None if it can."""
        return None

    def remarks(self, point: Point) -> str:
        """What a user should know about this complete point. It is added to the solution's message."""
        return ""

    def tidied(self, point: Point) -> Point | None:
        """A backend's point with zeros where it has left traces, or None if there is nothing to tidy."""
        return None

    def as_start(self, point: Any) -> dict[str, Any]:
        """A complete point near this one, which may come from a similar problem."""
        return self.complete(point)

    def certify(self, point: Any) -> Certificate:
        """Bound the optimum from any candidate: a solution, or a mapping of variables."""
        return self.bounds(self.complete(point))

    def to_cvxpy(self) -> cp.Problem:
        """The model as a new, plain cvxpy problem. Its variables are in `var_dict`."""
        if objection := self.cvxpy_objection():
            raise ValueError(objection)
        return next(self.statements()).problem

    def formulation(self) -> Formulation | None:
        """The primal and the dual, which `print` shows as text and a notebook as LaTeX."""
        return None

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def __str__(self) -> str:
        formulation = self.formulation()
        return f"{self!r}\n{formulation}" if formulation else repr(self)

    def _repr_latex_(self) -> str | None:
        formulation = self.formulation()
        return f"$$\n{formulation.latex()}\n$$" if formulation else None
