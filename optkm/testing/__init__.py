"""Hypothesis strategies, and ready checks for your own kernel, loss, problem or solver.

Each `check_*` tries many small inputs, and fails with the smallest that it can find. Each `assert_*` is the same check
on one input, for use in a property test of your own. They need Hypothesis.
"""

try:
    import hypothesis  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("optkm.testing needs Hypothesis; run: pip install hypothesis", name=error.name) from error

from optkm.testing.checks import check_kernel, check_loss, check_problem, check_solver
from optkm.testing.properties import assert_valid_kernel, assert_valid_loss, assert_valid_problem, assert_weak_duality
from optkm.testing.strategies import (
    classification_data,
    kernels,
    losses,
    points,
    regression_data,
    risk_problems,
    sample_weights,
    svm_problems,
)

__all__ = [
    "assert_valid_kernel",
    "assert_valid_loss",
    "assert_valid_problem",
    "assert_weak_duality",
    "check_kernel",
    "check_loss",
    "check_problem",
    "check_solver",
    "classification_data",
    "kernels",
    "losses",
    "points",
    "regression_data",
    "risk_problems",
    "sample_weights",
    "svm_problems",
]
