"""The leading eigenvectors of a centred Gram matrix."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from optkm.arrays import Array, suits_float32
from optkm.compiled.blas import single_blas
from optkm.compiled.threads import parallel_range
from optkm.kernels.factor import is_narrow
from optkm.kernels.gram import Gram


@dataclass(frozen=True, eq=False)
class Eigenproblem:
    """maximise trace(Uᵀ H K H U) over U with `rank` orthonormal columns, where H subtracts the mean.

    A point of this form is a matrix of at least that many orthonormal columns. Further ones help to certify it.
    """

    gram: Gram
    rank: int

    def __len__(self) -> int:
        return len(self.gram)

    @property
    def rough_noise(self) -> float:
        """About how long the error is in the float32 product with a unit vector."""
        largest = float(self.gram.lengths.max()) ** 2
        return 1e-7 * largest * len(self) ** 0.5 if suits_float32(largest) else np.inf

    @cached_property
    def _rough(self) -> Array | None:
        """K in float32, if it fits the budget and has no narrow factor."""
        if is_narrow(self.gram) or 4 * len(self) ** 2 > self.gram.shared.megabytes * 2**20:
            return None
        K = np.empty((len(self), len(self)), np.float32)
        self.gram.fill(np.arange(len(self)), K, symmetric=self.gram.shared.source.cost > 3)
        return K

    def toarray(self) -> Array:
        K = self.gram.toarray()
        K -= K.mean(axis=0)
        K -= K.mean(axis=1, keepdims=True)
        return K

    def times(self, block: Array, dtype: Any = np.float64) -> Array:
        """`H K H @ block`, from kernel values of this precision."""
        block = _centred(block)
        if dtype is np.float64 or (K := self._rough) is None:
            return _centred(self.gram.times(block, dtype=dtype))
        block, out = block.astype(dtype), np.empty(block.shape, dtype)
        with single_blas:
            parallel_range(lambda a, b: np.matmul(K[a:b], block, out=out[a:b]), len(K), K.size / 4)
        return _centred(out.astype(np.float64))

    def krylov(self, block: Array, apart_from: Array, depth: int, dtype: Any) -> Iterator[tuple[Array, Array, Array]]:
        """Ever larger orthonormal bases V of a Krylov space at right angles to some vectors, with K_c V and VᵀK_c V."""
        (n, width), first = block.shape, apart_from.shape[1]
        depth = min(depth, (n - first) // width)
        basis, image = np.empty((first + depth * width, n)).T, np.empty((depth * width, n)).T
        basis[:, :first], projected = apart_from, np.empty((depth * width,) * 2)
        for end in range(width, depth * width + 1, width):
            new = slice(end - width, end)
            with single_blas:
                V = basis[:, first : first + end]
                V[:, new] = _orthonormal(block, basis[:, : first + new.start])
                image[:, new] = block = self.times(V[:, new], dtype)
                projected[new, :end] = block.T @ V
                projected[:end, new] = projected[new, :end].T
            yield V, image[:, :end], projected[:end, :end]

    def search(self, apart_from: Array, level: float, depth: int) -> tuple[float, float]:
        """Bracket the largest eigenvalue at right angles to some vectors, until it is clear how it compares to a level.

        The upper end fails with a probability below 1e-9, by the bound in *Estimating the Largest Eigenvalue by the
        Power and Lanczos Algorithms with a Random Start*, for each of eight independent starts.
        """
        start, noise = np.random.default_rng(1).standard_normal((len(self), 8)), self.rough_noise
        dtype, noise = (np.float32, noise) if noise < 1e-4 * level else (np.float64, 0.0)
        reach, found, likely = np.log(1.648 * len(self) ** 0.5 / 1e-9 ** (1 / 8)), -np.inf, np.inf
        for steps, (_, _, projected) in enumerate(self.krylov(start, apart_from, depth, dtype), 1):
            least, found = np.linalg.eigvalsh(projected)[[0, -1]]
            if (shortfall := (reach / (2 * steps - 1)) ** 2) < 1:
                likely = found + (found - min(least, 0)) * shortfall / (1 - shortfall) + noise
                if likely < 0.99 * level or found > level + noise:
                    break
        return float(found - noise), float(likely)


def _centred(block: Array) -> Array:
    return block - np.einsum("ij->j", block) / len(block)


def _orthonormal(block: Array, basis: Array) -> Array:
    """An orthonormal block that extends the basis to the span of both."""
    for _ in range(2):  # Once is not enough when the space has stopped growing, as it does at low rank.
        block = block - basis @ (basis.T @ block)
        squares, axes = np.linalg.eigh(block.T @ block)
        # Householder's method is several times slower, and needed only for columns that are nearly dependent.
        block = block @ (axes / np.sqrt(squares)) if squares[0] > 1e-12 * squares[-1] else np.linalg.qr(block)[0]
    return block
