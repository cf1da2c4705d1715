"""The smoothing functions, the smooth SVM and its estimator."""

import math
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.polynomial import Polynomial
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.svm import LinearSVC

import optkm
from optkm import testing
from optkm.kernels import RBF, Precomputed, Sigmoid
from optkm.losses import SMOOTHINGS, Rational, Smoothing, smoothing
from optkm.problems import SmoothSVM

# name: f(0), f(1/2), continuous derivatives, the error constant, and the optimum on I2 at k = 2
FACTS = {
    "sigmoid": (math.log(2), math.log1p(math.exp(0.5)), None, 0.731716, 8.31585005),
    "p2": (1 / 4, 9 / 16, 1, 0.090170, 6.22324552),
    "p4": (3 / 16, 135 / 256, 2, 0.051490, 6.15446970),
    "t3": (1 / 6, 25 / 48, 2, 0.041527, 6.13925312),
    "t5": (3 / 20, 41 / 80, 3, 0.033279, 6.12485591),
    "pade22": (1 / 10, 243 / 484, 4, 0.014967, 6.09909102),
    "pade33": (1 / 14, 2187 / 4372, 6, 0.0076675, 6.09070753),
}
names, sharpness = st.sampled_from(list(FACTS)), st.sampled_from([10, 1, 0.01, 2, 1e4])


@dataclass(frozen=True)
class Hyperbola(Smoothing):
    def tail(self, a):
        root = np.hypot(a, 2)
        h = 2 / (root - a)
        return h, h / root, 2 / root**3


@pytest.mark.parametrize("name", FACTS)
def test_values_and_error_constants(name):
    at_zero, at_half, _, eta, _ = FACTS[name]
    assert_allclose(smoothing(name)([0, 0.5]), [at_zero, at_half], 1e-14)
    assert smoothing(name).error_constant == pytest.approx(eta, rel=4e-5)


@pytest.mark.parametrize(("name", "printed"), [("sigmoid", 0.6927), ("pade22", 0.0139), ("pade33", 0.0051)])
def test_three_published_constants_are_no_bounds(name, printed):
    x = np.linspace(0, 1, 1000)
    assert (smoothing(name)(x) ** 2 - x**2).max() > 1.05 * printed


@given(names, st.floats(-3, 3), st.floats(-3, 3), sharpness)
def test_a_smoothing_is_convex_and_just_above_the_hinge(name, s, t, k):
    f, x, z = smoothing(name), s / k, t / k
    value, slope, bend = f.derivatives(x, k)
    assert 0 <= k**2 * (value**2 - max(x, 0) ** 2) <= f.error_constant * (1 + 1e-9)
    assert 0 <= slope <= 1
    assert bend >= 0
    assert f(z, k) >= value + slope * (z - x) - 1e-14 / k


@given(names, st.floats(-1.5, 1.5), sharpness)
def test_derivatives_are_the_slopes(name, t, k):
    (low, high), (slope_low, slope_high), bends = smoothing(name).derivatives(np.array([t - 1e-6, t + 1e-6]) / k, k)
    assert (high - low) * k / 2e-6 == pytest.approx(smoothing(name).derivatives(t / k, k)[1], abs=1e-6)
    assert bends.min() / k - 1e-6 <= (slope_high - slope_low) / 2e-6 <= bends.max() / k + 1e-5


@pytest.mark.parametrize("name", list(FACTS)[1:])
def test_a_smoothing_is_exactly_as_smooth_as_stated(name):
    f, order = smoothing(name), FACTS[name][2]
    near, nearer = f(np.array([1e-4, 0.5e-4]) - 1)
    assert math.log2(near / nearer) == pytest.approx(order + 1, abs=1e-2)  # where it leaves zero
    # At 0 the tail meets its mirror image. A derivative jumps there if h(a) - h(-a) - a has that power of a.
    a, q = Polynomial([0, 1]), Polynomial(f.q)
    p = (1 + a) ** f.order * Polynomial(f.p)
    assert not (p * q(-a) - p(-a) * q - a * q * q(-a)).coef[: order + 1].any()


def test_the_tail_keeps_its_digits_where_the_printed_formula_cancels():
    assert smoothing("pade33")(-1 + 2.0**-30) == pytest.approx(2.0**-210 / 128, rel=1e-7)


@pytest.mark.parametrize("name", SMOOTHINGS)
def test_the_conic_form_is_the_function(name):
    t, f = np.linspace(-1.5, 1.5, 13), smoothing(name)
    e, constraints = f.epigraph(cp.Constant(t))
    cp.Problem(cp.Minimize(cp.sum(cp.pos(e))), constraints).solve(solver="CLARABEL", canon_backend="SCIPY")
    assert_allclose(np.maximum(e.value, 0), f(t), atol=1e-6)


