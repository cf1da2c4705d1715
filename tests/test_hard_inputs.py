"""Ordinary inputs on which a solver could be silently wrong, or never return."""

import math

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning

import optkm
from optkm import cross_check, solve
from optkm.kernels import RBF, DistanceKernel, IndefiniteKernelError, Linear, Polynomial
from optkm.losses import Piecewise
from optkm.problems import CvxpyProblem, KernelRisk, KernelSpace, NuSVMDual, SVMDual


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("solver", ["native", "interior_point"])
@pytest.mark.parametrize("outlier", [1e7, 1e9])
def test_an_outlier_that_dwarfs_the_objective_does_not_end_the_fit_early(rng, solver, outlier):
    X = rng.normal(size=(300, 2))
    y = np.r_[outlier, np.sin(2 * X[1:, 0]) + 0.1 * rng.normal(size=299)]
    assert_allclose(optkm.SVR(solver=solver).fit(X, y).predict(X), svm.SVR().fit(X, y).predict(X), atol=0.03)


def test_nor_does_a_heavy_pair_of_contradicting_samples(rng):
    X = rng.normal(size=(300, 2))
    X[1], y, weight = X[0], np.r_[False, True, X[2:, 0] * X[2:, 1] > 0], np.r_[1e7, 1e7, np.ones(298)]
    assert optkm.SVC().fit(X, y, weight).score(X, y) > 0.93


@pytest.mark.parametrize("scale", [1e-30, 1e-20, 1e25, 1e100])
def test_features_beyond_float32(wine, scale):
    expected = optkm.SVC(tol=1e-8).fit(*wine).solution_.objective
    assert optkm.SVC(tol=1e-8).fit(wine[0] * scale, wine[1]).solution_.objective == pytest.approx(expected)


def test_features_whose_squares_overflow(wine):
    with pytest.raises(ValueError, match="overflows"):
        optkm.SVC().fit(wine[0] * 1e200, wine[1])


@pytest.mark.parametrize("rows", [40, 150])
def test_a_huge_code_for_missing_values_spoils_no_distance(rng, rows):
    X = rng.normal(size=(200, 2))
    X[:rows, 0] = 1e17
    assert_allclose(RBF(1.0)(X), np.exp(-cdist(X, X, "sqeuclidean")), atol=1e-13)


@pytest.mark.parametrize("n", [80, 2100])
def test_one_long_point_does_not_hide_indefiniteness(rng, n):
    X = np.r_[np.full((1, 3), 3000.0), rng.normal(size=(n, 3))]
    with pytest.raises(IndefiniteKernelError):
        KernelSpace(X, Polynomial(3, 1.0, -1.0))


def test_a_margin_too_thin_for_float64_is_not_called_absent():
    X, y = np.linspace(0, 1, 14)[:, None], np.arange(14) % 2
    for problem in [
        SVMDual(X, y, RBF(4.0), math.inf),
        SVMDual(X, y, RBF(1e-20), math.inf),
        SVMDual(np.r_[X, [[1e10]]], np.r_[y, 0], RBF(1e-19), math.inf),
        NuSVMDual(X, y, RBF(1e-20)),
    ]:
        with pytest.warns(ConvergenceWarning):
            assert solve(problem).status == "stalled"


@pytest.mark.parametrize("solver", ["native", "clarabel"])
def test_a_timestamp_does_not_hide_the_margin_in_another_feature(rng, solver):
    y = np.arange(100) % 2
    X = np.c_[y + rng.uniform(0, 0.1, 100), 1.7e9 + rng.uniform(0, 1e7, 100)]
    near = np.c_[X[:, 0], (X[:, 1] - 1.7e9) / 1e4]  # The timestamp's weight is still as good as free.
    for declare in lambda X: SVMDual(X, y, Linear(), math.inf), lambda X: NuSVMDual(X, y, Linear()):
        assert solve(declare(X), solver).objective == pytest.approx(solve(declare(near)).objective, rel=1e-5)


def test_equal_rows_with_opposite_labels_have_no_hard_margin():
    X = np.r_[0, np.linspace(0, 1, 14)][:, None]
    assert solve(SVMDual(X, np.arange(15) % 2, RBF(4.0), math.inf)).status == "infeasible"


