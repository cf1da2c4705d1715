"""A minimax probability machine that selects features."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from optkm.arrays import EPSILON, Array, Index
from optkm.forms.goals import VACUOUS, Balanced
from optkm.inputs import memory_objection, require_choice, require_number
from optkm.problems.base import Point, Statement
from optkm.problems.certificate import Certificate
from optkm.problems.formulation import Formulation
from optkm.problems.moments import Terms
from optkm.problems.mpm import MPM
from optkm.problems.space import CVXPY_BYTES

SELECTIONS = ("features", "terms")
_ZERO = 1e-6  # of the largest group; backends leave zeros about this large


class SparseMPM(MPM):
    """`QSMPM`, or the linear `MPM`, with a penalty that sets coefficients to zero. cvxpy's backends solve it.

        min  σ₊(w) + σ₋(w) + sparsity · Σ_groups ‖s_g ∘ w_g‖   subject to   wᵀδ = 1,   s the deviation of each term

    `b`, `kappa` and `alpha` are those of w, without the penalty. A solution also has `multipliers`, from which the
    certificate builds a feasible dual point. Without them it starts from the gradient at w, and is looser.

    Parameters
    ----------
    sparsity : the penalty's weight
    degree : 2 for a quadratic surface, or 1 for a plane
    select : "features" has a group for all the terms of each feature. With "terms", each term is a group.

    The others are those of `MPM`, but for `kernel` and `goal`.
    """

    features: Terms

    def __init__(
        self,
        X: Any,
        y: Any,
        sparsity: float = 0.1,
        ridge: float | str = "auto",
        sample_weight: Any = None,
        *,
        degree: int = 2,
        select: str = "features",
        **options: Any,
    ) -> None:
        require_number("sparsity", sparsity, above=0)
        require_choice("select", select, SELECTIONS)
        if degree not in (1, 2):
            raise ValueError(f"degree must be 1 or 2, not {degree!r}")
        if options.get("goal", Balanced()) != Balanced():
            raise ValueError(f"a sparse machine has the goal Balanced(), not {options['goal']!r}")
        self.sparsity, self.degree, self.select = float(sparsity), degree, select
        super().__init__(X, y, None, ridge, sample_weight, **options)

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, sparsity={self.sparsity:g}, degree={self.degree}, select={self.select!r})"

    def formulation(self) -> Formulation:
        primal = f"min  ‖S_+ w‖ + ‖S_- w‖ + {self.sparsity:g} Σ ‖s_g w_g‖  subject to  wᵀ(μ_+ - μ_-) = 1"
        return Formulation([("primal", primal), ("where", "S² is the covariance of a class plus the ridge")])

    @cached_property
    def _factored(self) -> tuple[Array, list[Any]]:
        if objection := self.cvxpy_objection():
            raise MemoryError(objection)
        return self.features.factored()

    @cached_property
    def _groups(self) -> Index:
        """A row of coordinates for each group. Rows are filled up with one past the last coordinate, which is zero."""
        lift, d = self.features.lift.take(self.features.varying), self.samples.shape[1]
        if self.select == "terms" or self.degree == 1:
            return np.arange(len(lift))[:, None]
        places = np.full((d + 1, d + 1), len(lift))
        places[lift.first, lift.second] = places[lift.second, lift.first] = np.arange(len(lift))
        return places[:d]

    def _coordinates(self, w: Array) -> Array:
        return (w * np.sqrt(self.features.variance))[self.features.varying]

    def _expand(self, v: Array) -> Array:
        terms = self.features.varying
        return np.bincount(terms, v / np.sqrt(self.features.variance[terms]), self.features.size)

    # Judging a point.

    def complete(self, point: Any) -> dict[str, Any]:
        known = point.get("multipliers") if isinstance(point, Mapping) else None
        return super().complete(point) | {"multipliers": known}

    @property
    def _infeasible(self) -> bool:
        return not abs(self._factored[0]).max(initial=0) > 1e-10

    def bounds(self, point: Point) -> Certificate:
        if self._infeasible:
            return Certificate(math.inf, math.inf, math.inf)
        if not point["kappa"]:
            return Certificate(math.inf, -math.inf, math.inf, infeasibility=1.0)
        v, roots = self._coordinates(point["w"]), self._factored[1]
        members = np.append(v, 0)[self._groups]
        lengths = np.linalg.norm(members, axis=1, keepdims=True)
        value = float(1 / point["kappa"] + self.sparsity * lengths.sum())
        gradient = (*(root @ v / (np.linalg.norm(root @ v) or 1) for root in roots), members / (lengths + 1e-300))
        lower = self._dual_value(value, lengths, *point["multipliers"] or gradient)
        return Certificate(value, lower, value, 64 * EPSILON * value, vacuous=point["kappa"] >= VACUOUS)

    def _dual_value(self, level: float, lengths: Array, negative: Array, positive: Array, pulls: Array) -> float:
        """level · δ = F₋ᵀu₋ + F₊ᵀu₊ + sparsity · Σ pulls, with all norms at most 1, proves that the optimum is ≥ level.

        What is missing from that sum goes to the pulls, of the groups that are zero if it can. Then all is scaled down.
        """
        groups, (delta, roots) = self._groups, self._factored

        def summed(values: Array) -> Array:
            return np.bincount(groups.ravel(), np.broadcast_to(values, groups.shape).ravel(), len(delta) + 1)

        missing = level * delta - negative @ roots[0] - positive @ roots[1]
        missing, eager = np.append(missing / self.sparsity, 0) - summed(pulls), np.where(lengths > 0, 1e-9, 1.0)
        pulls = pulls + eager * missing[groups] / summed(eager)[groups]
        norms = np.linalg.norm(negative), np.linalg.norm(positive), np.linalg.norm(pulls, axis=1).max()
        return float(level / max(norms))

    def native_objection(self) -> str | None:
        return "the native solvers have no sparse penalty; use a cvxpy solver, such as clarabel"

    # The cvxpy route.

    def cvxpy_objection(self) -> str | None:
        size = self.features.size
        entries = size * sum(min(len(rows), size) for rows in self._classes.rows)
        return memory_objection(CVXPY_BYTES * entries, f"the cvxpy model of {size} terms", "use fewer features")

    def statements(self) -> Iterator[Statement]:
        import cvxpy as cp

        if self._infeasible:
            yield Statement(cp.Problem(cp.Minimize(0)), lambda _: {"w": np.zeros(self.features.size)})
            return
        delta, roots = self._factored
        v, groups = cp.Variable(len(delta), name="v"), self._groups
        parts = [*(root @ v for root in roots), cp.hstack([v, 0])[groups.ravel()]]
        copies = [cp.Variable(part.shape) for part in parts]
        links = [part == copy for part, copy in zip(parts, copies, strict=True)]
        penalty = cp.sum(cp.norm(cp.reshape(copies[2], groups.shape, order="C"), axis=1))
        objective = cp.Minimize(cp.norm(copies[0]) + cp.norm(copies[1]) + self.sparsity * penalty)

        def read(dual: Any) -> Point:
            values = np.append(v.value, 0)
            lengths = np.linalg.norm(values[groups], axis=1)
            values[groups[lengths < _ZERO * lengths.max()]] = 0
            multipliers = dual(links[0]), dual(links[1]), dual(links[2]).reshape(groups.shape) / self.sparsity
            return {"w": self._expand(values[:-1]), "multipliers": multipliers}

        yield Statement(cp.Problem(objective, [*links, delta @ v == 1]), read)
