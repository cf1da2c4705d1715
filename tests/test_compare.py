"""Comparisons of models on the same folds."""

import importlib
import os
import sys
import warnings
from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import load_diabetes, make_classification
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import Ridge
from sklearn.metrics import f1_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    RepeatedKFold,
    RepeatedStratifiedKFold,
    ShuffleSplit,
    cross_val_score,
    cross_validate,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import ExtraTreeClassifier

import optkm
from optkm.experiments import FitWarning
from optkm.experiments.isolation import seeded
from optkm.experiments.scoring import as_scorers
from optkm.kernels import RBF, PNormT

compare = partial(optkm.experiments.compare, progress=False)
X, y = make_classification(90, 6, n_informative=4, n_classes=3, flip_y=0.1, random_state=0)
DATA = {"noisy": (X, y)}
TIMES = ["fit_time", "score_time"]


def test_scores_are_those_of_scikit_learn_on_the_same_folds(wine):
    models, datasets = {"svc": SVC(), "knn": KNeighborsClassifier()}, DATA | {"wine": wine}
    results = compare(models, datasets, scoring=["accuracy", "macro_recall"], n_splits=3, n_repeats=2, seed=7)
    assert list(results) == [
        *("dataset", "model", "repeat", "fold", "accuracy", "macro_recall", *TIMES, "n_train", "n_test"),
        *("status", "best_params", "error", "warnings"),
    ]
    assert len(results) == 24
    for (dataset, model), rows in results.groupby(["dataset", "model"]):
        cv = RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=7)
        theirs = cross_validate(models[model], *datasets[dataset], cv=cv, scoring=["accuracy", "recall_macro"])
        assert list(rows.accuracy) == list(theirs["test_accuracy"])
        assert list(rows.macro_recall) == list(theirs["test_recall_macro"])
        assert (list(rows["repeat"]), list(rows.fold)) == ([0, 0, 0, 1, 1, 1], [0, 1, 2] * 2)
        assert set(rows.n_train + rows.n_test) == {len(datasets[dataset][1])}
    assert results[["status", "best_params", "error", "warnings"]].isna().all(axis=None)
    assert not hasattr(models["svc"], "support_")


def test_kappa_has_its_check_value():
    predicted, true = np.repeat([0, 1, 0, 1], [20, 5, 10, 15])[:, None], np.repeat([0, 1], 25)
    echo = KNeighborsClassifier(1).fit([[0], [1]], [0, 1])
    assert as_scorers("kappa")["kappa"](echo, predicted, true) == pytest.approx(0.4)


def test_every_form_of_the_data_gives_the_same_scores():
    words, backwards = np.array(["a", "b", "c"])[y], np.arange(90)[::-1]
    forms = {
        "array": (X, y),
        "frame": (pd.DataFrame(X, backwards, list("uvwxyz")), pd.Series(words, backwards)),
        "lists": (X.tolist(), words.tolist()),
        "sparse": (sparse.coo_array(X), y),
    }
    scores = compare({"svc": optkm.SVC(gamma=0.1)}, forms).pivot(index="fold", columns="dataset", values="accuracy")
    assert scores.eq(scores["array"], axis=0).all(axis=None)
    K = RBF(0.1)(X)
    given = compare({"svc": optkm.SVC(kernel="precomputed")}, {"array": (K, y), "lists": (K.tolist(), y)})
    assert list(given.accuracy) == 2 * list(scores["array"])


def test_a_regressor_gets_plain_folds_although_its_targets_are_whole():
    data = load_diabetes(return_X_y=True)
    expected = cross_val_score(Ridge(), *data, cv=RepeatedKFold(n_repeats=1, random_state=0))
    assert list(compare({"ridge": Ridge()}, {"diabetes": data}).r2) == list(expected)


def test_splitters_groups_and_scorers_of_ones_own():
    def shared(model, X, y):
        return len(set(X[:, 0]) & set(model.best_estimator_._fit_X[:, 0]))

    groups = np.arange(90) % 9
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 3]}, cv=GroupKFold(2))
    grouped = {"d": (np.column_stack([groups, X]), y, groups)}
    assert list(compare({"knn": search}, grouped, scoring=shared, cv=GroupKFold(3)).shared) == [0, 0, 0]
    listed = compare({"svc": SVC()}, DATA, scoring={"size": lambda _, X, y: len(y)}, cv=[(range(60), range(60, 90))])
    assert listed[["size", "n_train"]].to_numpy().tolist() == [[30, 60]]
    once, again = (compare({"svc": SVC()}, DATA, cv=ShuffleSplit(4, test_size=0.4)).accuracy for _ in range(2))
    assert once.equals(again)


@pytest.mark.parametrize("routing", [False, True])
def test_groups_reach_a_search_at_the_end_of_a_pipeline(routing):
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 3]}, cv=GroupKFold(2))
    models, grouped = {"knn": make_pipeline(StandardScaler(), search)}, {"d": (X, y, np.arange(90) % 9)}
    with config_context(enable_metadata_routing=routing):
        assert compare(models, grouped, cv=GroupKFold(3)).best_params.notna().all()


def test_status_and_choices_are_found_through_searches_and_pipelines():
    search = GridSearchCV(make_pipeline(StandardScaler(), optkm.SVC()), {"svc__kernel": [PNormT()], "svc__C": [2]})
    short = make_pipeline(StandardScaler(), optkm.SVC(max_iter=1))
    with pytest.warns(FitWarning, match=r"2 of 4 fits gave warnings.*\n.*short on noisy: ConvergenceWarning") as caught:
        results = compare({"search": search, "short": short}, DATA, n_splits=2)
    assert len(caught) == 1
    assert list(results.status) == ["optimal"] * 2 + ["iteration_limit"] * 2
    assert results.best_params[0] == {"svc__C": 2, "svc__kernel": repr(PNormT())}
    assert list(results.warnings.notna()) == [False, False, True, True]


