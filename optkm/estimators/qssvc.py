"""The quadratic surface support vector classifier."""

from optkm.estimators.quadratic import QuadraticClassifier
from optkm.estimators.task import Task
from optkm.problems import QSSVM


class QSSVC(QuadraticClassifier):
    """The kernel-free SVM of `optkm.problems.QSSVM`. `C=math.inf` is the hard margin.

    Each task gives a surface ½ xᵀAx + bᵀx - c. With more than two classes, `A_`, `b_`, `c_` and `surface_` have a first
    axis that counts the tasks. The penalty depends on the features' units, so scale them.
    """

    C: float = 1.0

    _keeps_sparse = False

    def formulate(self, data: Task) -> QSSVM:
        return QSSVM(data.X, data.y, self.C, data.weight)
