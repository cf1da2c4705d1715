"""A kernel that is named by a string with flat parameters, as in scikit-learn."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from optkm.arrays import Array, dot, read_only
from optkm.compiled.jit import brief
from optkm.estimators.base import Estimator
from optkm.inputs import dense, is_mostly_zeros, require_choice
from optkm.kernels import RBF, Kernel, Linear, PNormExponential, Polynomial, Precomputed, Sigmoid
from optkm.kernels.given import as_kernel

FLAT_PARAMETERS = ("degree", "gamma", "coef0")
_NAMED: dict[str, Callable[[Any, float], Kernel]] = {
    "linear": lambda model, gamma: Linear(),
    "poly": lambda model, gamma: Polynomial(model.degree, gamma, model.coef0),
    "rbf": lambda model, gamma: RBF(gamma),
    "sigmoid": lambda model, gamma: Sigmoid(gamma, model.coef0),
    "laplacian": lambda model, gamma: PNormExponential(p=1, gamma=gamma),
    "cosine": lambda model, gamma: Linear().normalized(),
    "precomputed": lambda model, gamma: Precomputed(),
}


@brief
def _pooled_variance(X: Array, share: Array, row: int) -> float:
    """The variance of all entries, with these shares for the rows. Equal entries give 0, if `row` has a share."""
    centre, variance = X[row, 0], 0.0
    for _ in range(2):  # The first pass only finds the centre.
        mean = variance = 0.0
        for i in range(len(X)):
            for k in range(X.shape[1]):
                deviation = X[i, k] - centre
                mean, variance = mean + share[i] * deviation, variance + share[i] * deviation * deviation
        centre += mean / X.shape[1]
    return variance / X.shape[1]


def _sparse_variance(X: Any, share: Array) -> float:
    """The same for a CSR matrix."""
    counts = np.diff(X.indptr)
    shares, zeros = share.repeat(counts) / X.shape[1], dot(share, 1 - counts / X.shape[1])
    first = 0.0 if zeros else X.data[shares.argmax()]
    mean = first + dot(shares, X.data - first)
    return dot(shares, (X.data - mean) ** 2) + zeros * mean**2


class NamedKernel(Estimator):
    """An estimator whose kernel may be named by a string with flat parameters. `kernel_` is the object."""

    kernel: str | Kernel | Callable[[Array, Array], Any] | None = "rbf"
    degree: int = 3
    gamma: float | str | None = "scale"
    coef0: float = 0.0

    def _prepare(self, X: Array, y: Any, weight: Array, cost: Array) -> None:
        kernel = self._given_kernel(X, weight)
        self.kernel_ = kernel and kernel.fitted(X, weight)

    def _given_kernel(self, X: Array, weight: Array) -> Kernel:
        if isinstance(self.kernel, str):
            require_choice("kernel", self.kernel, _NAMED)
            return _NAMED[self.kernel](self, self._numeric_gamma(X, weight))
        if isinstance(self.kernel, Kernel):
            advice = "A kernel object carries its own parameters: set them there, or as kernel__{}."
            self._refuse_flat_parameters(advice)
        return as_kernel(self.kernel)

    def _refuse_flat_parameters(self, advice: str) -> None:
        for name in FLAT_PARAMETERS:
            if (value := getattr(self, name)) != getattr(type(self), name):
                raise ValueError(f"{name}={value!r} is for a kernel that is named by a string. {advice.format(name)}")

    def _numeric_gamma(self, X: Array, weight: Array) -> float:
        if not isinstance(self.gamma, str):
            return 1 / X.shape[1] if self.gamma is None else self.gamma
        require_choice("gamma", self.gamma, ("scale", "auto"))
        if self.gamma == "auto" or self.kernel in ("linear", "precomputed"):
            return 1 / X.shape[1]
        share = weight / weight.sum()
        if is_mostly_zeros(X):
            variance = _sparse_variance(X, share)
        else:
            variance = _pooled_variance(read_only(dense(X)), share, share.argmax())
        if variance < 1e-300 and 0 < abs(X[weight > 0]).max() < 1e-130:
            raise ValueError('the variance of X underflows, so gamma="scale" has no value; scale the features')
        return 1 / (X.shape[1] * variance) if variance else 1.0
