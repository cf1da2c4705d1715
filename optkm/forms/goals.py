"""What a minimax probability machine may want of its two guarantees.

A class stays on its side with the probability α = κ² / (1 + κ²) if its mean is κ standard deviations from the boundary.
Pairs such as `kappas` and `sigmas` hold the negative class first. A `mean_error` ν takes ν off each κ.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from optkm.arrays import Array
from optkm.inputs import require_choice, require_number
from optkm.parameters import Parameterised

Frontier = Callable[[Any], Array]
"""Pairs of kappas by a position from -END to END. The negative class's falls, and the positive class's rises."""

END = 80.0
VACUOUS = 1e6
"""A κ that counts as infinite. Its α is 1 to twelve digits."""


def accuracy(kappa: Any, mean_error: float = 0.0) -> Array:
    """α, the worst-case accuracy."""
    square = np.clip(kappa - mean_error, 0, 1e100) ** 2
    return square / (1 + square)


def _root(function: Callable[[float], float]) -> float:
    """Where a rising function is zero, or the end that is nearest to that."""
    for low, high in (-2.0, 2.0), (-END, END):
        if function(low) < 0 < function(high):
            return brentq(function, low, high, xtol=1e-14, maxiter=200)
    return -END if function(-END) >= 0 else END


@dataclass(frozen=True)
class Goal(Parameterised, ABC):
    """A score that rises with both kappas.

    Its `ceiling` bounds any score, from the sizes of the ellipsoids that touch at the located position.
    """

    @abstractmethod
    def score(self, kappas: Array, mean_error: float) -> Any: ...

    @abstractmethod
    def split(self, sigmas: Array, mean_error: float) -> Array:
        """The best kappas for a direction in which the means are 1 apart, and the classes have these deviations."""

    @abstractmethod
    def locate(self, frontier: Frontier, mean_error: float) -> float:
        """The position with the best score."""

    def ceiling(self, frontier: Frontier, kappas: Array, mean_error: float) -> float:
        return float(self.score(kappas, mean_error))

    def objective(self, score: float) -> float:
        return score


@dataclass(frozen=True)
class Balanced(Goal):
    """The same guarantee for both classes. The objective is σ₊ + σ₋ = 1 / κ, which is minimised."""

    def score(self, kappas: Array, mean_error: float) -> float:
        return float(kappas.max())

    def split(self, sigmas: Array, mean_error: float) -> Array:
        return np.full(2, 1 / sigmas.sum())

    def locate(self, frontier: Frontier, mean_error: float) -> float:
        def imbalance(position: float) -> float:
            negative, positive = frontier(position)
            return math.log(positive / negative)

        return _root(imbalance)

    def objective(self, score: float) -> float:
        return 1 / score


@dataclass(frozen=True)
class Biased(Goal):
    """Guarantee this `accuracy` `on` the "negative" or the "positive" class. The objective is the other class's κ."""

    accuracy: float = 0.9
    on: str = "negative"

    def __post_init__(self) -> None:
        require_number("accuracy", self.accuracy, above=0, below=1)
        require_choice("on", self.on, ("negative", "positive"))

    @property
    def side(self) -> int:
        return int(self.on == "positive")

    def kappa(self, mean_error: float) -> float:
        return math.sqrt(self.accuracy / (1 - self.accuracy)) + mean_error

    def score(self, kappas: Array, mean_error: float) -> float:
        return float(kappas[1 - self.side])

    def split(self, sigmas: Array, mean_error: float) -> Array:
        kappas = np.full(2, fixed := self.kappa(mean_error))
        kappas[1 - self.side] = (1 - fixed * sigmas[self.side]) / sigmas[1 - self.side]
        return kappas

    def locate(self, frontier: Frontier, mean_error: float) -> float:
        fixed, sign = self.kappa(mean_error), 2 * self.side - 1
        return _root(lambda position: sign * math.log(frontier(position)[self.side] / fixed))


@dataclass(frozen=True)
class MinimumError(Goal):
    """The objective is θ α₊ + (1 - θ) α₋. The `prior` θ is by default the positive class's share of the weight."""

    prior: float | None = None

    def __post_init__(self) -> None:
        if self.prior is not None:
            require_number("prior", self.prior, above=0, below=1)

    @property
    def _priors(self) -> Array:
        assert self.prior is not None
        return np.array([1 - self.prior, self.prior])

    def score(self, kappas: Array, mean_error: float) -> Any:
        return self._priors @ accuracy(kappas, mean_error)

    def split(self, sigmas: Array, mean_error: float) -> Array:
        def line(position: Any) -> Array:
            return np.array([expit(-position) / sigmas[0], expit(position) / sigmas[1]])

        return line(self.locate(line, mean_error))

    def locate(self, frontier: Frontier, mean_error: float) -> float:
        return self._search(frontier, mean_error)[0]

    def ceiling(self, frontier: Frontier, kappas: Array, mean_error: float) -> float:
        return self._search(frontier, mean_error)[1]

    def _search(self, frontier: Frontier, mean_error: float) -> tuple[float, float]:
        """The best position and a bound on its score, by branch and bound, because there may be several peaks.

        Between two positions no kappa exceeds its larger end. The frontier also lies below its chord, along which the
        score cannot bulge by more than α″ ≥ -½ allows.
        """
        starts, width, place, best, ceiling = np.array([-END]), 2 * END, 0.0, -1.0, 0.0
        while len(starts):
            width /= 8
            grid = starts[:, None] + width * np.arange(9)
            scores = self.score(kappas := frontier(grid.ravel()), mean_error)
            if scores.max() > best:
                place, best = float(grid.ravel()[scores.argmax()]), float(scores.max())
            left = np.arange(grid.size).reshape(grid.shape)[:, :-1].ravel()
            a, b = kappas[:, left], kappas[:, left + 1]
            bulged = np.maximum(scores[left], scores[left + 1]) + self._priors @ (a - b) ** 2 / 16
            bounds = np.minimum(self.score(np.maximum(a, b), mean_error), bulged)
            open_ = (bounds > best * (1 + 1e-14)) & (width > 1e-12) & (len(starts) < 2000)
            starts, ceiling = grid.ravel()[left[open_]], max(ceiling, bounds[~open_].max(initial=0))
        return place, max(ceiling, best)
