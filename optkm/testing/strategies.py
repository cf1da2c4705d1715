"""Small random inputs. They lie on coarse grids, so repeated points, ties and low ranks come up often."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from hypothesis import note
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from optkm.arrays import Array
from optkm.kernels import RBF, Kernel, Laplacian, Linear, PNormExponential, PNormT, Polynomial, Sigmoid
from optkm.losses import Loss, Piecewise
from optkm.problems import KernelRisk, SVMDual

_COSTS = st.sampled_from([1.0, 0.1, 10.0, 1e-3, 100.0])


def _grid(shape: int | tuple[int, int], steps: int) -> st.SearchStrategy[Array]:
    return arrays(np.int64, shape, elements=st.integers(-steps, steps), fill=st.nothing()).map(lambda a: a * 1.0)


@st.composite
def points(draw: st.DrawFn, max_rows: int = 12, features: Sequence[int] = (1, 2, 3, 4, 6)) -> Array:
    """A matrix X of at least two rows, with one of these numbers of features."""
    shape = draw(st.integers(2, max_rows)), draw(st.sampled_from(features))
    return draw(_grid(shape, steps := draw(st.sampled_from([1, 2, 50])))) / steps * draw(st.sampled_from([1, 0.1, 3]))


@st.composite
def classification_data(draw: st.DrawFn, X: st.SearchStrategy[Array] = points()) -> tuple[Array, Array]:
    """X, and labels ±1. The first two rows are of different classes."""
    rows = draw(X)
    rest = draw(st.lists(st.sampled_from([1.0, -1.0]), min_size=len(rows) - 2, max_size=len(rows) - 2))
    return rows, np.array([1.0, -1.0, *rest])


@st.composite
def regression_data(draw: st.DrawFn, X: st.SearchStrategy[Array] = points()) -> tuple[Array, Array]:
    """X, and real targets."""
    rows = draw(X)
    return rows, draw(_grid(len(rows), 12)) / 4


@st.composite
def sample_weights(draw: st.DrawFn, n: int) -> Array:
    """n small whole numbers. Only the first two are sure to be positive."""
    return np.array([draw(st.sampled_from([1.0, 2.0, 3.0] + [0.0] * (k > 1))) for k in range(n)])


def kernels(*, psd: bool = True) -> st.SearchStrategy[Kernel]:
    """Built-in kernels and their compositions. With `psd`, only those that are provably so in every dimension."""
    gamma, p = st.sampled_from([1.0, 0.1, 3.0]), st.sampled_from([2, 1, 1.5, 1.7] + [3, 0.5, 50, math.inf] * (not psd))
    q, v = st.sampled_from([1.0, 0.5] + [2.0] * (not psd)), st.sampled_from([1.0, 0.5, 2.0, 0.8])
    simple: list[st.SearchStrategy[Kernel]] = [
        st.builds(Linear),
        st.builds(RBF, gamma),
        st.builds(Laplacian, gamma),
        st.builds(Polynomial, st.integers(1, 3), st.just(0.25), st.sampled_from([1.0, 0.0] + [-1.0] * (not psd))),
        st.builds(PNormT, p, v, q),
        st.builds(PNormExponential, p, q, gamma),
    ]

    def compose(parts: st.SearchStrategy[Kernel]) -> st.SearchStrategy[Kernel]:
        return st.one_of(
            st.builds(Kernel.__add__, parts, parts),
            st.builds(Kernel.__mul__, parts, parts | st.sampled_from([0.5, 2.0, 0.0])),
            parts.filter(lambda kernel: kernel.is_psd()).map(Kernel.normalized),
            st.builds(Kernel.on, parts, st.sampled_from([(0,), (0, -1)])),
        )

    return st.recursive(st.one_of(simple + [st.builds(Sigmoid, gamma)] * (not psd)), compose, max_leaves=3)


@st.composite
def losses(draw: st.DrawFn, max_knots: int = 4) -> Loss:
    """A convex loss whose least value is 0, at r = 0, with any mix of kinks, straight pieces and parabolas."""
    knots = sorted({0.0, *(k / 4 for k in draw(st.lists(st.integers(-8, 8), max_size=max_knots - 1)))})
    rise, sides = st.sampled_from([0.0, 1.0, 0.25]), []
    for sign in -1, 1:
        value = slope = 0.0
        side, ahead = [], [r for r in knots[::sign] if sign * r >= 0]
        for r, end in zip(ahead, [*ahead[1:], ahead[-1]], strict=True):
            slope, square = slope + sign * draw(rise), draw(rise)
            side.append((value - slope * r + square * r * r, slope - 2 * square * r, square))
            value, slope = value + (end - r) * (slope + square * (end - r)), slope + 2 * square * (end - r)
        sides += side[::sign]
    return Piecewise(knots, sides, on=draw(st.sampled_from(["margin", "residual"])))


def _noted(X: Array, y: Array, weight: Array) -> None:
    note(f"X = {X.tolist()}\ny = {y.tolist()}\nsample_weight = {weight.tolist()}")


@st.composite
def svm_problems(draw: st.DrawFn, kernel: st.SearchStrategy[Kernel] = kernels()) -> SVMDual:
    """A soft-margin SVM with sample weights."""
    X, y = draw(classification_data())
    _noted(X, y, weight := draw(sample_weights(len(y))))
    return SVMDual(X, y, draw(kernel), draw(_COSTS), weight)


@st.composite
def risk_problems(
    draw: st.DrawFn, loss: st.SearchStrategy[Loss] = losses(), kernel: st.SearchStrategy[Kernel] = kernels()
) -> KernelRisk:
    """A `KernelRisk` with sample weights and any kind of bias."""
    chosen, bias = draw(loss), draw(st.sampled_from(["free", "penalized", "none"]))
    X, y = draw(classification_data() if chosen.on == "margin" else regression_data())
    _noted(X, y, weight := draw(sample_weights(len(y))))
    return KernelRisk(X, y, chosen, draw(kernel), draw(_COSTS), weight, bias)
