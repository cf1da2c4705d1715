"""Canonical forms: all that a native solver knows about a problem."""

from optkm.forms.box_qp import BoxQP
from optkm.forms.eigenproblem import Eigenproblem
from optkm.forms.least_squares import NonnegativeLeastSquares
from optkm.forms.mixture_qp import MixtureQP
from optkm.forms.scores import WeightedScores

__all__ = ["BoxQP", "Eigenproblem", "MixtureQP", "NonnegativeLeastSquares", "WeightedScores"]