def test_a_failure_is_recorded_and_the_rest_go_on(capsys):
    holed = X.copy()
    holed[0, 0] = np.nan
    with pytest.warns(FitWarning, match=r"5 of 20 fits failed.*\n  5 x svc on holed: ValueError") as caught:
        results = compare({"svc": SVC(), "dummy": DummyClassifier()}, {"holed": (holed, y)} | DATA, progress=True)
    assert len(caught) == 1
    assert list(results.error.notna()) == list(results.accuracy.isna()) == [True] * 5 + [False] * 15
    assert "20/20" in capsys.readouterr().err
    with pytest.warns(FitWarning, match="must be one finite number"):
        compare({"svc": SVC()}, DATA, scoring=lambda *_: np.nan)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"models": [SVC()]}, "models must be a dict"),
        ({"models": {"svc": SVC}}, "the model 'svc' must be a scikit-learn estimator"),
        ({"datasets": {"d": X}}, r"'d' cannot be split: it must be \(X, y\)"),
        ({"datasets": {"d": (X, y[1:])}}, "'d' cannot be split: .*inconsistent"),
        ({"datasets": {"d": (X, y, y)}}, "need a splitter"),
        ({"scoring": "acuracy"}, "not 'acuracy'"),
        ({"scoring": f1_score}, "make_scorer"),
        ({"scoring": {"fold": "accuracy"}}, "cannot be named 'fold'"),
        ({"cv": 3}, "pass n_splits"),
        ({"cv": KFold(), "n_repeats": 2}, "takes the place of"),
        ({"n_splits": 1}, "n_splits must be"),
    ],
)
def test_a_mistake_is_refused_before_any_fit(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        compare(**{"models": {"svc": SVC()}, "datasets": DATA} | arguments)


def random_models():
    class Coin(ClassifierMixin, BaseEstimator):
        def fit(self, X, y):
            warnings.warn("tossed", stacklevel=1)
            self.classes_ = np.unique(y)
            return self

        def predict(self, X):
            return np.random.choice(self.classes_, len(X))  # noqa: NPY002

    grid = {"tree": [ExtraTreeClassifier(max_depth=depth) for depth in (2, 4)]}
    return {
        "nested": make_pipeline(StandardScaler(), ExtraTreeClassifier()),
        "search": GridSearchCV(Pipeline([("tree", SVC())]), grid, cv=KFold(2, shuffle=True)),
        "optkm": optkm.SVC(),
        "coin": Coin(),
    }


def outcomes(**arguments):
    with pytest.warns(FitWarning, match="4 x coin on noisy: UserWarning: tossed"):
        return compare(random_models(), DATA, n_splits=4, **arguments).drop(columns=TIMES)


def test_the_seed_decides_everything():
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    serial = outcomes()
    assert (np.random.get_state()[1] == before).all()  # noqa: NPY002
    assert not outcomes(seed=1).accuracy.equals(serial.accuracy)
    with joblib.parallel_config(backend="threading"):
        threaded = outcomes(n_jobs=2)
    assert threaded.accuracy[:12].equals(serial.accuracy[:12])  # Threads share the generator that the coin uses.


def test_twins_in_one_model_get_different_seeds_and_a_given_seed_stays():
    trees = [ExtraTreeClassifier(), ExtraTreeClassifier(), ExtraTreeClassifier(random_state=3)]
    first, second, third = (
        tree for _, tree in seeded(VotingClassifier(list(zip("abc", trees, strict=True))), 0).estimators
    )
    assert first.random_state != second.random_state
    assert (third.random_state, trees[0].random_state) == (3, None)


def test_a_dask_cluster_gives_the_same_results(tmp_path):
    from dask.distributed import Client, LocalCluster

    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    cluster = LocalCluster(**settings, scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"})
    with cluster, Client(cluster) as client, joblib.parallel_config(backend="dask"):
        remote = outcomes(checkpoint=tmp_path)
        where = compare({"dummy": DummyClassifier()}, DATA, scoring=lambda *_: os.getpid()).score
        assert set(where) <= set(client.run(os.getpid).values()) - {os.getpid()}
    pd.testing.assert_frame_equal(remote, outcomes())
    assert len(list(tmp_path.glob("*.json"))) == 16


def test_a_backend_without_generators_is_checkpointed_too(tmp_path):
    with joblib.parallel_config(backend="multiprocessing"):
        results = compare({"svc": SVC()}, DATA, n_jobs=2, checkpoint=tmp_path)
    assert results.accuracy.equals(compare({"svc": SVC()}, DATA).accuracy)
    assert len(list(tmp_path.glob("*.json"))) == 5


def test_workers_give_the_serial_results_even_after_a_module_is_reloaded(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "reloaded", None)
    for value in 1, 22:
        (tmp_path / "reloaded.py").write_text(f"def score(model, X, y): return {value} * model.score(X, y)")
        del sys.modules["reloaded"]
        importlib.invalidate_caches()
        scorer = importlib.import_module("reloaded").score
        parallel = outcomes(scoring=scorer, n_jobs=2, checkpoint=tmp_path / "saved")
        pd.testing.assert_frame_equal(parallel, outcomes(scoring=scorer))
