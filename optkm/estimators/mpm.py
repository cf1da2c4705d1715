"""Minimax probability classifiers."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from optkm.arrays import Array, Index
from optkm.caller import warn
from optkm.estimators.classifier import Classifier
from optkm.estimators.multiclass import BinaryTasks
from optkm.estimators.optional_kernel import OptionalKernel
from optkm.estimators.quadratic import QuadraticClassifier
from optkm.estimators.task import Task
from optkm.forms.goals import VACUOUS, Balanced, Goal
from optkm.inputs import require_choice, require_number
from optkm.problems import MPM, QSMPM, SparseMPM
from optkm.problems.sparse_mpm import SELECTIONS


class _Minimax(Classifier):
    class_weight: ClassVar[None] = None  # type: ignore[misc]  # No moment depends on it. The goal weighs the classes.
    ridge: float | str = "auto"
    goal: Goal | None = None
    mean_error: float = 0.0
    covariance_error: float = 0.0
    sparsity: float = 0.0
    max_memory: float = 4000

    _keeps_sparse = False

    def _settings(self, data: Task) -> dict[str, Any]:
        require_number("sparsity", self.sparsity, least=0)
        settings = {name: getattr(self, name) for name in ("ridge", "mean_error", "covariance_error", "max_memory")}
        return settings | {"goal": Balanced() if self.goal is None else self.goal, "sample_weight": data.weight}

    def _describe_classes(self, X: Array, codes: Index, tasks: BinaryTasks) -> None:
        super()._describe_classes(X, codes, tasks)
        alphas = np.array([solution["alpha"] for solution in self._solutions])
        self.worst_case_accuracy_ = float(alphas[0]) if len(alphas) == 1 else alphas
        if hollow := [solution for solution in self._solutions if solution["kappas"].max() >= VACUOUS]:
            warn(f"{type(self).__name__}: {hollow[0].message}")


class MPMClassifier(_Minimax, OptionalKernel):
    """The linear or the kernel minimax probability machine, as in `optkm.problems.MPM`.

    Parameters
    ----------
    kernel : None or "linear" for the linear machine, which needs no scaling. Otherwise as for `SVC`.
    goal : as for the problem, and None is `Balanced()`. It takes the place of `class_weight`.
    ridge, mean_error, covariance_error, indefinite, max_memory : as for the problem
    sparsity : if it is positive, the linear machine selects features, as in `optkm.problems.SparseMPM`

    Attributes
    ----------
    worst_case_accuracy_ : α, for each task if there are several. It is a plug-in figure, not a bound on test accuracy.
    """

    indefinite: str = "raise"

    def formulate(self, data: Task) -> MPM:
        settings = self._settings(data)
        if not self.sparsity:
            return MPM(data.X, data.y, self.kernel_, indefinite=self.indefinite, **settings)
        if self.kernel_ is not None:
            raise ValueError("sparsity selects features, so it cannot be used with a kernel")
        return SparseMPM(data.X, data.y, self.sparsity, degree=1, **settings)


class QSMPMClassifier(_Minimax, QuadraticClassifier):
    """The quadratic surface minimax probability machine, as in `optkm.problems.QSMPM`. It needs no scaling.

    Parameters
    ----------
    ridge : "auto" follows the data, and 0 is the published model
    goal : as for the problem, and None is `Balanced()`. It takes the place of `class_weight`.
    mean_error, covariance_error, max_memory : as for the problem
    sparsity, select : if `sparsity` is positive, it selects "features" or "terms", as in `optkm.problems.SparseMPM`

    Attributes
    ----------
    worst_case_accuracy_ : α, for each task if there are several. It is a plug-in figure, not a bound on test accuracy.
    A_, b_, c_, surface_, feature_importances_ : as for `QSSVC`
    """

    select: str = "features"

    def formulate(self, data: Task) -> MPM:
        settings = self._settings(data)
        require_choice("select", self.select, SELECTIONS)
        if self.sparsity:
            return SparseMPM(data.X, data.y, self.sparsity, select=self.select, **settings)
        return QSMPM(data.X, data.y, **settings)
