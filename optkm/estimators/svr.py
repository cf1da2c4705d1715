"""Support vector regression."""

from optkm.estimators.base import Task
from optkm.estimators.libsvm_style import LibsvmStyle
from optkm.estimators.regressor import Regressor
from optkm.losses import EpsilonInsensitive
from optkm.problems import KernelRisk


class SVR(LibsvmStyle, Regressor):
    """Epsilon-support vector regression: scikit-learn's `SVR`, with a certificate. It differs as `SVC` does."""

    C: float = 1.0
    epsilon: float = 0.1

    def formulate(self, data: Task) -> KernelRisk:
        loss = EpsilonInsensitive(self.epsilon)
        return KernelRisk(data.X, data.y, loss, self.kernel_, self.C, data.weight, indefinite=self.indefinite)
