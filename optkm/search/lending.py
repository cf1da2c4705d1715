"""Fits of any estimator, which borrow from each other if it is, or ends in, one of ours."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from sklearn.pipeline import Pipeline

from optkm.estimators.base import Estimator
from optkm.estimators.loan import Loan
from optkm.inputs import as_points
from optkm.kernels.matrices import Matrices


def final_step(model: Any) -> tuple[str, Any]:
    """The estimator at the end of a pipeline, with the prefix of its parameters. Any other is its own final step."""
    if not isinstance(model, Pipeline) or not model.steps:
        return "", model
    prefix, final = final_step(model.steps[-1][1])
    return f"{model.steps[-1][0]}__{prefix}", final


def _has_steps_in_front(model: Any) -> bool:
    steps = model.steps if isinstance(model, Pipeline) else []
    return len(steps) > 1 or any(_has_steps_in_front(step) for _, step in steps)


def matrices_of(models: Sequence[Any], X: Any) -> Matrices | None:
    """The store for X, if it is numeric and reaches each model's final step unchanged."""
    if not any(map(_has_steps_in_front, models)):
        with suppress(TypeError, ValueError):  # The fits will name the fault.
            return Matrices(as_points(X, keep_sparse=True), several=len(models) > 1)
    return None


@contextmanager
def lent(model: Any, loan: Loan) -> Iterator[None]:
    """Let the model's fits use the loan, for this long."""
    if not isinstance(final := final_step(model)[1], Estimator):
        yield
        return
    final._loan = loan
    try:
        yield
    finally:
        del final._loan
