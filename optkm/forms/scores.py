"""A weighted sum of scores, each a function of a parameter of its own, less a regulariser of the weights."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import softmax, xlogy

from optkm.arrays import Array
from optkm.weighting.curves import Curve


class Peak(NamedTuple):
    """A score's best parameter and value, and the proof: intervals that cover the range, each with an upper bound."""

    parameter: float
    value: float
    intervals: Array  # rows of (start, end, bound)

    @property
    def bound(self) -> float:
        return max(self.value, float(self.intervals[:, 2].max()))


@dataclass(frozen=True)
class Listed:
    """A score that is known at each of its few parameters."""

    parameters: Array
    values: Array
    error: float

    def __call__(self, theta: float) -> float:
        return float(self.values[abs(self.parameters - theta).argmin()])

    def nearest(self, theta: float) -> float:
        return float(self.parameters[abs(self.parameters - theta).argmin()])

    def slope(self, theta: float) -> float:
        return 0.0

    def on_a_grid(self) -> float:
        return self.peak.parameter

    @property
    def peak(self) -> Peak:
        best, intervals = self.values.argmax(), np.column_stack([self.parameters, self.parameters, self.values])
        return Peak(self.parameters[best], self.values[best], intervals)


@dataclass(frozen=True)
class Continuous:
    """A score that is a difference P - N of convex functions on an interval. It may have several local maxima."""

    curve: Curve
    parameters: Array  # the two ends

    @property
    def error(self) -> float:
        return self.curve.error

    def __call__(self, theta: float) -> float:
        return float(self.curve(np.array([theta]))[0])

    def nearest(self, theta: float) -> float:
        return float(np.clip(theta, *self.parameters))

    def slope(self, theta: float) -> float:
        return float(np.subtract(*self.curve.parts(np.array([theta]))[1])[0])

    def on_a_grid(self) -> float:
        """The best point of a grid, which is refined three times around its best point. That proves nothing."""
        low, high = self.parameters
        for _ in range(4):
            grid = np.geomspace(low, high, 65)
            best = int(self.curve(grid).argmax())
            low, high = grid[max(best - 1, 0)], grid[min(best + 1, 64)]
        return self.nearest(grid[best])

    @cached_property
    def peak(self) -> Peak:
        """By branch and bound. N lies above its tangent, and P less that tangent is convex, so it peaks at an end."""
        a, b, closed = self.parameters[:1], self.parameters[1:], []
        parameter, value = a[0], -np.inf
        while len(a):
            points = np.concatenate([a, b, middle := np.sqrt(a * b)])
            (P, N), (_, slopes) = self.curve.parts(points)
            if (P - N).max() > value:
                parameter, value = points[(P - N).argmax()], (P - N).max()
            tangents = N[-len(a) :] + slopes[-len(a) :] * (np.array([a, b]) - middle)
            bound = (P[: -len(a)].reshape(2, -1) - tangents).max(axis=0)
            split = (bound > value + self.error) & (len(a) < 512)  # A flat score would split without end.
            closed.append(np.c_[a, b, bound][~split])
            a, b = np.r_[a[split], middle[split]], np.r_[middle[split], b[split]]
        return Peak(float(parameter), float(value), np.vstack(closed))


@dataclass(frozen=True)
class WeightedScores:
    """maximise Σ ω_s score_s(θ_s) - R(ω) over ω on the simplex. A point of this form is the pair (ω, θ).

    R is strength · Σ ω log ω if `entropic`, and else ½ strength ‖ω‖².
    """

    scores: Sequence[Listed | Continuous]
    entropic: bool
    strength: float

    def values(self, theta: Array) -> Array:
        return np.array([score(t) for score, t in zip(self.scores, theta, strict=True)])

    def objective(self, weights: Array, values: Array) -> float:
        penalty = xlogy(weights, abs(weights)).sum() if self.entropic else weights @ weights / 2
        return float(weights @ values - self.strength * penalty)

    def best_weights(self, values: Array) -> Array:
        """The optimal ω for these scores. Without a regulariser, scores that tie share the weight."""
        if not self.strength:
            best = values >= values.max() - 1e-13 * abs(values.max())
            return best / best.sum()
        values = (values - values.max()) / self.strength
        if self.entropic:
            return softmax(values)
        level = ((np.sort(values)[::-1].cumsum() - 1) / np.arange(1, len(values) + 1)).max()
        return np.maximum(values - level, 0)
