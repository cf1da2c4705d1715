import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from optkm import cross_check, losses, solve, testing
from optkm.kernels import RBF, Precomputed
from optkm.losses import Piecewise
from optkm.problems import KernelRisk, NuSVMDual, OneClassDual, SVMDual

pytestmark = pytest.mark.usefixtures("quiet_blas")

R = np.linspace(-3, 3, 61)
PLUS = np.maximum(R, 0)
STANDARD = [
    (losses.Hinge(), PLUS, 17.8861274),
    (losses.SquaredHinge(), PLUS**2 / 2, 9.6401913),
    (losses.Squared(on="margin"), R**2 / 2, 9.9130644),
    (losses.Pinball(0.3), np.maximum(R, -0.3 * R), 21.5964292),
    (losses.HuberizedHinge(0.5), np.where(R < 0.5, PLUS**2, R - 0.25), 12.9256364),
    (losses.Quantile(0.9), np.maximum(0.9 * R, -0.1 * R), 10.9553754),
    (losses.EpsilonInsensitive(0.1), np.maximum(abs(R) - 0.1, 0), 27.8391235),
    (losses.Huber(0.5), np.where(abs(R) < 0.5, R**2 / 2, abs(R) / 2 - 0.125), 12.4049358),
]


@pytest.mark.parametrize("solver", ["native", "smo", "interior_point", "clarabel"])
@pytest.mark.parametrize(("loss", "values", "optimum"), STANDARD)
def test_check_values(i2, solver, loss, values, optimum):
    assert_allclose(loss(R), values, atol=1e-15)
    X, y = (i2.X, i2.y) if loss.on == "margin" else (i2.X[:, :3], i2.X[:, 3])
    assert solve(KernelRisk(X, y, loss, RBF(0.25)), solver, tol=1e-7).objective == pytest.approx(optimum, rel=2e-7)


def test_least_squares_is_one_linear_solve(i2):
    solution = solve(KernelRisk(i2.X, i2.y, losses.Squared(), i2.Kr), "interior_point", tol=1e-12)
    assert (solution.iterations, solution.b) == (1, pytest.approx(-0.154659, abs=1e-6))


def test_conjugates():
    assert_allclose(losses.Hinge().conjugate([-0.1, 0, 0.5, 1, 1.1]), [np.inf, 0, 0, 0, np.inf])
    assert_allclose(losses.EpsilonInsensitive(0.1).conjugate([-1, -0.5, 0, 1]), [0.1, 0.05, 0, 0.1])
    assert_allclose(losses.HuberizedHinge(0.5).conjugate([0, 0.5, 1]), [0, 1 / 16, 1 / 4])
    testing.check_loss(testing.losses(8) | st.sampled_from([row[0] for row in STANDARD]), examples=500)


@settings(max_examples=3 * settings().max_examples)
@given(testing.risk_problems())
def test_the_derived_dual_of_any_convex_loss_agrees_with_clarabel_on_the_primal(problem):
    testing.assert_valid_problem(problem)


@given(
    testing.losses(), testing.classification_data(), st.sampled_from([-2, 0.5]), st.sampled_from(["none", "penalized"])
)
def test_a_loss_need_not_have_a_minimum(loss, data, tilt, bias):
    tilted = Piecewise(loss.knots, [(c0 + np.pi, c1 + tilt, c2) for c0, c1, c2 in loss.polynomials], on=loss.on)
    testing.assert_valid_problem(KernelRisk(*data, tilted, bias=bias))


@given(testing.risk_problems().filter(lambda problem: problem.bias == "free"))
def test_the_free_bias_minimises_the_primal(problem):
    beta = np.sin(np.arange(len(problem.y))) * (problem.sample_weight > 0)
    best, b = problem.certify(beta), problem.complete(beta)["b"]
    for step in -1, -1e-4, 1e-4, 1:
        assert best.upper <= problem.certify({"beta": beta, "b": b + step}).upper + best.roundoff


