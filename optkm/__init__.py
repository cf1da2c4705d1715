"""Kernel machines: declared once, solved fast, and certified."""

from optkm import kernels, problems
from optkm.estimators import SVC, Classifier
from optkm.solvers import Solution, solve

__all__ = ["SVC", "Classifier", "Solution", "kernels", "problems", "solve"]
