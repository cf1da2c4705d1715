"""A kernel machine from parts: a kernel, a loss, costs and a bias. Its dual is derived, not written."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from optkm.arrays import Array, read_only
from optkm.forms import BoxQP
from optkm.forms.box_qp import PrimalDual, split
from optkm.inputs import as_targets, require_choice, require_number
from optkm.kernels import RBF, Convexity, Polynomial, Precomputed
from optkm.kernels.gram import Gram
from optkm.kernels.repeated import Repeated
from optkm.losses import Hinge, Loss
from optkm.losses.conic import total_in_cvxpy
from optkm.problems.base import Lowering, Point, Statement
from optkm.problems.certificate import Certificate
from optkm.problems.coordinates import Coordinates
from optkm.problems.empirical import Risk
from optkm.problems.formulation import Formulation, interval, polynomial
from optkm.problems.machine import DualMachine
from optkm.problems.space import KernelSpace

if TYPE_CHECKING:
    import cvxpy as cp


class KernelRisk(DualMachine):
    """Regularised risk with any convex piecewise linear-quadratic loss ℓ, costs U = C · sample_weight, and f = K β + b.

        primal   min  ½‖w‖² + Σ U_i ℓ(r_i)
        dual     max  Σ U_i (t_i a_i - ℓ*(a_i)) - ½ βᵀKβ

    On the margin, r = 1 - y f, t = 1 and β = y U a. On the residual, r = y - f, t = y and β = U a.
    Its variables are `beta`, one for each row of X, and `b`. A candidate may leave `b` out, or be `beta` alone.

    Parameters
    ----------
    X, kernel, sample_weight, indefinite : as for `KernelSpace`
    y : (n,) labels of two classes if the loss is on the margin, with the larger as +1; otherwise numbers
    loss : a `Loss`
    C : the cost of a unit of loss
    bias : "free" adds the constraint Σβ = 0; "penalized" adds ½b² to the primal; "none" has b = 0
    """

    variable = "beta"
    takes_feature_weights = True

    def __init__(
        self,
        X: Any,
        y: Any,
        loss: Loss = Hinge(),
        kernel: Any = RBF(),
        C: float = 1.0,
        sample_weight: Any = None,
        bias: str = "free",
        indefinite: str = "raise",
    ) -> None:
        if not isinstance(loss, Loss):
            raise TypeError(f"loss must be a loss object, such as Hinge() or Piecewise(...), not {loss!r}")
        require_number("C", C, above=0)
        require_choice("bias", bias, ("free", "penalized", "none"))
        super().__init__(KernelSpace(X, kernel, sample_weight, indefinite))
        self.loss, self.C, self.bias = loss, float(C), bias
        if loss.on == "margin":
            advice = 'a Classifier takes more, and a regression needs a loss with on="residual"'
            self.classes, self.y = self._two_classes(y, advice)
        else:
            self.y = read_only(as_targets(y, len(self.sample_weight), f'{loss!r} is on="residual", so y'))
        y, cost = self.y[self.kept], self.C * self.sample_weight[self.kept]
        self._risk = Risk(loss.pieces, y, y if loss.on == "margin" else np.ones(len(y)), cost)
        self._terms = loss.pieces.terms()
        low, high = self._box(*loss.pieces.domain())
        if self.convexity == Convexity.UNKNOWN and np.isinf(loss.pieces.domain()).any():
            raise ValueError(f'with {loss!r}, the dual of an indefinite kernel has no bound; use indefinite="clip"')
        if bias == "free" and not low.sum() <= 1e-13 * cost.sum() >= -high.sum():
            raise ValueError(f"with a free bias, the risk of {loss!r} on these data falls without bound as b grows")

    def __repr__(self) -> str:
        parts = f"loss={self.loss!r}, kernel={self.kernel!r}"
        return f"KernelRisk(n={len(self.y)}, {parts}, C={self.C:g}, bias={self.bias!r})"

    # Judging a point.

    def complete(self, point: Any) -> dict[str, Any]:
        point = self._checked(point, "b")
        beta = point["beta"][self.kept]
        if self.bias == "none" and point.setdefault("b", 0.0):
            raise ValueError(f'b must be 0 with bias="none", not {point["b"]}')
        if "b" not in point:
            point["b"] = self._risk.best_bias(self._values(beta, point)) if self.bias == "free" else float(beta.sum())
        return point

    def coefficients(self, point: Point) -> tuple[Array, float]:
        return point["beta"][self.kept], point["b"]

    def bounds(self, point: Point) -> Certificate:
        return self._bounds(point, self.bias)

    def _bounds(self, point: Point, bias: str) -> Certificate:
        beta, b = self.coefficients(point)
        return self._risk.bounds(self.gram.fit(beta, point.get("coef")), beta, b, bias, self.convexity)

    def remarks(self, point: Point) -> str:
        if abs(self._offset) < 1e6 or abs(self._offset) < 1e6 * np.median(abs(self._risk.y - self._offset)):
            return ""
        return f"At these targets, float64 rounds b by up to {np.spacing(abs(point['b'])) / 2:.0e}; centre them."

    def primal(self, point: Point) -> tuple[float, float]:
        """The upper bound alone and its roundoff, for a β that need not be feasible in the dual."""
        certificate = self._bounds(point, "penalized" if self.bias == "penalized" else "none")
        return certificate.upper, certificate.roundoff

    # The native route.

    def _box(self, low: float, high: float) -> tuple[Array, Array]:
        """The bounds on β that these bounds on a amount to."""
        unit = self._risk.sign * self._risk.cost
        return np.minimum(unit * low, unit * high), np.maximum(unit * low, unit * high)

    @cached_property
    def _form(self) -> BoxQP:
        """The dual, with one variable for each sample and term of the loss. A sample's variables add up to its β."""
        _, y, sign, cost = self._risk
        free, terms = self.bias == "free", self._terms
        gram = _plus_one(self.gram) if self.bias == "penalized" else self.gram
        if len(terms) > 1:
            gram = Repeated(gram, np.tile(np.arange(len(y)), len(terms)))
        linear = np.concatenate([y - self._offset - sign * term.centre for term in terms])
        curvature = np.concatenate([term.curvature / cost for term in terms])
        low, high = np.hstack([self._box(term.low, term.high) for term in terms])
        constant = float(cost.sum() * (sum(term(0.0) for term in terms) - self.loss(0.0)))
        group, convex = np.zeros(len(gram), np.intp), self.convexity != Convexity.UNKNOWN
        return BoxQP(gram, linear, curvature, low, high, group, np.zeros(int(free)), convex, constant)

    @cached_property
    def _offset(self) -> float:
        """A typical target. A free bias absorbs it, and solvers keep more digits without it."""
        return float(np.median(self._risk.y)) if self.bias == "free" and self.loss.on == "residual" else 0.0

    def lower(self) -> Lowering:
        return Lowering(self._form, self._recover, lambda point: self._embed(self.coefficients(point)[0]))

    def _embed(self, beta: Array) -> Array:
        unit = self._risk.sign * self._risk.cost
        return np.concatenate([np.clip(beta - unit * t.start, *self._box(t.low, t.high)) for t in self._terms])

    def _recover(self, point: Array | PrimalDual) -> Point:
        (x, w), gram = split(point), self._form.gram
        beta = gram.fold(x) if isinstance(gram, Repeated) else x
        if self._zero_is_optimal:  # No relative gap closes around an optimum of zero, unless the point is exact.
            return self._point_of(np.zeros(len(beta)))
        if w is None or self.gram.factor is None:
            return self._point_of(beta)
        # A penalised bias is the weight of the last feature.
        return {**self._point_of(beta, w[:-1]), "b": w[-1]} if self.bias == "penalized" else self._point_of(beta, w)

    @cached_property
    def _zero_is_optimal(self) -> bool:
        zero, gram = np.zeros(len(self.gram)), self.gram.take(np.arange(len(self.gram)))
        b = self._risk.best_bias(zero) if self.bias == "free" else 0.0
        return self._risk.bounds(gram.fit(zero), zero, b, self.bias, self.convexity).proven_gap == 0

    def repair(self, beta: Array, coef: Array | None = None) -> Point:
        x = self._form.feasible(self._embed(beta[self.kept]))
        return self._recover(x if coef is None else PrimalDual(x, coef))

    # The cvxpy route.

    def in_cvxpy(
        self, values: cp.Expression, offset: float = 0.0, cap: float = np.inf, unit: float = 1.0
    ) -> tuple[Any, cp.Constraint, list[cp.Constraint]]:
        """For f = values + b: all of the primal but ½‖w‖², the constraint whose multipliers are β, and the others."""
        import cvxpy as cp

        pieces, y, sign, cost = self._risk
        b = 0.0 if self.bias == "none" else cp.Variable(name="b")
        risk, r, limits = total_in_cvxpy(pieces, np.minimum(cost, cap), unit)
        penalty = cp.square(b) / 2 if self.bias == "penalized" else 0
        return risk + penalty, y - offset - (values + b) == cp.multiply(sign, r), limits

    def statements(self) -> Iterator[Statement]:
        """The primal in `w` and `b`, with f = L w + b. Then the same without the targets' offset, if they have one."""
        coordinates = self._coordinates(self._risk.cost.max(), free_bias=self.bias == "free")
        first, spread = next(coordinates), float(abs(self._risk.y - self._offset).mean())
        if spread > 1e4:  # Backends cannot take residuals that are so much larger than their other variables.
            yield self._primal(first, self._offset, spread)
        yield from map(partial(self._primal, first), dict.fromkeys([0.0, self._offset]))
        yield from (self._primal(scaled, self._offset) for scaled in coordinates)

    def to_cvxpy(self) -> cp.Problem:
        """The primal in `w` and `b`, with f = L w + b for the L of `space`."""
        return self._primal(Coordinates(self.space.L), 0.0).problem

    def _primal(self, coordinates: Coordinates, offset: float, unit: float = 1.0) -> Statement:
        import cvxpy as cp

        scale = min(float(self._risk.cost.mean()), (coordinates.unit or 1.0) ** -2)
        values, w, coef_of = coordinates.variables(scale**0.5)
        risk, fit, limits = self.in_cvxpy(values, offset, coordinates.cap, unit)
        problem = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + risk), [fit, *limits])

        def read(dual: Callable[[cp.Constraint], Array]) -> Point:
            if (coef := coef_of()) is not None and self.bias == "penalized":
                coef = np.append(coef, problem.var_dict["b"].value)
            return self.repair(self.spread(dual(fit)), coef)

        return Statement(problem, read, scale * unit)

    # Display.

    def formulation(self) -> Formulation:
        pieces, margin = self.loss.pieces, self.loss.on == "margin"
        bias = {
            "free": ("", ",  Σ β_i = 0", " + b"),
            "penalized": (" + ½b²", "", " + b,  b = Σ β_i"),
            "none": ("",) * 3,
        }
        penalty, balance, b = bias[self.bias]
        r, gain, beta = ("1 - y_i f(x_i)", "a_i", "y_i U_i a_i") if margin else ("y_i - f(x_i)", "y_i a_i", "U_i a_i")
        norm = "½ βᵀ(K + 1)β" if penalty else "½ βᵀKβ"
        low, high = pieces.domain()
        lines = [("primal", f"min  ½‖w‖²{penalty} + Σ U_i ℓ({r})")]
        for k, coefficients in enumerate(np.transpose(pieces[1:]).tolist()):
            where = interval(pieces.edges[k], "r", pieces.edges[k + 1])
            lines.append(("", f"ℓ(r) = {polynomial(coefficients, 'r')}  for {where}"))
        lines.append(("dual", f"max  Σ U_i ({gain} - ℓ*(a_i)) - {norm}  over  {interval(low, 'a_i', high)}{balance}"))
        for start, end, centre, curvature, _ in pieces.rises():
            a = min(max(0.0, start), end)
            constant = float(self.loss.conjugate(a)) - a * (centre + curvature * a / 2)
            formula = polynomial([constant, centre, curvature / 2], "a")
            lines.append(("", f"ℓ*(a) = {formula}  for {interval(start, 'a', end)}"))
        lines.append(("where", f"f(x) = Σ β_i k(x_i, x){b},  β_i = {beta},  U_i = {self.C:g} s_i"))
        return Formulation(lines)


def _plus_one(gram: Gram) -> Gram:
    """K + 1, whose constant feature carries a penalised bias."""
    shared = gram.shared
    if isinstance(shared.kernel, Precomputed):
        return Gram.of(shared.kernel, gram.toarray() + 1, megabytes=shared.megabytes)
    return Gram.of(shared.kernel + Polynomial(degree=0), shared.X[gram.index], megabytes=shared.megabytes)
