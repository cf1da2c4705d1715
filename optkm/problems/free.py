"""Any convex model that is written in cvxpy over a kernel space."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from optkm.arrays import Array
from optkm.forms.recognition import NotBoxQP, Recognised, recognise
from optkm.inputs import as_vector
from optkm.problems.base import Lowering, Point, Statement
from optkm.problems.certificate import Certificate
from optkm.problems.machine import KernelMachine
from optkm.problems.space import KernelSpace

if TYPE_CHECKING:
    import cvxpy as cp


def _largest(values: Any) -> float:
    return float(np.max(abs(values)))


class CvxpyProblem(KernelMachine):
    """A cvxpy model, and how it predicts: by f(x) = Σ β_i k(x_i, x) + b.

    If the model compiles to a box QP, the native solver takes it, and every solver's answer is certified. Otherwise
    an answer's feasibility and objective are checked, but its optimality is only the backend's word: "uncertified".
    Its variables are the model's, by name; those without a name are called x0, x1, ...

    Parameters
    ----------
    model : a cvxpy problem. Solving or certifying sets the values of its variables.
    space : the `KernelSpace` whose `K`, `L` or `quad_form` the model uses
    beta : the expression β, if the model's function values are `space.K @ beta`
    w : the expression w, if they are `space.L @ w`. Give neither for a model that is only to be solved.
    b : the bias: a number or an expression. A dual with the term ½ βᵀKβ may give its constraint `sum(beta) == 0`
        instead, whose multiplier is the bias.
    """

    concurrent = False  # cvxpy keeps global state while it compiles.

    def __init__(self, model: cp.Problem, space: KernelSpace, *, beta: Any = None, w: Any = None, b: Any = 0.0) -> None:
        import cvxpy as cp

        if not (isinstance(model, cp.Problem) and isinstance(space, KernelSpace)):
            given = f"{type(model).__name__} and {type(space).__name__}"
            raise TypeError(f"CvxpyProblem takes a cvxpy Problem and a KernelSpace, not {given}")
        if not model.is_dcp():
            raise ValueError("the model must follow cvxpy's rules for convexity (DCP); write βᵀKβ as space.quad_form")
        if beta is not None and w is not None:
            raise ValueError("say how the model predicts by only one of beta= and w=")
        super().__init__(space)
        self._balance = b if isinstance(b, cp.Constraint) else None
        self._on_factor, self._coefficients = w is not None, beta if w is None else w
        self._bias = cp.Constant(0.0) + (0.0 if self._balance is not None else b)
        if self._coefficients is not None or self._balance is not None:
            self._check_prediction(model)
        # The balance comes first, so that it is the first equality when the model is compiled.
        self._model = cp.Problem(model.objective, sorted(model.constraints, key=lambda c: c is not self._balance))
        self._sign = 1 if isinstance(model.objective, cp.Minimize) else -1
        self._variables: dict[str, cp.Variable] = {}
        for number, variable in enumerate(self._model.variables()):
            name = variable.name()
            unnamed = name == f"var{variable.id}"
            taken = name in self._variables or (name == "b" and self._balance is not None)
            self._variables[f"x{number}" if unnamed or taken else name] = variable
        self._gauge = 1.0 if self._balance is None else self._gauge_of(self._balance)
        self._compiled: tuple[list[bytes], Recognised | str] | None = None

    def _check_prediction(self, model: cp.Problem) -> None:
        import cvxpy as cp

        name, size = ("w", self.space.L.shape[1]) if self._on_factor else ("beta", len(self.space))
        if not isinstance(self._coefficients, cp.Expression) or self._coefficients.shape != (size,):
            shape = getattr(self._coefficients, "shape", None)
            raise ValueError(f"{name} must be a cvxpy expression of the shape ({size},), but its shape is {shape}")
        used = {variable.id for part in (self._coefficients, self._bias) for variable in part.variables()}
        if self._bias.size != 1 or not used <= {variable.id for variable in model.variables()}:
            raise ValueError(f"{name} and b must be made of the model's own variables, and b must be one number")
        equalities = [c for c in model.constraints if isinstance(c, cp.constraints.Equality) and c.size == 1]
        if self._balance is not None and not any(c is self._balance for c in equalities):
            raise ValueError("a constraint given as b must be a scalar equality of the model")

    def _gauge_of(self, balance: cp.Constraint) -> float:
        """The c in balance = c Σβ + constant. The bias is c times its multiplier."""
        rng, saved, samples = np.random.default_rng(0), [(v, v.value) for v in self._variables.values()], []
        for _ in range(4):
            self._assign({name: rng.uniform(size=variable.shape) for name, variable in self._variables.items()})
            samples.append((np.sum(balance.expr.value), np.sum(self._coefficients.value)))
        for variable, value in saved:
            variable.save_value(value)
        sides, sums = np.diff(samples, axis=0).T
        gauge = sides @ sums / (sums @ sums or 1.0)
        if self._on_factor or not gauge or not np.allclose(sides, gauge * sums, rtol=1e-8, atol=0):
            raise ValueError("a constraint given as b must fix the sum of beta, or a multiple of it")
        return float(gauge)

    def __repr__(self) -> str:
        return f"CvxpyProblem(n={len(self.space)}, kernel={self.kernel!r}, variables={list(self._variables)})"

    @property
    def _box(self) -> Recognised | str:
        """The model as a box QP at the present values of its parameters, or why it is none."""
        key = [np.asarray(parameter.value).tobytes() for parameter in self._model.parameters()]
        if self._compiled is None or self._compiled[0] != key:
            try:
                self._compiled = key, recognise(self._model)
            except NotBoxQP as reason:
                self._compiled = key, str(reason)
        return self._compiled[1]

    # Judging a point.

    def complete(self, point: Any) -> dict[str, Any]:
        box, shapes = self._box, {name: variable.shape for name, variable in self._variables.items()}
        if self._balance is not None and (isinstance(box, str) or "b" in point):
            shapes["b"] = ()
        if not isinstance(point, Mapping) or any(np.shape(point.get(k, [[]])) != shapes[k] for k in shapes):
            raise ValueError(f"a point of {self!r} must map these names to arrays of these shapes: {shapes}")
        point = {k: as_vector(np.ravel(point[k]), math.prod(shapes[k]), k).reshape(shapes[k])[()] for k in shapes}
        if self._balance is not None and "b" not in point and not isinstance(box, str):
            point["b"] = self._gauge * box.multipliers(box.form.duality_gap(self._flat(box, point))[2])[0]
        return point

    def _assign(self, point: Point) -> None:
        for name, variable in self._variables.items():
            variable.save_value(np.asarray(point[name]))

    def coefficients(self, point: Point) -> tuple[Array, float]:
        if self._coefficients is None:
            raise ValueError("this model does not say how it predicts; declare it with beta= or w=")
        self._assign(point)
        values, b = self._coefficients.value, point["b"] if self._balance is not None else self._bias.value
        return self.space.beta_of(values) if self._on_factor else np.array(values), float(np.ravel(b)[0])

    def bounds(self, point: Point) -> Certificate:
        negligible = self._negligible()
        self._assign(point)
        objective, box = float(self._model.objective.value), self._box
        if isinstance(box, str):
            violation = self._violation()
            return Certificate(objective, -math.inf, math.inf, negligible, violation, self.convexity, has_dual=False)
        gap, roundoff, _ = box.form.duality_gap(x := self._flat(box, point))
        infeasibility = box.form.violation(x)
        if self._sign * objective <= 1e-6 * negligible and (self._sign * self._model.objective.expr).is_nonneg():
            return Certificate(0.0, 0.0, 0.0, 0.0, infeasibility, self.convexity)  # Squares that have all vanished.
        lower, upper = sorted([objective, objective - self._sign * gap])
        return Certificate(objective, lower, upper, roundoff, infeasibility, self.convexity)

    @np.errstate(all="ignore")
    def _negligible(self) -> float:
        """What counts as zero beside the objective at the origin, if the objective has a sign and so can vanish."""
        if not (self._sign * self._model.objective.expr).is_nonneg():
            return 0.0
        self._assign({name: np.zeros(variable.shape) for name, variable in self._variables.items()})
        return 1e-9 * float(np.nan_to_num(abs(self._model.objective.value), posinf=0.0))

    def _violation(self) -> float:
        """The largest violation at the assigned point, relative to that constraint's sides or to the variables."""
        variables = self._model.variables()
        floor = max(_largest(variable.value) for variable in variables) or 1.0
        misses = [_largest(v.project(v.value) - v.value) / floor for v in variables]
        for constraint in self._model.constraints:
            size = max(floor, *(_largest(side.value) for side in constraint.args))
            misses.append(_largest(constraint.violation()) / size)
        return max(misses)

    # The native route.

    def native_objection(self) -> str | None:
        box = self._box
        return f'the model is not a box QP: {box}; use solver="clarabel"' if isinstance(box, str) else None

    def lower(self) -> Lowering:
        if isinstance(box := self._box, str):
            raise ValueError(self.native_objection())
        return Lowering(box.form, lambda x: self._named(x / box.scale), lambda point: self._flat(box, point))

    def _flat(self, box: Recognised, point: Point) -> Array:
        return box.scale * np.concatenate([np.ravel(point[name], order="F") for name in self._variables])

    def _named(self, flat: Array) -> Point:
        parts = iter(np.split(flat, np.cumsum([variable.size for variable in self._variables.values()])))
        return {name: next(parts).reshape(variable.shape, order="F") for name, variable in self._variables.items()}

    # The cvxpy route.

    def statements(self) -> Iterator[Statement]:
        import cvxpy as cp

        def read(dual: Any) -> Point:
            point = {k: v.value.toarray() if sparse.issparse(v.value) else v.value for k, v in self._variables.items()}
            if self.native_objection() is None:
                form, recover, embed = self.lower()
                return recover(form.feasible(embed(point)))
            return point if self._balance is None else point | {"b": self._gauge * np.ravel(dual(self._balance))[0]}

        model = cp.Problem(self._model.objective, self._model.constraints)
        yield Statement(model, read, 1.0, self.native_objection() is None, self._negligible())
