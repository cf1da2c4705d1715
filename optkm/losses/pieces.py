"""A convex piecewise linear-quadratic function of one number, and its conjugate."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from optkm.arrays import Array
from optkm.compiled.jit import inner

_ROUNDING = 1e-12  # the relative mismatch at a knot that is put down to the arithmetic that gave the coefficients


class NonConvexLossError(ValueError):
    """A loss bends or jumps the wrong way. The message says where."""


class Term(NamedTuple):
    """The function r -> max of a (r - centre) - ½ curvature a² over low ≤ a ≤ high.

    Its a is the part of the loss's slope that lies from `start + low` to `start + high`.
    """

    low: float
    high: float
    centre: float
    curvature: float
    start: float = 0.0

    def __call__(self, r: float) -> float:
        pull = r - self.centre
        a = min(max(pull / self.curvature if self.curvature else math.copysign(math.inf, pull), self.low), self.high)
        return a * (pull - self.curvature * a / 2)


class Pieces(NamedTuple):
    """ℓ(r) = constant[k] + linear[k] r + square[k] r² for edges[k] ≤ r ≤ edges[k + 1]. The outer edges are infinite."""

    edges: Array
    constant: Array
    linear: Array
    square: Array

    @classmethod
    def of(cls, knots: Sequence[float], polynomials: Sequence[Sequence[float]]) -> Pieces:
        """Check the pieces as a user gives them."""
        if len(polynomials) != len(knots) + 1:
            raise ValueError(f"{len(knots)} knots make {len(knots) + 1} pieces, but there are {len(polynomials)}")
        if not all(1 <= len(polynomial) <= 3 for polynomial in polynomials):
            raise ValueError(
                f"each piece must be (c0,), (c0, c1) or (c0, c1, c2), for c0 + c1 r + c2 r²: {polynomials}"
            )
        table = np.array([[*polynomial, 0, 0][:3] for polynomial in polynomials], np.float64)
        edges = np.array([-math.inf, *knots, math.inf], np.float64)
        if not (np.isfinite(table).all() and (edges[:-1] < edges[1:]).all()):
            raise ValueError(f"the knots must increase and all numbers must be finite: {knots}, {polynomials}")
        pieces = cls(edges, *table.T.copy())
        pieces._require_convex()
        return pieces

    def _require_convex(self) -> None:
        if self.square[k := int(self.square.argmin())] < 0:
            raise NonConvexLossError(
                f"the loss is not convex between r = {self.edges[k]:g} and {self.edges[k + 1]:g}: "
                f"the coefficient of r² is {self.square[k]:g}"
            )
        for k, r in enumerate(self.edges[1:-1]):
            both = slice(k, k + 2)
            values = np.array([self.constant[both], self.linear[both] * r, self.square[both] * r * r])
            slopes = np.array([self.linear[both], 2 * self.square[both] * r])
            for verb, terms, sign in ("its value jumps", values, abs), ("its slope falls", slopes, float):
                left, right = terms.sum(axis=0)
                if sign(left - right) > _ROUNDING * abs(terms).sum():
                    raise NonConvexLossError(f"the loss is not convex at r = {r:g}: {verb} from {left:g} to {right:g}")

    def locate(self, r: Array) -> Any:
        """The piece of each r. A knot belongs to the piece on its right."""
        return self.edges[1:-1].searchsorted(r, side="right")

    def slopes(self, k: int) -> tuple[float, float]:
        """The derivative at the two ends of piece k."""
        linear, square = float(self.linear[k]), float(self.square[k])
        low, high = (linear + 2 * square * float(r) if square else linear for r in self.edges[k : k + 2])
        return low, high

    def domain(self) -> tuple[float, float]:
        """The least and the greatest slope. The conjugate is finite between them."""
        return self.slopes(0)[0], self.slopes(len(self.linear) - 1)[1]

    def rises(self) -> list[Term]:
        """The conjugate's pieces, in order. They are where the slope rises: at each kink and along each parabola."""
        ends = [self.slopes(k) for k in range(len(self.linear))]
        rises = [Term(a[1], b[0], r, 0.0) for (a, b), r in zip(pairwise(ends), self.edges[1:-1].tolist(), strict=True)]
        rises = [rise for rise in rises if rise.high - rise.low > _ROUNDING * abs(rise.low)]
        for (low, high), linear, square in zip(ends, self.linear.tolist(), self.square.tolist(), strict=True):
            rises += [Term(low, high, -linear / (2 * square), 1 / (2 * square))] if square else []
        return sorted(rises) or [Term(*ends[0], 0.0, 0.0)]

    def terms(self) -> list[Term]:
        """Terms that add up to the loss, apart from a constant. Each becomes one dual variable for each sample.

        The rise nearest to slope zero is kept as it is. The others are counted from their near end, so they rest at 0.
        """
        rises = self.rises()
        nearest = min(range(len(rises)), key=lambda k: max(rises[k].low, -rises[k].high))
        starts = [0.0 if k == nearest else rise.low if k > nearest else rise.high for k, rise in enumerate(rises)]
        return [
            Term(low - start, high - start, centre + curvature * start, curvature, start)
            for (low, high, centre, curvature, _), start in zip(rises, starts, strict=True)
        ]


@inner
def value_at(pieces: Pieces, k: int, r: float) -> float:
    return pieces.constant[k] + r * (pieces.linear[k] + r * pieces.square[k])


@inner
def slope_at(pieces: Pieces, k: int, r: float) -> float:
    return pieces.linear[k] + 2 * r * pieces.square[k]


@inner
def piece_at(pieces: Pieces, r: float) -> np.uintp:
    k = 0
    for edge in range(1, len(pieces.linear)):
        k += r >= pieces.edges[edge]
    return np.uintp(k)


@inner
def touching_point(pieces: Pieces, a: float) -> float:
    """An r at which the loss has the slope a, which must be in its domain. There ℓ*(a) = a r - ℓ(r)."""
    k, last = 0, len(pieces.linear) - 1
    for edge in range(last):
        k += a > slope_at(pieces, edge, pieces.edges[edge + 1])
    r = (a - pieces.linear[k]) / (2 * pieces.square[k]) if pieces.square[k] else -np.inf
    return max(r, pieces.edges[k]) if k or pieces.square[k] else pieces.edges[1] if last else 0.0
