"""scikit-learn estimators: thin layers that formulate problems, solve them, and keep the evidence."""

from optkm.estimators.classifier import Classifier
from optkm.estimators.fuzzy_svc import FuzzySVC
from optkm.estimators.kernel_pca import KernelPCA
from optkm.estimators.lssvc import LSSVC
from optkm.estimators.mpm import MPMClassifier, QSMPMClassifier
from optkm.estimators.multi_kernel_svc import MultiKernelSVC
from optkm.estimators.nu_svc import NuSVC
from optkm.estimators.one_class import OneClassSVM
from optkm.estimators.qssvc import QSSVC
from optkm.estimators.regressor import Regressor
from optkm.estimators.smooth_svc import SmoothSVC
from optkm.estimators.svc import SVC
from optkm.estimators.svr import SVR
from optkm.estimators.task import Task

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
    "SmoothSVC",
    "Task",
]
