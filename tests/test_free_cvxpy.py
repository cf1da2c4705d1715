import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import optkm
from optkm import cross_check, solve, testing
from optkm.kernels import RBF, Sigmoid
from optkm.losses import Squared
from optkm.problems import CvxpyProblem, KernelRisk, KernelSpace, NuSVMDual, SVMDual
from optkm.solvers import SolverError


def svm_dual(space, y, C=1.0, norm=None):
    alpha = cp.Variable(len(y), name="alpha", nonneg=True)
    beta = cp.multiply(y, alpha)
    objective = cp.Maximize(cp.sum(alpha) - (norm or space.quad_form)(beta) / 2)
    return CvxpyProblem(cp.Problem(objective, [alpha <= C, balance := y @ alpha == 0]), space, beta=beta, b=balance)


def svm_primal(space, y, C=1.0, extra=lambda w: []):
    w, b = cp.Variable(space.L.shape[1]), cp.Variable()
    risk = cp.sum(cp.pos(1 - cp.multiply(y, space.L @ w + b)))
    return CvxpyProblem(cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * risk), extra(w)), space, w=w, b=b)


@pytest.fixture
def space(i2):
    return KernelSpace(i2.X, i2.Kr)


@pytest.mark.parametrize("solver", ["native", "clarabel"])
@pytest.mark.parametrize("by_factor", [False, True])
def test_a_handwritten_dual_is_recognised_and_certified(i2, space, solver, by_factor):
    problem = svm_dual(space, i2.y, norm=(lambda beta: cp.sum_squares(space.L.T @ beta)) if by_factor else None)
    solution = solve(problem, solver, tol=1e-8)
    assert (solution.status, solution.objective) == ("optimal", pytest.approx(17.8861274))
    assert solution.b == pytest.approx(-0.131296, abs=1e-5)
    assert problem.certify({"alpha": 0.9 * solution.alpha}).gap > 1e-3


def test_handwritten_duals_hold_up_on_degenerate_data():
    testing.check_problem(lambda X, y: svm_dual(KernelSpace(X), y))


def test_overlapping_sums_that_are_equivalent_to_disjoint_ones(i2, space):
    alpha = cp.Variable(100, bounds=[0, 1])
    beta = cp.multiply(i2.y, alpha)
    model = cp.Problem(cp.Minimize(space.quad_form(beta) / 2), [cp.sum(alpha) == 30, cp.sum(beta) == 0])
    expected = solve(NuSVMDual(i2.X, i2.y, i2.Kr, 0.3)).objective
    assert solve(CvxpyProblem(model, space, beta=beta), "native").objective == pytest.approx(expected)


def test_variables_without_bounds(i2, space):
    beta = cp.Variable(100)
    objective = cp.Maximize(i2.y @ beta - space.quad_form(beta) / 2 - cp.sum_squares(beta) / 2)
    problem = CvxpyProblem(cp.Problem(objective, [balance := cp.sum(beta) == 0]), space, beta=beta, b=balance)
    cross_check(problem).assert_agree()
    ours = KernelRisk(i2.X, i2.y, Squared(), i2.Kr)
    assert_allclose(*(p.decision_function(solve(p, "interior_point"), i2.X) for p in (problem, ours)), rtol=1e-6)
    simplex = cp.Problem(cp.Minimize(space.quad_form(beta) + 3), [beta >= 0, 2 * cp.sum(beta) == 2])
    testing.assert_valid_problem(CvxpyProblem(simplex, space, beta=beta))


def test_a_changed_parameter_is_noticed(i2, space):
    problem = svm_dual(space, i2.y, C := cp.Parameter(value=5.0))
    assert solve(problem).objective > 30
    C.value = 1.0
    assert solve(problem).objective == pytest.approx(17.8861274)


@pytest.mark.parametrize("C", [1.0, 1e-7])
def test_any_other_model_is_solved_but_not_certified(i2, space, C):
    problem, builtin = svm_primal(space, i2.y, C), SVMDual(i2.X, i2.y, i2.Kr, C)
    solution, expected = solve(problem), solve(builtin, tol=1e-9)
    assert (solution.status, solution.solver, solution.gap) == ("uncertified", "clarabel", np.inf)
    assert solution.objective == pytest.approx(expected.objective, rel=1e-6, abs=0)
    with pytest.raises(SolverError, match="not a bound on one variable"):
        solve(problem, "native")


def test_a_primal_predicts_new_points_and_is_checked_between_backends(i2, space):
    problem, builtin, Z = svm_primal(space, i2.y), SVMDual(i2.X, i2.y, i2.Kr), i2.X + 0.3
    report, expected = cross_check(problem), builtin.decision_function(solve(builtin), Z)
    assert (report.agree, set(report.solutions)) == (True, {"clarabel", "scs"})
    assert "no certificate" in report.conclusion
    assert_allclose(problem.decision_function(report.solutions["clarabel"], Z), expected, atol=1e-3)


def test_a_backends_word_is_checked_against_the_others(i2, space):
    class Boastful:
        name = "boastful"

        def objection(self, problem):
            return None

        def candidates(self, problem, run):
            run.vouched = True
            yield {name: 0.9 * value for name, value in solve(problem).items()}

    assert list(cross_check(svm_primal(space, i2.y), ["clarabel", "scs", Boastful()]).wrong) == ["boastful"]


def test_an_infeasible_model_is_an_error(i2, space):
    with pytest.raises(SolverError, match="infeasible"):
        solve(svm_primal(space, i2.y, extra=lambda w: [w[0] >= 1, cp.norm(w) <= 0.5]))


def test_an_indefinite_matrix_cannot_slip_through(i2, space):
    with pytest.raises(ValueError, match="indefinite"):
        svm_dual(KernelSpace(i2.X, Sigmoid(0.5), indefinite="stationary"), i2.y)
    with pytest.raises(ValueError, match="indefinite"):
        solve(svm_dual(space, i2.y, norm=lambda beta: cp.quad_form(beta, cp.psd_wrap(Sigmoid(0.5)(i2.X)))))


def test_a_model_must_say_how_it_predicts(space):
    model = cp.Problem(cp.Minimize(cp.sum_squares(x := cp.Variable(100))))
    for arguments, message in [
        ({"beta": x, "w": x}, "only one of"),
        ({"beta": x[:5]}, "shape"),
        ({"beta": x, "b": cp.Variable()}, "own variables"),
        ({"beta": x, "b": cp.sum(x) == 0}, "equality of the model"),
    ]:
        with pytest.raises(ValueError, match=message):
            CvxpyProblem(model, space, **arguments)


@pytest.mark.parametrize("declare", [svm_dual, svm_primal])
def test_it_makes_an_estimator(wine, declare):
    class Handwritten(optkm.Classifier):
        def formulate(self, data):
            return declare(KernelSpace(data.X, RBF()), data.y, data.weight if declare is svm_dual else 1.0)

    expected = optkm.SVC(tol=1e-8, decision_function_shape="ovo").fit(*wine).decision_function(wine[0])
    model = Handwritten(tol=1e-8, decision_function_shape="ovo").fit(*wine)
    assert_allclose(model.decision_function(wine[0]), expected, atol=1e-3)
