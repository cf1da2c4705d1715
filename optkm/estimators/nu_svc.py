"""The ν-support vector classifier."""

from optkm.estimators.base import Task
from optkm.estimators.support_classifier import SupportClassifier
from optkm.problems import NuSVMDual


class NuSVC(SupportClassifier):
    """ν-support vector classification: scikit-learn's `NuSVC`, with a certificate. It differs as `SVC` does.

    Class weights multiply the sample weights here, while scikit-learn's `NuSVC` ignores them.
    """

    nu: float = 0.5

    def formulate(self, data: Task) -> NuSVMDual:
        return NuSVMDual(data.X, data.y, self.kernel_, self.nu, data.weight, self.indefinite)
