"""Searches for an input on which a kernel, a loss, a problem or a solver fails. They are seeded, so they repeat."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from hypothesis import HealthCheck, Phase, given, reject, settings
from hypothesis import strategies as st
from hypothesis.errors import FailedHealthCheck, Unsatisfiable
from numpy.testing import assert_allclose

from optkm.arrays import Array
from optkm.kernels.given import as_kernel
from optkm.losses import Loss
from optkm.problems import Problem
from optkm.solvers import Solver, cross_check
from optkm.solvers.driver import as_solver
from optkm.testing.properties import assert_valid_kernel, assert_valid_loss, assert_valid_problem
from optkm.testing.strategies import classification_data, points, svm_problems


def _search(test: Callable[..., None], examples: int, **inputs: Any) -> None:
    """Run a test on values that are drawn from the inputs that are strategies, and on the others as they are."""
    strategies = {name: x if isinstance(x, st.SearchStrategy) else st.just(x) for name, x in inputs.items()}
    configured = settings(
        max_examples=examples,
        derandomize=True,
        deadline=None,
        report_multiple_bugs=False,
        phases=[Phase.generate, Phase.shrink],
        suppress_health_check=[HealthCheck.too_slow],
    )
    configured(given(**strategies)(test))()


def check_kernel(kernel: Any, X: Any = points(), *, psd: bool | None = True, examples: int = 300) -> None:
    """Check a kernel, a function `(X, Z)` or a strategy for them, by `assert_valid_kernel`.

    With `psd=None`, a negative eigenvalue is a failure only where the kernel's `is_psd` denies it. For a kernel
    that needs a certain number of features, pass `X=points(features=[8])`.
    """

    def kernel_is_valid(kernel: Any, X: Array) -> None:
        kernel = as_kernel(kernel)
        assert_valid_kernel(kernel, X, psd=kernel.is_psd(X.shape[1]) if psd is None else psd)

    _search(kernel_is_valid, examples, kernel=kernel, X=X)


def check_loss(loss: Any, formula: Callable[[float], Any] | None = None, *, examples: int = 200) -> None:
    """Check a loss, or a strategy for losses, by `assert_valid_loss`, at one place and at every knot.

    With `formula`, a function of one number r, the loss must also equal that. It finds pieces that are copied wrongly.
    """

    def loss_is_valid(loss: Any, r: float) -> None:
        if not isinstance(loss, Loss):
            raise TypeError(f"loss must be a loss object, such as Hinge() or Piecewise(...), not {loss!r}")
        for place in r, *loss.pieces.edges[1:-1].tolist():
            assert_valid_loss(loss, place)
            if formula is not None:
                message = f"{loss!r} differs from the formula at r = {place}"
                assert_allclose(loss(place), formula(place), 1e-9, 1e-12, err_msg=message)

    _search(loss_is_valid, examples, loss=loss, r=st.integers(-640, 640).map(lambda k: k / 64))


def check_problem(
    declare: Callable[..., Problem], data: Any = classification_data(), *, tol: float = 1e-6, examples: int = 30
) -> None:
    """Check the problems `declare(X, y)` by `assert_valid_problem`. Pass `regression_data()` for real targets."""
    if not callable(declare):
        raise TypeError(
            f"declare must be a function (X, y) that returns a problem, not {declare!r}; "
            "to check one problem, use assert_valid_problem"
        )

    def problem_is_valid(data: tuple[Array, ...]) -> None:
        assert_valid_problem(declare(*data), tol=tol)

    _search(problem_is_valid, examples, data=data)


def check_solver(
    solver: str | Solver, problems: Any = svm_problems(), *, tol: float = 1e-6, examples: int = 50
) -> None:
    """Check that a solver reaches `tol`, and agrees with the default one, on each problem that it does not refuse."""

    refusals: list[str] = []

    def solver_agrees(problem: Problem) -> None:
        if objection := as_solver(solver, problem).objection(problem):
            refusals.append(objection)
            reject()
        cross_check(problem, ["auto", solver], tol=tol).assert_agree()

    try:
        _search(solver_agrees, examples, problem=problems)
    except (FailedHealthCheck, Unsatisfiable) as error:
        if not refusals:
            raise
        raise AssertionError(f"the solver refuses most of these problems, so pass others: {refusals[0]}") from error
