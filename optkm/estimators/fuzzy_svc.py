"""The fuzzy support vector classifier."""

from typing import Any

import numpy as np

from optkm.arrays import Array, Index
from optkm.estimators.multi_kernel_svc import MultiKernelSVC
from optkm.estimators.task import Task
from optkm.kernels import RBF
from optkm.problems.fuzzy import require_features
from optkm.scaling import Scaling
from optkm.solvers.box import Box
from optkm.weighting import memberships


class FuzzySVC(MultiKernelSVC):
    """`SVC` in which samples far from their class count less, with one `kernel` or a learned mixture of `kernels`.

    Parameters
    ----------
    C : "auto" is 1 over the mean of memberships that are computed from a distance, and 1 for the user's own
    membership : as in `optkm.weighting.memberships`. It is computed once, from all classes.
    kernel : as for `SVC`. By default it is RBF on standardised features.
    kernels, weights, loss : as for `MultiKernelSVC`. Weights are "proportional" by default, as in the paper.

    Attributes
    ----------
    membership_ : one value for each training sample
    C_ : the cost that was used
    """

    C: Any = "auto"
    membership: Any = "weighted_mahalanobis"
    kernel: Any = None
    weights: Any = None

    _keeps_sparse = False

    def _default_method(self, y: Any) -> str:
        return "proportional"

    def _margin_model(self) -> dict[str, Any]:
        return super()._margin_model() | {"C": self.C_}

    def _given_kernel(self, X: Array, weight: Array) -> Any:
        if self.kernel is None:
            if (self.degree, self.coef0) != (3, 0):
                raise ValueError('degree and coef0 are for a kernel that is named by a string, such as kernel="poly"')
            gamma = self._numeric_gamma(Scaling.standard(X, weight)(X), weight)
            return RBF(gamma).standardized(X, weight)
        return super()._given_kernel(X, weight)

    def _prepare(self, X: Array, y: Any, weight: Array, cost: Array) -> None:
        require_features(self._is_precomputed, self.membership)
        named = isinstance(self.membership, str)
        features = Scaling.standard(X, weight)(X) if named and self.kernel is None and self.kernels is None else X
        self.membership_ = memberships(features, y, self.membership, counted := weight * (cost > 0))
        automatic = 1 / float(np.average(self.membership_, weights=counted)) if named else 1.0
        self.C_ = automatic if isinstance(self.C, str) and self.C == "auto" else self.C
        by_margin = isinstance(self.weights, str) and self.weights == "margin"
        super()._prepare(X, y, weight, cost * self.membership_ if by_margin else cost)

    def _weighted(self, data: Task) -> Task:
        return data._replace(weight=data.weight * self.membership_[data.X.index])

    def formulate(self, data: Task) -> Any:
        return super().formulate(self._weighted(data))

    def _box(self, first: Any, data: Task, start: Index) -> Box | None:
        return super()._box(first, self._weighted(data), start)
