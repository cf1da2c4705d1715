"""Classifiers with the fitted attributes and the probabilities of scikit-learn's `SVC`."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.metaestimators import available_if

from optkm.arrays import Array, Index
from optkm.estimators.classifier import Classifier
from optkm.estimators.libsvm_style import LibsvmStyle
from optkm.estimators.multiclass import BinaryTasks
from optkm.inputs import as_labels, as_weights
from optkm.kernels import Precomputed


def _gives_probabilities(model: SupportClassifier) -> bool:
    if isinstance(model.probability, str) or not model.probability:  # scikit-learn's default is "deprecated".
        raise AttributeError("probabilities need probability=True, or CalibratedClassifierCV around the estimator")
    return True


class SupportClassifier(LibsvmStyle, Classifier):
    """`break_ties` has no effect, because `predict` always follows `decision_function`."""

    probability: bool = False
    break_ties: bool = False
    random_state: Any = None

    def _describe_classes(self, X: Array, codes: Index, tasks: BinaryTasks) -> None:
        support, (_, row, value) = self._predictor.support, self._predictor.weights
        order = codes[support].argsort(kind="stable")
        self._describe_support(X, support[order])
        self.n_support_ = np.bincount(codes[support], minlength=len(self.classes_)).astype(np.int32)
        line = task = self._predictor.weights.output
        if tasks.paired:  # A vector's coefficient against another class is on that class's line, with its own left out.
            own = codes[support[row]]
            other = np.array(tasks.sides).sum(axis=1)[task] - own
            line = other - (other > own)
        self.dual_coef_ = np.zeros((len(self.classes_) - 1 if tasks.paired else len(tasks), len(support)))
        self.dual_coef_[line, order.argsort()[row]] = value

    def _fit(self, X: Array, y: Any, sample_weight: Any) -> None:
        super()._fit(X, y, sample_weight)
        wanted = hasattr(self, "predict_proba")
        self._calibrated = self._calibrate(X, as_labels(y, X.shape[0]), sample_weight) if wanted else None

    def _calibrate(self, X: Array, y: Array, sample_weight: Any) -> tuple[Any, Any]:
        """A calibrated copy, fitted on the rows with a weight, by class number, and the columns that it takes."""
        from sklearn.calibration import CalibratedClassifierCV
        from sklearn.model_selection import StratifiedKFold

        weight = as_weights(sample_weight, X.shape[0])
        rows = np.flatnonzero(weight * np.isin(y, self.classes_))
        codes = self.classes_.searchsorted(y[rows])
        columns = rows if isinstance(self.kernel_, Precomputed) else slice(None)
        factors = dict(enumerate(self.class_weight_))
        plain = clone(self).set_params(probability=False, decision_function_shape="ovr", class_weight=factors)
        folds: Any = [(np.arange(len(rows)),) * 2]  # A class of one sample cannot be held out.
        if (count := min(5, np.bincount(codes).min())) > 1:
            folds = StratifiedKFold(count, shuffle=True, random_state=self.random_state)
        calibrated = CalibratedClassifierCV(plain, cv=folds, ensemble=False)
        return calibrated.fit(X[rows][:, columns], codes, weight[rows]), columns

    @available_if(_gives_probabilities)
    def predict_proba(self, X: Any) -> Array:
        """Probabilities of the classes, by Platt's scaling of scores from up to 5-fold cross-validation."""
        X = self._points(X, reset=False)
        if self._calibrated is None:
            raise ValueError("probability was False when this estimator was fitted; fit it again")
        model, columns = self._calibrated
        return model.predict_proba(X[:, columns])

    @available_if(_gives_probabilities)
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))
