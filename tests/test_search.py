"""The grid search, the path over C and leave-one-out."""

import math
import pickle
import weakref

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import model_selection, svm
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.decomposition import PCA
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, ShuffleSplit, cross_val_predict
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder, scale
from sklearn.utils.estimator_checks import check_estimator

import optkm
from optkm import testing
from optkm.kernels import RBF, Kernel, PNormT, matrices
from optkm.kernels.given import Function
from optkm.losses import Pinball
from optkm.problems import KernelRisk, SVMDual
from optkm.search.stored_evaluation import StoredEvaluation
from optkm.solvers import chain

TIGHT = 1e-10
GRID = {"C": [10, 0.1, 300, 1], "gamma": [0.01, 0.2]}
RAW = {2: tuple(part[::3] for part in load_breast_cancer(return_X_y=True)), 3: load_wine(return_X_y=True)}
DATA = {count: (scale(X), y) for count, (X, y) in RAW.items()}


class PinballSVC(optkm.Classifier):
    kernel: Kernel = RBF(0.05)
    C: float = 1.0

    def formulate(self, data):
        return KernelRisk(data.X, data.y, Pinball(0.2), self.kernel, self.C, data.weight)


def mean_score(model, X, y):
    return model.decision_function(X).mean()


def assert_same_results(ours, peer, atol=1e-12):
    assert list(ours.cv_results_) == list(peer.cv_results_)
    for key, value in peer.cv_results_.items():
        if key.startswith("split"):
            assert_allclose(ours.cv_results_[key], value, atol=atol, rtol=0, err_msg=key)
    public = [{name for name in vars(search) if not name.startswith("_")} for search in (ours, peer)]
    assert public[0] == public[1]


def assert_as_scikit_learn(model, grid, X, y, atol=1e-12, fit=None, **options):
    ours = optkm.GridSearchCV(model, grid, **options).fit(X, y, **fit or {})
    assert_same_results(ours, model_selection.GridSearchCV(model, grid, **options).fit(X, y, **fit or {}), atol)
    return ours


@pytest.fixture
def no_fits(monkeypatch):
    monkeypatch.setattr(StoredEvaluation, "by_fits", None)


@pytest.mark.usefixtures("no_fits")
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("scaled", [False, True])
def test_the_scores_are_those_of_scikit_learns_search_of_its_own_svc(classes, scaled):
    X, y = (RAW if scaled else DATA)[classes]
    models = optkm.SVC(tol=TIGHT), svm.SVC(tol=TIGHT, break_ties=True)
    models = [make_pipeline(StandardScaler(), model) if scaled else model for model in models]
    grid = {"svc__" * scaled + name: values for name, values in (GRID | {"gamma": ["scale", 0.01, 0.2]}).items()}
    ours = optkm.GridSearchCV(models[0], grid, return_train_score=True).fit(X, y)
    assert_same_results(ours, peer := model_selection.GridSearchCV(models[1], grid, return_train_score=True).fit(X, y))
    assert (ours.best_params_, ours.best_score_, ours.n_splits_) == (peer.best_params_, peer.best_score_, 5)
    assert_array_equal(pickle.loads(pickle.dumps(ours)).predict(X), peer.predict(X))


@pytest.mark.usefixtures("no_fits")
@pytest.mark.parametrize(("classes", "multiclass"), [(2, "ovo"), (3, "ovo"), (3, "ovr")])
def test_scorers_groups_weights_frames_and_string_labels(classes, multiclass):
    X, y = DATA[classes]
    frame, labels = (
        pd.DataFrame(X).add_prefix("x"),
        pd.Series(np.array(["c", "b", "a"])[y], index=np.arange(len(y))[::-1]),
    )
    fit = {"groups": np.arange(len(y)) % 7, "sample_weight": np.arange(len(y)) % 3}
    scoring = ["accuracy", "f1_macro", "top_k_accuracy" if classes > 2 else "roc_auc"]
    model = optkm.SVC(tol=TIGHT, class_weight="balanced", multiclass=multiclass)
    ours = assert_as_scikit_learn(
        model, GRID, frame, labels, fit=fit, scoring=scoring, refit="f1_macro", cv=GroupKFold(3)
    )
    assert list(ours.feature_names_in_) == list(frame)


