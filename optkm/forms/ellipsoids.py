"""Two ellipsoids that grow until they touch, which is what all minimax probability machines reduce to.

With M(t) = t Σ₊ + (1 - t) Σ₋ and M(t) z = δ, the ellipsoids of sizes κ₋ = (1 - t) σ₋(z) and κ₊ = t σ₊(z) around the two
means touch, and z is normal to both there. So no direction gives both classes more than those kappas, and z gives them
that much. One diagonalisation has z for every t.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas, lapack
from scipy.special import expit

from optkm.arrays import EPSILON, Array
from optkm.compiled.blas import single_blas
from optkm.compiled.jit import brief
from optkm.forms.goals import Balanced, Goal, MinimumError

_NEAR_END = 13.0  # a position whose kappas are those of the end to eleven digits, if the path is flat there
_DEPTHS = 16, 64  # Krylov spaces that are tried before the whole space


class Path(NamedTuple):
    """The rows of `basis` diagonalise both covariances, into `shares` that add up to 1. `pull` is δ in that basis.

    A position is the logit of t, so that both ends have all their digits.
    """

    basis: Array
    shares: Array
    pull: Array

    @classmethod
    def of(cls, basis: Array, eigenvalues: Array, delta: Array) -> Path:
        return cls(basis, np.clip([1 - eigenvalues, eigenvalues], EPSILON / 8, 1), basis @ delta)

    def kappas(self, position: Any) -> Array:
        if isinstance(position, float):
            return _kappas(self.shares, self.pull, position)
        return _many_kappas(self.shares, self.pull, position)

    def normal(self, mix: Array) -> Array:
        """z, for the mix (1 - t, t)."""
        return (self.pull / (mix @ self.shares)) @ self.basis


@brief
def _kappas(shares: Array, pull: Array, position: float) -> Array:
    negative, positive, low, high = 1 / (1 + np.exp(position)), 1 / (1 + np.exp(-position)), 0.0, 0.0
    for i in range(len(pull)):
        square = (pull[i] / (negative * shares[0, i] + positive * shares[1, i])) ** 2
        low, high = low + shares[0, i] * square, high + shares[1, i] * square
    return np.array([negative * np.sqrt(low), positive * np.sqrt(high)])


@brief
def _many_kappas(shares: Array, pull: Array, positions: Array) -> Array:
    out = np.empty((2, len(positions)))
    for k in range(len(positions)):
        out[0, k], out[1, k] = _kappas(shares, pull, positions[k])
    return out


class Contact(NamedTuple):
    """The best direction, the sizes of ellipsoids that are checked to meet, and what they prove about the score."""

    normal: Array
    kappas: Array
    ceiling: float
    error: float  # relative, from rounding


@dataclass(frozen=True, eq=False)
class Ellipsoids:
    """maximise the goal's score of (κ₋, κ₊)   over w with   κ₋ σ₋(w) + κ₊ σ₊(w) ≤ wᵀδ,   σ(w)² = wᵀΣw.

    `covariances` holds Σ₋ and Σ₊. Their sum plus δδᵀ must be definite.
    """

    delta: Array
    covariances: tuple[Array, Array]
    goal: Goal
    mean_error: float

    @property
    def units(self) -> Array:
        """The size of each entry of w at which its coordinate has a variance of about 1."""
        return (self.covariances[0].diagonal() + self.covariances[1].diagonal() + self.delta**2) ** -0.5

    @cached_property
    @single_blas
    def contact(self) -> Contact:
        """The solution, with its proof. It does not depend on any point, so every certificate shares it."""
        delta, (negative, positive) = self.delta, self.covariances
        root, singular = lapack.dpotrf((negative + positive).T, lower=True, clean=False, overwrite_a=True)
        if singular:  # In some direction the classes have no spread at all, and their means differ.
            normal = lapack.dgesv(negative + positive + np.outer(delta, delta), delta)[2]
            return Contact(normal, np.full(2, np.inf), np.inf, 0.0)

        def inverse(right: Array) -> Array:
            return blas.dtrsv(root, blas.dtrsv(root, right, lower=True), lower=True, trans=True)

        if not (square := delta @ (first := inverse(delta))) > 0:
            return Contact(0 * delta, np.zeros(2), 0.0, 0.0)

        def meeting(path: Path, position: float) -> tuple[Array, Array, float]:
            """z, the sizes of two ellipsoids that meet, and the squared error of z."""
            z = path.normal(mix := expit([-position, position]))
            # Adding `mend` to both arms makes Σ₋ arm₋ + Σ₊ arm₊ = δ, so the ellipsoids meet however rough z is.
            mend = inverse(miss := delta - mix[0] * (negative @ z) - mix[1] * (positive @ z))
            low, high = mix[:, None] * z + mend
            return z, np.sqrt(abs(np.array([low @ negative @ low, high @ positive @ high]))), mend @ miss

        for path in self._paths(root, first / square**0.5):
            z, kappas, wrong = meeting(path, position := self.goal.locate(path.kappas, self.mean_error))
            if wrong <= 1e-24 * square:
                break
        if self.goal == Balanced() and abs(position) > _NEAR_END:
            # One class has next to no spread along z, so its size is mostly rounding. Further in, it is not.
            kappas = min(kappas, meeting(path, float(np.copysign(_NEAR_END, position)))[1], key=max)
        noise = 8 * EPSILON * (negative.diagonal() + positive.diagonal()) @ (z * z)  # in each variance along z
        error = np.minimum(expit([-position, position]) * noise, kappas.max() * noise**0.5).sum() / (z @ delta)
        return Contact(z, kappas, self.goal.ceiling(path.kappas, kappas, self.mean_error), float(abs(error)))

    def _paths(self, root: Array, first: Array) -> Iterator[Path]:
        """The path within growing Krylov spaces, which soon hold z unless t is near an end; then the whole path."""
        size, positive = len(self.delta), self.covariances[1]
        depths = [] if isinstance(self.goal, MinimumError) else [depth for depth in _DEPTHS if 4 * depth < size]
        if depths:
            basis, images = np.empty((2, depths[-1], size))
            vector = blas.dtrmv(root, first, lower=True, trans=True)
            for count in range(1, depths[-1] + 1):
                basis[count - 1] = vector
                image = positive @ blas.dtrsv(root, vector, lower=True, trans=True)
                vector = images[count - 1] = blas.dtrsv(root, image, lower=True)
                for _ in range(2):
                    vector = vector - (basis[:count] @ vector) @ basis[:count]
                if (ended := not (length := (vector @ vector) ** 0.5) > 1e-13) or count in depths:
                    eigenvalues, axes = np.linalg.eigh(basis[:count] @ images[:count].T)
                    yield self._path(root, basis[:count].T @ axes, eigenvalues)
                if ended:
                    break
                vector /= length
        eigenvalues, axes, _ = lapack.dsyevd(lapack.dsygst(positive.T, root, lower=True)[0], lower=True)
        yield self._path(root, axes, eigenvalues)

    def _path(self, root: Array, axes: Array, eigenvalues: Array) -> Path:
        return Path.of(blas.dtrsm(1.0, root, axes, lower=True, trans_a=True).T, eigenvalues, self.delta)
