"""The smooth support vector classifier."""

from optkm.estimators.optional_kernel import OptionalKernel
from optkm.estimators.task import Task
from optkm.inputs import require_count
from optkm.losses import Smoothing
from optkm.problems import SmoothSVM


class SmoothSVC(OptionalKernel):
    """The squared-hinge SVM with a smoothed loss and a penalised bias, as in `optkm.problems.SmoothSVM`.

    Parameters
    ----------
    smoothing, k, C : as for the problem
    kernel : None or "linear" for the linear form. Otherwise as for `SVC`, definite or not.
    basis : for the reduced kernel form, how many of each task's samples to draw. By default it is all of them.
    """

    smoothing: str | Smoothing = "pade33"
    k: float = 10.0
    C: float = 1.0
    basis: int | None = None

    def formulate(self, data: Task) -> SmoothSVM:
        if self.basis is not None:
            require_count("basis", self.basis, least=1)
        return SmoothSVM(data.X, data.y, self.smoothing, self.k, self.C, self.kernel_, data.weight, self.basis)
