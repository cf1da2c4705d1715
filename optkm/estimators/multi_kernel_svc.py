"""The support vector classifier with a learned kernel."""

from typing import Any

from optkm.estimators.base import Task
from optkm.estimators.learned_kernel import LearnedKernel
from optkm.estimators.svc import SVC
from optkm.losses import Hinge, Loss
from optkm.problems import KernelRisk


class MultiKernelSVC(LearnedKernel, SVC):
    """`SVC` on a mixture of `kernels`. All classes share one mixture. See `LearnedKernel` for its parameters.

    Parameters
    ----------
    weights : "alignment", "proportional", "polarization", "margin", "easymkl", "uniform", or an array
    loss : a `Loss` on the margin, which "margin" also learns the weights for
    """

    weights: Any = "alignment"
    loss: Loss = Hinge()

    def _margin_model(self) -> dict[str, Any]:
        if not isinstance(self.loss, Loss) or self.loss.on != "margin":
            raise ValueError(f'loss must be a loss object with on="margin", such as Pinball(0.3), not {self.loss!r}')
        return {"C": self.C, "loss": self.loss}

    def formulate(self, data: Task) -> Any:
        if self.loss == Hinge():
            return super().formulate(data)
        model: dict[str, Any] = self._margin_model() | {"kernel": self.kernel_, "sample_weight": data.weight}
        return KernelRisk(data.X, data.y, indefinite=self.indefinite, **model)
