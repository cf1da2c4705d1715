"""The risk Σ U_i ℓ(r_i) of a fitted function, its best bias, and the bounds that duality puts on the optimum.

All of it is computed from the loss's pieces as they were given, so it checks the derived dual independently.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from optkm.arrays import EPSILON, Array, Index, read_only
from optkm.compiled.jit import brief
from optkm.kernels import Convexity
from optkm.kernels.gram import Fit
from optkm.losses.pieces import Pieces, piece_at, slope_at, touching_point, value_at
from optkm.problems.certificate import FEASIBLE, Certificate


class Risk(NamedTuple):
    """Σ cost_i ℓ(sign_i (y_i - f_i)). On the margin the signs are y, and on the residual they are 1."""

    pieces: Pieces
    y: Array
    sign: Array
    cost: Array

    def best_bias(self, f: Array) -> float:
        """The b that minimises the risk of f + b, or the middle of the interval of those that do."""
        kinks = _kinks(self, f := read_only(f))
        return _walk(self, f, kinks, kinks.argsort())

    def bounds(self, fit: Fit, beta: Array, b: float, bias: str, convexity: Convexity) -> Certificate:
        """Bounds on the least ½‖w‖² + risk, from a function plus b, and from the duals a = β / (sign · cost)."""
        norm, free = fit.norm, bias == "free"
        sums = _sums(self, *self.pieces.domain(), beta, read_only(fit.values), b, b if free else 0.0, fit.errors)
        loss, gain, roundoff, outside, size, total, spread = sums
        primal, dual, roundoff = loss + norm / 2, gain - fit.dual_norm / 2, roundoff + fit.norm_error
        convexity = Convexity.UNKNOWN if norm < -1e-6 * abs(primal) - roundoff else convexity  # β refutes it.
        if bias == "penalized":
            primal, dual = primal + b * b / 2, dual - total * total / 2
            roundoff += 8 * EPSILON * size * abs(total)
        elif free:
            # The dual was taken with b as the multiplier of Σβ = 0. The best multiplier is within the spread of it.
            outside, roundoff = max(outside, abs(total)), roundoff + abs(total) * spread
        if not (size or outside or norm) and max(abs(primal), abs(dual)) <= roundoff:
            return Certificate(0.0, 0.0, 0.0, convexity=convexity)  # A constant fits, to the last digit of the targets.
        infeasibility = outside / size if size else math.inf if outside else 0.0
        lower = dual if infeasibility <= FEASIBLE else -math.inf
        return Certificate(dual, lower, primal, roundoff, infeasibility, convexity)


@brief
def _kinks(risk: Risk, f: Array) -> Array:
    """The b at which each sample passes each knot."""
    knots = risk.pieces.edges[1:-1]
    kinks = np.empty(len(knots) * len(f))
    for k in range(len(knots)):
        for t in range(len(f)):
            kinks[k * len(f) + t] = risk.y[t] - f[t] - risk.sign[t] * knots[k]
    return kinks


@brief
def _walk(risk: Risk, f: Array, kinks: Array, order: Index) -> float:
    """Follow the risk's slope in b from left to right, until it passes zero."""
    pieces, y, sign, cost = risk
    b = kinks[order[0]] if len(order) else y[0] - f[0]
    slope = bend = size = 0.0
    for t in range(len(f)):
        k = len(pieces.linear) - 1 if sign[t] > 0 else 0
        part = cost[t] * sign[t] * slope_at(pieces, k, sign[t] * (y[t] - f[t] - b))
        slope, size, bend = slope - part, size + abs(part), bend + 2 * cost[t] * pieces.square[k]
    level, largest_bend, first = 1e-12 * size, bend, np.nan  # Within `level` of zero, the slope is flat.
    if slope >= -level and bend > 0:
        return b - slope / bend
    for e in order:
        ahead = slope + bend * (kinks[e] - b)
        if ahead > level and np.isnan(first):
            return b - slope / bend if bend > 0 else b
        if ahead > level:
            break
        k, t = divmod(e, len(f))
        r, b = pieces.edges[k + 1], kinks[e]
        slope = ahead + cost[t] * (slope_at(pieces, k + 1, r) - slope_at(pieces, k, r))
        bend += 2 * cost[t] * sign[t] * (pieces.square[k] - pieces.square[k + 1])
        largest_bend = max(largest_bend, bend)
        bend = bend if bend > 1e-12 * largest_bend else 0.0
        first = b if np.isnan(first) and slope >= -level else first
        if slope > level:
            break
    if np.isnan(first):
        return b - slope / bend if bend > 0 else b
    return (first + b) / 2


@brief
def _sums(
    risk: Risk, low: float, high: float, beta: Array, f: Array, b: float, level: float, errors: Array
) -> tuple[float, ...]:
    """The risk, its part of the dual, their roundoff; how far β is outside its box; Σ|β|, Σβ and the largest |r|."""
    pieces, y, sign, cost = risk
    loss = dual = roundoff = magnitude = outside = size = total = spread = 0.0
    target = y - b  # In one expression, the compiler may add f to a huge b first, and lose its digits.
    for t in range(len(f)):
        r, error = sign[t] * (target[t] - f[t]), errors[t]
        given = sign[t] * beta[t] / cost[t]
        a = min(max(given, low), high)
        touch = touching_point(pieces, a)
        gain = beta[t] * (y[t] - level) - cost[t] * (a * touch - value_at(pieces, piece_at(pieces, touch), touch))
        part = cost[t] * value_at(pieces, piece_at(pieces, r), r)
        loss, dual = loss + part, dual + gain
        magnitude += abs(gain) + abs(part) + abs(beta[t] * (y[t] - level))
        magnitude += cost[t] * abs(pieces.constant[piece_at(pieces, r)])
        error += EPSILON * abs(target[t])
        left = slope_at(pieces, piece_at(pieces, r - error), r - error)
        right = slope_at(pieces, piece_at(pieces, r + error), r + error)
        roundoff += cost[t] * error * max(abs(left), abs(right))
        outside, spread = max(outside, cost[t] * abs(given - a)), max(spread, abs(r))
        size, total = size + abs(beta[t]), total + beta[t]
    return loss, dual, roundoff + 8 * EPSILON * magnitude, outside, size, total, spread
