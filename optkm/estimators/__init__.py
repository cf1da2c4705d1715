"""scikit-learn estimators: thin layers that formulate problems, solve them, and keep the evidence."""

from optkm.estimators.classifier import Classifier
from optkm.estimators.svc import SVC

__all__ = ["SVC", "Classifier"]
