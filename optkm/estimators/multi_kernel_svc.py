"""The support vector classifier with a learned kernel."""

from typing import Any

from optkm.arrays import Index
from optkm.estimators.learned_kernel import LearnedKernel
from optkm.estimators.svc import SVC
from optkm.estimators.task import Task
from optkm.losses import Hinge, Loss
from optkm.problems import KernelRisk, SVMDual
from optkm.solvers.box import Box


class MultiKernelSVC(LearnedKernel, SVC):
    """`SVC` on a mixture of `kernels`. All classes share one mixture.

    Parameters
    ----------
    kernels : a list of kernels. By default they are twelve t kernels on standardised features.
    weights : "alignment", "proportional", "polarization", "margin", "easymkl", "uniform", or an array
    weights_params : further arguments for the problem that learns them, or its `solver`, `tol` and `max_iter`
    loss : a `Loss` on the margin, which "margin" also learns the weights for

    Attributes
    ----------
    kernels_, kernel_weights_ : the kernels, with any parameters that were learned, and their weights
    kernel_ : their mixture. A criterion ignores scale, so after one it is divided by its variance in feature space.
    weights_solution_ : the evidence for the weights, or None if they were not optimised
    """

    weights: Any = "alignment"
    loss: Loss = Hinge()

    def _margin_model(self) -> dict[str, Any]:
        if not isinstance(self.loss, Loss) or self.loss.on != "margin":
            raise ValueError(f'loss must be a loss object with on="margin", such as Pinball(0.3), not {self.loss!r}')
        return {"C": self.C, "loss": self.loss}

    def formulate(self, data: Task) -> Any:
        C = self._margin_model()["C"]
        if self.loss == Hinge():
            return SVMDual(data.X, data.y, self.kernel_, C, data.weight, self.indefinite)
        return KernelRisk(data.X, data.y, self.loss, self.kernel_, C, data.weight, indefinite=self.indefinite)

    def _box(self, first: Any, data: Task, start: Index) -> Box | None:
        return super()._box(first, data, start) if self.loss == Hinge() else None
