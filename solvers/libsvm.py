"""LIBSVM through scikit-learn, and oneDAL through the same interface, as optkm solvers."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from optkm.kernels import RBF, Convexity, Linear
from optkm.losses import EpsilonInsensitive
from optkm.problems import KernelRisk, NuSVMDual, OneClassDual, Point, Problem, SVMDual
from optkm.solvers import Run


def _model(problem: Problem) -> tuple[str, dict[str, Any]] | None:
    """The name and the parameters of the estimator that solves this problem."""
    match problem:
        case SVMDual(hard=False):
            return "SVC", {"C": problem.C}
        case NuSVMDual():
            return "NuSVC", {"nu": problem.nu}
        case OneClassDual():
            return "OneClassSVM", {"nu": problem.nu}
        case KernelRisk(loss=EpsilonInsensitive(on="residual") as loss, bias="free"):
            return "SVR", {"C": problem.C, "epsilon": loss.epsilon}
    return None


@dataclass(frozen=True)
class Libsvm:
    """Any kernel, given as a precomputed matrix."""

    name: str = "libsvm"
    package: str = "sklearn"

    def objection(self, problem: Problem) -> str | None:
        return None if _model(problem) else "it has only the soft-margin SVM, the nu-SVM, the one-class SVM and SVR"

    def data(self, problem: Any) -> tuple[np.ndarray, dict[str, Any]]:
        """What to fit on, and the kernel's parameters."""
        return problem.gram.toarray(), {"kernel": "precomputed"}

    def candidates(self, problem: Any, run: Run) -> Iterator[Point]:
        # Samples without weight are left out, because LIBSVM numbers its support vectors wrongly otherwise.
        (name, parameters), kept = _model(problem), problem.kept
        X, kernel = self.data(problem)
        y, weight = None if name == "OneClassSVM" else problem.y[kept], problem.sample_weight[kept]
        for tol in run.tol, run.tol / 1000:  # Its tolerance is on the gradient, not on the gap.
            estimator = getattr(import_module(f"{self.package}.svm"), name)
            model = estimator(**parameters, **kernel, tol=tol, max_iter=int(min(max(run.iterations_left, 1), 1e7)))
            model.fit(X, y, sample_weight=weight)
            run.iterations += int(np.sum(getattr(model, "n_iter_", 0)))
            values = np.zeros(len(kept))
            values[model.support_] = model.dual_coef_[0] if name == "SVR" else abs(model.dual_coef_[0])
            if name == "NuSVC":  # It has divided α by the margin.
                values *= problem.nu * weight.sum() / values.sum()
            yield problem.repair(problem.spread(values))


@dataclass(frozen=True)
class OneDAL(Libsvm):
    """It has its own kernels only. Given anything else, scikit-learn-intelex would quietly call LIBSVM."""

    name: str = "onedal"
    package: str = "sklearnex"

    def objection(self, problem: Any) -> str | None:
        if find_spec(self.package) is None:
            return "it is not installed; run: pip install scikit-learn-intelex"
        if not _model(problem) or isinstance(problem, OneClassDual):
            return "it has only the soft-margin SVM, the nu-SVM and SVR"
        if type(problem.kernel) not in (RBF, Linear) or problem.convexity != Convexity.PROVED:
            return "this adapter gives it only the RBF and the linear kernel"
        if isinstance(problem, NuSVMDual) and (problem.sample_weight[problem.kept] != 1).any():
            return "its nu-SVM does not count sample weights in nu"
        return None

    def data(self, problem: Any) -> tuple[np.ndarray, dict[str, Any]]:
        X = problem.space.samples[problem.kept]
        if isinstance(problem.kernel, Linear):
            return X, {"kernel": "linear"}
        return X, {"kernel": "rbf", "gamma": "auto" if problem.kernel.gamma is None else problem.kernel.gamma}


libsvm, onedal = Libsvm(), OneDAL()
