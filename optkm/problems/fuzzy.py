"""The fuzzy SVM."""

from typing import Any

from optkm.inputs import as_weights
from optkm.kernels import RBF, Precomputed
from optkm.problems.svm import SVMDual
from optkm.weighting import memberships


class FuzzySVM(SVMDual):
    """The SVM with costs U = C · membership · sample_weight, so that samples far from their class count less.

    `membership` is as in `optkm.weighting.memberships`; the attribute of that name has the values. Their mean is well
    below 1, which lowers the effective C. The rest is as for `SVMDual`.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        kernel: Any = RBF(),
        C: float = 1.0,
        membership: Any = "weighted_mahalanobis",
        sample_weight: Any = None,
        indefinite: str = "raise",
    ) -> None:
        require_features(isinstance(kernel, Precomputed), membership)
        self.membership = memberships(X, y, membership, sample_weight)
        weight = self.membership * as_weights(sample_weight, len(self.membership))
        super().__init__(X, y, kernel, C, weight, indefinite)


def require_features(precomputed: bool, membership: Any) -> None:
    if precomputed and isinstance(membership, str):
        raise ValueError(f"membership={membership!r} needs features; with a precomputed kernel, pass an array")
