"""The ready checks catch planted faults, and show a small input."""

import dataclasses
import math
import re

import numpy as np
import pytest

from optkm import solve, testing
from optkm.kernels import RBF, DistanceKernel, PNormT
from optkm.losses import Hinge, Huber, Pinball
from optkm.problems import KernelRisk


def rows_shown(failure):
    notes = "\n".join(failure.value.__notes__)
    return re.search(r"array\(\[(.*?)\]\]", notes, re.DOTALL)[1].count("[")


def test_an_indefinite_kernel_is_caught_on_a_few_points():
    class Overconfident(DistanceKernel):
        q, completely_monotone = 2.0, True

        def profile(self, distance):
            return 1 - distance

    with pytest.raises(AssertionError, match="indefinite") as failure:
        testing.check_kernel(Overconfident(), psd=None)
    assert rows_shown(failure) <= 3
    with pytest.raises(AssertionError, match="indefinite"):
        testing.check_kernel(PNormT(math.inf))


def test_an_asymmetric_function_is_caught():
    with pytest.raises(AssertionError, match="not symmetric"):
        testing.check_kernel(lambda X, Z: X @ Z.T + X[:, :1])


def test_a_wrong_derivative_is_caught():
    class Steep(Huber):
        def derivative(self, r):
            return np.clip(r, -2, 2)

    with pytest.raises(AssertionError, match="derivative"):
        testing.check_loss(Steep())


def test_convex_pieces_that_are_not_the_intended_loss_are_caught():
    testing.check_loss(Pinball(0.3), lambda r: max(r, -0.3 * r))
    with pytest.raises(AssertionError, match="differs from the formula"):
        testing.check_loss(Pinball(0.3), lambda r: max(0.3 * r, -r))


def test_a_check_says_what_it_takes():
    with pytest.raises(TypeError, match="loss object"):
        testing.check_loss(Hinge)
    with pytest.raises(TypeError, match="assert_valid_problem"):
        testing.check_problem(KernelRisk([[0.0], [1.0]], [0, 1], Hinge()))


def test_a_wrong_dual_is_caught():
    class WrongBox(KernelRisk):
        def lower(self):
            lowering = super().lower()
            return lowering._replace(form=dataclasses.replace(lowering.form, high=lowering.form.high / 2))

    with pytest.raises(AssertionError, match="DISAGREE: native") as failure:
        testing.check_problem(WrongBox)
    assert rows_shown(failure) == 2


def test_a_wrong_dual_is_caught_even_if_the_certificate_shares_the_mistake():
    class Confused(KernelRisk):
        def __init__(self, X, y):
            super().__init__(X, y, Hinge())
            self.intended = KernelRisk(X, y, Pinball(0.5))

        def to_cvxpy(self):
            return self.intended.to_cvxpy()

    with pytest.raises(AssertionError, match="as it is written"):
        testing.check_problem(Confused, examples=100)


def test_a_solver_that_stops_early_is_caught():
    class Hasty:
        name = "hasty"

        def objection(self, problem):
            return None

        def candidates(self, problem, run):
            yield solve(problem, tol=0.05)

    with pytest.raises(AssertionError, match="DISAGREE: hasty") as failure:
        testing.check_solver(Hasty(), examples=20)
    assert "sample_weight = " in "".join(failure.value.__notes__)


def test_sound_parts_pass():
    testing.check_kernel(lambda X, Z: RBF()(X, Z) + 1, examples=30)
    testing.check_problem(lambda X, y: KernelRisk(X, y, Huber()), testing.regression_data())
    testing.check_solver("interior_point", testing.risk_problems())
