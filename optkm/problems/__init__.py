"""Models, each declared once with its data, its cvxpy statement, its lowering and its certificate."""

from optkm.problems.base import Lowering, Point, Problem, Statement
from optkm.problems.certificate import Certificate
from optkm.problems.machine import KernelMachine
from optkm.problems.svm import SVMDual

__all__ = ["Certificate", "KernelMachine", "Lowering", "Point", "Problem", "SVMDual", "Statement"]