@pytest.mark.usefixtures("no_fits")
def test_kernels_of_every_kind_and_splits_that_repeat_rows():
    X, y = DATA[3]
    rng, model = np.random.default_rng(0), optkm.SVC(tol=TIGHT)
    splits = [(rng.integers(len(y), size=150), rng.integers(len(y), size=60)) for _ in range(3)]
    kernels = ["linear", "poly", PNormT(1.5), PNormT(1.5, 2) + RBF(0.1), PNormT(1.5).on([0, 6]), rbf_kernel]
    assert_as_scikit_learn(model, {"kernel": kernels, "C": [0.3, 5]}, X.tolist(), y, cv=splits)
    assert_as_scikit_learn(model.set_params(kernel="precomputed"), {"C": [0.3, 5]}, rbf_kernel(X), y)


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (optkm.SVC(), GRID | {"C": [1, math.inf, 10]}),
        (optkm.SVC(kernel=PNormT(1.5), cache_size=0.1), {"C": [1, 10]}),
        (optkm.SVC(kernel="sigmoid", indefinite="stationary"), GRID),
        (PinballSVC(kernel=PNormT(1.5)), {"C": [1, 10], "kernel__v": [1, 2]}),
        (optkm.NuSVC(), {"nu": [0.2, 0.4]}),
        (optkm.LSSVC(), GRID),
        (optkm.FuzzySVC(), {"C": ["auto", 1, 10]}),
        (optkm.SmoothSVC(), {"C": [1, 10], "kernel": [None, "rbf"]}),
        (optkm.QSMPMClassifier(), {"ridge": [0.1, "auto"]}),
        (optkm.QSSVC(), {"C": [1, 10]}),
    ],
    ids=repr,
)
@pytest.mark.parametrize("classes", [2, 3])
def test_sharing_leaves_the_functions_as_separate_fits_have_them(model, grid, classes):
    X, y = DATA[classes]
    model = clone(model).set_params(tol=1e-8, decision_function_shape="ovo")
    assert_as_scikit_learn(model, grid, X[:, :8], y, 1e-3, scoring=mean_score, cv=3)


def test_regression_sparse_input_processes_and_pipelines_that_swap_steps():
    X, y = DATA[2]
    assert_as_scikit_learn(optkm.SVR(tol=TIGHT), GRID, X[:, 1:], X[:, 0], 1e-4, cv=3, n_jobs=2)
    assert_as_scikit_learn(optkm.SVC(tol=TIGHT), GRID, sparse.csr_array(X), y, cv=3)
    assert_as_scikit_learn(optkm.SmoothSVC(tol=TIGHT), {"C": [1, 10]}, sparse.csr_array(X), y, cv=3)
    assert_as_scikit_learn(
        optkm.OneClassSVM(tol=TIGHT), {"nu": [0.2, 0.5]}, X, None, 1e-3, scoring=lambda m, X: m.score_samples(X).mean()
    )
    pipeline = Pipeline([("front", StandardScaler()), ("model", LogisticRegression())])
    fronts = ["passthrough", StandardScaler(), optkm.KernelPCA(3), TargetEncoder(cv=KFold(3))]
    grid = {"front": fronts, "model": [optkm.SVC(tol=TIGHT), LogisticRegression()], "model__C": [0.1, 1]}
    assert_as_scikit_learn(pipeline, grid, X.round(), y, cv=3, return_train_score=True)


