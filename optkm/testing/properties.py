"""What must be true of a kernel, a loss and a problem, on one input."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from itertools import product

import numpy as np
from numpy.testing import assert_allclose

from optkm.arrays import Array
from optkm.forms import BoxQP
from optkm.kernels import Kernel
from optkm.kernels.pairs import on_arrays
from optkm.losses import Loss
from optkm.problems import Certificate, Problem
from optkm.solvers import Status, cross_check


def _require(condition: object, message: str) -> None:
    if not condition:
        raise AssertionError(message)


def assert_valid_kernel(kernel: Kernel, X: Array, *, psd: bool = True) -> None:
    """The compiled values are the formula's, they are symmetric, and with `psd` no eigenvalue is negative."""
    K = kernel(X, X.copy())  # Given X twice, a kernel would compute one triangle and mirror it.
    rounding = 1e-10 * abs(K).max() + 1e-14
    assert_allclose(K, K.T, 0, rounding, err_msg=f"{kernel!r} is not symmetric")
    assert_allclose(K, on_arrays(kernel.formula, X, X), 0, rounding, err_msg=f"{kernel!r} differs from its formula")
    assert_allclose(K.diagonal(), kernel.diagonal(X), 0, rounding, err_msg=f"{kernel!r} has an inconsistent diagonal")
    least = np.linalg.eigvalsh(K)[0]
    _require(not psd or least >= -len(K) * rounding, f"{kernel!r} is indefinite: it has the eigenvalue {least:.6g}")


def assert_valid_loss(loss: Loss, r: float) -> None:
    """At r, the derivative is the loss's slope, the conjugate touches it, and the dual's terms add up to it."""
    value, slope, step = float(loss(r)), float(loss.derivative(r)), 2.0**-20
    rounding = 1e-13 * (1 + abs(value) + abs(slope * r) + abs(float(loss(0.0))))
    rise = loss(r + step) - value
    _require(
        slope * step - rounding <= rise <= loss.derivative(r + step) * step + rounding,
        f"the derivative of {loss!r} at r = {r} is {slope}, but its values rise at the rate {rise / step}",
    )
    conjugate, terms = loss.conjugate(np.clip(slope, *loss.pieces.domain())), loss.pieces.terms()
    assert_allclose(value + conjugate, slope * r, 0, 10 * rounding, err_msg=f"the conjugate of {loss!r} misses r = {r}")
    derived = loss(0.0) + sum(term(r) - term(0.0) for term in terms)
    assert_allclose(derived, value, 0, 100 * rounding, err_msg=f"the dual of {loss!r} is another loss at r = {r}")


def assert_weak_duality(certificates: Sequence[Certificate]) -> None:
    """No lower bound on one problem's optimum exceeds an upper bound."""
    for a, b in product(certificates, repeat=2):
        holds = a.lower <= b.upper + a.roundoff + b.roundoff
        _require(holds, f"weak duality fails: the lower bound {a.lower!r} exceeds the upper bound {b.upper!r}")


def assert_valid_problem(problem: Problem, *, tol: float = 1e-6) -> None:
    """The solvers agree, weak duality holds far from the optimum too, and the optimum is that of the written model."""
    report = cross_check(problem, tol=tol)
    certificates = [solution.certificate for solution in report.solutions.values()]
    if problem.native_objection() is None and isinstance(problem.lower().form, BoxQP):
        form, recover, _ = problem.lower()
        guesses = np.random.default_rng(0).standard_normal((3, len(form))) * [[0.01], [1], [100]]
        certificates += [problem.certify(recover(form.feasible(guess))) for guess in guesses]
    assert_weak_duality([certificate for certificate in certificates if certificate.feasible])
    report.assert_agree()
    if (best := report.solutions["clarabel"]).status == Status.OPTIMAL:
        # A certificate and a lowering that share one wrong derivation agree with each other, but not with this.
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # It need not be very accurate.
            written = problem.to_cvxpy().solve(solver="CLARABEL")
        message = "the certified optimum is not that of the model as it is written in cvxpy"
        assert_allclose(best.objective, written, 100 * tol, 1e-6, err_msg=message)
