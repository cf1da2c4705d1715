"""Kernel machines: declared once, solved fast, and certified."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from optkm import datasets, kernels, losses, problems, weighting
from optkm.estimators import (
    LSSVC,
    QSSVC,
    SVC,
    SVR,
    Classifier,
    FuzzySVC,
    KernelPCA,
    MPMClassifier,
    MultiKernelSVC,
    NuSVC,
    OneClassSVM,
    QSMPMClassifier,
    Regressor,
    SmoothSVC,
)
from optkm.resources import using
from optkm.solvers import Solution, cross_check, solve
from optkm.weighting import ReliefF

if TYPE_CHECKING:
    from optkm import experiments as experiments
    from optkm import testing as testing
    from optkm.search.grid import GridSearchCV
    from optkm.search.leave_one_out import leave_one_out
    from optkm.search.path import regularization_path

__all__ = [
    "LSSVC",
    "QSSVC",
    "SVC",
    "SVR",
    "Classifier",
    "FuzzySVC",
    "GridSearchCV",
    "KernelPCA",
    "MPMClassifier",
    "MultiKernelSVC",
    "NuSVC",
    "OneClassSVM",
    "QSMPMClassifier",
    "Regressor",
    "ReliefF",
    "SmoothSVC",
    "Solution",
    "cross_check",
    "datasets",
    "kernels",
    "leave_one_out",
    "losses",
    "problems",
    "regularization_path",
    "solve",
    "using",
    "weighting",
]


_SEARCHES = {"GridSearchCV": "grid", "leave_one_out": "leave_one_out", "regularization_path": "path"}


def __getattr__(name: str) -> Any:
    """Searches, experiments and checks are imported on first use, so that a plain fit does not wait for them."""
    if name in ("experiments", "testing"):
        return import_module(f"optkm.{name}")
    if name in _SEARCHES:
        return getattr(import_module(f"optkm.search.{_SEARCHES[name]}"), name)
    raise AttributeError(f"module 'optkm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list({*globals(), *__all__, "experiments"})
