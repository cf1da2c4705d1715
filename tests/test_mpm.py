"""Minimax probability machines, as problems."""

import math
import pickle
import tracemalloc

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris, load_wine
from sklearn.preprocessing import scale

import optkm
from optkm import testing
from optkm.kernels import RBF, Linear, Polynomial, Precomputed, Sigmoid
from optkm.problems import MPM, QSMPM, Balanced, Biased, MinimumError, SparseMPM
from optkm.solvers.alternating import alternate

XOR = [[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1]


def lifted(X):
    first, second = np.triu_indices(X.shape[1])
    return np.hstack([X[:, first] * X[:, second] / np.where(first == second, 2, 1), X])


def moments(Z, y, ridge=0.0):
    covariances = [np.cov(Z[y == c].T, bias=True) + ridge * np.diag(Z.var(axis=0)) for c in (-1, 1)]
    return Z[y > 0].mean(axis=0) - Z[y < 0].mean(axis=0), np.array(covariances)


def by_hand(Z, y, ridge):
    """1 / κ, from the lifted matrix itself."""
    w = cp.Variable(Z.shape[1])
    spreads = [
        cp.norm(
            cp.hstack(
                [
                    (Z[y == c] - Z[y == c].mean(axis=0)) @ w / math.sqrt((y == c).sum()),
                    cp.multiply(ridge**0.5 * Z.std(axis=0), w),
                ]
            )
        )
        for c in (-1, 1)
    ]
    return cp.Problem(cp.Minimize(sum(spreads)), [moments(Z, y)[0] @ w == 1]).solve(solver="CLARABEL")


def test_two_small_cases():
    solution = optkm.solve(MPM([[2], [4], [-2], [2]], [1, 1, 0, 0], ridge=0))
    assert (solution.kappa, solution.alpha, solution.b) == pytest.approx((1, 0.5, 2 / 3))
    # The positive class has no spread along w, so the boundary keeps just clear of it.
    problem = MPM(X := [[0, 2], [2, 2], [1, 1], [1, -1], [-1, 1], [-1, -1]], [1, 1, 0, 0, 0, 0], ridge=0)
    optkm.cross_check(problem).assert_agree()
    assert (solution := optkm.solve(problem)).kappa == pytest.approx(2)
    assert_allclose(solution.w, [0, 0.5], atol=1e-7)
    assert (problem.decision_function(solution, X) > 1e-7).tolist() == [True] * 2 + [False] * 4


@pytest.mark.parametrize(
    ("kind", "ridge", "kappa", "alpha", "t", "offset"),
    [
        (MPM, 0, 1.90623884, 0.78419191, 0.521896, 0.021896),
        (QSMPM, 0, 2.25102446, 0.83517691, 0.410666, 0.026139),
        (QSMPM, 0.1, 1.67797836, 0.73791880, 0.485509, 0.038010),
    ],
)
def test_check_values_by_each_solver(i2, kind, ridge, kappa, alpha, t, offset):
    report = optkm.cross_check(problem := kind(i2.X, i2.y, ridge=ridge), ["native", "alternating", "clarabel"])
    report.assert_agree()
    assert [1 / s.objective for s in report.solutions.values()] == pytest.approx([kappa] * 3, rel=1e-6)
    best = report.solutions["native"]
    assert best.gap < 1e-12
    assert_allclose([best.kappa, best.alpha, best.b], [kappa, alpha, offset], atol=1e-6)
    assert -problem.decision_function(best, i2.X[i2.y < 0]).mean() == pytest.approx(t, abs=1e-6)
    testing.assert_valid_problem(problem)


def test_check_values_of_the_variants(i2):
    assert optkm.solve(MPM(i2.X, i2.y, i2.Kr, 0.01)).kappa == pytest.approx(2.011215, rel=1e-6)
    assert optkm.solve(MPM(i2.Kr(i2.X), i2.y, Precomputed(), 0.01)).kappa == pytest.approx(2.011215, rel=1e-6)
    assert optkm.solve(MPM(i2.X, i2.y, Polynomial(2, 1), 0)).kappa == pytest.approx(2.25102446, rel=1e-6)
    for goal, value in (Biased(0.9), 1.8689637), (MinimumError(0.5), 0.839515), (MinimumError(0.7), 0.855852):
        (report := optkm.cross_check(QSMPM(i2.X, i2.y, 0, goal=goal))).assert_agree()
        assert report.solutions["native"].objective == pytest.approx(value, rel=1e-6)
    (report := optkm.cross_check(SparseMPM(i2.X, i2.y, 0.1, 0, select="terms"))).assert_agree()
    assert (best := report.solutions["clarabel"]).objective == pytest.approx(0.6080225, rel=1e-6)
    assert (best.status, np.count_nonzero(best.w)) == ("optimal", 7)
    assert best.kappa == pytest.approx(1 / np.sqrt(moments(lifted(i2.X), i2.y)[1] @ best.w @ best.w).sum())


def test_the_papers_iteration_depends_on_units_and_ours_does_not(i2):
    X = load_iris().data[50:] * 1e-3
    delta, covariances = moments(lifted(X), i2.y)
    *_, w = alternate(delta, covariances)
    assert 1 / np.sqrt(covariances @ w @ w).sum() == pytest.approx(1.595, abs=1e-3)
    for solver in "native", "alternating":
        assert optkm.solve(QSMPM(X + 1e3, i2.y, 0), solver).kappa == pytest.approx(2.25102446, rel=1e-6)


def test_more_terms_than_samples():
    X, y = load_wine(return_X_y=True)
    X, y = scale(X[29:89]), y[29:89]
    report = optkm.cross_check(QSMPM(X, y, 0))
    assert (report.conclusion, report.solutions["native"].status) == (
        "2 solvers agree that the guarantee is vacuous.",
        "vacuous",
    )
    assert "use a positive ridge" in report.solutions["native"].message
    assert optkm.solve(QSMPM(X, y, 0.1)).kappa == pytest.approx(3.725378, rel=1e-6)


def test_equal_means_are_infeasible():
    for problem in MPM(*XOR), MPM(*XOR, Linear()), MPM(np.ones((4, 2)), XOR[1]), SparseMPM(*XOR, degree=1):
        (report := optkm.cross_check(problem)).assert_agree()
        for solution in report.solutions.values():
            assert (solution.status, solution.alpha) == ("infeasible", 0)
            assert "equal means" in solution.message


@pytest.mark.parametrize("solver", ["native", "alternating", "clarabel"])
def test_a_constant_in_a_kernels_features_is_no_signal(solver):
    rng = np.random.default_rng(0)
    X = np.vstack([[0, 0], rng.integers(0, 4, (90, 2))])  # The origin's kernel values are all 1.
    y = X.sum(axis=1) + rng.standard_normal(91) > 3
    kappa = optkm.solve(QSMPM(X, y, 0)).kappa
    assert optkm.solve(MPM(X, y, Polynomial(2, 1), 0), solver).kappa == pytest.approx(kappa, rel=1e-6)
    for kernel in RBF(1.0), Linear():
        assert optkm.solve(MPM(np.full((91, 2), 0.3), y, kernel), solver).status == "infeasible"


def test_a_solved_problem_can_be_pickled(i2):
    for problem in QSMPM(i2.X, i2.y), MPM(i2.X, i2.y, i2.Kr), SparseMPM(i2.X, i2.y):
        objective = optkm.solve(problem).objective
        assert optkm.solve(pickle.loads(pickle.dumps(problem))).objective == pytest.approx(objective)


def test_a_sparse_machine_can_be_vacuous(i2):
    assert optkm.solve(SparseMPM(np.column_stack([i2.X, i2.y]), i2.y, 0.1, 0, degree=1)).status == "vacuous"


def test_a_wide_sparse_machine_holds_no_covariance_matrix():
    X, y = np.random.default_rng(0).standard_normal((12, 3000)), np.tile([-1, 1], 6)
    tracemalloc.start()
    solution = optkm.solve(SparseMPM(X, y, 0.1, 0.5, degree=1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    scaled = solution.w * X.std(axis=0)
    sigmas = [np.sqrt((X[y == c] @ solution.w).var() + 0.5 * scaled @ scaled) for c in (-1, 1)]
    assert (solution.status, solution.objective) == ("optimal", pytest.approx(sum(sigmas) + 0.1 * abs(scaled).sum()))
    assert peak < 8 * 3000**2


def test_a_guarantee_that_is_out_of_reach_is_infeasible(i2):
    delta, covariances = moments(i2.X, i2.y)
    most = 1 - 1 / (1 + delta @ np.linalg.solve(covariances[0], delta))
    assert optkm.solve(MPM(i2.X, i2.y, ridge=0, goal=Biased(most - 1e-3))).status == "optimal"
    (report := optkm.cross_check(MPM(i2.X, i2.y, ridge=0, goal=Biased(most + 1e-3)))).assert_agree()
    assert report.solutions["native"].status == "infeasible"
    assert f"At most {most:.6g}" in report.solutions["native"].message


def test_biased_for_one_class_is_biased_for_the_other_with_swapped_labels(i2):
    ours = optkm.solve(QSMPM(i2.X, i2.y, goal=Biased(0.85, on="positive"), mean_error=0.2))
    swapped = optkm.solve(QSMPM(i2.X, -i2.y, goal=Biased(0.85), mean_error=0.2))
    assert ours.alphas[1] == pytest.approx(0.85)
    assert_allclose([*ours.w, ours.b], [*-swapped.w, -swapped.b], atol=1e-9)


def test_minimum_error_finds_the_higher_of_two_peaks():
    rng = np.random.default_rng(0)
    X, y = np.vstack([rng.normal(0, [1, 3], (200, 2)), rng.normal(1.3, [3, 0.9], (200, 2))]), np.repeat([-1, 1], 200)
    delta, covariances = moments(X, y)
    angles, share = np.linspace(0, np.pi / 2, 800), np.linspace(0, 1, 800)[:, None]
    W = np.array([np.cos(angles), np.sin(angles)])
    low, high = delta @ W / np.sqrt(np.einsum("ia,cij,ja->ca", W, covariances, W))
    for prior in 0.4, 0.5, 0.6:
        scores = 1 - (1 - prior) / (1 + (share * low) ** 2) - prior / (1 + ((1 - share) * high) ** 2)
        assert scores[400].max() < min(scores[:100].max(), scores[-100:].max())
        best = optkm.solve(MPM(X, y, ridge=0, goal=MinimumError(prior)), tol=1e-10)
        assert scores.max() <= best.objective <= scores.max() + 1e-5


def test_robustness(i2):
    plain, wary = (optkm.solve(MPM(i2.X, i2.y, ridge=0, mean_error=error)) for error in (0, 0.5))
    assert_allclose(wary.w, plain.w)
    assert wary.alpha == pytest.approx(1 - 1 / (1 + (plain.kappa - 0.5) ** 2))
    assert "nothing is guaranteed" in optkm.solve(MPM(i2.X, i2.y, mean_error=5)).message
    X = load_iris().data[50:]
    in_features, in_span = MPM(X, i2.y, None, 0, covariance_error=0.3), MPM(X, i2.y, Linear(), 0.3)
    assert optkm.solve(in_features).kappa == pytest.approx(optkm.solve(in_span).kappa, rel=1e-9)


@given(testing.classification_data(), st.sampled_from([0.1, 1e-3, 10.0]))
def test_the_optimum_is_that_of_the_lifted_matrix(data, ridge):
    if (solution := optkm.solve(QSMPM(*data, ridge))).status != "infeasible":
        Z = lifted(scale(data[0]))
        assert solution.objective == pytest.approx(by_hand(Z[:, Z.std(axis=0) > 1e-9], data[1], ridge), rel=1e-6)


@settings(max_examples=150)
@given(
    testing.classification_data(testing.points(20)),
    st.sampled_from(["auto", 0, 0.01]),
    st.sampled_from([Balanced(), Biased(0.3), Biased(0.8, "positive"), MinimumError()]),
    st.data(),
)
def test_native_and_clarabel_agree(data, ridge, goal, more):
    assume(ridge or goal != MinimumError())  # If a class has no spread, that goal has a supremum and no optimum.
    kind = more.draw(st.sampled_from([MPM, QSMPM]))
    kernel = {"kernel": more.draw(st.none() | testing.kernels())} if kind is MPM and ridge else {}
    weight = more.draw(testing.sample_weights(len(data[1])))
    optkm.cross_check(kind(*data, ridge=ridge, sample_weight=weight, goal=goal, **kernel)).assert_agree()


@settings(max_examples=40)
@given(testing.classification_data(), st.sampled_from(["features", "terms"]), st.sampled_from([0.1, 1.0]), st.data())
def test_the_sparse_certificate_holds_at_any_point(data, select, sparsity, more):
    best = optkm.solve(problem := SparseMPM(*data, sparsity, select=select))
    guess = problem.certify(best.w + more.draw(st.sampled_from([0, 0.01, 1])) * np.cos(np.arange(len(best.w))))
    assert best.status in ("optimal", "infeasible")
    testing.assert_weak_duality([best.certificate, guess])


@pytest.mark.parametrize("goal", [Balanced(), Biased(0.5), MinimumError()])
def test_a_poor_direction_is_not_certified(i2, goal):
    best = optkm.solve(problem := QSMPM(i2.X, i2.y, goal=goal))
    poor = problem.certify(3 * best.w + 0.1)
    assert poor.gap > 1e-3
    assert poor.lower <= best.objective + best.roundoff <= poor.upper + 2 * best.roundoff
    assert not problem.certify(-best.w).feasible


@pytest.mark.parametrize(("ridge", "spread"), [("auto", 1.0), (0, 1.0), (0, 0.03)])
def test_the_krylov_path_gives_the_optimum(ridge, spread):
    rng = np.random.default_rng(0)
    y = np.repeat([-1, 1], 900)
    X = rng.standard_normal((1800, 22)) * np.where(y[:, None] > 0, spread ** rng.random(22), 1) + 0.1 * y[:, None]
    best = optkm.solve(problem := QSMPM(X, y, ridge), tol=1e-9)
    assert best.objective == pytest.approx(optkm.solve(problem, "alternating").objective, rel=1e-6)


def test_redundant_features_change_nothing(i2):
    X = np.column_stack([i2.X, np.full(100, 0.1), (i2.X[:, 0] + i2.X[:, 1] / 3).astype(np.float32)])
    assert optkm.solve(MPM(X, i2.y, ridge=0)).kappa == pytest.approx(1.90623884, rel=1e-6)
    assert optkm.solve(QSMPM(X, i2.y, ridge=0)).kappa == pytest.approx(2.25102446, rel=1e-6)


@pytest.mark.parametrize(("n", "d"), [(100_000, 20), (200, 400)])
def test_the_lifted_matrix_is_never_held(n, d):
    X = np.random.default_rng(0).standard_normal((n, d))
    optkm.solve(QSMPM(X[:50, :3], np.arange(50) % 2))
    tracemalloc.start()
    solution = optkm.solve(QSMPM(X, (X**2).sum(axis=1) > d))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert solution.status == "optimal"
    assert peak < 8 * n * d * (d + 3) / 2 / 3


def test_a_problem_past_the_budget_is_refused_with_what_would_fit():
    X, y = np.random.default_rng(0).standard_normal((1000, 60)), np.arange(1000) % 2
    with pytest.raises(MemoryError, match="27 features would fit, or 422 samples"):
        QSMPM(X, y, max_memory=10)
    assert optkm.solve(QSMPM(X[:, :27], y, max_memory=10)).status == "optimal"
    assert optkm.solve(QSMPM(X[:422], y[:422], max_memory=10)).status == "optimal"
    with pytest.raises(MemoryError, match="422 would fit"):
        MPM(X, y, RBF(), max_memory=10)
    assert optkm.solve(MPM(X, y, Linear(), max_memory=10)).status == "optimal"  # It needs only its factor.


def test_bad_settings_are_named(i2):
    for options, message in [
        ({"ridge": -1}, "ridge"),
        ({"ridge": "none"}, "ridge"),
        ({"mean_error": -1}, "mean_error"),
        ({"kernel": Sigmoid(1.0)}, "indefinite"),
        ({"goal": "biased"}, "goal must be"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            MPM(i2.X, i2.y, **options)
    assert optkm.solve(MPM(i2.X, i2.y, Sigmoid(1.0), indefinite="clip")).convexity == "clipped"
