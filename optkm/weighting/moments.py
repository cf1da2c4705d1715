"""Inner products of Gram matrices with each other and with the labels, in one pass and in linear memory."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from optkm.arrays import Array, Index
from optkm.compiled.jit import entry
from optkm.compiled.threads import out_of_turn
from optkm.kernels.bank import Bank


class Moments(NamedTuple):
    """The matrices are the kernels' and, last, Y, which is +1 for equal labels and -1 otherwise."""

    raw: Array  # ⟨K_s, K_t⟩
    centred: Array  # ⟨H K_s H, H K_t H⟩; exactly zero for a matrix that is constant to within rounding
    row_means: Array  # (matrix, sample)

    @classmethod
    def of(cls, bank: Bank, codes: Index, weight: Array) -> Moments:
        # Without a typical value of each matrix, centring cancels far fewer digits.
        m, n, total = len(bank) + 1, len(codes), weight.sum()
        some = np.arange(0, n, 1 + n // 16)
        shift = np.append(bank.finite(bank.block(some, some)).mean(axis=(1, 2)), 0.0)
        visit = partial(out_of_turn, _add_block, codes, weight, shift)
        products, rows = bank.stream(visit, (m, m), (m, n), spare=1)
        bank.finite(np.c_[products.diagonal(), rows])
        products, sums = products + np.tril(products, -1).T, np.einsum("si,i->s", rows, weight)
        raw = products + np.outer(shift, sums) + np.outer(sums + shift * total**2, shift)
        centred = products - 2 * np.einsum("si,ti->st", rows * weight, rows) / total + np.outer(sums, sums) / total**2
        varies = centred.diagonal() > 1e-14 * products.diagonal() + 1e-28 * raw.diagonal()
        return cls(raw, centred * np.outer(varies, varies), rows / total + shift[:, None])


def cosines(products: Array) -> Array:
    """The cosine between each kernel's matrix and Y, and 0 for a matrix that is zero."""
    lengths = np.sqrt(products.diagonal())
    return products[-1, :-1] / np.where(lengths[:-1] > 0, lengths[:-1] * lengths[-1], np.inf)


@entry
def _add_block(
    codes: Index, weight: Array, shift: Array, block: Array, top: int, left: int, products: Array, rows: Array
) -> None:
    layers, height, width = block.shape
    mirrored, weights, others, weighted = top != left, weight[left:], codes[left:], np.empty(width)
    for i in range(height):
        own, code = weight[top + i], codes[top + i]
        for j in range(width):
            block[layers - 1, i, j] = 1.0 if others[j] == code else -1.0
        for s in range(layers):
            values, columns, typical, total = block[s, i], rows[s, left:], shift[s], 0.0
            for j in range(width):
                values[j] -= typical
                weighted[j] = values[j] * weights[j]
                total += weighted[j]
            rows[s, top + i] += total
            for j in range(width if mirrored else 0):
                columns[j] += own * values[j]
            for t in range(s + 1):
                values, total = block[t, i], 0.0
                for j in range(width):
                    total += weighted[j] * values[j]
                products[s, t] += (2 if mirrored else 1) * own * total
