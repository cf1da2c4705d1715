"""Kernel machines: declared once, solved fast, and certified."""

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
from optkm.solvers import Solution, cross_check, solve
from optkm.weighting import ReliefF

__all__ = [
    "LSSVC",
    "QSSVC",
    "SVC",
    "SVR",
    "Classifier",
    "FuzzySVC",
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
    "losses",
    "problems",
    "solve",
    "weighting",
]
