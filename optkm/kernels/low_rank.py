"""The Nyström approximation of a kernel, which is a kernel itself."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from optkm.arrays import Array, sample, support
from optkm.compiled.blas import single_blas
from optkm.compiled.threads import parallel_range, stop_if_abandoned
from optkm.inputs import as_points, as_weights, require_count, require_memory
from optkm.kernels.base import Kernel, Wrapper
from optkm.kernels.factor import cholesky_columns
from optkm.kernels.given import Precomputed
from optkm.kernels.gram import Gram
from optkm.kernels.pairs import Pairs, Values, block_of

_CANDIDATES = 16  # training points that are looked at for each landmark
_BLOCK = 2**17  # kernel values at a time


@dataclass(frozen=True, eq=False, repr=False)
class LowRank(Wrapper):
    """k(x, Z) k(Z, Z)⁺ k(Z, z) for `rank` landmarks Z. A model on it takes time and memory in proportion to n · rank.

    Its certificates are about this kernel, not about the one that it approximates. It is positive semidefinite for any
    kernel, because negative eigenvalues of k(Z, Z) are left out.

    Parameters
    ----------
    landmarks : by default each model draws them from its training points, with a fixed seed, as in *Randomly pivoted
        Cholesky: Practical approximation of a kernel matrix with few entry evaluations*
    """

    rank: int = 256
    landmarks: Any = None

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.kernel, Precomputed):
            raise ValueError("LowRank needs a kernel of the points themselves, not a precomputed matrix")
        require_count("rank", self.rank, least=1)
        if self.landmarks is not None:
            object.__setattr__(self, "landmarks", as_points(self.landmarks, "landmarks", copy=True, keep_sparse=True))

    def __repr__(self) -> str:
        return f"LowRank({self.kernel!r}, rank={self.rank}{'' if self.landmarks is None else ', landmarks=...'})"

    def is_psd(self, n_features: int | None = None) -> bool:
        return True

    def decay(self) -> None:
        return None

    @property
    def learns(self) -> bool:
        return self.landmarks is None or self.kernel.learns

    def fitted(self, X: Any, sample_weight: Any = None) -> Kernel:
        if not self.learns:
            return self
        X = as_points(X, keep_sparse=True)
        kernel, rows = self.kernel.fitted(X, sample_weight), support(as_weights(sample_weight, X.shape[0]))
        if self.landmarks is not None:
            return dataclasses.replace(self, kernel=kernel)
        X, rng = X[rows[sample(len(rows), _CANDIDATES * self.rank)]], np.random.default_rng(0)
        if X.shape[0] > self.rank and kernel.is_psd(X.shape[1]):
            gram = Gram.of(kernel, X)
            steps = cholesky_columns(gram, self.rank, lambda left: rng.choice(len(left), p=left / left.sum()))
            chosen = [pivot for pivot, _ in steps] or [0]
        else:
            chosen = sample(X.shape[0], self.rank).tolist()
        return dataclasses.replace(self, kernel=kernel, landmarks=X[chosen])

    def formula(self, pairs: Pairs) -> Values:
        if self.landmarks is None:
            raise ValueError(f"{self!r} has no landmarks yet; call its fitted(X) with the training points")
        if pairs.n_features != self.landmarks.shape[1]:
            raise ValueError(f"{self!r} is for {self.landmarks.shape[1]} features, not for {pairs.n_features}")
        return pairs.mapped(self.features).dot()

    @cached_property
    def _whitening(self) -> Array:
        """W with W Wᵀ = k(Z, Z)⁺."""
        eigenvalues, vectors = np.linalg.eigh(self.kernel(self.landmarks[: self.rank]))
        kept = eigenvalues > 1e-13 * abs(eigenvalues).max()
        return vectors[:, kept] / np.sqrt(eigenvalues[kept]) if kept.any() else np.zeros((len(vectors), 1))

    def features(self, X: Any) -> Array:
        """The rows φ(x) with k(x, z) = φ(x)ᵀφ(z), for a float64 matrix of points."""
        n, (count, width) = X.shape[0], self._whitening.shape
        require_memory(8 * n * width, f"holding {width} features of {n} samples", "lower the rank")
        out, source = np.empty((n, width)), self.kernel.source(self.landmarks[: self.rank])

        def fill(start: int, stop: int) -> None:
            for first in range(start, stop, step := max(64, _BLOCK // count)):
                stop_if_abandoned()
                rows = slice(first, min(first + step, stop))
                np.matmul(self.finite(block_of(source, count, X[rows])).T, self._whitening, out=out[rows])

        with single_blas:
            parallel_range(fill, n, n * count * (source.cost + width / 50))
        return out
