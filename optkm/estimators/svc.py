"""The support vector classifier."""

import numpy as np

from optkm.arrays import Array, Index
from optkm.estimators.batched import Batched, Reading
from optkm.estimators.support_classifier import SupportClassifier
from optkm.estimators.task import Task
from optkm.problems import SVMDual
from optkm.solvers.batch import Answers
from optkm.solvers.box import Box


class SVC(Batched, SupportClassifier):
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

    def _box(self, first: SVMDual, data: Task, start: Index) -> Box | None:
        return None if first.hard else Box.signed(data.y, first.C * data.y * data.weight, np.zeros(len(start) - 1))

    def _reading(self, first: SVMDual, beta: Array, answers: Answers) -> Reading:
        b, value = answers.levels[:, 0], answers.outcome.value
        return Reading(abs(beta), {"b": b}, (value, value, value + answers.outcome.gap), b)
