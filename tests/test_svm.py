import math
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning

from optkm import cross_check, solve, testing
from optkm.kernels import RBF, Function, Linear, PNormT
from optkm.problems import SVMDual
from optkm.solvers import SolverError, descent

ROUTES = ["native", "smo", "interior_point", "clarabel"]


@pytest.mark.parametrize("solver", [*ROUTES, "scs", "osqp"])
@pytest.mark.parametrize(
    ("kernel", "C", "objective", "b"),
    [("Kt", 1, 18.6385373, -0.124001), ("Kr", 1, 17.8861274, -0.131296), ("Kt", math.inf, 23.3735232, None)],
)
def test_check_values(i2, solver, kernel, C, objective, b):
    solution = solve(SVMDual(i2.X, i2.y, getattr(i2, kernel), C), solver, tol=1e-7)
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(objective, rel=2e-7)
    assert b is None or solution.b == pytest.approx(b, abs=1e-5)


def test_with_no_free_vector_the_bias_is_the_middle_of_its_interval(i2):
    solution = solve(SVMDual(i2.X, i2.y, i2.Kt, 0.01))
    assert solution.objective == pytest.approx(0.97090643)
    assert solution.b == pytest.approx(-0.007117, abs=1e-6)


@pytest.mark.parametrize("solver", ROUTES)
def test_an_infeasible_hard_margin_is_reported(i2, solver):
    assert solve(SVMDual(i2.X, i2.y, i2.Kl, math.inf), solver).status == "infeasible"


@pytest.mark.parametrize("solver", ["native", "interior_point", "clarabel"])
@pytest.mark.parametrize("C", [1e-10, 1e10])
def test_the_gap_means_the_same_at_any_cost(i2, solver, C):
    solution = solve(SVMDual(i2.X, i2.y, i2.Kt, C), solver)
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(100 * C if C < 1 else 23.3735232, rel=1e-6, abs=0)


@pytest.mark.parametrize("form", ["primal", "dual"])
def test_both_cvxpy_forms_have_the_optimum(i2, form):
    assert SVMDual(i2.X, i2.y, i2.Kr).to_cvxpy(form).solve(solver="CLARABEL") == pytest.approx(17.8861274)


@given(testing.svm_problems())
def test_solvers_agree_and_weak_duality_holds(problem):
    testing.assert_valid_problem(problem)


@given(testing.classification_data(), testing.kernels())
def test_solvers_agree_on_a_hard_margin_or_that_there_is_none(data, kernel):
    eigenvalues = np.linalg.eigvalsh(kernel(data[0]))
    if not ((eigenvalues > 1e-14 * eigenvalues[-1]) & (eigenvalues < 1e-7 * eigenvalues[-1])).any():
        cross_check(SVMDual(*data, kernel, math.inf)).assert_agree()


def test_libsvm_agrees(libsvm):
    # It keeps kernel values in float32, which limits its gap.
    testing.check_solver(libsvm, testing.svm_problems(testing.kernels().map(lambda k: k.normalized())), tol=1e-3)


@given(testing.classification_data(), testing.kernels(), st.data())
def test_order_labels_and_repetition_change_nothing(data, kernel, draws):
    X, y = data
    weight = draws.draw(testing.sample_weights(len(y)))
    order, repeated = draws.draw(st.permutations(range(len(y)))), np.repeat(np.arange(len(y)), weight.astype(int))
    problem = SVMDual(X, y, kernel, 1, weight)
    original = solve(problem, tol=1e-8)
    for same, sign in [
        (SVMDual(X[order], y[order], kernel, 1, weight[order]), 1),
        (SVMDual(X, -y, kernel, 1, weight), -1),
        (SVMDual(X[repeated], y[repeated], kernel), 1),
    ]:
        solution = solve(same, tol=1e-8)
        assert solution.objective == pytest.approx(original.objective, rel=2e-8)
        # The primal is strongly convex in w, so a gap g puts w within √(2g) of the optimum.
        reach = 2 * np.sqrt(2e-8 * original.upper * kernel.diagonal(X))
        ours = problem.decision_function(original, X) - original.b
        assert (abs(sign * (same.decision_function(solution, X) - solution.b) - ours) <= reach + 1e-12).all()


@pytest.mark.parametrize("kernel", [RBF(), 0.5 * RBF() + PNormT(1.5), Function(RBF(), psd=True)])
@pytest.mark.parametrize("C", [0.1, 30])
def test_a_certificate_is_true_when_recomputed_from_the_whole_matrix(noisy, kernel, C):
    X, y = noisy
    solution = solve(SVMDual(X, y, kernel, C))
    alpha, f = solution.alpha, kernel(X) @ (solution.alpha * y)
    dual = alpha.sum() - (alpha * y) @ f / 2
    primal = (alpha * y) @ f / 2 + C * np.maximum(0, 1 - y * (f + solution.b)).sum()
    assert (alpha.min(), alpha.max() <= C, abs(alpha @ y) < 1e-9 * C) == (0, True, True)
    assert (solution.lower, solution.upper) == pytest.approx((dual, primal), rel=1e-10)
    assert (primal - dual) / primal <= 1e-6


