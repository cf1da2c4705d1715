"""The scores of a grid's candidates on each fold, by ordinary fits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from sklearn.base import clone
from sklearn.model_selection._validation import _fit_and_score
from sklearn.utils.validation import _num_samples

from optkm.arrays import Index
from optkm.estimators.loan import Loan
from optkm.kernels.matrices import Matrices
from optkm.search.families import Family
from optkm.search.lending import lent

Outcomes = dict[tuple[int, int], dict[str, Any]]
"""What scikit-learn records of a fit, by candidate and fold."""


@dataclass
class Evaluation:
    """The data and the settings of one search."""

    X: Any
    y: Any
    splits: Sequence[tuple[Index, Index]]
    scorer: Any
    fit_params: dict[str, Any]
    score_params: dict[str, Any]
    return_train_score: bool
    error_score: Any

    def by_fits(self, some: Sequence[Family], folds: Sequence[int], whole: Matrices | None) -> Outcomes:
        loan, out = Loan(_num_samples(self.X), whole), {}
        names = "scorer", "fit_params", "score_params", "return_train_score", "error_score"
        settings = {name: getattr(self, name) for name in names} | {"return_times": True, "verbose": 0}
        for family, fold in product(some, folds):
            train, test = self.splits[fold]
            loan.begin(train)
            for number, change in zip(family.numbers, family.changes, strict=True):
                with lent(model := clone(family.model).set_params(**change), loan):
                    arguments = {"train": train, "test": test, "parameters": None}
                    out[number, fold] = _fit_and_score(model, self.X, self.y, **arguments, **settings)
        return out
