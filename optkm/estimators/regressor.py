"""Regressors from one problem."""

from typing import Any

from sklearn.base import RegressorMixin

from optkm.arrays import Array
from optkm.estimators.base import Estimator
from optkm.inputs import as_targets


class Regressor(RegressorMixin, Estimator):
    """A full scikit-learn regressor from one method, `formulate`. Annotated attributes become its parameters."""

    def _fit(self, X: Array, y: Any, sample_weight: Any) -> None:
        self._solve_one(X, as_targets(y, X.shape[0]), sample_weight)

    def predict(self, X: Any) -> Array:
        """The fitted function at each row of X."""
        return self._values(X)[0]
