"""Models, each declared once with its data, its cvxpy statement, its lowering and its certificate."""

from optkm.problems.alignment import Alignment
from optkm.problems.base import Lowering, Point, Problem, Statement
from optkm.problems.certificate import Certificate
from optkm.problems.components import PrincipalComponents
from optkm.problems.easy_mkl import EasyMKL
from optkm.problems.free import CvxpyProblem
from optkm.problems.fuzzy import FuzzySVM
from optkm.problems.machine import KernelMachine
from optkm.problems.multi_kernel import MultiKernelDual
from optkm.problems.nu import NuSVMDual, OneClassDual
from optkm.problems.polarization import Polarization
from optkm.problems.risk import KernelRisk
from optkm.problems.space import KernelSpace
from optkm.problems.svm import SVMDual

__all__ = [
    "Alignment",
    "Certificate",
    "CvxpyProblem",
    "EasyMKL",
    "FuzzySVM",
    "KernelMachine",
    "KernelRisk",
    "KernelSpace",
    "Lowering",
    "MultiKernelDual",
    "NuSVMDual",
    "OneClassDual",
    "Point",
    "Polarization",
    "PrincipalComponents",
    "Problem",
    "SVMDual",
    "Statement",
]
