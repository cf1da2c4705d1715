import math
import multiprocessing
import pickle
import signal
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from optkm import SVC
from optkm.kernels import RBF, Function, PNormT


@pytest.mark.parametrize("class_weight", [{0: 0.2, 2: 5}, "balanced"])
def test_class_weights_are_scikit_learns(wine, class_weight):
    settings = {"C": 0.3, "class_weight": class_weight, "tol": 1e-9, "decision_function_shape": "ovo"}
    expected = svm.SVC(**settings).fit(*wine).decision_function(wine[0])
    assert_allclose(SVC(**settings).fit(*wine).decision_function(wine[0]), expected, atol=1e-4)


def test_one_against_the_rest(wine):
    expected = OneVsRestClassifier(svm.SVC(tol=1e-9)).fit(*wine).decision_function(wine[0])
    assert_allclose(SVC(multiclass="ovr", tol=1e-9).fit(*wine).decision_function(wine[0]), expected, atol=1e-4)


def test_rows_without_weight_are_absent_but_keep_their_numbers():
    model = SVC(kernel="linear", C=10).fit(np.arange(5)[:, None], [0, 0, 0, 1, 1], [0, 1, 1, 1, 1])
    assert_array_equal(model.support_, [2, 3])


@pytest.mark.parametrize("multiclass", ["ovo", "ovr"])
def test_tasks_share_kernel_values(multiclass):
    rng, computed = np.random.default_rng(0), []

    def counting(X, Z):
        computed.append(len(X) * len(Z))
        return RBF()(X, Z)

    X, y = rng.standard_normal((1200, 3)), rng.integers(6, size=1200)
    model = SVC(kernel=Function(counting, psd=True), multiclass=multiclass).fit(X, y)
    assert model.solution_.status == "optimal"
    assert sum(computed) < 1.05 * len(X) ** 2  # Unshared, it would be 1.7 or 6 times that.


def test_a_precomputed_kernel_in_cross_validation(wine):
    X, y = wine
    expected = cross_val_predict(SVC(kernel=PNormT(), tol=1e-9), X, y, method="decision_function")
    values = cross_val_predict(SVC(kernel="precomputed", tol=1e-9), PNormT()(X), y, method="decision_function")
    assert_allclose(values, expected, atol=1e-5)


def test_a_search_reaches_nested_kernel_parameters(wine):
    pipeline = make_pipeline(StandardScaler(), SVC(kernel=RBF() + 0.01 * PNormT()))
    search = GridSearchCV(pipeline, {"svc__kernel__k1__gamma": [100.0, 0.05]}).fit(*wine)
    assert search.best_estimator_[-1].kernel == RBF(0.05) + 0.01 * PNormT()
    assert np.ptp(search.cv_results_["mean_test_score"]) > 0.3


def test_a_flat_gamma_beside_a_kernel_object_is_an_error(wine):
    with pytest.raises(ValueError, match="kernel__gamma"):
        SVC(kernel=RBF(), gamma=0.1).fit(*wine)


@pytest.mark.parametrize("model", [CalibratedClassifierCV(SVC()), SVC(probability=True, random_state=0)])
def test_probabilities(wine, model):
    X, y = wine
    assert model.fit(X, y).predict_proba(X)[np.arange(len(y)), y].mean() > 0.8


def test_data_as_users_hold_it(wine):
    X, y = np.round(wine[0] * 8), wine[1]
    expected = SVC().fit(X, y).decision_function(X)
    labels = pd.Series(np.array(["a", "b", "c"])[y], dtype="category")
    for held in pd.DataFrame(X).add_prefix("x"), X.tolist(), np.asfortranarray(X, np.int8), sparse.csr_array(X):
        model = SVC().fit(held, labels)
        assert_array_equal(model.decision_function(held), expected)
        assert model.predict(held)[0] == "a"


def test_a_fitted_model_is_its_own_and_holds_only_its_support_vectors(noisy):
    X, y = noisy[0].copy(), noisy[0][:, 0] > 2
    model = SVC().fit(X, y)
    expected, stored = model.decision_function(noisy[0]), pickle.dumps(model)
    X[:] = 0
    assert_array_equal(model.decision_function(noisy[0]), expected)
    assert_array_equal(pickle.loads(stored).decision_function(noisy[0]), expected)
    assert len(stored) < X.nbytes / 2


@pytest.mark.usefixtures("unbatched")
def test_a_fit_that_was_stopped_resumes(cancer):
    cold = SVC(C=10).fit(*cancer)
    model = SVC(C=10, max_iter=int(0.7 * cold.n_iter_[0]), warm_start=True)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert model.fit(*cancer).fit_status_ == 1
    assert model.fit(*cancer).solution_.status == "optimal"


def test_a_warm_start_survives_changed_weights_and_labels(wine):
    X, y = wine
    model, weight = SVC(warm_start=True, multiclass="ovr").fit(X, y), np.arange(len(y)) % 2
    expected = SVC(multiclass="ovr").fit(X, y[::-1], weight).solution_.objective
    assert model.fit(X, y[::-1], weight).solution_.objective == pytest.approx(expected, rel=1e-4)


def test_a_failed_fit_leaves_the_last_model(i2):
    model = SVC(kernel="linear").fit(i2.X, i2.y)
    expected = model.decision_function(i2.X)
    with pytest.raises(ValueError, match="infeasible"):
        model.set_params(C=math.inf).fit(i2.X[:, :2], i2.y)
    assert_array_equal(model.decision_function(i2.X), expected)


@pytest.mark.parametrize("kernel", [RBF(), Function(RBF(), psd=True)])
def test_memory_stays_within_the_budget(noisy, kernel):
    SVC(kernel=kernel).fit(noisy[0][:3000], noisy[1][:3000])  # Compilation is not part of the budget.
    tracemalloc.start()
    try:
        model = SVC(kernel=kernel, C=10, cache_size=4).fit(*noisy)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert model.solution_.status == "optimal"
    assert peak < 3 * 4 * 2**20 + 500 * len(noisy[0])  # The Gram matrix has 128 MB.


def objective(data):
    return SVC().fit(*data).solution_.objective


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fits_from_many_threads_and_after_a_fork(noisy):
    data = noisy[0], (noisy[1] > 0) + 2 * (noisy[0][:, 3] > 0)
    expected = objective(data)
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(objective, [data] * 4)) == [expected] * 4
    with multiprocessing.get_context("fork").Pool(1) as processes:
        assert processes.apply_async(objective, [data]).get(timeout=120) == expected


INTERRUPTED = """
import signal, sys, numpy as np, optkm
signal.signal(signal.SIGINT, signal.default_int_handler)
X = np.random.default_rng(0).standard_normal((60_000, 6))
y = np.arange(len(X)) % int(sys.argv[1])
try:
    optkm.SVC(C=1e4, verbose=True).fit(X, y)
except KeyboardInterrupt:
    print(optkm.SVC().fit(X[:900], y[:900]).solution_.status)
"""


@pytest.mark.parametrize("classes", ["2", "3"])
def test_ctrl_c_ends_an_hour_long_fit_and_leaves_the_process_usable(classes):
    with subprocess.Popen([sys.executable, "-c", INTERRUPTED, classes], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert "estimated gap" in process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=120)[0].endswith("optimal\n")
        finally:
            process.kill()
