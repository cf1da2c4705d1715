"""Local polarization L = Σ B_ij k(x_i, x_j), where B is an affinity within a class and -1 across classes.

For a kernel exp(-θ D), one pass over the pairs gives L for every θ. The values of D are sorted into bins that are
1/64 of their own size wide, and each bin keeps the first Taylor moments about its centre. The first term that is
left out is below 4e-14 |B_ij|, whatever θ is.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from optkm.arrays import Array, Index
from optkm.compiled.jit import entry
from optkm.compiled.threads import out_of_turn
from optkm.kernels import Kernel, Polynomial
from optkm.kernels.bank import Bank
from optkm.weighting.labelled import Labelled

_ORDER = 6
_DROPPED = 46  # of the 52 bits of a mantissa; the rest, with the exponent, number a bin
_FIRST, _BINS = (1023 - 24) << 6, 64 * 64  # bin 0 is centred on zero, and the last takes all from 2⁴⁰ on
_CENTRES = ((np.arange(_FIRST, _FIRST + _BINS) << _DROPPED) | (1 << (_DROPPED - 1))).view(np.float64)
_CENTRES[0] = 0


class Curve(NamedTuple):
    """L(θ) = P(θ) - N(θ), split by the sign of B. Both parts are convex in θ."""

    unit: float  # the largest θ that it is for
    centres: Array
    moments: Array  # (order, part, bin)

    def parts(self, theta: Array) -> tuple[Array, Array]:
        """P and N at each θ, and their derivatives."""
        t = np.asarray(theta)[:, None, None] / self.unit
        value = slope = np.zeros(1)
        for k in range(_ORDER - 1, -1, -1):
            value, slope = self.moments[k] - t / (k + 1) * value, -(value + t * slope) / (k + 1)
        decay = np.exp(-t * self.centres)
        return (decay * value).sum(axis=2).T, (decay * (slope - self.centres * value)).sum(axis=2).T / self.unit

    def __call__(self, theta: Array) -> Array:
        P, N = self.parts(theta)[0]
        return P - N

    @property
    def error(self) -> float:
        """How far truncation and rounding may have moved L."""
        return 1e-13 * float(self.moments[0].sum())


def polarizations(
    data: Labelled, affinity: Kernel | None, kernels: Sequence[Kernel], decays: Sequence[tuple[Kernel, float]] = ()
) -> tuple[Array, list[Curve]]:
    """L of each kernel, and the curve of each D up to a largest θ. No affinity means 1."""
    bank = Bank([affinity or Polynomial(degree=0), *kernels, *(unit * D for D, unit in decays)], data.X)
    if not decays and (source := bank.on_device()):
        return bank.finite(source.scan(_of_block, data.weight, data.codes)[0])[1:], []
    visit = partial(out_of_turn, _add_block, data.codes, data.weight, _CENTRES)
    scores, moments = bank.stream(visit, (len(bank),), (len(decays), _BINS, 2, _ORDER))
    bank.finite(scores)
    used = moments[..., 0].sum(axis=2) > 0
    curves = [Curve(unit, _CENTRES[u], m[u].T.copy()) for (_, unit), m, u in zip(decays, moments, used, strict=True)]
    return scores[1 : 1 + len(kernels)], curves


def _of_block(xp: Any, block: Any, own: Any, other: Any) -> tuple[Any, Any]:
    """The scores of `_add_block`, in the array operations of a GPU."""
    (weight, codes), (weights, others) = own, other
    B = weight[:, None] * weights * xp.where(codes[:, None] == others, block[0], -1.0)
    return (B * block).sum(axis=(1, 2)), weights


@entry
def _add_block(
    codes: Index, weight: Array, centres: Array, block: Array, top: int, left: int, scores: Array, moments: Array
) -> None:
    layers, height, width = block.shape
    B, weights, others, bits = np.empty(width), weight[left:], codes[left:], block.view(np.int64)
    for i in range(height):
        own, code = weight[top + i] * (1 if top == left else 2), codes[top + i]
        for j in range(width):
            B[j] = own * weights[j] * (block[0, i, j] if others[j] == code else -1.0)
        for s in range(layers):
            total = 0.0
            for j in range(width):
                total += B[j] * block[s, i, j]
            scores[s] += total
        for curve in range(len(moments)):
            s = layers - len(moments) + curve
            for j in range(width):
                place = np.uintp(min(max((bits[s, i, j] >> _DROPPED) - _FIRST, 0), _BINS - 1))
                offset, term = min(block[s, i, j], centres[-1]) - centres[place], abs(B[j])
                for k in range(_ORDER):
                    moments[curve, place, np.uintp(B[j] < 0), k] += term
                    term *= offset
