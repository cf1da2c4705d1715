"""Models, each declared once with its data, its cvxpy statement, its lowering and its certificate."""

from optkm.forms.goals import Balanced, Biased, MinimumError
from optkm.problems.alignment import Alignment
from optkm.problems.base import Lowering, Point, Problem, Statement
from optkm.problems.certificate import Certificate
from optkm.problems.components import PrincipalComponents
from optkm.problems.easy_mkl import EasyMKL
from optkm.problems.free import CvxpyProblem
from optkm.problems.fuzzy import FuzzySVM
from optkm.problems.machine import KernelMachine, Machine
from optkm.problems.mpm import MPM, QSMPM
from optkm.problems.multi_kernel import MultiKernelDual
from optkm.problems.nu import NuSVMDual, OneClassDual
from optkm.problems.polarization import Polarization
from optkm.problems.qssvm import QSSVM
from optkm.problems.risk import KernelRisk
from optkm.problems.smooth import SmoothSVM
from optkm.problems.space import KernelSpace
from optkm.problems.sparse_mpm import SparseMPM
from optkm.problems.svm import SVMDual

__all__ = [
    "MPM",
    "QSMPM",
    "QSSVM",
    "Alignment",
    "Balanced",
    "Biased",
    "Certificate",
    "CvxpyProblem",
    "EasyMKL",
    "FuzzySVM",
    "KernelMachine",
    "KernelRisk",
    "KernelSpace",
    "Lowering",
    "Machine",
    "MinimumError",
    "MultiKernelDual",
    "NuSVMDual",
    "OneClassDual",
    "Point",
    "Polarization",
    "PrincipalComponents",
    "Problem",
    "SVMDual",
    "SmoothSVM",
    "SparseMPM",
    "Statement",
]