def test_any_point_is_judged(i2):
    problem = SVMDual(i2.X, i2.y, i2.Kr)
    best = solve(problem)
    rough = problem.certify(np.full(100, 0.5))
    assert rough.feasible
    assert rough.lower < best.lower <= best.upper < rough.upper
    assert problem.certify({"alpha": best.alpha, "b": best.b + 1}).gap > 0.1
    for infeasible in 2 * best.alpha, -best.alpha, best.alpha * (i2.y > 0):
        assert (problem.certify(infeasible).feasible, problem.certify(infeasible).lower) == (False, -math.inf)


@pytest.mark.parametrize("C", [1e4, 1e7])
def test_a_dual_that_smo_crawls_through_is_finished_by_newton_steps(i2, C):
    solution = solve(SVMDual(i2.X * [1, 10, 1, 0.1], i2.y, Linear(), C), tol=1e-4)
    assert solution.status == "optimal"
    assert solution.iterations < 1e6


@pytest.mark.parametrize("solver", ROUTES)
@pytest.mark.parametrize(("limit", "status"), [({"max_iter": 2}, "iteration_limit"), ({"max_time": 0}, "time_limit")])
def test_a_limit_gives_an_honest_status_and_true_bounds(i2, solver, limit, status):
    with pytest.warns(ConvergenceWarning, match=next(iter(limit))):
        solution = solve(SVMDual(i2.X, i2.y, i2.Kr), solver, **limit)
    assert solution.status == status
    assert solution.lower < 17.8861274 < solution.upper


def test_an_unprovable_tolerance_stalls(i2):
    with pytest.warns(ConvergenceWarning, match="rounding"):
        assert solve(SVMDual(i2.X, i2.y, i2.Kr), tol=1e-17).status == "stalled"


def test_a_warm_start_saves_work_and_may_be_infeasible(cancer):
    problem = SVMDual(*cancer, C=10)
    cold = solve(problem)
    assert solve(problem, start=cold).iterations == 0
    warm = solve(problem, start=solve(SVMDual(*cancer, C=10.1)))
    assert warm.iterations < cold.iterations
    assert warm.objective == pytest.approx(cold.objective, rel=1e-6)
    assert solve(problem, start=np.full(569, -50.0)).objective == pytest.approx(cold.objective, rel=1e-6)


def test_progress_is_kept_and_printed_when_asked(noisy, capsys):
    solution = solve(SVMDual(*noisy), verbose=True)
    assert solution.history[0].gap > 1e-2 > solution.history[-1].gap == solution.gap
    assert "certified gap" in capsys.readouterr().out


def test_data_as_users_hold_it(i2):
    X, labels = i2.X.copy(), pd.Series(np.where(i2.y > 0, "yes", "no"), dtype="category")
    problems = [SVMDual(pd.DataFrame(X), labels, i2.Kr), SVMDual(X.tolist(), i2.y > 0, i2.Kr), SVMDual(X, i2.y, i2.Kr)]
    X[:] = 0
    for problem in [*problems, pickle.loads(pickle.dumps(problems[0]))]:
        assert pickle.loads(pickle.dumps(solve(problem))).b == pytest.approx(-0.131296, abs=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"C": 0}, "C must be"),
        ({"C": math.nan}, "C must be"),
        ({"y": [1, 1, 1]}, "one class"),
        ({"y": [0, 1, 2]}, "two classes, but y has 3"),
        ({"y": [0, 1]}, "inconsistent numbers"),
        ({"y": ["a", None, "b"]}, "missing"),
        ({"sample_weight": [1, -1, 1]}, "negative"),
        ({"sample_weight": [0, 1, 1]}, "one class"),
        ({"indefinite": "ignore"}, "indefinite must be one of"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        SVMDual(**{"X": np.eye(3), "y": [0, 1, 1]} | arguments)


def test_bad_settings_are_named(i2):
    problem = SVMDual(i2.X, i2.y)
    with pytest.raises(ValueError, match="no solver 'magic'"):
        solve(problem, "magic")
    with pytest.raises(ValueError, match="tol must be"):
        solve(problem, tol=0)
    with pytest.raises(ValueError, match="each of the 100 samples"):
        solve(problem, start=[1, 2])
    with pytest.raises(SolverError, match="does not support"):
        solve(problem, "scipy")


def test_a_model_too_large_for_cvxpy_is_refused_at_once():
    problem = SVMDual(np.arange(300_000.0)[:, None], np.arange(300_000) % 2)
    with pytest.raises(SolverError, match="GB of memory"):
        solve(problem, "clarabel")


def test_working_sets_reach_every_variable_when_residuals_stay_the_same():
    """With K near I, a variable's residual hardly changes until it is chosen, so it cannot seed the choice."""
    n, rng = 9000, np.random.default_rng(0)
    X, y = rng.standard_normal((n, 12)), rng.random(n) < 0.475
    solution = solve(SVMDual(X, y, RBF(4.0)), "smo", tol=1e-4)
    assert (solution.status, len(solution.history) < 150) == ("optimal", True)


def test_variables_that_were_pruned_too_soon_return(noisy, monkeypatch):
    problem, left = SVMDual(*noisy, C=10), []
    expected = solve(problem, "smo").objective
    prune = descent.Descent.prune
    monkeypatch.setattr(descent, "_WORTH_PRUNING", 0)
    monkeypatch.setattr(descent.Descent, "prune", lambda self, _: prune(self, -1.0) or left.append(len(self._active)))
    solution = solve(problem, "smo")
    assert min(left) < np.count_nonzero(solution.alpha)
    assert (solution.status, solution.objective) == ("optimal", pytest.approx(expected, rel=1e-6))
