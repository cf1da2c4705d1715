import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_wine
from sklearn.model_selection import StratifiedKFold, cross_val_score

from optkm import SVC, FuzzySVC, KernelPCA, MultiKernelSVC, solve, weighting
from optkm.kernels import RBF, Linear, PNormT, Polynomial
from optkm.losses import Pinball
from optkm.problems import FuzzySVM, MultiKernelDual

METHODS = ["alignment", "proportional", "polarization", "margin", "easymkl"]


@pytest.fixture
def raw():
    X, y = load_wine(return_X_y=True, as_frame=True)
    return X, y.map(dict(enumerate("abc")))


@pytest.mark.parametrize("model", [FuzzySVC(), *(MultiKernelSVC(weights=method) for method in METHODS)], ids=repr)
def test_the_defaults_classify_raw_features_well(raw, model):
    assert cross_val_score(model, *raw, cv=StratifiedKFold(shuffle=True, random_state=0)).mean() > 0.96


@pytest.mark.parametrize("method", METHODS)
def test_the_learned_kernel_is_exposed(raw, method):
    model = pickle.loads(pickle.dumps(MultiKernelSVC(weights=method).fit(*raw)))
    assert (len(model.kernels_), model.kernel_weights_.sum()) == (12, pytest.approx(1))
    assert method == "proportional" or model.weights_solution_.status == "optimal"
    assert_allclose(model.decision_function(raw[0]), SVC(kernel=model.kernel_).fit(*raw).decision_function(raw[0]))
    K = model.kernel_(raw[0])
    assert method == "margin" or K.diagonal().mean() - K.mean() == pytest.approx(1)


def test_the_fuzzy_classifier_solves_the_fuzzy_problems(i2):
    single = FuzzySVC(kernel=i2.Kr, C=1, tol=1e-8).fit(i2.X, i2.y)
    assert single.solution_.objective == pytest.approx(solve(FuzzySVM(i2.X, i2.y, i2.Kr)).objective)
    parts = {"kernels": [i2.Kt, i2.Kr, i2.Kl], "loss": Pinball(0.3), "membership": "euclidean", "C": 3}
    joint = FuzzySVC(weights="margin", weights_params={"norm": 2}, tol=1e-8, **parts).fit(i2.X, i2.y)
    assert joint.solution_.objective == pytest.approx(solve(MultiKernelDual(i2.X, i2.y, norm=2, **parts)).objective)
    papers = FuzzySVC(kernels=parts["kernels"]).fit(i2.X, i2.y)
    assert_allclose(papers.kernel_weights_, weighting.proportional_weights(i2.X, i2.y, parts["kernels"]))


def test_given_weights_are_used_as_they_are(i2):
    model = MultiKernelSVC(kernels=[i2.Kt, i2.Kr], weights=np.array([0, 1]), tol=1e-8).fit(i2.X, i2.y)
    assert model.solution_.objective == pytest.approx(17.8861274)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("features", [3, 60])
def test_degenerate_kernels_classes_and_features(method, features):
    y = np.r_[np.arange(24) % 2, 2]
    X = np.random.default_rng(0).normal(size=(25, features)) + 4 * y[:, None]
    X = np.c_[X, X[:, 0], np.full(25, 0.1)]
    for kernels in None, [RBF(), RBF(), PNormT(), Polynomial(degree=0), Linear().normalized()]:
        for model in MultiKernelSVC(C=10), FuzzySVC(C=10):
            model.set_params(kernels=kernels, weights=method).fit(X, y)
            assert (model.solution_.status, model.score(X, y) > 0.9) == ("optimal", True)
        assert KernelPCA(2, kernels=kernels, weights=method).fit(X, y).solution_.status == "optimal"


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (MultiKernelSVC(weights="best"), "weights must be one of"),
        (MultiKernelSVC(weights=[1, 2]), "each of the 12 kernels"),
        (MultiKernelSVC(gamma=0.1), "for a single kernel"),
        (FuzzySVC(kernel=RBF(), kernels=[RBF()]), "for a single kernel"),
        (FuzzySVC(membership="cosine"), "membership must be one of"),
        (FuzzySVC(kernel="precomputed"), "needs features"),
    ],
)
def test_bad_settings_are_named(i2, model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(i2.X, i2.y)


@pytest.mark.parametrize("method", METHODS)
def test_the_default_kernels_suit_wide_data(method):
    rng, y = np.random.default_rng(0), np.arange(300) % 3 // 2
    X = rng.normal(size=(300, 400)) + 0.35 * y[:, None]
    assert MultiKernelSVC(weights=method).fit(X[:90], y[:90]).score(X[90:], y[90:]) > 0.9


def test_the_scale_of_a_mixture_does_not_follow_the_order_of_the_rows():
    y = np.arange(1000) % 2
    X = 0.05 * np.random.default_rng(0).normal(size=(1000, 2)) + 3 * y[:, None]
    assert MultiKernelSVC(kernels=[RBF(0.5)]).fit(X, y).kernel_(X[:1]).item() == pytest.approx(2, rel=0.03)


def test_a_fuzzy_class_of_two_is_learned(i2):
    X, y = np.r_[i2.X, [[0, 0, 0, 20], [1, 0, 0, 20]]], np.r_[i2.y, 7, 7]
    assert FuzzySVC().fit(X, y).predict(X[-2:]).tolist() == [7, 7]


def test_a_search_reaches_into_the_list_of_kernels_and_the_methods_arguments(i2):
    kernels = [RBF(), PNormT()]
    model = MultiKernelSVC(kernels=kernels, weights="margin")
    model.set_params(kernels__0__gamma=0.5, weights_params__norm=2, weights_params__solver="clarabel").fit(i2.X, i2.y)
    assert (model.kernels_, kernels[0], model.weights_solution_.solver) == ([RBF(0.5), PNormT()], RBF(), "clarabel")
    assert np.linalg.norm(model.kernel_weights_) == pytest.approx(1)
