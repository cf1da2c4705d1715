"""Smooth functions f(x, k) that tend to x₊ = max(x, 0) as k grows.

Each is f = x₊ + h(-k|x|) / k for its `tail` h. Evaluating only the tail never overflows, and never cancels.
They are those of *Construction of a new smooth support vector machine model and its application in heart disease
diagnosis*, in factored form: the printed Padé33 can come out negative.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.polynomial import Polynomial
from scipy.optimize import minimize_scalar

from optkm.arrays import Array
from optkm.compiled.jit import entry
from optkm.inputs import require_choice, require_count, require_number
from optkm.losses.epigraph import rational_epigraph
from optkm.parameters import Parameterised, require_fields

if TYPE_CHECKING:
    import cvxpy as cp

Tail = tuple[Array, Array, Array]
Epigraph = tuple["cp.Expression", list["cp.Constraint"]]


@dataclass(frozen=True)
class Smoothing(Parameterised, ABC):
    """A convex smoothing of x₊. A new one is a `Rational`, or a subclass with a `tail`."""

    reach: ClassVar[float] = 1e100
    """The tail is zero from -reach down, and is not asked there."""

    @abstractmethod
    def tail(self, a: Array) -> Tail:
        """h, h′ and h″ at a ≤ 0. h must be convex and tend to 0 on the left, with h′(0) = ½."""

    def epigraph(self, t: cp.Expression) -> Epigraph | None:
        """A convex expression whose least value under the constraints is f(t, 1), if one is known."""
        return None

    def __post_init__(self) -> None:
        require_fields(type(self))
        a = -np.minimum(np.sinh(np.linspace(20, 0, 1001) ** 2 / 20), self.reach)
        h, slope, bend = self.tail(a)
        step, middle = np.diff(a), self.tail((a[1:] + a[:-1]) / 2)
        faults = {
            "have h ≥ 0, h′ ≥ 0 and h″ ≥ 0": not np.min([h, slope, bend]) >= -1e-12,
            "have h′(0) = ½, or f has a kink": not abs(slope[-1] - 0.5) <= 1e-12,
            "tend to 0 on the left, with its slope": not (h[0] <= 1e-6 and slope[0] <= 1e-12),
            "come with its own derivatives": not all(  # by Simpson's rule
                np.allclose(np.diff(f), step * (g[1:] + 4 * mid + g[:-1]) / 6, 1e-3, 1e-9)
                for f, g, mid in ((h, slope, middle[1]), (slope, bend, middle[2]))
            ),
        }
        if any(faults.values()):
            raise ValueError(f"the tail h of {self!r} must {next(rule for rule in faults if faults[rule])}")

    def derivatives(self, x: Any, k: float = 1.0) -> Tail:
        """f, f′ and f″ at x."""
        require_number("k", k, above=0)
        x = np.asarray(x, np.float64)
        near, a = _near_the_kink(flat := x.flatten(), float(k), self.reach)
        f, slope, bend = np.maximum(flat, 0), np.heaviside(flat, 0.0), np.zeros(len(flat))
        h, h1, h2 = self.tail(a)
        f[near], slope[near], bend[near] = f[near] + h / k, np.where(flat[near] > 0, 1 - h1, h1), k * h2
        return f.reshape(x.shape), slope.reshape(x.shape), bend.reshape(x.shape)

    def __call__(self, x: Any, k: float = 1.0) -> Array:
        """f(x, k)."""
        return self.derivatives(x, k)[0]

    def squared(self, r: Array, k: float, cost: Array, slope: Array, bend: Array) -> float:
        """½ Σ cost_i f(r_i)². Each term's first and second derivative go into `slope` and `bend`."""
        near, a = _near_the_kink(r, k, self.reach)
        return _squared(r, k, cost, near, *self.tail(a), slope, bend)

    @cached_property
    def error_constant(self) -> float:
        """η = k² sup (f² - x₊²). The exact and the smoothed optimum differ by ‖u - u_k‖² ≤ η Σ U_i / 2k²."""

        def excess(t: Any) -> Array:
            h = self(-t)
            return h * (h + 2 * t)

        grid = np.concatenate([[0], np.geomspace(1e-3, 1e8, 2000)])
        best = int(excess(grid).argmax())
        around = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
        return float(-minimize_scalar(lambda t: -excess(t), bounds=around, options={"xatol": 1e-10}).fun)


@entry
def _near_the_kink(x: Array, k: float, reach: float) -> tuple[Array, Array]:
    """The positions at which the tail is not zero, and its argument there."""
    near, a, count = np.empty(len(x) + 1, np.uintp), np.empty(len(x) + 1), 0
    for t in range(len(x)):
        near[count], a[count] = t, -abs(k * x[t])
        count += a[count] > -reach
    return near[:count], a[:count]


