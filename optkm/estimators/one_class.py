"""Novelty detection by the one-class SVM."""

from typing import Any

import numpy as np
from sklearn.base import OutlierMixin

from optkm.arrays import Array, Index
from optkm.estimators.batched import Batched, Reading
from optkm.estimators.libsvm_style import LibsvmStyle
from optkm.estimators.task import Task
from optkm.problems import OneClassDual
from optkm.solvers.batch import Answers
from optkm.solvers.box import Box


class OneClassSVM(OutlierMixin, Batched, LibsvmStyle):
    """scikit-learn's `OneClassSVM`, with a certificate. It differs as `SVC` does."""

    nu: float = 0.5

    def formulate(self, data: Task) -> OneClassDual:
        return OneClassDual(data.X, self.kernel_, self.nu, data.weight, self.indefinite)

    def _box(self, first: OneClassDual, data: Task, start: Index) -> Box:
        return Box.signed(np.zeros(len(data.weight)), data.weight, np.array([self.nu * data.weight.sum()]))

    def _reading(self, first: OneClassDual, beta: Array, answers: Answers) -> Reading:
        rho, norm = np.array(first.best_margins(answers.f)), -answers.outcome.value
        return Reading(beta, {"rho": rho}, (norm, norm - answers.outcome.gap, norm), first.bias_of(rho))

    def _fit(self, X: Array, y: Any, sample_weight: Any) -> None:
        self._solve_one(X, np.ones(X.shape[0]), sample_weight)
        self.offset_ = -self.intercept_

    def decision_function(self, X: Any) -> Array:
        """The signed distance from the boundary, in feature space and times ‖w‖. It is negative for outliers."""
        return self._values(X)[0]

    def score_samples(self, X: Any) -> Array:
        """`decision_function` without its offset."""
        return self.decision_function(X) + self.offset_

    def predict(self, X: Any) -> Array:
        """+1 for inliers and -1 for outliers."""
        return np.where(self.decision_function(X) >= 0, 1, -1)
