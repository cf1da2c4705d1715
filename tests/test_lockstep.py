"""Tasks that are solved together claim what their own problems confirm."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.exceptions import NotFittedError

import optkm
from optkm.estimators import Task
from optkm.estimators.base import Estimator
from optkm.kernels import RBF, PNormT
from optkm.problems import OneClassDual
from optkm.solvers import lockstep


@pytest.fixture
def alone(monkeypatch):
    """Lists the tasks for which a problem is declared."""
    declared, problem = [], Estimator._problem
    monkeypatch.setattr(Estimator, "_problem", lambda self, task: declared.append(task) or problem(self, task))
    return declared


def assert_confirmed(problem, solution, tol):
    certificate = problem.certify(solution)
    assert (solution.status, certificate.feasible, certificate.gap <= tol) == ("optimal", True, True)
    assert solution.objective == pytest.approx(certificate.objective, rel=1e-10)
    assert solution.lower - 1e-10 * abs(solution.lower) <= certificate.lower
    assert certificate.upper <= solution.upper + 1e-10 * abs(solution.upper)


@pytest.mark.parametrize(
    ("model", "leaves_some"),
    [
        (optkm.SVC(), False),
        (optkm.SVC(kernel=RBF(0.1) + PNormT(), C=3, class_weight="balanced"), False),
        (optkm.SVC(kernel=RBF(0.1) + PNormT(), C=3, tol=1e-8), True),
        (optkm.NuSVC(nu=0.3), False),
        (optkm.SVC(C=1e4, gamma=0.02), True),
    ],
    ids=repr,
)
def test_pairs_in_lockstep(model, leaves_some, alone, monkeypatch):
    X, y = make_classification(700, 6, n_informative=4, n_classes=5, flip_y=0.05, random_state=0)
    weight = np.random.default_rng(0).choice([0, 0.5, 1, 2], len(y))
    monkeypatch.setattr("optkm.estimators.batched.batch_pays", lambda *_: False)
    monkeypatch.setattr(lockstep, "_STEPS", 4 if leaves_some else 40)
    model = clone(model).fit(X, y, weight)
    assert (len(alone) > 1) == leaves_some
    tasks, values = model._divide(X, y, weight)[0], model.set_params(decision_function_shape="ovo").decision_function(X)
    for task, solution, column in zip(tasks, model.solution_, values.T, strict=True):
        assert_confirmed(problem := model.formulate(task), solution, model.tol)
        assert_allclose(column, problem.decision_function(solution, X), atol=1e-7)


@pytest.mark.parametrize("model", [optkm.SVR(C=5), optkm.SVR(epsilon=0), optkm.OneClassSVM(nu=0.2)], ids=repr)
def test_one_small_task_needs_no_general_solver(model, i2, monkeypatch):
    X, y, weight = i2.X[:, 1:], i2.X[:, 0] + 100, np.arange(100) % 3
    monkeypatch.setattr("optkm.estimators.solving.attempt", None)
    problem = (model := clone(model).fit(X, y, weight)).formulate(Task(X, y, weight))
    assert_confirmed(problem, model.solution_, model.tol)
    values = (model.decision_function if isinstance(problem, OneClassDual) else model.predict)(X)
    assert_allclose(values, problem.decision_function(model.solution_, X), atol=1e-11)


def test_the_evidence_belongs_to_the_last_fit_whenever_it_is_first_read(wine):
    model = optkm.SVC()
    with pytest.raises(NotFittedError):
        _ = model.solution_
    first, unread = model.fit(*wine).solution_, pickle.dumps(model.set_params(C=0.1).fit(*wine))
    assert model.solution_.objective == pickle.loads(unread).solution_.objective < first.objective / 2
