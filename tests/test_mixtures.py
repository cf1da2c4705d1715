import math

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning

from optkm import cross_check, solve, testing, weighting
from optkm.kernels import RBF, IndefiniteKernelError, Laplacian, Linear, PNormT, Polynomial, Sigmoid
from optkm.losses import EpsilonInsensitive, Hinge, Pinball, SquaredHinge
from optkm.problems import Alignment, EasyMKL, FuzzySVM, KernelSpace, MultiKernelDual, Polarization, SVMDual

pytestmark = pytest.mark.usefixtures("quiet_blas")

BANKS = st.lists(testing.kernels(), min_size=1, max_size=3)
both = pytest.mark.parametrize("solver", ["native", "clarabel"])


@pytest.fixture
def model(i2):
    return i2.X, i2.y, [i2.Kt, i2.Kr, i2.Kl]


@both
def test_check_values_of_alignment(model, solver):
    solution = solve(problem := Alignment(*model), solver)
    assert_allclose(solution.weights, [0, 0.747057, 0.252943], atol=1e-5)
    assert solution.alignment == pytest.approx(0.591909, abs=5e-7)
    assert weighting.centered_alignment(*model[:2], problem.mixture(solution)) == pytest.approx(solution.alignment)
    assert solution.objective == pytest.approx(-((100 * solution.alignment) ** 2))
    poor = problem.certify({"u": np.ones(3)})
    assert poor.lower < solution.objective < poor.upper


@both
@pytest.mark.parametrize(
    ("norm", "optimum", "weights"), [(1, 16.405246, [0.649, 0.012, 0.339]), (2, 12.459416, [0.729, 0.488, 0.479])]
)
def test_check_values_of_margin_mkl(model, solver, norm, optimum, weights):
    solution = solve(problem := MultiKernelDual(*model, norm=norm), solver)
    assert solution.objective == pytest.approx(optimum)
    assert_allclose(solution.weights, weights, atol=1e-3)
    plain = SVMDual(*model[:2], problem.mixture(solution))
    assert_allclose(
        problem.decision_function(solution, -model[0]), plain.decision_function(solve(plain), -model[0]), atol=2e-3
    )


@pytest.mark.parametrize("norm", [1, 1.5, 4])
def test_margin_mkl_has_the_optimum_of_the_group_norm_primal(model, norm):
    X, y, kernels = model
    factors, b = [KernelSpace(X, kernel).L for kernel in kernels], cp.Variable()
    ws = [cp.Variable(L.shape[1]) for L in factors]
    margins = cp.multiply(y, sum(L @ w for L, w in zip(factors, ws, strict=True)) + b)
    size = cp.pnorm(cp.hstack([cp.norm(w) for w in ws]), 2 * norm / (norm + 1))
    expected = cp.Problem(cp.Minimize(size**2 / 2 + cp.sum(cp.pos(1 - margins)))).solve(solver="CLARABEL")
    solution = solve(MultiKernelDual(*model, norm=norm))
    assert (solution.objective, solution.iterations < 15) == (pytest.approx(expected), True)


def test_given_weights_are_an_svm_and_poor_ones_are_judged(model):
    fixed = solve(MultiKernelDual(*model, weights=[0, 1, 0]), "smo")
    assert fixed.objective == pytest.approx(17.8861274)
    learned = MultiKernelDual(*model)
    assert learned.certify(fixed).lower < 16.405246 < learned.certify(fixed).upper
    assert not learned.certify({**fixed, "weights": [1, 1, 0]}).feasible
    assert solve(learned, start=solve(learned)).iterations <= 2
    summed = solve(SVMDual(*model[:2], sum(model[2]))).objective
    assert solve(MultiKernelDual(*model, norm=math.inf)).objective == pytest.approx(summed)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert solve(learned, max_iter=1).lower < 16.405246


@pytest.mark.parametrize("loss", [Pinball(0.3), SquaredHinge(), EpsilonInsensitive()])
@pytest.mark.parametrize("bias", ["free", "penalized", "none"])
def test_margin_mkl_with_memberships_and_other_losses(model, loss, bias):
    X, y, kernels = model
    cross_check(MultiKernelDual(X[::2], y[::2], kernels, loss=loss, bias=bias, membership="euclidean")).assert_agree()


