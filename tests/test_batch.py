"""A batch of small tasks certifies itself in compiled code. The problems must confirm each certificate."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from probes import curved, solutions, values
from sklearn.base import clone

import optkm
from optkm.estimators import Task
from optkm.estimators.batched import Batched
from optkm.kernels import RBF, LowRank, PNormT
from optkm.problems import SVMDual

pytestmark = pytest.mark.usefixtures("quiet_blas")


@pytest.fixture
def settled(monkeypatch):
    """How many tasks each batch has solved."""
    counts, solve = [], Batched._solve_together

    def counted(*arguments):
        together = solve(*arguments)
        counts.append(len(together.solutions) - len(together.left) if together else 0)
        return together

    monkeypatch.setattr(Batched, "_solve_together", counted)
    return counts


def assert_confirmed(model, tasks, X):
    scores = values(model, X).reshape(len(X), -1).T
    for task, solution, score in zip(tasks, solutions(model), scores, strict=True):
        certificate = (problem := model.formulate(task)).certify(solution)
        assert certificate.proven_gap <= model.tol
        assert solution.convexity == certificate.convexity
        rounding = solution.roundoff + certificate.roundoff
        for bound in "objective", "lower", "upper":
            assert abs(getattr(solution, bound) - getattr(certificate, bound)) <= rounding
        assert_allclose(score, problem.decision_function(solution, X), 0, 1e-10 * abs(score).max())


MODELS = [
    *(optkm.SVC(C=C, tol=tol) for C, tol in ((1e-3, 1e-4), (1, 0.1), (1, 1e-9), (1e3, 1e-4))),
    *(optkm.SVC(kernel=kernel) for kernel in ("linear", "poly", PNormT(1.5), LowRank(RBF(), 12))),
    optkm.SVC(kernel="sigmoid", indefinite="stationary"),
    optkm.SVC(multiclass="ovr", class_weight="balanced"),
    *(optkm.NuSVC(nu=nu, tol=tol) for nu, tol in ((0.2, 1e-4), (0.7, 0.1), (0.5, 1e-9))),
    optkm.NuSVC(nu=0.2, multiclass="ovr"),
    optkm.FuzzySVC(),
    optkm.MultiKernelSVC(kernels=[RBF(), PNormT()]),
]


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_each_problem_confirms_its_certificate_and_its_function(model, classes, settled):
    X, y = curved(150, classes=classes)
    X[140:], weight = X[:10], np.arange(150) % 5 / 2
    model = clone(model).set_params(decision_function_shape=model.multiclass).fit(X, y, weight)
    assert settled[0]
    assert_confirmed(model, clone(model)._divide(X, y, weight)[0], X)


@pytest.mark.parametrize("model", [optkm.SVC(), optkm.SVC(C=30, tol=1e-6), optkm.NuSVC(nu=0.3)], ids=repr)
def test_so_it_does_for_pairs_whose_matrix_is_not_stored(model, settled):
    X, y = curved(500, classes=5)
    model = clone(model).set_params(cache_size=1, decision_function_shape="ovo").fit(X, y, weight := np.arange(500) % 5)
    assert settled[0]
    assert_confirmed(model, clone(model)._divide(X, y, weight)[0], X)


SINGLE = [optkm.SVR(), optkm.SVR(epsilon=0, tol=0.1), optkm.SVR(C=30, tol=1e-8), optkm.OneClassSVM(nu=0.1)]


@pytest.mark.parametrize("model", SINGLE, ids=repr)
def test_so_it_does_for_regression_and_novelties(model, settled):
    X, weight = curved(120)[0], np.arange(120) % 5 / 2
    model = clone(model).fit(X, y := 100 + X[:, 0] * X[:, 1], weight)
    assert settled == [1]
    assert_confirmed(model, [Task(X, y, weight)], X)


def test_tasks_that_a_batch_gives_up_on_are_solved_alone(settled):
    X, y = curved(240, classes=4)
    X[y == 3] += 4
    model = optkm.SVC(kernel="linear", C=1e5).fit(X, y)
    assert 0 < settled[0] < 6
    assert model.solution_.status == "optimal"


def test_a_formulation_of_a_subclass_is_not_bypassed():
    class Doubled(optkm.SVC):
        def formulate(self, data):
            return SVMDual(data.X, data.y, self.kernel_, 2 * self.C, data.weight)

    X, y = curved(90, classes=3)
    assert Doubled().fit(X, y).solution_.objective == pytest.approx(optkm.SVC(C=2).fit(X, y).solution_.objective, 1e-4)


def test_a_later_fit_leaves_an_earlier_one_alone():
    X, y = curved(90, classes=3)
    before = (model := optkm.SVC(kernel=PNormT(1.5)).fit(X, y)).decision_function(X), model.solution_[0]["alpha"].copy()
    optkm.SVC(kernel=PNormT(1.5)).fit(X[::-1], y)
    assert_allclose(model.decision_function(X), before[0], 0)
    assert_allclose(model.solution_[0]["alpha"], before[1], 0)


@pytest.mark.parametrize(
    ("model", "message"),
    [(optkm.NuSVC(nu=0.9), "infeasible"), (optkm.NuSVC(nu=0.05, kernel="linear"), "margin is zero")],
)
def test_a_later_task_is_refused_as_the_first_would_be(model, message):
    X, y = curved(150)[0], np.repeat([0, 1, 2], [60, 60, 30])
    X[y == 0] += 9
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
