"""The ν-support vector classifier."""

import numpy as np

from optkm.arrays import Array, Index
from optkm.estimators.base import Task
from optkm.estimators.batched import BatchedClassifier
from optkm.problems import NuSVMDual
from optkm.solvers.settling import Box, Outcome


class NuSVC(BatchedClassifier):
    """ν-support vector classification: scikit-learn's `NuSVC`, with a certificate. It differs as `SVC` does.

    Class weights multiply the sample weights here, while scikit-learn's `NuSVC` ignores them.
    """

    nu: float = 0.5

    def formulate(self, data: Task) -> NuSVMDual:
        return NuSVMDual(data.X, data.y, self.kernel_, self.nu, data.weight, self.indefinite)

    def _box(self, y: Array, weight: Array, start: Index) -> Box | None:
        low, high = np.minimum(y * weight, 0), np.maximum(y * weight, 0)
        sides = np.add.reduceat(np.column_stack([-low, high]), start[:-1])
        half = self.nu * sides.mean(axis=1, keepdims=True)
        feasible = (half < sides).all()
        return Box(np.zeros(len(y)), low, high, (y > 0).astype(np.intp), half * [-1, 1]) if feasible else None

    def _reading(self, outcome: Outcome, levels: list[float]) -> tuple[dict[str, float], tuple[float, ...], float]:
        b, rho, objective = (levels[0] + levels[1]) / 2, (levels[0] - levels[1]) / 2, -outcome.value
        return {"b": b, "rho": rho}, (objective, objective - outcome.gap, objective), abs(rho) or 1.0
