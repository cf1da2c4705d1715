"""Kernel principal component analysis."""

from __future__ import annotations

from dataclasses import field
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import linalg
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import pairwise_kernels

from optkm.arrays import Array
from optkm.estimators.learned_kernel import LearnedKernel
from optkm.estimators.task import Task
from optkm.inputs import as_points, dense, require_choice, require_flag, require_memory, require_number
from optkm.kernels import RBF, Function, Kernel, Precomputed
from optkm.kernels.factor import is_narrow
from optkm.problems import PrincipalComponents
from optkm.resources import using
from optkm.solvers import solve


class KernelPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, LearnedKernel):
    """scikit-learn's `KernelPCA`, with any kernel or a learned mixture, and a certificate in `solution_`.

    Parameters
    ----------
    tol : the relative gap of the sum of the eigenvalues. 0 means 1e-4. Natively, it bounds each residual too.
    kernels, weights, weights_params : a mixture and its fitted attributes, as for `MultiKernelSVC`. Weights are by
        "alignment" if `fit` gets labels, and else "uniform".
    eigen_solver, iterated_power, random_state, copy_X : these have no effect
    """

    n_components: int | None = field(default=None, kw_only=False)
    kernel: Any = "linear"
    gamma: float | str | None = None
    coef0: float = 1
    kernel_params: dict[str, Any] | None = None
    alpha: float = 1.0
    fit_inverse_transform: bool = False
    remove_zero_eig: bool = False
    tol: float = 0
    max_iter: int | None = None
    eigen_solver: str = "auto"
    iterated_power: int | str = "auto"
    random_state: Any = None
    copy_X: bool = True

    def _default_method(self, y: Any) -> str:
        return "uniform" if y is None else "alignment"

    def _given_kernel(self, X: Array, weight: Array) -> Kernel:
        if callable(self.kernel) and not isinstance(self.kernel, Kernel):  # Here scikit-learn passes two points.
            return Function(partial(pairwise_kernels, metric=self.kernel, **self.kernel_params or {}))
        return super()._given_kernel(X, weight)

    def formulate(self, data: Task) -> Any:
        if (count := self.n_components) is None:
            gram = data.X.unjudged_gram(self.kernel_)
            count = gram.shared.width if is_narrow(gram) else len(gram)
        return PrincipalComponents(data.X, self.kernel_, count, self.indefinite)

    def fit(self, X: Any, y: Any = None) -> Self:  # type: ignore[override]
        """Find the components. `y` is used only to learn a mixture."""
        return super().fit(X, y)

    def _check_settings(self) -> None:
        super()._check_settings()
        require_choice("eigen_solver", self.eigen_solver, ("auto", "dense", "arpack", "randomized"))
        require_number("alpha", self.alpha, least=0)
        require_flag("fit_inverse_transform", self.fit_inverse_transform)
        require_flag("remove_zero_eig", self.remove_zero_eig)

    def _fit(self, X: Array, y: Any, sample_weight: Any) -> None:
        self._prepare(X, y, ones := np.ones(X.shape[0]), ones)
        if self.fit_inverse_transform and isinstance(self.kernel_, Precomputed):
            raise ValueError("Cannot fit_inverse_transform with a precomputed kernel.")
        if self.fit_inverse_transform:
            what = f"the inverse transform of {len(ones)} samples"
            require_memory(8 * len(ones) * (3 * len(ones) + 2 * X.shape[1]), what, "use fit_inverse_transform=False")
        problem = self.formulate(Task(self._own_samples(X, ones), ones, ones))
        resumes = self.warm_start and self.__sklearn_is_fitted__() and self.solution_.vectors.shape == problem.shape
        limits: dict[str, Any] = {"max_iter": self.max_iter, "max_time": self.max_time, "verbose": self.verbose}
        start = self.solution_ if resumes else None
        self.solution_ = solution = solve(problem, self.solver, tol=self.tol or 1e-4, start=start, **limits)
        significant = problem.significant(solution)
        kept = significant if self.remove_zero_eig or self.n_components is None else slice(None)
        self.eigenvalues_, self.eigenvectors_ = (solution.eigenvalues * significant)[kept], solution.vectors[:, kept]
        self._n_features_out, self.n_iter_ = len(self.eigenvalues_), solution.iterations
        self.X_fit_, self.gamma_ = X.copy(), self._numeric_gamma(X, ones)
        self._predictor = problem.predictor(solution, max(self._n_features_out, 1))
        if self.fit_inverse_transform:
            self._fit_inverse(X)

    def _fit_inverse(self, X: Array) -> None:
        self.X_transformed_fit_ = self._training_scores()
        # A kernel object or a mixture may be tied to the features, so the scores get a kernel of their own.
        tied = isinstance(self.kernel, Kernel) or hasattr(self, "kernels_")
        self._inverse_kernel = RBF().standardized(self.X_transformed_fit_) if tied else self.kernel_
        ridge = self._inverse_kernel(self.X_transformed_fit_) + self.alpha * np.eye(X.shape[0])
        self.dual_coef_ = linalg.solve(ridge, dense(X), assume_a="sym", overwrite_a=True)

    def _training_scores(self) -> Array:
        return self.eigenvectors_ * np.sqrt(self.eigenvalues_)

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Find the components, and return the training points' scores."""
        return self.fit(X, y)._training_scores()

    def transform(self, X: Any) -> Array:
        """The scores of new points, which are centred by the training points' mean in feature space."""
        return self._values(X)[: self._n_features_out].T

    def inverse_transform(self, X: Any) -> Array:
        """Points with about these scores, by kernel ridge regression."""
        if not self.fit_inverse_transform or not hasattr(self, "dual_coef_"):
            raise NotFittedError("inverse_transform needs an estimator that was fitted with fit_inverse_transform=True")
        with using(device=self.device, n_jobs=self.n_jobs):
            return self._inverse_kernel(as_points(X), self.X_transformed_fit_) @ self.dual_coef_