@pytest.mark.parametrize(
    "model", [optkm.SVC(), optkm.SVC(gamma=0.1, tol=0.5), optkm.SVC(max_iter=5), PinballSVC(tol=0.5)]
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_nothing_leaks_from_test_rows(model):
    """Random labels on distant points can be predicted only by a model that has seen them."""
    rng = np.random.default_rng(0)
    X, y = 3 * rng.standard_normal((300, 30)), rng.integers(2, size=300)
    search = optkm.GridSearchCV(model, {"C": [1, 100]}, scoring="roc_auc", return_train_score=True)
    before = search.fit(X, y).cv_results_
    assert abs(before["mean_test_score"] - 0.5).max() < 0.1
    search.set_params(cv=[(np.arange(100, 300), np.arange(100)), (np.arange(200), np.arange(200, 300))])
    before = search.fit(X, y).cv_results_["split1_train_score"]
    X[200:], y[200:] = 1000 * X[200:], 1 - y[200:]
    assert_array_equal(search.fit(X, y).cv_results_["split1_train_score"], before)


def test_kernel_values_distances_and_starts_are_shared(monkeypatch):
    (X, y), computed, steps = DATA[2], [], []

    def counted(A, B):
        computed.append(len(A) * len(B))
        return rbf_kernel(A, B)

    def work(model, X, y):
        steps.append(model[-1].n_iter_.sum() if isinstance(model, Pipeline) else model.n_iter_.sum())
        return 0.0

    model = PinballSVC(kernel=Function(counted, psd=True))
    for estimator, name, share in (model, "C", 0.1), (make_pipeline(StandardScaler(), model), "pinballsvc__C", 0.3):
        totals = []
        for kind in optkm.GridSearchCV, model_selection.GridSearchCV:
            computed.clear(), steps.clear()
            kind(estimator, {name: np.geomspace(0.1, 0.2, 7)}, scoring=work, refit=False).fit(X, y)
            totals.append([sum(computed), sum(steps)])
        assert (np.divide(*totals) < [share, 0.8]).all()

    source_of, distances = matrices.source_of, []
    monkeypatch.setattr(matrices, "source_of", lambda *a: distances.append(1) or source_of(*a))
    optkm.GridSearchCV(optkm.SVC(kernel=PNormT(1.5)), {"kernel__v": [0.5, 1, 2], "C": [1, 10]}).fit(X, y)
    assert len(distances) == 1


def test_distances_are_held_for_few_folds_at_a_time_however_many_steps_are_tried(monkeypatch):
    (X, y), alive, counts, distances = DATA[2], weakref.WeakSet(), [], matrices.Matrices.distances

    def watched(self, p, q):
        alive.add(self)
        counts.append(len(alive))
        return distances(self, p, q)

    monkeypatch.setattr(matrices.Matrices, "distances", watched)
    model = make_pipeline(PCA(), optkm.SVC(kernel=PNormT(1.5), tol=TIGHT))
    assert_as_scikit_learn(model, {"pca__n_components": range(20, 26), "svc__kernel__v": [1, 2]}, X, y)
    assert 0 < max(counts) <= 9


def test_steps_that_a_grid_or_a_nested_pipeline_puts_in_front_are_applied():
    X, y = (part[::3] for part in RAW[3])
    scaled = make_pipeline(StandardScaler(), optkm.SVC(gamma=0.05, tol=TIGHT))
    assert_as_scikit_learn(Pipeline(scaled.steps[1:]), {"steps": [scaled.steps, scaled.steps[1:]]}, X, y)
    nested, flat = (optkm.leave_one_out(model, X, y) for model in (make_pipeline(scaled), scaled))
    assert_allclose(nested.decision_values, flat.decision_values, atol=1e-4)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::sklearn.exceptions.FitFailedWarning")
def test_odd_arguments_are_treated_as_by_scikit_learn(capsys):
    (X, y), model = DATA[2], optkm.SVC(tol=TIGHT)
    assert_as_scikit_learn(model, GRID, X, y, cv=[(tuple(range(100)), tuple(range(100, 190)))], verbose=1)
    ours, theirs = capsys.readouterr().out.splitlines()
    assert ours == theirs
    assert_as_scikit_learn(model, {"C": [1]}, X, y, fit={"sample_weight": 2.0})
    assert_as_scikit_learn(model, {"cache_size": [math.inf, 200]}, X, y)


@pytest.mark.usefixtures("unbatched")
def test_a_fold_starts_from_the_one_before_unless_the_tolerance_is_loose():
    rows = np.arange(len(DATA[2][1]))
    folds = [(np.delete(rows, k), rows[[k]]) for k in range(3)]

    def steps(kind, tol):
        search = kind(optkm.SVC(gamma=0.03, tol=tol), {"C": [1]}, cv=folds, scoring=lambda m, X, y: m.n_iter_.sum())
        return np.array([search.fit(*DATA[2]).cv_results_[f"split{k}_test_score"][0] for k in range(3)])

    ours, cold = steps(optkm.GridSearchCV, 1e-4), steps(model_selection.GridSearchCV, 1e-4)
    assert ours[0] == cold[0]
    assert ours[1:].sum() < 0.8 * cold[1:].sum()
    assert_array_equal(steps(optkm.GridSearchCV, 1e-2), steps(model_selection.GridSearchCV, 1e-2))


def test_failures_are_reported_as_by_scikit_learn():
    X, y = DATA[3]
    with pytest.warns((FitFailedWarning, UserWarning)) as caught:
        ours = assert_as_scikit_learn(optkm.SVC(tol=TIGHT), {"C": [1, -1], "gamma": [0.1, "large"]}, X, y)
    assert "C must be" in str(caught[0].message)
    assert np.isnan(ours.cv_results_["mean_test_score"]).tolist() == [False, True, True, True]
    with pytest.raises(ValueError, match="indefinite"):
        optkm.GridSearchCV(optkm.SVC(kernel="sigmoid"), GRID, error_score="raise").fit(X, y)
    with pytest.raises(ValueError, match="Invalid parameter 'D'"):
        optkm.GridSearchCV(optkm.SVC(), {"D": [1]}).fit(X, y)
    assert_as_scikit_learn(optkm.SVC(tol=TIGHT), GRID, X, y, cv=KFold(3))  # Each fold lacks most of a class.
    assert_as_scikit_learn(
        optkm.SVC(tol=TIGHT), GRID, X[:131], y[:131], cv=ShuffleSplit(6, test_size=0.5, random_state=0)
    )


@pytest.mark.filterwarnings("ignore")
def test_the_search_passes_scikit_learns_checks():
    search = optkm.GridSearchCV(optkm.SVC(tol=TIGHT), {"C": [0.1, 1]}, cv=2, error_score="raise")
    results = check_estimator(search, on_fail=None)
    peers = check_estimator(model_selection.GridSearchCV(**search.get_params(deep=False)), on_fail=None)
    ours, theirs = ({r["check_name"] for r in each if r["status"] == "passed"} for each in (results, peers))
    assert ours >= theirs
    assert len(ours) > 40


@settings(max_examples=150)
@given(testing.classification_data(), testing.kernels(), st.sampled_from([1e-4, 1e-8]), st.data())
def test_the_problems_certificate_confirms_each_solution_of_a_series(data, kernel, tol, more):
    (X, y), Cs = data, more.draw(st.lists(st.sampled_from([1, 1e-3, 0.1, 30]), min_size=1, max_size=4))
    costs = np.array([C * more.draw(testing.sample_weights(len(y))) for C in Cs])
    series = chain.solve_series(chain.Matrix.of(kernel(X)), y, costs, chain.Position.zero(len(y)), tol)
    for cost, beta, f, bias in zip(costs, series.beta, series.f, series.bias, strict=True):
        certificate = SVMDual(X, y, kernel, 1, cost).certify({"alpha": y * beta, "b": bias})
        assert (certificate.feasible, certificate.gap <= tol) == (True, True)
        assert_allclose(f, kernel(X) @ beta, atol=1e-9)


def test_a_series_that_runs_out_of_patience_is_finished_by_the_general_solver(monkeypatch):
    X, y = DATA[2][0], 2.0 * DATA[2][1] - 1
    monkeypatch.setattr(chain, "LONGEST_CALL", 1.0)
    costs = np.outer([1, 100], np.arange(len(y)) % 4)
    series = chain.solve_series(chain.Matrix.of(RBF()(X)), y, costs * 1.0, chain.Position.zero(len(y)), 1e-8)
    assert series.excess.max() > 1
    assert SVMDual(X, y, RBF(), 1, costs[1]).certify({"alpha": y * series.beta[1], "b": series.bias[1]}).gap <= 1e-8


@pytest.mark.parametrize("model", [optkm.SVC(), optkm.SVR(), optkm.SmoothSVC(), PinballSVC()], ids=repr)
@pytest.mark.usefixtures("unbatched")
def test_a_path_has_each_cs_own_solution_for_less_work(model):
    (X, y), Cs = DATA[2], np.geomspace(3, 0.3, 12)
    path, alone = optkm.regularization_path(model, X, y, Cs), [clone(model).set_params(C=C).fit(X, y) for C in Cs]
    assert_allclose(path.objectives, [fit.solution_.objective for fit in alone], rtol=1e-4)
    assert_allclose(path.scores(X, y), [fit.score(X, y) for fit in alone], atol=0.011)
    assert sum(np.sum(fit.n_iter_) for fit in path.estimators) < sum(np.sum(fit.n_iter_) for fit in alone)
    assert not any("_loan" in vars(fit) for fit in path.estimators)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("options", "shortcut"),
    [
        ({"gamma": 0.03, "C": 10}, True),
        ({"gamma": 0.03, "C": 1e-3}, True),  # No support vector is free.
        ({"kernel": "linear", "class_weight": {0: 3}}, True),
        ({}, False),
    ],
    ids=repr,
)
def test_leave_one_out_is_that_many_fits(classes, options, shortcut):
    X, y = (part[::2] for part in DATA[classes])
    left_out = optkm.leave_one_out(optkm.SVC(tol=TIGHT, decision_function_shape="ovo", **options), X, y)
    peer, values = svm.SVC(tol=1e-12, decision_function_shape="ovo", **options), []
    for train, test in LeaveOneOut().split(X):
        values.append(peer.fit(X[train], y[train]).decision_function(X[test])[0])
    assert_allclose(left_out.decision_values, values, atol=1e-4)
    predictions = cross_val_predict(optkm.SVC(tol=TIGHT, **options), X, y, cv=LeaveOneOut())
    assert_array_equal(optkm.leave_one_out(optkm.SVC(**options), X, y).predictions, predictions)
    assert left_out.accuracy == np.mean(predictions == y)
    assert (left_out.refits != len(y)) == shortcut or options["C"] < 1


