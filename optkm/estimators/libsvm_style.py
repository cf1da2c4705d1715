"""The parameters and fitted attributes that scikit-learn's support vector machines have in common."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from optkm.arrays import Array, Index, read_only
from optkm.compiled.jit import brief
from optkm.estimators.base import Estimator
from optkm.inputs import require_choice
from optkm.kernels import RBF, Kernel, Linear, PNormExponential, Polynomial, Precomputed, Sigmoid
from optkm.kernels.given import as_kernel
from optkm.problems import Problem
from optkm.solvers import Solver
from optkm.solvers.native import Native

_NAMED: dict[str, Callable[[Any, float], Kernel]] = {
    "linear": lambda model, gamma: Linear(),
    "poly": lambda model, gamma: Polynomial(model.degree, gamma, model.coef0),
    "rbf": lambda model, gamma: RBF(gamma),
    "sigmoid": lambda model, gamma: Sigmoid(gamma, model.coef0),
    "laplacian": lambda model, gamma: PNormExponential(p=1, gamma=gamma),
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


class LibsvmStyle(Estimator):
    """An estimator whose kernel may be named by a string with flat parameters. `kernel_` is the object."""

    kernel: str | Kernel | Callable[[Array, Array], Any] = "rbf"
    degree: int = 3
    gamma: float | str = "scale"
    coef0: float = 0.0
    shrinking: bool = True
    indefinite: str = "raise"

    def _prepare(self, X: Array, weight: Array) -> None:
        if isinstance(self.kernel, str):
            require_choice("kernel", self.kernel, _NAMED)
            self.kernel_ = _NAMED[self.kernel](self, self._numeric_gamma(X, weight))
            return
        for name in "degree", "gamma", "coef0":
            if isinstance(self.kernel, Kernel) and getattr(self, name) != getattr(LibsvmStyle, name):
                raise ValueError(
                    f"{name}={getattr(self, name)!r} is for a kernel that is named by a string. {self.kernel!r} "
                    f"carries its own parameters: set them there, or as kernel__{name} in a search."
                )
        self.kernel_ = as_kernel(self.kernel)

    def _numeric_gamma(self, X: Array, weight: Array) -> float:
        if not isinstance(self.gamma, str):
            return self.gamma
        require_choice("gamma", self.gamma, ("scale", "auto"))
        if self.gamma == "auto" or self.kernel in ("linear", "precomputed"):
            return 1 / X.shape[1]
        variance = _pooled_variance(read_only(X), weight / weight.sum(), weight.argmax())
        return 1 / (X.shape[1] * variance) if variance else 1.0

    def _solver(self, problem: Problem) -> Solver:
        solver = super()._solver(problem)
        return self._native() if solver == Native() else solver

    def _native(self) -> Native:
        return Native(shrinking=self.shrinking)

    def _describe(self, X: Array) -> None:
        self._describe_support(X, self._predictor.support)
        self.dual_coef_ = self._predictor.weights.value[None].copy()
        self.n_support_ = np.array([len(self.support_)], np.int32)

    def _describe_support(self, X: Array, support: Index) -> None:
        self.support_, self.shape_fit_ = support.astype(np.int32), X.shape
        self.support_vectors_ = np.empty((0, 0)) if isinstance(self.kernel_, Precomputed) else X.take(support, axis=0)
        self.intercept_ = self._predictor.bias.copy()
        self.fit_status_ = int(not self.solution_.status.settled)

    def _coefficients(self) -> sparse.csr_array:
        """β of each task, over the predictor's support vectors."""
        start, row, value = self._predictor.weights
        return sparse.csr_array((value, row, start), shape=(len(start) - 1, len(self._predictor.support)))

    @property
    def coef_(self) -> Array:
        """The weights of the features, one row for each task. Only the linear kernel has them."""
        if not isinstance(self.kernel_, Linear):
            raise AttributeError("coef_ is only available with a linear kernel")
        return self._coefficients() @ self.support_vectors_[self.support_.argsort()]
