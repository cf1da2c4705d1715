"""QSSVM, and the estimators whose answer is a plane or a quadratic surface."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.model_selection import StratifiedKFold, cross_val_score

import optkm
from optkm import testing
from optkm.datasets import make_surface
from optkm.problems import QSSVM, Biased


def quadratic(A, b, c, X):
    return np.einsum("ni,...ij,nj->n...", X, A, X) / 2 + X @ b.T - c


@pytest.mark.parametrize(("C", "optimum"), [(1, 66.738651), (100, 1228.16518), (math.inf, 40634.745)])
def test_qssvm_check_values(i2, C, optimum):
    assert optkm.solve(problem := QSSVM(i2.X, i2.y, C)).objective == pytest.approx(optimum, rel=1e-6)
    testing.assert_valid_problem(problem)


@settings(max_examples=60)
@given(testing.classification_data(), st.sampled_from([1, 100, math.inf]), st.data())
def test_qssvm_has_the_value_of_its_primal_as_written(data, C, more):
    (X, y), weight = data, more.draw(testing.sample_weights(len(data[1])))
    (report := optkm.cross_check(problem := QSSVM(X, y, C, weight))).assert_agree()
    if (best := report.solutions["native"]).status == "optimal":
        A, b, c = (part[0] for part in problem.function(best).in_given_units())
        loss = weight @ np.maximum(1 - y * quadratic(A, b, c, X), 0)
        primal = weight @ ((X @ A + b) ** 2).sum(axis=1) + (C * loss if math.inf > C else 0)
        assert primal == pytest.approx(best.objective, rel=3e-6)
        assert math.inf > C or loss < 1e-6


def test_qssvm_on_a_hyperplane_far_from_the_origin(i2):
    rotation = np.linalg.qr(np.random.default_rng(0).standard_normal((6, 4)))[0].T
    X = i2.X @ rotation + 1e6
    model = optkm.QSSVC(tol=1e-8).fit(X, i2.y)
    assert model.solution_.objective == pytest.approx(66.738651, rel=1e-6)
    away = np.linalg.svd(rotation)[2][-1]
    assert_allclose(model.decision_function(X + away), model.decision_function(X), atol=1e-6)


def test_a_hard_qssvm_can_be_infeasible():
    assert optkm.solve(QSSVM([[0], [1], [2], [3]], [0, 1, 0, 1], math.inf)).status == "infeasible"


@pytest.mark.parametrize(
    ("shape", "kind", "least", "linear", "ratios"),
    [
        ("line", "plane", 0.97, (0.97, 1), (-1, 1)),
        ("parabola", "paraboloid", 0.97, (0, 0.93), (-0.04, 0.04)),
        ("circle", "sphere", 0.97, (0, 0.62), (0.75, 1)),
        ("ellipse", "ellipsoid", 0.97, (0, 0.62), (0.19, 0.33)),
        ("hyperbola", "hyperboloid", 0.94, (0, 0.62), (-1, 0)),
    ],
)
def test_qsmpm_finds_each_kind_of_surface(shape, kind, least, linear, ratios):
    for seed in range(10):
        X, y = make_surface(shape, random_state=seed)
        published = optkm.QSMPMClassifier(ridge=0).fit(X, y)
        assert published.score(X, y) >= least
        assert linear[0] <= optkm.MPMClassifier(ridge=0).fit(X, y).score(X, y) <= linear[1]
        small, large = sorted(np.linalg.eigvalsh(published.A_), key=abs)
        assert ratios[0] <= small / large <= ratios[1]
        assert published.surface_ == optkm.QSMPMClassifier().fit(X, y).surface_ == kind


@pytest.mark.parametrize("model", [optkm.QSMPMClassifier(), optkm.QSSVC(), optkm.QSMPMClassifier(sparsity=0.05)])
@pytest.mark.parametrize("rows", [slice(None), slice(50, None)])
def test_the_attributes_are_the_surface_in_the_users_units(model, rows):
    X, y = (part[rows] for part in load_iris(return_X_y=True))
    model.set_params(decision_function_shape="ovo").fit(X := X * [1, 10, 0.1, 1], y)
    assert_allclose(quadratic(model.A_, model.b_, model.c_, X), model.decision_function(X), atol=1e-9)


@pytest.mark.parametrize("model", [optkm.QSMPMClassifier(), optkm.MPMClassifier()])
@pytest.mark.parametrize("step", [1, 4])
def test_units_and_offsets_do_not_matter(model, step):
    X, y = (part[::step] for part in load_wine(return_X_y=True))
    scores, units = model.fit(X, y).decision_function(X), 10.0 ** np.arange(-12, 14, 2) * (-1) ** np.arange(13)
    assert_allclose(model.fit(moved := (X + 1e7) * units, y).decision_function(moved), scores, atol=1e-6)


@pytest.mark.parametrize(("load", "least"), [(load_iris, 0.96), (load_wine, 0.97), (load_breast_cancer, 0.96)])
def test_the_default_needs_no_tuning_and_no_scaling(load, least):
    folds = StratifiedKFold(10, shuffle=True, random_state=0)
    assert cross_val_score(optkm.QSMPMClassifier(), *load(return_X_y=True), cv=folds).mean() >= least


def test_importances_interactions_and_selection_by_name():
    frame = pd.DataFrame(np.random.default_rng(0).standard_normal((600, 4)) * [1, 100, 0.01, 1], columns=list("abcd"))
    y = np.where(frame.b * frame.c > 0, "same", "other")
    model = optkm.QSMPMClassifier().fit(frame, y)
    assert set(list(model.importances())[:2]) == {"b", "c"}
    assert model.feature_importances_.sum() == pytest.approx(1)
    (pair, value), (_, second), *_ = model.interactions().items()
    assert (pair, value > 5 * abs(second)) == (("b", "c"), True)
    sparse = optkm.QSMPMClassifier(sparsity=0.5).fit(frame, y)
    assert_array_equal(sparse.feature_importances_ > 0, [False, True, True, False])
    assert sparse.score(frame, y) > 0.9


def test_a_surface_refuses_points_of_another_width(i2):
    problem = QSSVM(i2.X, i2.y)
    surface = problem.function(optkm.solve(problem))
    for width in 3, 5:
        with pytest.raises(ValueError, match="must have 4 columns"):
            surface(np.ones((2, width)))


def test_select_is_checked_without_sparsity(i2):
    with pytest.raises(ValueError, match="select must be"):
        optkm.QSMPMClassifier(select="feature").fit(i2.X, i2.y)


def test_a_vacuous_guarantee_warns_and_equal_means_are_an_error():
    X, y = load_wine(return_X_y=True)
    with pytest.warns(UserWarning, match="says nothing about new samples"):
        model = optkm.QSMPMClassifier(ridge=0).fit(X[29:89], y[29:89])
    assert (model.solution_.status, model.score(X[29:89], y[29:89])) == ("vacuous", 1)
    with pytest.raises(ValueError, match="equal means"):
        optkm.MPMClassifier().fit([[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1])


def test_the_worst_case_accuracy_holds_on_the_training_samples(cancer):
    X, y = cancer
    model = optkm.MPMClassifier(goal=Biased()).set_params(goal__accuracy=0.85).fit(X, y)
    recalls = [model.score(X[y == c], y[y == c]) for c in (0, 1)]
    assert (recalls >= model.solution_.alphas).all()
    assert model.solution_.alphas == pytest.approx([0.85, model.worst_case_accuracy_])
    assert_allclose(X @ model.coef_[0] + model.intercept_, model.decision_function(X))