def test_leave_one_out_with_weights_and_in_a_pipeline():
    X, y = (part[::3] for part in RAW[3])
    weight, model = np.arange(len(y)) % 3, optkm.SVC(gamma=0.05, tol=TIGHT)
    for estimator, points, name in (model, scale(X), ""), (make_pipeline(StandardScaler(), model), X, "svc__"):
        options = {"cv": LeaveOneOut(), "params": {f"{name}sample_weight": weight}, "method": "decision_function"}
        left_out = optkm.leave_one_out(estimator, points, y, weight)
        assert_allclose(left_out.decision_values, cross_val_predict(estimator, points, y, **options), atol=1e-4)


def test_bad_arguments_are_named():
    X, y = DATA[3]
    with pytest.raises(ValueError, match="two samples with a weight, but 2"):
        optkm.leave_one_out(optkm.SVC(), X[:131], y[:131])
    with pytest.raises(ValueError, match="continuous"):
        optkm.leave_one_out(optkm.SVC(), X, X[:, 0])
    with pytest.raises(TypeError, match="an optkm classifier"):
        optkm.leave_one_out(svm.SVC(), X, y)
    with pytest.raises(TypeError, match="the parameter C"):
        optkm.regularization_path(optkm.NuSVC(), X, y, [1])
    with pytest.raises(ValueError, match="each of the Cs"):
        optkm.regularization_path(optkm.SVC(), X, y, [1, 0])