def test_many_classes_share_their_weights(wine):
    X, y, kernels = wine[0][::2], wine[1][::2], [PNormT(), RBF(), Linear().normalized()]
    report = cross_check(problem := MultiKernelDual(X, y, kernels))
    report.assert_agree()
    solution = report.solutions["native"]
    pairs = [solve(SVMDual(X[y != left], y[y != left], problem.mixture(solution))) for left in range(3)]
    assert sum(pair.objective for pair in pairs) == pytest.approx(solution.objective, rel=2e-6)
    assert problem.decision_function(solution, X).shape == (len(X), 3)


@both
def test_check_values_of_easy_mkl(model, solver):
    solution = solve(EasyMKL(*model), solver)
    assert solution.objective == pytest.approx(0.1912976)
    assert_allclose(solution.weights, [0.497, 0.246, 0.257], atol=1e-3)


@both
def test_check_values_of_polarization(wine, solver):
    solution = solve(Polarization(*wine, [PNormT()], bounds={"v": (0.01, 50)}), solver)
    assert (solution.objective, round(solution.parameters[0], 3)) == (pytest.approx(178.585448), 5.449)
    four = [[0, 0], [1, 0], [0, 2], [3, 2]], [0, 0, 1, 1], [PNormT(1)]
    solution = solve(Polarization(*four, bounds={"v": (0.1, 10)}, affinity=PNormT(1)), solver)
    assert (solution.objective, round(solution.parameters[0], 4)) == (pytest.approx(4.027207), 3.9936)


def test_no_parameter_beats_the_certified_bound(wine):
    kernels = [PNormT(1.5), 3 * RBF().on([0, 6]), Laplacian(), Polynomial(), Linear()]
    problem = Polarization(*wine, kernels, bounds={"v": (0.01, 50), "gamma": (1e-3, 30)})
    solution = solve(problem, tol=1e-9)
    best = weighting.improved_local_polarization(*wine, problem.kernels_at(solution))
    assert_allclose(best, [peak.value for peak in problem.peaks], rtol=1e-10)
    for share in np.linspace(0, 1, 25):
        theta = np.array([0.01 * 5000**share, *[1e-3 * 3e4**share] * 2, 1 + round(2 * share), 0])
        scores = weighting.improved_local_polarization(*wine, problem.kernels_at({"parameters": theta}))
        assert (scores <= [peak.bound + 1e-8 for peak in problem.peaks]).all()
    start, end, _ = problem.peaks[0].intervals[problem.peaks[0].intervals[:, 0].argsort()].T
    assert (start[0], *start[1:], 50) == (0.01, *end)


def test_the_published_model_picks_one_kernel_and_the_default_mixes_them(wine):
    kernels = [PNormT(1), PNormT(2), RBF()]
    assert sorted(solve(Polarization(*wine, kernels, "linear")).weights) == [0, 0, 1]
    solution = solve(problem := Polarization(*wine, kernels))
    assert solution.weights.min() > 0.01
    assert problem.on_bounds(solution) == dict.fromkeys(range(3), "upper")
    assert "v = 1 (upper) in kernel 0" in solution.message
    assert solve(Polarization(*wine, [PNormT(), PNormT()])).weights.tolist() == [0.5, 0.5]


def test_the_papers_method_is_judged_by_the_certificate(wine):
    problem = Polarization(*wine, [PNormT(), RBF(), Linear()])
    assert solve(problem, "augmented_lagrangian").objective == pytest.approx(solve(problem).objective)
    with pytest.warns(ConvergenceWarning):
        lost = solve(Polarization(*wine, [PNormT()], bounds={"v": (0.01, 100)}), "augmented_lagrangian")
    assert lost.lower < 178.5 < 178.585448 <= lost.upper + 1e-6


@given(testing.classification_data(), st.lists(testing.kernels(psd=False), min_size=1, max_size=4))
def test_solvers_agree_on_alignment(data, kernels):
    testing.assert_valid_problem(Alignment(*data, kernels))


