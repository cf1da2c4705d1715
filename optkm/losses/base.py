"""What a loss is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from optkm.arrays import Array
from optkm.compiled.jit import brief
from optkm.inputs import require_choice
from optkm.losses.pieces import Pieces, piece_at, touching_point, value_at
from optkm.parameters import Parameterised, require_fields

Definition = tuple[Sequence[float], Sequence[Sequence[float]]]
"""Increasing knots, and one more polynomial (c0, c1, c2) than knots, from left to right."""


@dataclass(frozen=True)
class Loss(Parameterised, ABC):
    """A convex piecewise linear-quadratic function ℓ(r), as a frozen value.

    It is `on` the "margin", r = 1 - y f(x) for labels of two classes, or on the "residual", r = y - f(x).
    A new loss is a `Piecewise`, or a frozen dataclass with a `definition` if it has parameters to tune.
    """

    on: str = field(default="margin", kw_only=True, repr=False)

    @abstractmethod
    def definition(self) -> Definition:
        """The knots, and the coefficients of c0 + c1 r + c2 r² before, between and after them."""

    def __post_init__(self) -> None:
        require_fields(type(self))
        require_choice("on", self.on, ("margin", "residual"))
        object.__setattr__(self, "_pieces", Pieces.of(*self.definition()))

    @property
    def pieces(self) -> Pieces:
        return self._pieces  # type: ignore[attr-defined]

    def __call__(self, r: Any) -> Array:
        """ℓ(r)."""
        r = np.asarray(r, np.float64)
        k = self.pieces.locate(r)
        return self.pieces.constant[k] + r * (self.pieces.linear[k] + r * self.pieces.square[k])

    def derivative(self, r: Any) -> Array:
        """ℓ′(r), from the right at a kink."""
        r = np.asarray(r, np.float64)
        k = self.pieces.locate(r)
        return self.pieces.linear[k] + 2 * r * self.pieces.square[k]

    def conjugate(self, a: Any) -> Array:
        """ℓ*(a) = sup of a r - ℓ(r), which is infinite unless the loss has the slope a somewhere."""
        a, (low, high) = np.asarray(a, np.float64), self.pieces.domain()
        return np.where((a < low) | (a > high), np.inf, _conjugate(self.pieces, a.flatten()).reshape(a.shape))


@brief
def _conjugate(pieces: Pieces, a: Array) -> Array:
    for t in range(len(a)):
        r = touching_point(pieces, a[t])
        a[t] = a[t] * r - value_at(pieces, piece_at(pieces, r), r)
    return a


@dataclass(frozen=True)
class Piecewise(Loss):
    """Any convex loss, by its pieces. `Piecewise([0], [(0,), (0, 1)])` is the hinge.

    Parameters
    ----------
    knots : increasing values of r at which the formula changes
    polynomials : `(c0, c1, c2)` for c0 + c1 r + c2 r², one more than there are knots. Final zeros may be left out.
    on : "margin" or "residual"
    """

    knots: Sequence[float]
    polynomials: Sequence[Sequence[float]]

    def __post_init__(self) -> None:
        object.__setattr__(self, "knots", tuple(map(float, self.knots)))
        object.__setattr__(self, "polynomials", tuple(tuple(np.ravel(p).tolist()) for p in self.polynomials))
        super().__post_init__()

    def definition(self) -> Definition:
        return self.knots, self.polynomials
