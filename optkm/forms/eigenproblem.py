"""The leading eigenvectors of a centred Gram matrix."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from optkm.arrays import Array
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

    @cached_property
    def _stored(self) -> Array | None:
        return self.gram.toarray() if 8 * len(self) ** 2 <= self.gram.shared.megabytes * 2**20 else None

    def toarray(self) -> Array:
        K = self.gram.toarray()
        K -= K.mean(axis=0)
        K -= K.mean(axis=1, keepdims=True)
        return K

    def __matmul__(self, block: Array) -> Array:
        block = block - block.mean(axis=0)
        product = self.gram.times(block) if self._stored is None else self._stored @ block
        return product - product.mean(axis=0)

    def krylov(self, block: Array, apart_from: Array) -> Iterator[tuple[Array, Array]]:
        """Ever larger orthonormal bases of the block's Krylov space, at right angles to some vectors, with their images."""
        basis = image = np.empty((len(self), 0))
        while basis.shape[1] + block.shape[1] + apart_from.shape[1] <= len(self):
            block = orthonormal(block, np.hstack([apart_from, basis]))
            basis, image = np.hstack([basis, block]), np.hstack([image, block := self @ block])
            yield basis, image


def orthonormal(block: Array, basis: Array) -> Array:
    """An orthonormal block that extends the basis to the span of both."""
    for _ in range(2):  # Once is not enough when the space has stopped growing, as it does at low rank.
        block = np.linalg.qr(block - basis @ (basis.T @ block))[0]
    return block
