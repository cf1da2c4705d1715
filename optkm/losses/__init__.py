"""Convex piecewise linear-quadratic losses, with their conjugates."""

from optkm.losses.base import Loss, Piecewise
from optkm.losses.pieces import NonConvexLossError
from optkm.losses.standard import (
    EpsilonInsensitive,
    Hinge,
    Huber,
    HuberizedHinge,
    Pinball,
    Quantile,
    Squared,
    SquaredHinge,
)

__all__ = [
    "EpsilonInsensitive",
    "Hinge",
    "Huber",
    "HuberizedHinge",
    "Loss",
    "NonConvexLossError",
    "Piecewise",
    "Pinball",
    "Quantile",
    "Squared",
    "SquaredHinge",
]