@pytest.mark.parametrize(
    ("parts", "fault"), [((2, [1], [2]), "kink"), ((2, [1, -1.5], [1]), "h″ ≥ 0"), ((1, [0.5]), "at least 2")]
)
def test_a_faulty_smoothing_is_refused(parts, fault):
    with pytest.raises(ValueError, match=fault):
        Rational(*parts)


def test_wrong_derivatives_are_refused():
    class Careless(Hyperbola):
        def tail(self, a):
            h, slope, bend = super().tail(a)
            return h, slope, 2 * bend

    with pytest.raises(ValueError, match="its own derivatives"):
        Careless()


def test_a_users_own_smoothing_is_solved_by_both_routes(i2):
    problem = SmoothSVM(i2.X, i2.y, Hyperbola(), k=5)
    report = optkm.cross_check(problem)
    report.assert_agree()
    best = report.solutions["native"]
    r = 1 - i2.y * (i2.X @ best.w + best.b)
    assert best.objective == pytest.approx(
        (best.w @ best.w + best.b**2 + (((r + np.hypot(r, 0.4)) / 2) ** 2).sum()) / 2
    )
    with pytest.raises(ValueError, match="no epigraph"):
        problem.to_cvxpy()


@pytest.mark.parametrize("name", SMOOTHINGS)
def test_check_values_by_each_solver(i2, name):
    report = optkm.cross_check(problem := SmoothSVM(i2.X, i2.y, name, k=2), ["newton", "bfgs", "clarabel"])
    report.assert_agree()
    optimum = FACTS[name][4] if name in FACTS else 6.08533445
    assert [s.objective for s in report.solutions.values()] == pytest.approx([optimum] * 3, rel=1e-6)
    assert report.solutions["newton"].iterations <= 8
    testing.assert_valid_problem(problem)


def test_check_values_of_the_point_and_the_kernel_forms(i2):
    solution = optkm.solve(SmoothSVM(i2.X, i2.y, k=2), tol=1e-13)
    assert_allclose([*solution.w, solution.b], [0.296651, 0.299085, -1.179159, -1.088343, -0.053464], atol=1e-6)
    for basis, optimum in (None, 5.67477713), (range(0, 100, 10), 12.76882357):
        for X, kernel in (i2.X, i2.Kr), (i2.Kr(i2.X), Precomputed()):
            problem = SmoothSVM(X, i2.y, k=2, kernel=kernel, basis=basis)
            assert (best := optkm.solve(problem)).objective == pytest.approx(optimum, rel=1e-6)
            assert_allclose(problem.decision_function(best, X), i2.Kr(i2.X, i2.X[problem.basis]) @ best.w + best.b)


@settings(max_examples=40)
@given(testing.classification_data(), st.sampled_from(SMOOTHINGS), st.sampled_from([1, 100, 0.01]), st.data())
def test_native_and_clarabel_agree(data, name, C, more):
    kernel, weight = more.draw(st.none() | testing.kernels(psd=False)), more.draw(testing.sample_weights(len(data[1])))
    optkm.cross_check(SmoothSVM(*data, name, 10, C, kernel, weight)).assert_agree()


@given(testing.classification_data(), names, sharpness, st.sampled_from([1, 100, 0.01]))
def test_solutions_approach_the_exact_one_within_the_corrected_bound(data, name, k, C):
    exact, smooth = (optkm.solve(SmoothSVM(*data, kind, k, C), tol=1e-12) for kind in ("exact", name))
    distance = math.hypot(*(exact.w - smooth.w), exact.b - smooth.b)
    unsure = sum(math.sqrt(2 * (s.upper - s.lower + s.roundoff)) for s in (exact, smooth))
    assert distance <= math.sqrt(C * len(data[1]) * smoothing(name).error_constant / 2) / k + unsure


def test_the_published_bound_fails():
    exact, smooth = (optkm.solve(SmoothSVM([[-1], [1]], [0, 1], n, 1, 100), tol=1e-13) for n in ("exact", "pade33"))
    assert_allclose([exact.w[0], smooth.w[0]], [0.995025, 1.130631], atol=1e-6)
    assert (exact.w[0] - smooth.w[0]) ** 2 > 3 * 0.0026 * 2


@pytest.mark.parametrize("name", FACTS)
@pytest.mark.parametrize("k", [1e6, 1e15, 1e308])
def test_a_large_k_gives_the_exact_solution(i2, name, k):
    solution = optkm.solve(SmoothSVM(i2.X, i2.y, name, k), tol=1e-10)
    assert solution.objective == pytest.approx(6.08533445, rel=1e-8)
    assert solution.iterations < 12


def test_a_large_problem_reaches_clarabel_as_a_sequence_of_qps(cancer):
    problem = SmoothSVM(*cancer)
    assert next(problem.statements()).problem.is_qp()
    optkm.cross_check(problem, tol=1e-9).assert_agree()


