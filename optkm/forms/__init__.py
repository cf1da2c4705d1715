"""Canonical forms: all that a native solver knows about a problem."""

from optkm.forms.box_qp import BoxQP
from optkm.forms.eigenproblem import Eigenproblem
from optkm.forms.ellipsoids import Ellipsoids
from optkm.forms.least_squares import NonnegativeLeastSquares
from optkm.forms.mixture_qp import MixtureQP
from optkm.forms.scores import WeightedScores
from optkm.forms.smooth import SmoothRisk

__all__ = [
    "BoxQP",
    "Eigenproblem",
    "Ellipsoids",
    "MixtureQP",
    "NonnegativeLeastSquares",
    "SmoothRisk",
    "WeightedScores",
]
