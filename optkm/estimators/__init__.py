"""scikit-learn estimators: thin layers that formulate problems, solve them, and keep the evidence."""

from optkm.estimators.base import Task
from optkm.estimators.classifier import Classifier
from optkm.estimators.lssvc import LSSVC
from optkm.estimators.nu_svc import NuSVC
from optkm.estimators.one_class import OneClassSVM
from optkm.estimators.regressor import Regressor
from optkm.estimators.svc import SVC
from optkm.estimators.svr import SVR

__all__ = ["LSSVC", "SVC", "SVR", "Classifier", "NuSVC", "OneClassSVM", "Regressor", "Task"]