@pytest.mark.parametrize("kernel", [None, RBF(), Sigmoid(0.5)])
def test_a_weight_is_a_repeated_row(i2, kernel):
    weight = np.arange(100) % 3
    problems = [
        SmoothSVM(i2.X, i2.y, kernel=kernel, sample_weight=weight),
        SmoothSVM(i2.X.repeat(weight, axis=0), i2.y.repeat(weight), kernel=kernel),
    ]
    assert_allclose(*(p.decision_function(optkm.solve(p, tol=1e-13), i2.X) for p in problems), atol=1e-5)


@pytest.mark.parametrize(("n", "d", "density"), [(30_000, 8, 1), (300, 900, 1), (900, 400, 1), (1500, 6000, 0.01)])
@pytest.mark.parametrize("C", [0.1, 10])
def test_tall_wide_and_sparse_data_agree_with_liblinear(n, d, density, C):
    rng = np.random.default_rng(0)
    X = sparse.random_array((n, d), density=density, rng=rng, data_sampler=rng.standard_normal).tocsr()
    y = X @ rng.standard_normal(d) + rng.standard_normal(n) > 0.3
    peer = LinearSVC(dual=d > n, C=C / 2, tol=1e-8, max_iter=100_000, random_state=0).fit(X, y)
    for held in X, X.toarray():
        model = optkm.SmoothSVC(smoothing="exact", C=C, tol=1e-10).fit(held, y)
        assert_allclose(model.coef_, peer.coef_, atol=1e-4)
        assert_allclose(model.decision_function(held), peer.decision_function(X), atol=1e-3)


def test_sparse_input_is_never_made_dense():
    n, d = 20_000, 2_000_000  # 320 GB if it were dense
    y = np.arange(n) % 3
    X = sparse.csr_array(
        (np.ones(2 * n), np.column_stack([y, 3 + 90 * np.arange(n)]).ravel(), 2 * np.arange(n + 1)), (n, d)
    )
    assert_array_equal(optkm.SmoothSVC().fit(X, y).predict(X), y)


@pytest.mark.parametrize("C", [1, 1e4])
def test_the_full_kernel_form_by_conjugate_gradients(noisy, C):
    X, y = noisy[0][:1300], noisy[1][:1300]
    best, K = optkm.solve(SmoothSVM(X, y, "exact", C=C, kernel=RBF()), tol=1e-9), RBF()(X)
    alpha = C * np.maximum(1 - y * (K @ best.w + best.b), 0)
    dual = alpha.sum() - (((y * alpha) @ K) ** 2).sum() / 2 - (y @ alpha) ** 2 / 2 - alpha @ alpha / (2 * C)
    assert dual == pytest.approx(best.objective, rel=1e-8)


@pytest.mark.parametrize("offset", [1e8, 1e9])
def test_nearly_dependent_columns_do_not_make_newton_crawl(i2, offset):
    near = optkm.solve(SmoothSVM(i2.X + 1e5, i2.y))
    far = optkm.solve(SmoothSVM(i2.X + offset, i2.y), tol=1e-5, max_iter=50)
    assert (far.status, far.objective) == ("optimal", pytest.approx(near.objective, rel=1e-5))


@pytest.mark.parametrize("name", ["coef_", "intercept_"])
def test_coefficients_need_a_fit(name):
    with pytest.raises(NotFittedError):
        getattr(optkm.SmoothSVC(), name)


def test_limits_and_warm_starts(cancer):
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        early = optkm.solve(problem := SmoothSVM(*cancer), max_iter=2)
    cold, warm = optkm.solve(problem), optkm.solve(problem, start=early)
    assert early.lower <= cold.objective < early.upper
    assert warm.iterations == cold.iterations - 2


def test_the_estimator_takes_many_classes_and_a_reduced_basis(wine):
    for options in {}, {"kernel": "rbf"}, {"kernel": "sigmoid", "basis": 30}, {"multiclass": "ovr"}:
        model = optkm.SmoothSVC(**options).fit(*wine)
        assert model.solution_.status == "optimal"
        assert model.score(*wine) > 0.97
        assert hasattr(model, "coef_") == ("kernel" not in options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"smoothing": "pade"}, "smoothing must be one of"),
        ({"k": 0}, "k must be"),
        ({"C": math.inf}, "C must be"),
        ({"basis": 5}, "needs a kernel"),
        ({"kernel": RBF(), "basis": [100]}, "from 0 to 99"),
        ({"kernel": RBF(), "basis": 0.5}, "basis must be"),
    ],
)
def test_bad_settings_are_named(i2, options, message):
    with pytest.raises(ValueError, match=message):
        SmoothSVM(i2.X, i2.y, **options)


def test_gamma_without_a_kernel_is_an_error(i2):
    with pytest.raises(ValueError, match="linear unless"):
        optkm.SmoothSVC(gamma=1).fit(i2.X, i2.y)
