"""Inner products of Gram matrices with each other and with the labels, in one pass and in linear memory."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from optkm.arrays import EPSILON, Array, Index, sample
from optkm.compiled.jit import entry
from optkm.compiled.threads import out_of_turn
from optkm.kernels.bank import Bank


class InnerProducts(NamedTuple):
    """The matrices are the kernels' and, last, Y, which is +1 for equal labels and -1 otherwise."""

    products: Array  # exactly zero for a centred matrix that vanishes to within rounding
    noise: Array  # the length of each matrix's rounding error

    @classmethod
    def of(cls, bank: Bank, codes: Index, weight: Array, *, centred: bool) -> InnerProducts:
        m, n, total = len(bank) + 1, len(codes), weight.sum()
        # Centring ignores any s_i + s_j. Without a rough guess at those effects, it would cancel twice the digits.
        shift, rows = np.zeros((m, n)), bank.finite(bank.block(some := sample(n, 8), np.arange(n)))
        if centred:
            shift[:-1] = rows.mean(axis=1) - rows[:, :, some].mean(axis=(1, 2))[:, None] / 2
            shares = np.bincount(codes, weight) / total  # Y's effects are known exactly.
            shift[-1] = 2 * shares[codes] - shares @ shares - 0.5
        if source := bank.on_device():
            products, sums = source.scan(_of_block, weight, codes, shift)
        else:
            visit = partial(out_of_turn, _add_block, codes, weight, shift)
            products, sums = bank.stream(visit, (m, m), (m, n), spare=1)
        bank.finite(np.c_[products.diagonal(), sums])
        products = np.tril(products) + np.tril(products, -1).T
        noise = EPSILON * total * np.sqrt(np.append((rows**2).mean(axis=(1, 2)), 0))
        if centred:
            grand, before = np.einsum("si,i->s", sums, weight), products.diagonal().copy()
            products += np.outer(grand, grand) / total**2 - 2 * np.einsum("si,ti->st", sums * weight, sums) / total
            products *= np.outer(varies := products.diagonal() > 1e-14 * before + (8 * noise) ** 2, varies)
            noise += 4 * EPSILON * before / np.sqrt(np.where(varies, products.diagonal(), np.inf))  # It has cancelled.
        return cls(products, noise)

    def cosines(self) -> Array:
        """The cosine between each kernel's matrix and Y, and 0 for a matrix that is zero."""
        lengths = np.sqrt(self.products.diagonal())
        return self.products[-1, :-1] / np.where(lengths[:-1] > 0, lengths[:-1] * lengths[-1], np.inf)


def _of_block(xp: Any, block: Any, own: Any, other: Any) -> tuple[Any, Any]:
    """`_add_block` in the array operations of a GPU."""
    (weight, codes, shift), (weights, others, shifts) = own, other
    layers = xp.concatenate([block, xp.where(codes[:, None] == others, 1.0, -1.0)[None]])
    layers -= shift[:, :, None] + shifts[:, None]
    weighted = layers * weight[:, None]
    return xp.einsum("sij,tij->st", weighted * weights, layers), weighted.sum(axis=1)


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
            values, columns, total = block[s, i], rows[s, left:], 0.0
            effect, effects = shift[s, top + i], shift[s, left:]
            for j in range(width):
                values[j] -= effect + effects[j]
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