@given(testing.classification_data(), BANKS, st.sampled_from(["entropic", "quadratic", "linear"]))
def test_solvers_agree_on_polarization(data, kernels, regularizer):
    testing.assert_valid_problem(Polarization(*data, kernels, regularizer, bounds={"v": (0.1, 20)}))


@settings(max_examples=settings().max_examples // 2)
@given(testing.classification_data(), BANKS, st.sampled_from([1, 1.3, 2]), st.sampled_from([Hinge(), Pinball(0.3)]))
def test_solvers_agree_on_margin_mkl(data, kernels, norm, loss):
    testing.assert_valid_problem(MultiKernelDual(*data, kernels, norm=norm, loss=loss))


@given(testing.classification_data(), BANKS, st.sampled_from(["weighted_mahalanobis", "mahalanobis", "euclidean"]))
def test_solvers_agree_on_easy_mkl_and_the_fuzzy_svm(data, kernels, membership):
    testing.assert_valid_problem(EasyMKL(*data, kernels, 0.2))
    testing.assert_valid_problem(FuzzySVM(*data, kernels[0], membership=membership))


@pytest.mark.parametrize(
    ("problem", "arguments", "message"),
    [
        (Alignment, {"kernels": RBF()}, "must be a list"),
        (Alignment, {"y": np.zeros(100)}, "two classes"),
        (MultiKernelDual, {"weights": [1, 1]}, "each of the 3 kernels"),
        (MultiKernelDual, {"weights": [1, -1, 1]}, "negative"),
        (MultiKernelDual, {"norm": 0.5}, "norm must be"),
        (MultiKernelDual, {"membership": np.full(100, -1)}, "membership must not be negative"),
        (EasyMKL, {"lam": 2}, "lam must be"),
        (Polarization, {"bounds": {"v": (2, 1)}}, "upper bound of v"),
        (Polarization, {"bounds": {"sigma": (1, 2)}}, "bounds must be"),
        (Polarization, {"regularizer": "l1"}, "regularizer must be"),
    ],
)
def test_bad_input_is_named(model, problem, arguments, message):
    with pytest.raises(ValueError, match=message):
        problem(**dict(zip(("X", "y", "kernels"), model, strict=True)) | arguments)


def test_margin_mkl_names_an_indefinite_kernel(i2):
    with pytest.raises(IndefiniteKernelError, match="Sigmoid"):
        MultiKernelDual(i2.X, i2.y, [10 * RBF(9.0), 0.01 * Sigmoid()])


def test_margin_mkl_on_raw_features_keeps_its_best_point():
    X, y = load_breast_cancer(return_X_y=True)
    solution = solve(MultiKernelDual(X[:200], y[:200], [Linear(), RBF(1e-4), RBF(0.1)]), tol=1e-5)
    assert solution.objective == pytest.approx(8.387662, rel=1e-5)


def test_alignment_survives_an_offset_or_says_that_it_cannot(i2):
    assert solve(Alignment(i2.X + 1e8, i2.y, [Linear(), i2.Kr])).objective == pytest.approx(-3503.56114)
    problem = Alignment(i2.X + 1e6, i2.y, [lambda X, Z: X @ Z.T, i2.Kr])  # A function hides that it is linear.
    with pytest.warns(ConvergenceWarning, match="rounding"):
        assert solve(problem).objective == pytest.approx(-3503.56114, rel=1e-4)


def test_a_flat_score_ends_its_search(i2):
    flat = Polarization(np.r_[i2.X, i2.X], np.r_[i2.y, 3 - i2.y], [RBF()], affinity=None).peaks[0]
    assert len(flat.intervals) < 5000
    assert flat.value <= flat.bound


def test_alignment_proves_nothing_if_a_kernel_that_varies_is_lost_in_rounding(i2):
    X = np.c_[i2.X[:, 2] + 1e8, np.ones(100)]
    assert solve(Alignment(X, i2.y, [RBF(), Polynomial().on([1])])).status == "optimal"
    with pytest.warns(ConvergenceWarning, match="constant to within rounding"):
        assert solve(Alignment(X, i2.y, [RBF(), Polynomial().on([0])])).status == "stalled"
