"""Kernel machines: declared once, solved fast, and certified."""

from optkm import kernels, losses, problems
from optkm.estimators import LSSVC, SVC, SVR, Classifier, NuSVC, OneClassSVM, Regressor
from optkm.solvers import Solution, cross_check, solve

__all__ = [
    "LSSVC",
    "SVC",
    "SVR",
    "Classifier",
    "NuSVC",
    "OneClassSVM",
    "Regressor",
    "Solution",
    "cross_check",
    "kernels",
    "losses",
    "problems",
    "solve",
]
