"""The ν-support vector classifier."""

import numpy as np

from optkm.arrays import Array, Index
from optkm.estimators.batched import Batched, Reading
from optkm.estimators.support_classifier import SupportClassifier
from optkm.estimators.task import Task
from optkm.problems import NuSVMDual
from optkm.solvers.batch import Answers
from optkm.solvers.box import Box


class NuSVC(Batched, SupportClassifier):
    """ν-support vector classification: scikit-learn's `NuSVC`, with a certificate. It differs as `SVC` does.

    Class weights multiply the sample weights here, while scikit-learn's `NuSVC` ignores them.
    """

    nu: float = 0.5

    def formulate(self, data: Task) -> NuSVMDual:
        return NuSVMDual(data.X, data.y, self.kernel_, self.nu, data.weight, self.indefinite)

    def _box(self, first: NuSVMDual, data: Task, start: Index) -> Box | None:
        bound = data.y * data.weight
        low, high = np.minimum(bound, 0), np.maximum(bound, 0)
        sides = np.add.reduceat(np.column_stack([-low, high]), start[:-1])
        half, group = self.nu * sides.mean(axis=1, keepdims=True), (data.y > 0).astype(np.intp)
        return Box(np.zeros(len(bound)), low, high, group, half * [-1, 1]) if (half < sides).all() else None

    def _reading(self, first: NuSVMDual, beta: Array, answers: Answers) -> Reading:
        (negative, positive), norm = answers.levels.T, -answers.outcome.value
        b, rho = (negative + positive) / 2, (negative - positive) / 2
        bounds = norm, norm - answers.outcome.gap, norm
        return Reading(abs(beta), {"b": b, "rho": rho}, bounds, b, np.where(rho, abs(rho), 1.0))
