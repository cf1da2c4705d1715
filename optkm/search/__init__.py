"""Many fits that share their work: a grid search, a path over C, and leave-one-out."""

from optkm.search.grid import GridSearchCV
from optkm.search.leave_one_out import LeftOut, leave_one_out
from optkm.search.path import Path, regularization_path

__all__ = ["GridSearchCV", "LeftOut", "Path", "leave_one_out", "regularization_path"]
