"""Whether a Gram matrix is positive semidefinite, and what to do if it is not."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from scipy import linalg

from optkm.arrays import Array, Index
from optkm.inputs import memory_objection
from optkm.kernels.given import Precomputed
from optkm.kernels.gram import EXACT_LIMIT, Gram

INDEFINITE = ("raise", "clip", "stationary")

_PROBE = 500  # samples in a principal submatrix that is decomposed exactly
_BLOCK, _PASSES = 24, 5  # the Krylov space: vectors in a block, and products with the whole matrix


class Convexity(StrEnum):
    """Why a problem on a Gram matrix is believed to be convex."""

    PROVED = "proved"  # by a theorem about the kernel
    MEASURED = "measured"  # by a factorisation of the matrix
    TESTED = "tested"  # a search for a negative eigenvalue found none
    CLIPPED = "clipped"  # negative eigenvalues were set to zero
    UNKNOWN = "unknown"  # it is not, or may not be


class IndefiniteKernelError(ValueError):
    """The Gram matrix has a negative eigenvalue, of at most `eigenvalue`."""

    def __init__(self, message: str, eigenvalue: float) -> None:
        super().__init__(message, eigenvalue)
        self.eigenvalue = eigenvalue

    def __str__(self) -> str:
        return str(self.args[0])


class Verdict(NamedTuple):
    """What is known about a Gram matrix. A negative eigenvalue is given only if one was found."""

    convexity: Convexity
    eigenvalue: float | None = None


def judge(gram: Gram, indefinite: str) -> Verdict:
    """Decide about a Gram matrix, and so about all its views. Refuse an indefinite one unless told what to do."""
    kernel, n = gram.shared.kernel, len(gram)
    if kernel.is_psd(gram.shared.X.shape[1]):
        return Verdict(Convexity.PROVED)
    if n <= EXACT_LIMIT:
        verdict = _measure(gram, needs_eigenvalue=indefinite != "stationary")
    elif indefinite == "stationary":
        _probe(gram, _samples(gram)[0])  # Only symmetry matters now.
        verdict = Verdict(Convexity.UNKNOWN)
    else:
        verdict = _test(gram)
    if verdict.eigenvalue is not None and indefinite == "raise":
        raise IndefiniteKernelError(
            f"the Gram matrix of {kernel!r} is indefinite on these data: its smallest eigenvalue is "
            f"{'' if n <= EXACT_LIMIT else 'at most '}{verdict.eigenvalue:.6g}, so the problem is not convex. Pass "
            'indefinite="clip" to set the negative eigenvalues to zero, or indefinite="stationary" to accept a '
            "stationary point, as LIBSVM does.",
            verdict.eigenvalue,
        )
    return verdict


def _tolerance(K: Array) -> float:
    """How negative an eigenvalue may be, relative to the largest, from rounding alone."""
    with np.errstate(over="ignore"):
        if np.array_equal(some := K[:50], some.astype(np.float32)) and (some % 2.0**-8).any():
            return 5e-7
    # A huge constant raises the largest eigenvalue, and must not hide the negative ones of the rest.
    return 1e-10 * float(np.clip(np.ptp(some) / (abs(some).max() or 1.0), 1e-4, 1))


def _probe(gram: Gram, rows: Index) -> Array:
    """A principal submatrix, checked to be symmetric."""
    K = gram.take(rows).toarray()
    if not linalg.issymmetric(K):
        difference = abs(K - K.T)
        if difference.max() > 10 * _tolerance(K) * abs(K).max():
            i, j = np.unravel_index(difference.argmax(), K.shape)
            raise ValueError(
                f"a Gram matrix must be symmetric, but K[{rows[i]}, {rows[j]}] = {K[i, j]:.6g} and "
                f"K[{rows[j]}, {rows[i]}] = {K[j, i]:.6g}"
            )
    return K


def _has_a_factor(K: Array, tolerance: float) -> bool:
    """Whether no eigenvalue is below -tolerance times a lower bound on the largest."""
    shifted = K.copy()
    # The largest eigenvalue is at least the mean row sum and at least any diagonal entry.
    shifted.flat[:: len(K) + 1] += tolerance * max(K.sum() / len(K), K.diagonal().max())
    return linalg.lapack.dpotrf(shifted.T, lower=True, overwrite_a=True, clean=False)[1] == 0


def _measure(gram: Gram, needs_eigenvalue: bool) -> Verdict:
    K = _probe(gram, np.arange(len(gram)))
    tolerance, damping = _tolerance(K), _damping(gram)
    level = K if (damping == 1).all() else K * damping * damping[:, None]
    if _has_a_factor(level, tolerance):
        return Verdict(Convexity.MEASURED)
    if not needs_eigenvalue:
        return Verdict(Convexity.UNKNOWN)
    if not _refutes(eigenvalues := linalg.eigvalsh(level), tolerance):
        return Verdict(Convexity.MEASURED)
    return Verdict(Convexity.UNKNOWN, float(min(eigenvalues[0], linalg.eigvalsh(K, subset_by_index=(0, 0))[0])))


def _damping(gram: Gram) -> Array:
    """Factors of at most 1 that shorten long points, whose eigenvalues would hide the negative ones of the rest."""
    typical = 4 * np.median(gram.lengths)
    return typical / np.maximum(gram.lengths, typical) if typical else np.ones(len(gram))


def _refutes(eigenvalues: Array, tolerance: float) -> bool:
    return bool(eigenvalues[0] < -tolerance * eigenvalues[-1])


def _samples(gram: Gram) -> list[Index]:
    """Where to look first: a random sample, one point's neighbours, and the smallest diagonal entries."""
    scattered = np.random.default_rng(0).permutation(len(gram))[:_PROBE]
    distances = gram.diagonal - 2 * gram.rows(scattered[:1])[0]
    return [scattered, np.argsort(distances)[:_PROBE], np.argsort(gram.diagonal)[: _PROBE // 5]]


def _test(gram: Gram) -> Verdict:
    """Rayleigh-Ritz on a block Krylov space, in O(n²).

    Each Ritz value lies between the extreme eigenvalues, so a negative one is a proof. The space starts from the lowest
    eigenvectors of a few submatrices, so it finds whatever they show, and from random vectors, which see every entry.
    """
    block, tolerance = np.random.default_rng(0).standard_normal((len(gram), _BLOCK)), 0.0
    for number, rows in enumerate(_samples(gram)):
        K, columns = _probe(gram, rows), slice(3 * number, 3 * number + 3)
        tolerance = max(tolerance, _tolerance(K))
        if not _has_a_factor(K, _tolerance(K)):
            block[:, columns] = 0
            block[rows, columns] = linalg.eigh(K, subset_by_index=(0, 2))[1]
    basis = image = np.empty((len(gram), 0))
    damping = _damping(gram)[:, None]
    for _ in range(_PASSES):
        for _ in range(2):  # Once is not enough when the space has stopped growing, as it does at low rank.
            block = np.linalg.qr(block - basis @ (basis.T @ block))[0]
        basis, image = np.hstack([basis, block]), np.hstack([image, block := damping * gram.times(damping * block)])
    projected = basis.T @ image
    if abs(projected - projected.T).max() > tolerance * abs(projected).max():
        raise ValueError(f"a Gram matrix must be symmetric, but that of {gram.shared.kernel!r} is not")
    eigenvalues = np.linalg.eigvalsh(projected)
    if _refutes(eigenvalues, tolerance):
        return Verdict(Convexity.UNKNOWN, float(eigenvalues[0]))
    return Verdict(Convexity.TESTED)


@dataclass(frozen=True)
class Clipped:
    """K = U Λ Uᵀ replaced by U Λ₊ Uᵀ. For consistency, a new point's row k becomes k U₊ U₊ᵀ."""

    gram: Gram
    basis: Array

    @staticmethod
    def objection(n: int) -> str | None:
        advice = 'use indefinite="stationary", or LowRank(kernel), which is always definite'
        return memory_objection(40 * n**2, f"clipping a Gram matrix of {n} samples", advice)

    @classmethod
    def of(cls, gram: Gram) -> Clipped:
        if objection := cls.objection(len(gram)):
            raise MemoryError(objection)
        eigenvalues, vectors = linalg.eigh(gram.toarray(), overwrite_a=True, driver="evd")
        basis = vectors[:, eigenvalues > 0]
        factor = basis * np.sqrt(eigenvalues[eigenvalues > 0])
        return cls(Gram.of(Precomputed(psd=True), factor @ factor.T), basis)

    def project(self, coefficients: Array) -> Array:
        """The coefficients that give the clipped model's predictions from the original kernel."""
        return self.basis @ (self.basis.T @ coefficients)
