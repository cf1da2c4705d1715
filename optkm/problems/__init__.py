"""Models, each declared once with its data, its cvxpy statement, its lowering and its certificate."""

from optkm.problems.base import Lowering, Point, Problem, Statement
from optkm.problems.certificate import Certificate
from optkm.problems.free import CvxpyProblem
from optkm.problems.machine import KernelMachine
from optkm.problems.nu import NuSVMDual, OneClassDual
from optkm.problems.risk import KernelRisk
from optkm.problems.space import KernelSpace
from optkm.problems.svm import SVMDual

__all__ = [
    "Certificate",
    "CvxpyProblem",
    "KernelMachine",
    "KernelRisk",
    "KernelSpace",
    "Lowering",
    "NuSVMDual",
    "OneClassDual",
    "Point",
    "Problem",
    "SVMDual",
    "Statement",
]
