"""Kernel machines: declared once, solved fast, and certified."""

from optkm import kernels, losses, problems, weighting
from optkm.estimators import (
    LSSVC,
    SVC,
    SVR,
    Classifier,
    FuzzySVC,
    KernelPCA,
    MultiKernelSVC,
    NuSVC,
    OneClassSVM,
    Regressor,
)
from optkm.solvers import Solution, cross_check, solve
from optkm.weighting import ReliefF

__all__ = [
    "LSSVC",
    "SVC",
    "SVR",
    "Classifier",
    "FuzzySVC",
    "KernelPCA",
    "MultiKernelSVC",
    "NuSVC",
    "OneClassSVM",
    "Regressor",
    "ReliefF",
    "Solution",
    "cross_check",
    "kernels",
    "losses",
    "problems",
    "solve",
    "weighting",
]