@entry
def _squared(
    r: Array, k: float, cost: Array, near: Array, h: Array, h1: Array, h2: Array, slope: Array, bend: Array
) -> float:
    total = 0.0
    for t in range(len(r)):
        slope[t], bend[t] = cost[t] * max(r[t], 0.0), cost[t] * (r[t] > 0)
        total += slope[t] * r[t]
    for e in range(len(near)):
        t, excess = near[e], h[e] / k
        plain, rate = max(r[t], 0.0), h1[e] + (r[t] > 0) * (1 - 2 * h1[e])
        slope[t], bend[t] = cost[t] * (plain + excess) * rate, cost[t] * (rate * rate + (k * plain + h[e]) * h2[e])
        total += cost[t] * excess * (2 * plain + excess)
    return total / 2


@dataclass(frozen=True)
class Rational(Smoothing):
    """The tail h(a) = (1 + a) ** order · p(a) / q(a) on [-1, 0]. Its derivatives and its conic form are derived.

    `Rational(2, [1], [4])` is P2. The coefficients of p and q start with the constant.
    """

    order: int
    p: Sequence[float]
    q: Sequence[float] = (1.0,)

    reach = 1.0

    def __post_init__(self) -> None:
        require_count("order", self.order, least=2)
        object.__setattr__(self, "p", tuple(map(float, self.p)))
        object.__setattr__(self, "q", tuple(map(float, self.q)))
        super().__post_init__()

    @cached_property
    def _about_the_end(self) -> Array:
        """Numerator and denominator in powers of 1 + a, highest first, so that the zero at -1 is exact."""
        p, q = (Polynomial(part)(Polynomial([-1, 1])).coef for part in (self.p, self.q))
        table = np.zeros((max(self.order + len(p), len(q)), 2))
        table[self.order : self.order + len(p), 0], table[: len(q), 1] = p, q
        return table[::-1].copy()

    def tail(self, a: Array) -> Tail:
        return _quotient(self._about_the_end, a)

    def epigraph(self, t: cp.Expression) -> Epigraph:
        return rational_epigraph(Polynomial([1, 1]) ** self.order * Polynomial(self.p), Polynomial(self.q), t)


@entry
def _quotient(table: Array, a: Array) -> Tail:
    h, h1, h2 = np.empty(len(a)), np.empty(len(a)), np.empty(len(a))
    for t in range(len(a)):
        s, p, p1, p2, q, q1, q2 = 1 + a[t], 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
        for j in range(len(table)):  # Horner's rule, with the first derivative and half the second
            p2, p1, p = p2 * s + p1, p1 * s + p, p * s + table[j, 0]
            q2, q1, q = q2 * s + q1, q1 * s + q, q * s + table[j, 1]
        inverse = 1 / q
        h[t] = p * inverse
        h1[t] = (p1 - h[t] * q1) * inverse
        h2[t] = 2 * (p2 - h1[t] * q1 - h[t] * q2) * inverse
    return h, h1, h2


class _Quadratic(Rational):
    def epigraph(self, t: cp.Expression) -> Epigraph:
        import cvxpy as cp

        return cp.huber(cp.pos(t + 1), 2) / 4, []


class _Cubic(Rational):
    def epigraph(self, t: cp.Expression) -> Epigraph:
        import cvxpy as cp

        a, b, rest = (cp.Variable(t.shape, nonneg=True) for _ in range(3))
        return (a**3 + b**3) / 6 + 5 / 6 - b + rest, [a <= 1, b <= 1, a - b + rest >= t]


class _Softplus(Smoothing):
    reach = 700.0

    def tail(self, a: Array) -> Tail:
        slope = (grown := np.exp(a)) / (1 + grown)
        return np.log1p(grown), slope, slope * (1 - slope)

    def epigraph(self, t: cp.Expression) -> Epigraph:
        import cvxpy as cp

        return cp.logistic(t), []


class _Exact(Smoothing):
    """x₊ itself. It has a kink, but its square is smooth enough."""

    reach = 0.0

    def __post_init__(self) -> None:
        pass

    def tail(self, a: Array) -> Tail:
        return 0 * a, 0 * a, 0 * a

    def epigraph(self, t: cp.Expression) -> Epigraph:
        return t, []


_NAMED: dict[str, Any] = {
    "pade33": (Rational, 7, [1], [14, 0, 70, 0, 42, 0, 2]),
    "pade22": (Rational, 5, [1], [10, 0, 20, 0, 2]),
    "t5": (Rational, 4, [3, -2], [20]),
    "t3": (_Cubic, 3, [1], [6]),
    "p4": (Rational, 3, [3, -1], [16]),
    "p2": (_Quadratic, 2, [1], [4]),
    "sigmoid": (_Softplus,),
    "exact": (_Exact,),
}
SMOOTHINGS = tuple(_NAMED)


def smoothing(name: str | Smoothing) -> Smoothing:
    """The smoothing with one of the names in `SMOOTHINGS`, or the object itself."""
    if isinstance(name, Smoothing):
        return name
    require_choice("smoothing", name, SMOOTHINGS)
    return _built(name)


@cache
def _built(name: str) -> Smoothing:
    kind, *parameters = _NAMED[name]
    return kind(*parameters)