@pytest.mark.parametrize("bias", ["free", "penalized", "none"])
@pytest.mark.parametrize("loss", [losses.EpsilonInsensitive(), losses.Huber(0.3), losses.Squared()])
def test_a_certificate_is_true_when_recomputed_from_the_whole_matrix(noisy, loss, bias):
    X, y = noisy[0], np.sin(noisy[0][:, 0]) + noisy[1] / 4 + 2
    solution = solve(KernelRisk(X, y, loss, bias=bias))
    beta, b, f = solution.beta, solution.b, RBF()(X) @ solution.beta
    norm = beta @ f + (b * b if bias == "penalized" else 0)
    primal, dual = norm / 2 + loss(y - f - b).sum(), beta @ y - loss.conjugate(beta).sum() - norm / 2
    assert {"free": beta.sum(), "penalized": beta.sum() - b, "none": b}[bias] == pytest.approx(0, abs=1e-9)
    assert 0 <= (primal - dual) / primal + 1e-12 <= 1e-6


def test_a_penalised_bias_is_a_constant_feature(i2):
    plain = solve(KernelRisk(i2.Kr(i2.X) + 1, i2.y, kernel=Precomputed(), bias="none")).objective
    for X, kernel in (i2.X, i2.Kr), (i2.Kr(i2.X), Precomputed()):
        assert solve(KernelRisk(X, i2.y, kernel=kernel, bias="penalized")).objective == pytest.approx(plain)


def test_a_free_bias_absorbs_a_huge_offset_in_the_targets(i2):
    problem = KernelRisk(i2.X[:, :3], i2.X[:, 3] + 1e7, losses.EpsilonInsensitive(), RBF(0.25))
    report = cross_check(problem)
    report.assert_agree()
    assert report.solutions["native"].objective == pytest.approx(27.8391235)


@pytest.mark.parametrize(
    ("knots", "polynomials", "message"),
    [
        ([0, 1], [(0,), (0, 1), (1,)], "not convex at r = 1: its slope falls from 1 to 0"),
        ([0], [(0,), (1,)], "not convex at r = 0: its value jumps from 0 to 1"),
        ([0, 2], [(0,), (0, 4, -1), (4,)], "not convex between r = 0 and 2"),
        ([1, 0], [(0,)] * 3, "knots must increase"),
        ([0], [(0,)], "2 pieces"),
        ([], [(0, 0, 0, 1)], "each piece must be"),
    ],
)
def test_a_bad_loss_is_refused_with_the_place(knots, polynomials, message):
    with pytest.raises(ValueError, match=message):
        Piecewise(knots, polynomials)


def test_bad_problems_are_named(i2):
    with pytest.raises(ValueError, match="without bound"):
        KernelRisk(i2.X, i2.y, Piecewise([0], [(0, 1), (0, 2)], on="residual"))
    with pytest.raises(ValueError, match='on="residual", so y must be numbers'):
        KernelRisk(i2.X, ["a", "b"] * 50, losses.Squared())
    with pytest.raises(TypeError, match="loss must be a loss object"):
        KernelRisk(i2.X, i2.y, "hinge")
    with pytest.raises(ValueError, match=r"allow at most 0\.2"):
        NuSVMDual(i2.X, np.arange(100) < 10)


def test_the_derived_dual_is_displayed(i2):
    problem = KernelRisk(i2.X, i2.y, losses.EpsilonInsensitive(1e-5), bias="penalized")
    for formula in "ℓ(r) = -r - 1e-05  for r ≤ -1e-05", "ℓ*(a) = 1e-05 a  for 0 ≤ a ≤ 1", "βᵀ(K + 1)β":
        assert formula in str(problem)
    for shown in problem, SVMDual(i2.X, i2.y), NuSVMDual(i2.X, i2.y), OneClassDual(i2.X):
        latex = shown._repr_latex_()
        assert (latex.isascii(), latex.count("{") - latex.count("}"), r"\text{dual}" in latex) == (True, 0, True)


@given(testing.classification_data(), testing.kernels(), st.sampled_from([0.1, 0.5, 1.0]), st.data())
def test_the_nu_machines(data, kernel, share, draws):
    X, y = data
    weight = draws.draw(testing.sample_weights(len(y)))
    most = 2 * min(weight[y > 0].sum(), weight[y < 0].sum()) / weight.sum()
    testing.assert_valid_problem(NuSVMDual(X, y, kernel, share * most, weight))
    testing.assert_valid_problem(OneClassDual(X, kernel, share, weight))