def test_solvers_that_rounding_defeats_are_not_called_wrong(i2):
    report = cross_check(SVMDual(i2.X, i2.y), ["native", "interior_point"], tol=1e-17)
    assert (report.agree, report.wrong) == (False, {})
    assert not cross_check(SVMDual(i2.X, i2.y), ["native", "native"]).agree


def test_an_unbounded_stationary_problem_is_refused(wine):
    with pytest.raises(ValueError, match="no bound"):
        optkm.LSSVC(kernel="sigmoid", indefinite="stationary").fit(*wine)


def test_a_one_class_plane_that_does_not_exist_is_an_error(wine):
    with pytest.raises(ValueError, match="surround the origin"):
        optkm.OneClassSVM(kernel="linear").fit(wine[0])


@pytest.mark.parametrize("bias", ["none", "penalized"])
def test_the_interior_point_starts_far_outside(rng, bias):
    for _ in range(20):
        loss = Piecewise([0], [(0, -1.5, rng.uniform(0.01, 2)), (0, -1.5)], on="residual")
        problem = KernelRisk(rng.normal(size=(30, 2)), 50 * rng.normal(size=30), loss, C=100, bias=bias)
        assert solve(problem, "interior_point").status == "optimal"


def test_a_traced_sum_of_comparisons_is_numpys():
    class Step(DistanceKernel):
        def profile(self, distance):
            return 1.0 * ((distance < 3) + (distance < 5))

    assert Step()([[0], [4], [9]]).tolist() == [[1, 1, 0], [1, 1, 0], [0, 0, 1]]


@pytest.mark.parametrize(("solver", "factor"), [("native", -1), ("native", 1e-9), ("clarabel", -1), ("clarabel", 0.01)])
def test_the_bias_does_not_depend_on_how_the_balance_is_written(i2, solver, factor):
    space, alpha = KernelSpace(i2.X, i2.Kr), cp.Variable(100, bounds=[0, 1])
    beta, spare = cp.multiply(i2.y, alpha), cp.Variable(bounds=[0, 1])
    constraints = [1e9 * spare == 5e8, balance := factor * cp.sum(beta) == 0]
    model = cp.Problem(cp.Maximize(cp.sum(alpha) - space.quad_form(beta) / 2), constraints)
    assert solve(CvxpyProblem(model, space, beta=beta, b=balance), solver).b == pytest.approx(-0.131296, abs=1e-4)
    with pytest.raises(ValueError, match="sum of beta"):
        CvxpyProblem(model, space, beta=beta, b=constraints[0])


def test_a_loose_bound_does_not_hide_a_violation(i2):
    w = cp.Variable(3, name="w")
    problem = CvxpyProblem(cp.Problem(cp.Minimize(cp.norm(w)), [cp.sum(w) >= 1, w <= 1e7]), KernelSpace(i2.X))
    assert not problem.certify({"w": np.zeros(3)}).feasible


def test_a_free_model_whose_optimum_is_zero(wine):
    space, a = KernelSpace(wine[0][::3], RBF(0.3)), cp.Variable(60, nonneg=True)
    for measure in cp.sum_squares, cp.norm:
        model = cp.Problem(cp.Minimize(measure(space.K @ a - space.K.sum(axis=1))))
        cross_check(CvxpyProblem(model, space, beta=a), ["auto", "clarabel", "scs"]).assert_agree()


@pytest.mark.parametrize("kernel", ["rbf", "precomputed"])
def test_probabilities_with_class_weights_and_tiny_or_absent_classes(wine, kernel):
    X, y = RBF()(wine[0]) if kernel == "precomputed" else wine[0], wine[1].copy()
    for size in 3, 1:
        y[:3], y[:size] = 0, 3
        fits = [
            optkm.SVC(kernel=kernel, probability=True, random_state=0, class_weight={names[0]: 9, names[1]: 0})
            .fit(X, names[y])
            .predict_log_proba(X)
            for names in (np.arange(4), np.arange(4) + 1, np.array(list("abcd")))
        ]
        assert fits[0].shape == (len(X), 3)
        assert_allclose(fits[1:], fits[:2])
