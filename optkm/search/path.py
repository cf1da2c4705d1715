"""A model at many values of C."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import _num_samples

from optkm.arrays import Array
from optkm.estimators.base import Estimator
from optkm.estimators.loan import Loan
from optkm.inputs import require_number
from optkm.search.lending import final_step, lent


@dataclass(frozen=True, eq=False)
class Path:
    """`estimators[k]` is fitted, and certified, with `Cs[k]`."""

    Cs: Array
    estimators: list[Any]

    @property
    def objectives(self) -> Array:
        return np.array([final_step(model)[1].solution_.objective for model in self.estimators])

    def scores(self, X: Any, y: Any) -> Array:
        """Each estimator's `score` on these data."""
        return np.array([model.score(X, y) for model in self.estimators])

    def __repr__(self) -> str:
        return f"Path({len(self.Cs)} values of C from {self.Cs.min():g} to {self.Cs.max():g})"


def regularization_path(estimator: Any, X: Any, y: Any, Cs: Iterable[float], sample_weight: Any = None) -> Path:
    """Fit copies of an optkm estimator, or of a pipeline that ends in one, each from the solution at the C below."""
    (prefix, final), Cs = final_step(estimator), list(Cs)
    if not isinstance(final, Estimator) or not hasattr(final, "C"):
        raise TypeError(f"a path needs an optkm estimator with the parameter C, not {final!r}")
    if not Cs:
        raise ValueError("Cs must hold at least one value")
    for C in Cs:
        require_number("each of the Cs", C, above=0, most=np.inf)
    models = [clone(estimator).set_params(**{f"{prefix}C": C}) for C in Cs]
    loan = Loan(_num_samples(X), None)
    params = {} if sample_weight is None else {f"{prefix}sample_weight": sample_weight}
    for k in np.argsort(Cs):
        with lent(models[k], loan):
            models[k].fit(X, y, **params)
    return Path(np.array(Cs, float), models)
