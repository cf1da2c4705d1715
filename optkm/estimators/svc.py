"""The support vector classifier."""

import numpy as np

from optkm.arrays import Array, Index
from optkm.estimators.base import Task
from optkm.estimators.batched import BatchedClassifier
from optkm.problems import SVMDual
from optkm.solvers.settling import Box, Outcome


class SVC(BatchedClassifier):
    """C-support vector classification: scikit-learn's `SVC`, with a certificate.

    It takes scikit-learn's parameters and sets its fitted attributes. These are new or differ:

    Parameters
    ----------
    C : the cost of a margin violation. `math.inf` is the hard margin.
    kernel : a name as in scikit-learn, a function, or a kernel object, which then carries its own `gamma`
    tol : the relative duality gap to prove
    indefinite : what to do about an indefinite Gram matrix: "raise", "clip" or "stationary"
    multiclass : "ovo" trains on each pair of classes, and "ovr" on each class against the rest
    solver : as in `optkm.solve`
    max_time : seconds for the whole fit. `max_iter` counts for each binary task.
    warm_start : start from the last fit's solution, if there are as many samples
    cache_size : megabytes for kernel values

    Attributes
    ----------
    solution_ : the `Solution`; with several tasks, a tuple of them that has their worst `status` and `gap`
    kernel_ : the kernel as an object
    """

    C: float = 1.0

    def formulate(self, data: Task) -> SVMDual:
        return SVMDual(data.X, data.y, self.kernel_, self.C, data.weight, self.indefinite)

    def _box(self, y: Array, weight: Array, start: Index) -> Box | None:
        if np.inf == self.C:
            return None
        bound, totals = self.C * y * weight, np.zeros((len(start) - 1, 1))
        return Box(y, np.minimum(bound, 0), np.maximum(bound, 0), np.zeros(len(y), np.intp), totals)

    def _reading(self, outcome: Outcome, levels: list[float]) -> tuple[dict[str, float], tuple[float, ...], float]:
        return {"b": levels[0]}, (outcome.value, outcome.value, outcome.value + outcome.gap), 1.0
