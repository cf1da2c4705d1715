"""Badly scaled and degenerate data, for every estimator and through both routes."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import optkm
from optkm import solve
from optkm.kernels import RBF, Linear, Polynomial
from optkm.losses import EpsilonInsensitive, Hinge, HuberizedHinge
from optkm.problems import MPM, QSMPM, Alignment, EasyMKL, KernelRisk, MultiKernelDual, SmoothSVM, SVMDual
from optkm.scaling import Scaling

rng = np.random.default_rng(0)
X, WIDE = rng.normal(size=(16, 2)), rng.normal(size=(16, 30))
y = (X[:, 0] + X[:, 1] ** 2 / 2 + rng.normal(size=16) > 0).astype(int)

KERNEL_MACHINES = optkm.SVC, optkm.NuSVC, optkm.LSSVC, optkm.SVR, optkm.SmoothSVC, optkm.MPMClassifier
ESTIMATORS = [
    *(kind(kernel=kernel) for kind in KERNEL_MACHINES for kernel in ("rbf", "linear")),
    *(optkm.KernelPCA(2), optkm.OneClassSVM(), optkm.QSSVC(), optkm.QSMPMClassifier()),
    *(optkm.FuzzySVC(), optkm.MultiKernelSVC()),
]
DATA = {
    "times 1e6": X * 1e6,
    "one times 1e6": X * [1, 1e6],
    "offset 1e4": X + 1e4,
    "offset 1e8": X + 1e8,
    "offset 1e8 in float32": (1000 * X + 1e8).astype(np.float32),
    "outliers": np.r_[X[:2] * 1e4, X[2:]],
    "opposite labels": np.r_[X[:-1], X[y != y[-1]][:1]],
    "a constant feature": np.c_[X, np.full(16, 7.1)],
    "wide": WIDE,
    "wide times 1e6": WIDE[:, :20] * 1e6,
}
every_estimator = pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
both_routes = pytest.mark.parametrize("solver", ["native", "clarabel"])


def values(model, X):
    name = next(name for name in ("decision_function", "transform", "predict") if hasattr(model, name))
    return getattr(model, name)(X)


def assert_routes_agree(estimator, X, y):
    """Warnings are errors here, so each route has ended with a certificate."""
    native, generic = (clone(estimator).set_params(solver=solver).fit(X, y) for solver in ("native", "clarabel"))
    assert native.solution_.status == generic.solution_.status == "optimal"
    assert native.solution_.objective == pytest.approx(generic.solution_.objective, rel=2e-4, abs=0)
    assert np.isfinite([values(native, X), values(generic, X)]).all()


@every_estimator
@pytest.mark.parametrize("data", DATA)
def test_both_routes_certify_hard_data(estimator, data):
    assert_routes_agree(_large_nu(estimator) if "nu" in vars(estimator) else estimator, DATA[data], y)


def _large_nu(estimator):
    """At a smaller one these classes overlap, and the margin is zero."""
    return clone(estimator).set_params(nu=1.9 * min(y.mean(), 1 - y.mean()))


@pytest.mark.parametrize("estimator", [estimator for estimator in ESTIMATORS if "C" in vars(estimator)], ids=repr)
@pytest.mark.parametrize("C", [1e-10, 1e10])
def test_both_routes_certify_any_cost(estimator, C):
    assert_routes_agree(clone(estimator).set_params(C=C), X, y)


@pytest.mark.parametrize("kind", [*KERNEL_MACHINES, optkm.OneClassSVM, optkm.KernelPCA])
@pytest.mark.parametrize("gamma", [1e-12, 1e12])
def test_any_gamma_is_certified_unless_the_model_lives_on_the_kernels_last_digits(kind, gamma):
    estimator = kind(kernel="rbf", gamma=gamma)
    if gamma > 1 or kind not in (optkm.NuSVC, optkm.MPMClassifier, optkm.KernelPCA):
        assert_routes_agree(estimator, X, y)
    else:
        with pytest.warns(ConvergenceWarning, match="rounding"):
            estimator.fit(X, y)


@every_estimator
def test_one_sample_in_each_class(estimator):
    assert_routes_agree(estimator, X[:3], np.arange(3))


@every_estimator
@both_routes
def test_equal_rows_give_a_constant_or_an_error(estimator, solver):
    model, same = clone(estimator).set_params(solver=solver), np.full((16, 2), 0.3)
    if isinstance(model, optkm.NuSVC | optkm.MPMClassifier | optkm.QSMPMClassifier):
        with pytest.raises(ValueError, match=r"margin is zero|equal means"):
            model.fit(same, y)
    else:
        assert model.fit(same, y).solution_.status == "optimal"
        assert np.ptp(values(model, same), axis=0).max() == 0


@every_estimator
def test_one_sample_against_a_thousand(estimator):
    model, points = clone(estimator), np.r_[[[4.0, 4.0]], np.random.default_rng(1).normal(size=(1000, 2))]
    if isinstance(model, optkm.NuSVC):
        with pytest.raises(ValueError, match=r"allow at most 0\.001998"):
            model.fit(points, np.arange(1001) == 0)
        model.set_params(nu=1e-3)
    assert model.fit(points, np.arange(1001) == 0).solution_.status == "optimal"


@pytest.mark.parametrize("kind", [*KERNEL_MACHINES, optkm.OneClassSVM, optkm.KernelPCA])
@both_routes
def test_a_polynomial_that_overflows_and_two_rows_that_hang_libsvm(kind, solver):
    with pytest.raises(ValueError, match="overflows"):
        kind(kernel="poly", degree=30, gamma=1e6, solver=solver).fit(X * 1e6, y)
    model = kind(kernel="poly", degree=2, solver=solver).fit([[1, 99999], [2, 99999]], [0, 1])
    assert model.solution_.status == "optimal"


@every_estimator
@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_features_whose_squares_leave_float64_are_scaled_or_refused(estimator, scale):
    if isinstance(estimator, optkm.QSMPMClassifier | optkm.MultiKernelSVC):  # They standardise.
        plain, far = (clone(estimator).fit(X * factor, y).solution_.objective for factor in (1, scale))
        assert far == pytest.approx(plain, rel=2e-4)
    elif scale > 1 or estimator.get_params().get("kernel") != "linear" or not isinstance(estimator, optkm.SmoothSVC):
        with pytest.raises(ValueError, match=r"overflow|underflow"):
            clone(estimator).fit(X * scale, y)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_standard_units_at_any_scale(scale):
    assert_allclose(Scaling.standard(X * scale, np.ones(16))(X * scale), (X - X.mean(axis=0)) / X.std(axis=0))


@pytest.mark.parametrize(
    "estimator",
    [
        *(kind(kernel="linear") for kind in (optkm.SVC, optkm.LSSVC, optkm.SVR, optkm.MPMClassifier, optkm.KernelPCA)),
        *(
            optkm.MultiKernelSVC(kernels=[RBF(), Linear()], weights=weights)
            for weights in ("alignment", "proportional", "margin", "easymkl")
        ),
    ],
    ids=repr,
)
@both_routes
def test_an_offset_changes_no_prediction(estimator, solver):
    near, far = (values(clone(estimator).set_params(solver=solver).fit(Z, y), Z) for Z in (X, X + 1e8))
    assert_allclose(far, near, atol=0.02)


@both_routes
@pytest.mark.parametrize("smoothing", ["pade33", "exact"])
def test_a_smooth_risk_that_is_too_stiff_for_its_gradient_to_vanish(solver, smoothing):
    near, far = (solve(SmoothSVM(X + offset, y, smoothing), solver, tol=1e-5) for offset in (1e5, 1e8))
    assert far.objective == pytest.approx(near.objective, rel=1e-4)
    wide = np.random.default_rng(0).normal(size=(16, 250))
    small, large = (solve(SmoothSVM(wide * scale, y, smoothing), solver, tol=1e-4) for scale in (1e4, 1e6))
    assert large.objective * 1e4 == pytest.approx(small.objective, rel=0.05)


@pytest.mark.parametrize("C", [1, 1e10])
@both_routes
def test_a_cost_that_dwarfs_the_norm_gives_the_hard_margin(C, solver):
    for loss, bias in (Hinge(), "penalized"), (EpsilonInsensitive(), "free"):
        expected = solve(KernelRisk(WIDE * 1e2, y, loss, Linear(), 1, bias=bias)).objective
        found = solve(KernelRisk(WIDE * 1e6, y, loss, Linear(), C, bias=bias), solver, tol=1e-4).objective
        assert found * 1e8 == pytest.approx(expected, rel=1e-3)


def test_an_offset_does_not_hide_that_the_hulls_meet():
    assert solve(SVMDual(X + 1e6, y, Linear(), math.inf)).status == "infeasible"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_rounding_is_counted_where_a_quadratic_loss_is_zero():
    problem = KernelRisk([[1e7], [1e7 + 1]], [0, 1], HuberizedHinge(), Polynomial(3), C=1e3)
    assert (solution := solve(problem)).status == "optimal" or solution.roundoff > 1e-6 * solution.upper
    point = {"beta": np.zeros(2), "coef": np.ones(4), "b": -1e21}
    assert problem.certify(point).proven_gap > 0.1  # Huge rounding must not make this look like an optimum of zero.


def test_easy_mkl_on_linear_kernels_alone():
    assert solve(EasyMKL(X * [1, 1e4], y, [Linear(), Linear()]), "multipliers", tol=1e-3).status == "optimal"


def test_kernels_of_very_different_sizes_are_named():
    with pytest.warns(ConvergenceWarning, match=r"Kernel 1 has values up to .* normalized"):
        solve(MultiKernelDual(X[:6] + 1e6, y[:6], [RBF(), Polynomial(2)]))
    assert "The kernels [0] are constant" in solve(Alignment(X, y, [RBF(1e-20), RBF()])).message


@both_routes
def test_a_huge_ridge_leaves_the_difference_of_the_means(solver):
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    distance = np.linalg.norm(Z[y == 1].mean(axis=0) - Z[y == 0].mean(axis=0))
    assert solve(MPM(X, y, ridge=1e30), solver).objective == pytest.approx(2e15 / distance)
    assert solve(QSMPM(X, y, ridge=1e30), solver).status == "optimal"


@pytest.mark.parametrize("kernel", [Linear(), RBF(1e-20)], ids=repr)
def test_a_kernel_mpm_does_not_call_rounding_optimal(kernel):
    with pytest.warns(ConvergenceWarning, match="hides directions"):
        solve(MPM(X + 1e8, y, kernel, ridge=1.0))


@pytest.mark.parametrize("epsilon", [0, 0.1])
@both_routes
def test_an_infinite_cost_keeps_every_target_in_the_tube(epsilon, solver):
    model = optkm.SVR(C=math.inf, epsilon=epsilon, solver=solver).fit(X, y)
    assert abs(model.predict(X) - y).max() <= epsilon + 1e-9
    assert model.solution_.objective == pytest.approx(
        optkm.SVR(C=1e5, epsilon=epsilon).fit(X, y).solution_.objective, rel=2e-4
    )
    with pytest.raises(ValueError, match="within epsilon of every target"):
        model.set_params(kernel="linear").fit(X, y)


def test_smo_alone_certifies_a_regression_whose_cost_dwarfs_its_coefficients():
    points = np.random.default_rng(0).normal(size=(300, 11))  # There is no room for Newton steps.
    assert optkm.SVR(C=1e10, cache_size=1).fit(points[:, 1:], points[:, 0]).solution_.status == "optimal"


@both_routes
def test_huge_targets(solver):
    assert optkm.SVR(tol=1e-7, solver=solver).fit(X, 1e9 * WIDE[:, 0]).solution_.status == "optimal"
    far = KernelRisk(X, targets := 1e9 + WIDE[:, 0], EpsilonInsensitive(), C=100)
    solution = solve(far, solver, tol=1e-4)
    assert "centre them" in solution.message
    near = KernelRisk(X, targets - 1e9, EpsilonInsensitive(), C=100)
    assert solution.upper == pytest.approx(near.certify({**solution, "b": solution.b - 1e9}).upper, rel=1e-12)


def test_a_tiny_cache_still_has_room_for_newton_steps():
    with pytest.warns(ConvergenceWarning, match="margin is next to zero"):
        model = optkm.NuSVC(nu=0.05, gamma=1e-6, cache_size=1e-3).fit(X, y)
    assert model.n_iter_[0] < 10**7


@both_routes
def test_a_polynomial_mpm_without_a_ridge_on_offset_features(solver):
    points = (rng := np.random.default_rng(0)).normal(size=(100, 2))
    labels = np.sin(points[:, 0]) + 0.3 * rng.normal(size=100) > 0
    found = solve(MPM(points * [1, 30] + 100, labels, Polynomial(2), ridge=0), solver, tol=1e-4)
    assert found.objective == pytest.approx(solve(QSMPM(points, labels, ridge=0)).objective, rel=1e-4)
