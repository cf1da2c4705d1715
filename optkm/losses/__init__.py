"""Convex piecewise linear-quadratic losses, with their conjugates, and smoothings of the hinge."""

from optkm.losses.base import Loss, Piecewise
from optkm.losses.pieces import NonConvexLossError
from optkm.losses.smoothings import SMOOTHINGS, Rational, Smoothing, smoothing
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
    "SMOOTHINGS",
    "EpsilonInsensitive",
    "Hinge",
    "Huber",
    "HuberizedHinge",
    "Loss",
    "NonConvexLossError",
    "Piecewise",
    "Pinball",
    "Quantile",
    "Rational",
    "Smoothing",
    "Squared",
    "SquaredHinge",
    "smoothing",
]
