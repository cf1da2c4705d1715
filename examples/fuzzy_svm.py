"""*Fuzzy Multiple Kernel Support Vector Machine Based on Weighted Mahalanobis Distance*, on other data than its own."""

from typing import Any, Self

import numpy as np
import pandas as pd
from common import Study, show, show_frame, standardised
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.model_selection import StratifiedShuffleSplit
from sklearn.utils import check_random_state

import optkm
from optkm.experiments import mean_scores
from optkm.kernels import RBF, Polynomial

SETS = "iris", "wine", "sonar", "heart", "bupa", "pima"


class Mislabelled(ClassifierMixin, BaseEstimator):
    """Gives a share of the training rows another label. Test labels stay true, and all models get the same errors."""

    def __init__(self, model: Any, share: float) -> None:
        self.model, self.share = model, share

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        (self.classes_, codes), rng = np.unique(y, return_inverse=True), check_random_state(0)
        wrong, count = rng.permutation(len(y))[: round(self.share * len(y))], len(self.classes_)
        codes[wrong] = (codes[wrong] + rng.randint(1, count, len(wrong))) % count
        self.model_ = clone(self.model).fit(X, self.classes_[codes])
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.model_.predict(X)


def methods(study: Study) -> dict[str, Any]:
    Cs = {"C": study.by_effort([1], 4.0 ** np.arange(-1, 4), 2.0 ** np.arange(-3, 8))}
    kernels = {"one kernel": {"kernel": RBF()}, "three": {"kernels": [RBF(), RBF(0.5), Polynomial(2).normalized()]}}
    fuzzy = {
        f"{membership}, {name}": study.tuned(optkm.FuzzySVC(membership=membership, **kernel), Cs)
        for name, kernel in kernels.items()
        for membership in ("euclidean", "mahalanobis", "weighted_mahalanobis")
    }
    return fuzzy | {"SVM, one kernel": study.tuned(optkm.SVC(kernel=RBF()), Cs), "tuned RBF": study.tuned_rbf()}


def main(study: Study) -> None:
    sets, means = study.load(SETS), {}
    for noise in 0.0, 0.2:
        models = {name: standardised(Mislabelled(model, noise)) for name, model in methods(study).items()}
        for share in study.by_effort([0.7], [0.3, 0.5, 0.7], [0.3, 0.5, 0.7]):
            draws = StratifiedShuffleSplit(study.by_effort(2, 10, 50), train_size=share, random_state=0)
            results = study.compare(models, sets, cv=draws)
            show(title := f"{share:.0%} to train on, {noise:.0%} wrong", results, transpose=True)
            means[title] = 100 * mean_scores(results).mean()
    show_frame("Means over the data sets", pd.DataFrame(means), ".1f")


if __name__ == "__main__":
    main(Study(__doc__))
