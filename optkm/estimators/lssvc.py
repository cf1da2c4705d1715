"""The least-squares support vector classifier."""

from optkm.estimators.support_classifier import SupportClassifier
from optkm.estimators.task import Task
from optkm.losses import Squared
from optkm.problems import KernelRisk
from optkm.solvers.native import Native


class LSSVC(SupportClassifier):
    """min ½‖w‖² + (C / 2) Σ s_i (y_i - f(x_i))², with the parameters and attributes of `SVC`.

    The dual has no bounds, so the native solver takes it in one linear solve, if that fits in `cache_size`.
    """

    C: float = 1.0

    def _native(self) -> Native:
        return Native(self.shrinking, newton_first=True)

    def formulate(self, data: Task) -> KernelRisk:
        return KernelRisk(data.X, data.y, Squared(), self.kernel_, self.C, data.weight, indefinite=self.indefinite)
