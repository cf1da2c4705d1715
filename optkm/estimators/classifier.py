"""Classifiers of any number of classes, from one binary problem."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from optkm.arrays import Array, Index
from optkm.estimators.base import Estimator
from optkm.estimators.multiclass import STRATEGIES, BinaryTasks, best_class, votes
from optkm.inputs import as_labels, as_weights, require_choice


class Classifier(ClassifierMixin, Estimator):
    """A full scikit-learn classifier from one method, `formulate`. Annotated attributes become its parameters."""

    class_weight: dict[Any, float] | str | None = None
    multiclass: str = "ovo"
    decision_function_shape: str = "ovr"

    def _fit(self, X: Array, y: Any, sample_weight: Any) -> None:
        tasks, codes = self._divide(X, y, sample_weight)
        self._solve(tasks, tasks.sizes)
        self._describe_classes(X, codes, tasks)

    def _divide(self, X: Array, y: Any, sample_weight: Any) -> tuple[BinaryTasks, Index]:
        """Learn all that comes before solving. Return the tasks, and each row's place in `classes_`."""
        require_choice("multiclass", self.multiclass, STRATEGIES)
        require_choice("decision_function_shape", self.decision_function_shape, STRATEGIES)
        if self.multiclass == "ovr" and self.decision_function_shape == "ovo":
            raise ValueError('decision_function_shape="ovo" needs the pairs that multiclass="ovo" trains')
        y = as_labels(y, X.shape[0])
        if y.dtype.kind not in "biuU":
            check_classification_targets(y)
        # Asking for counts makes NumPy sort, which for integers is faster than its hashing.
        classes = np.unique(y, return_counts=True)[0] if y.dtype.kind in "biu" else np.unique(y)
        codes = classes.searchsorted(y)
        given = as_weights(sample_weight, len(y))
        factors = self._class_weights(classes, codes, given)
        weight = given * factors[codes]

        # A row without weight is as good as absent, and so is a class that has only such rows.
        present = np.bincount(codes, weight).nonzero()[0]
        if len(present) < 2:
            raise ValueError(f"at least two classes need a positive weight, but there is only {len(present)} class")
        self.classes_, self.class_weight_, self._strategy = classes[present], factors[present], self.multiclass
        segments = [(codes == code).nonzero()[0] for code in range(len(classes))]
        members = [segments[code][weight[segments[code]] > 0] for code in present]
        paired = self.multiclass == "ovo" and len(present) > 2
        samples = self._samples(X, weight, segments if paired else ())
        tasks = BinaryTasks(samples, weight, members, self.classes_, self.multiclass)
        self._prepare(X, y, given, weight)
        return tasks, present.searchsorted(codes)

    def _class_weights(self, classes: Array, codes: Index, weight: Array) -> Array:
        if self.class_weight is None:
            return np.ones(len(classes))
        factors, counted = np.zeros(len(classes)), np.flatnonzero(np.bincount(codes, weight))
        if isinstance(self.class_weight, str):  # Balancing must not count classes that have no weight.
            rows = weight > 0
            factors[counted] = compute_class_weight(
                self.class_weight, classes=counted, y=codes[rows], sample_weight=weight[rows]
            )
        else:
            factors = compute_class_weight(self.class_weight, classes=classes, y=classes)
        if not (np.isfinite(factors).all() and factors.min() >= 0):
            raise ValueError(f"class_weight must be finite and not negative, but it is {self.class_weight!r}")
        return factors

    def _describe_classes(self, X: Array, codes: Index, tasks: BinaryTasks) -> None:
        """Set further fitted attributes."""

    def decision_function(self, X: Any) -> Array:
        """Scores: of `classes_[1]` if there are two classes, and else of each class, or of each pair for "ovo"."""
        return self._scores(X, by_class=self.decision_function_shape == "ovr")

    def predict(self, X: Any) -> Array:
        """The class with the highest score."""
        winners = best_class(self._scores(X, by_class=True))
        return self.classes_[winners]

    def _scores(self, X: Any, *, by_class: bool) -> Array:
        def reduced(values: Array) -> Array:
            voting = len(values) > 1 and by_class and self._strategy == "ovo"
            return votes(values, len(self.classes_)) if voting else values

        scores = self._values(X, reduced)
        return scores[0] if len(scores) == 1 else scores.T
