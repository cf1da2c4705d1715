"""The fuzzy support vector classifier."""

from typing import Any

from optkm.arrays import Array
from optkm.estimators.base import Task
from optkm.estimators.multi_kernel_svc import MultiKernelSVC
from optkm.kernels import RBF
from optkm.problems.fuzzy import require_features
from optkm.weighting import memberships


class FuzzySVC(MultiKernelSVC):
    """`SVC` in which samples far from their class count less, with one `kernel` or a learned mixture of `kernels`.

    Parameters
    ----------
    membership : as in `optkm.weighting.memberships`. It is computed once, from all classes.
    kernel : as for `SVC`. By default it is RBF on standardised features.
    kernels, weights, loss : as for `MultiKernelSVC`. Weights are "proportional" by default, as in the paper.

    Attributes
    ----------
    membership_ : one value for each training sample
    """

    membership: Any = "weighted_mahalanobis"
    kernel: Any = None
    weights: Any = None

    def _default_method(self, y: Any) -> str:
        return "proportional"

    def _given_kernel(self, X: Array, weight: Array) -> Any:
        if self.kernel is None:
            return RBF(None if isinstance(self.gamma, str) else self.gamma).standardized(X, weight)
        return super()._given_kernel(X, weight)

    def _prepare(self, X: Array, y: Any, weight: Array, cost: Array) -> None:
        require_features(self.__sklearn_tags__().input_tags.pairwise, self.membership)
        self.membership_ = memberships(X, y, self.membership, weight * (cost > 0))
        by_margin = isinstance(self.weights, str) and self.weights == "margin"
        super()._prepare(X, y, weight, cost * self.membership_ if by_margin else cost)

    def formulate(self, data: Task) -> Any:
        return super().formulate(data._replace(weight=data.weight * self.membership_[data.X.index]))
