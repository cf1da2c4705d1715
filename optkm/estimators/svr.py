"""Support vector regression."""

import math

import numpy as np

from optkm.arrays import Array, Index
from optkm.estimators.batched import Batched, Reading
from optkm.estimators.libsvm_style import LibsvmStyle
from optkm.estimators.regressor import Regressor
from optkm.estimators.task import Task
from optkm.losses import EpsilonInsensitive
from optkm.problems import KernelRisk
from optkm.problems.hard_tube import HardTube
from optkm.solvers.batch import Answers
from optkm.solvers.box import Box


class SVR(Batched, LibsvmStyle, Regressor):
    """Epsilon-support vector regression: scikit-learn's `SVR`, with a certificate. It differs as `SVC` does."""

    C: float = 1.0
    epsilon: float = 0.1
    _copies = 2

    def formulate(self, data: Task) -> KernelRisk:
        if math.inf == self.C:
            return HardTube(data.X, data.y, self.epsilon, self.kernel_, data.weight, self.indefinite)
        loss = EpsilonInsensitive(self.epsilon)
        return KernelRisk(data.X, data.y, loss, self.kernel_, self.C, data.weight, indefinite=self.indefinite)

    def _box(self, first: KernelRisk, data: Task, start: Index) -> Box | None:
        if math.isinf(first.C):
            return None
        linear, cost = np.concatenate([data.y - self.epsilon, data.y + self.epsilon]), first.C * data.weight
        return Box.signed(linear, np.concatenate([cost, -cost]), np.zeros(1))

    def _reading(self, first: KernelRisk, beta: Array, answers: Answers) -> Reading:
        b, value = answers.levels[:, 0], answers.outcome.value
        dual = value + self.epsilon * (abs(answers.x).sum() - abs(beta).sum())  # A sample's two variables may cancel.
        return Reading(beta, {"b": b}, (dual, dual, value + answers.outcome.gap), b)
