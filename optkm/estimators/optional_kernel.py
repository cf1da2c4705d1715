"""Classifiers that are linear unless they are given a kernel."""

from __future__ import annotations

from typing import Any

from sklearn.utils.validation import check_is_fitted

from optkm.arrays import Array
from optkm.estimators.classifier import Classifier
from optkm.estimators.named_kernel import NamedKernel
from optkm.features.functions import Plane


class OptionalKernel(NamedKernel, Classifier):
    """With the kernel None or "linear", `kernel_` is None, and there are `coef_` and `intercept_`."""

    kernel: Any = None

    @property
    def _linear(self) -> bool:
        return self.kernel is None or (isinstance(self.kernel, str) and self.kernel == "linear")

    def _given_kernel(self, X: Array, weight: Array) -> Any:
        if self.kernel is None:
            self._refuse_flat_parameters('The model is linear unless it has one, such as kernel="rbf".')
        return None if self._linear else super()._given_kernel(X, weight)

    @property
    def coef_(self) -> Array:
        """The weights of the features, one row for each task."""
        check_is_fitted(self)
        if not isinstance(self._predictor, Plane):
            raise AttributeError("coef_ is only available without a kernel")
        return self._predictor.w.copy()

    @property
    def intercept_(self) -> Array:
        """The constant of each task's function."""
        check_is_fitted(self)
        return self._predictor.bias.copy()
