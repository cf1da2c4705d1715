"""The parameters and fitted attributes that scikit-learn's support vector machines have in common."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from optkm.arrays import Array, Index
from optkm.estimators.named_kernel import NamedKernel
from optkm.inputs import dense, require_flag
from optkm.kernels import Linear, Precomputed
from optkm.problems import Problem
from optkm.solvers import Solver
from optkm.solvers.native import Native


class LibsvmStyle(NamedKernel):
    """An estimator with support vectors."""

    indefinite: str = "raise"
    shrinking: bool = True

    def _check_settings(self) -> None:
        super()._check_settings()
        require_flag("shrinking", self.shrinking)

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
        self.support_vectors_ = np.empty((0, 0)) if isinstance(self.kernel_, Precomputed) else X[support]
        self.intercept_ = self._predictor.bias.copy()
        self.fit_status_ = int(self._short > 0)

    def _coefficients(self) -> sparse.csr_array:
        """β of each task, over the predictor's support vectors."""
        start, row, value = self._predictor.weights
        return sparse.csr_array((value, row, start), shape=(len(start) - 1, len(self._predictor.support)))

    @property
    def coef_(self) -> Array:
        """The weights of the features, one row for each task. Only the linear kernel has them."""
        if not isinstance(self.kernel_, Linear):
            raise AttributeError("coef_ is only available with a linear kernel")
        if self._predictor.coef is not None:
            return self._predictor.coef.copy()
        return dense(self._coefficients() @ self.support_vectors_[self.support_.argsort()])
