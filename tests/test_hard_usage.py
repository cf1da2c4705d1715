"""Weights, given kernels, containers and the life of a model, for every estimator."""

import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning

import optkm
from optkm.kernels import RBF, IndefiniteKernelError

rng = np.random.default_rng(0)
X = rng.integers(-9, 10, size=(24, 3)).astype(float)
y = (X[:, 0] + rng.normal(size=24)).argsort().argsort() // 8
K = RBF(0.02)(X)

WITH_A_KERNEL = [
    *(optkm.SVC(), optkm.NuSVC(), optkm.LSSVC(), optkm.SVR(), optkm.OneClassSVM(), optkm.KernelPCA(2, kernel="rbf")),
    *(optkm.MPMClassifier(kernel="rbf"), optkm.SmoothSVC(kernel="rbf")),
]
ESTIMATORS = [
    *WITH_A_KERNEL,
    *(optkm.SVC(kernel="linear"), optkm.MPMClassifier(), optkm.SmoothSVC(), optkm.QSSVC(), optkm.QSMPMClassifier()),
    *(optkm.FuzzySVC(), optkm.MultiKernelSVC()),
]


def each(estimators, keep=lambda estimator: True):
    return pytest.mark.parametrize("estimator", list(filter(keep, estimators)), ids=repr)


def weighs(estimator):
    return not isinstance(estimator, optkm.KernelPCA)


def values(model, X):
    name = next(name for name in ("decision_function", "transform", "predict") if hasattr(model, name))
    return np.asarray(getattr(model, name)(X))


def fresh(estimator, **params):
    return clone(estimator).set_params(**params)


both_routes = pytest.mark.parametrize("solver", ["native", "clarabel"])


# Weights.


@both_routes
def test_a_row_without_weight_keeps_its_number(solver):
    model = optkm.SVC(kernel="linear", C=10, solver=solver)
    model.fit(np.arange(5)[:, None], [0, 0, 0, 1, 1], [0, 1, 1, 1, 1])
    assert model.support_.tolist() == [2, 3]
    assert_allclose([model.coef_[0, 0], model.intercept_[0]], [2, -5], rtol=1e-3)


@each(ESTIMATORS, weighs)
@both_routes
def test_rows_and_classes_without_weight_are_absent(estimator, solver):
    kept = (y > 0) & (np.arange(24) > 2)
    expected = values(fresh(estimator, tol=1e-8).fit(X[kept], y[kept]), X)
    model = fresh(estimator, tol=1e-6, solver=solver).fit(sparse.csr_array(X), y, 1.0 * kept)
    assert_allclose(values(model, X), expected, atol=5e-3)
    if estimator in WITH_A_KERNEL:
        model.set_params(kernel="precomputed")
        expected = values(clone(model).fit(K[kept][:, kept], y[kept]), K[:, kept])
        assert_allclose(values(model.fit(K, y, 1.0 * kept), K), expected, atol=5e-3)


@each(ESTIMATORS, weighs)
def test_bad_weights_and_a_single_class_are_errors(estimator):
    for first, rest, message in (-1, 1, "negative"), (np.nan, 1, "NaN"), (0, 0, "zero"):
        with pytest.raises(ValueError, match=message):
            clone(estimator).fit(X, y, np.r_[first, np.full(23, rest)])
    for labels, weight in [(0 * y, None), (y, y == 1)] * is_classifier(estimator):
        with pytest.raises(ValueError, match="only 1 class"):
            clone(estimator).fit(X, labels, weight)


# Kernels that the user gives.


@each(WITH_A_KERNEL)
@both_routes
def test_a_precomputed_matrix_is_judged(estimator, solver):
    model, indefinite = fresh(estimator, kernel="precomputed", solver=solver), K - 0.5 * np.eye(24)
    with pytest.raises(ValueError, match="square"):
        model.fit(K[:, :20], y)
    assert model.fit(K.astype(np.float32), y).solution_.status == "optimal"
    with pytest.raises(ValueError, match="24 features"):
        values(model, K[:, :20])
    if isinstance(model, optkm.SmoothSVC):  # Its kernel values are only features.
        return
    with pytest.raises(ValueError, match="symmetric"):
        model.fit(K + np.tri(24) / 100, y)
    for constant in 0, 1e10:
        with pytest.raises(IndefiniteKernelError, match='indefinite="clip"') as error:
            model.fit(indefinite + constant, y)
        assert ("stationary" in str(error.value)) != isinstance(model, optkm.MPMClassifier)
    assert model.set_params(indefinite="clip").fit(indefinite, y).solution_.status == "optimal"


def test_a_definite_matrix_plus_a_huge_constant_is_still_definite():
    expected = optkm.SVC(kernel="precomputed").fit(X @ X.T / 7, y).solution_.objective
    assert optkm.SVC(kernel="precomputed").fit(X @ X.T / 7 + 1e7, y).solution_.objective == pytest.approx(
        expected, 2e-4
    )


@each(WITH_A_KERNEL)
@both_routes
def test_a_kernel_function_that_fails_is_heard(estimator, solver):
    with pytest.raises(ValueError, match="NaN"):
        fresh(estimator, kernel=lambda X, Z: X @ Z.T * np.nan, solver=solver).fit(X, y)
    with pytest.raises(ZeroDivisionError):
        fresh(estimator, kernel=lambda X, Z: 1 / 0, solver=solver).fit(X, y)


# Containers.


@each(ESTIMATORS)
def test_containers_change_nothing(estimator, tmp_path):
    expected, frozen = values(clone(estimator).fit(X, y), X), X.copy()
    frozen.flags.writeable = False
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    for given in X.tolist(), X.astype(np.int8), X.astype(np.float32), np.asfortranarray(X), frozen, mapped:
        assert_array_equal(values(clone(estimator).fit(given, y.tolist()), given), expected)
    flags = np.c_[X > 0, X > 4, X > -4]
    assert_array_equal(*(values(clone(estimator).fit(Z, y), Z) for Z in (flags, 1.0 * flags)))


@each(ESTIMATORS)
@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_frames_keep_and_check_their_names(estimator, library):
    frame = library.DataFrame(dict(zip("abc", X.T, strict=True)))
    model = clone(estimator).fit(frame, library.Series(y))
    assert model.feature_names_in_.tolist() == list("abc")
    assert_array_equal(values(model, frame), values(clone(estimator).fit(X, y), X))
    with pytest.raises(ValueError, match="same order"):
        values(model, frame[["b", "a", "c"]])


@each(ESTIMATORS, is_classifier)
def test_labels_of_any_kind(estimator):
    names = np.array(["ant", "bee", "cat"])
    expected, given = names[clone(estimator).fit(X, y).predict(X)], names[y].tolist()
    categorical = (
        pd.Series(pd.Categorical(given, ["cat", "unused", "ant", "bee"])),
        pl.Series(given, dtype=pl.Categorical),
    )
    for labels in given, pd.Series(given, dtype="string"), pl.Series(given), *categorical:
        assert clone(estimator).fit(X, labels).predict(X).tolist() == expected.tolist()
    with pytest.raises(ValueError, match="missing"):
        clone(estimator).fit(X, pl.Series([None, *given[1:]]))


@each([*ESTIMATORS, *(fresh(estimator, kernel="precomputed") for estimator in WITH_A_KERNEL)])
@both_routes
def test_a_model_and_its_inputs_are_independent(estimator, solver):
    points = (K if estimator.get_params().get("kernel") == "precomputed" else X)[:, :]
    originals = (points, 1.0 * y, np.linspace(1, 2, 24))[: 2 + weighs(estimator)]
    model = fresh(estimator, solver=solver).fit(*(inputs := [array.copy() for array in originals]))
    before, state = values(model, points), pickle.dumps(model)
    for array, original in zip(inputs, originals, strict=True):
        assert_array_equal(array, original)
        array.fill(7)
    clone(model).fit(points[::-1, ::-1], y)
    assert_array_equal(values(model, points), before)
    assert pickle.dumps(model) == state


# Life cycle.


@each(ESTIMATORS, lambda estimator: "class_weight" in estimator.get_params())
@pytest.mark.parametrize("multiclass", ["ovo", "ovr"])
def test_predict_follows_the_decision_function_under_class_weights(estimator, multiclass):
    model = fresh(estimator, class_weight={0: 1.5, 1: 0.8}, multiclass=multiclass)
    model = model.set_params(nu=0.3) if "nu" in vars(model) else model
    new = np.random.default_rng(1).uniform(-20, 20, (200, 3))
    assert_array_equal(model.fit(X, y).predict(new), model.decision_function(new).argmax(axis=1))


@each(ESTIMATORS)
@both_routes
@pytest.mark.parametrize("limit", [{"max_iter": 1}, {"max_time": 0}], ids=str)
def test_a_fit_that_a_limit_stopped_resumes(estimator, solver, limit, recwarn):
    model = fresh(estimator, solver=solver, warm_start=True, **limit).fit(X, y)
    assert model.solution_.status == "optimal" or recwarn.pop(ConvergenceWarning)
    assert np.isfinite(values(model, X)).all()
    model.set_params(max_iter=None, max_time=None).fit(X, y)
    assert model.solution_.objective == pytest.approx(clone(estimator).fit(X, y).solution_.objective, rel=3e-4)


def test_an_install_with_no_writable_cache_works(root, tmp_path):
    """Files stand where the cache folders would be, which stops even a user who may write anywhere."""
    shutil.copytree(root / "optkm", tmp_path / "optkm", ignore=shutil.ignore_patterns("__pycache__"))
    for folder in tmp_path.glob("optkm/**/"):
        (folder / "__pycache__").touch()
    (blocked := tmp_path / "blocked").touch()
    names = "HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"
    environment = os.environ | dict.fromkeys(names, str(blocked)) | {"PYTHONPATH": str(tmp_path)}
    environment["NUMBA_OPT"] = "0"  # All is compiled afresh, and optimising it would take most of the time.
    code = "import optkm; print(optkm.__file__, optkm.SmoothSVC().fit([[0], [1]], [0, 1]).predict([[9]]))"
    done = subprocess.run([sys.executable, "-c", code], env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == f"{tmp_path / 'optkm' / '__init__.py'} [1]\n", done.stderr


@each(ESTIMATORS)
@both_routes
def test_ctrl_c_at_any_stage_leaves_the_estimator_as_it_was(estimator, solver):
    def fit(stop):
        def count(frame, event, _):
            nonlocal calls
            if event == "call" and frame.f_code.co_name in stages and "optkm" in frame.f_code.co_filename:
                calls += 1
                if calls == stop:
                    raise KeyboardInterrupt

        calls = 0
        sys.setprofile(count)
        try:
            model.fit(X[:8], y[:8] > 0)
        finally:
            sys.setprofile(None)
        return calls

    stages = "__init__", "record", "bounds", "solve_batch", "function"
    model = fresh(estimator, solver=solver, tol=1e-2, **{"nu": 0.1} if "nu" in vars(estimator) else {})
    total, before = fit(stop=0), values(model.fit(X[-8:], y[-8:] > 0), X)
    for stop in (total + 1) // 2, total:
        with pytest.raises(KeyboardInterrupt):
            fit(stop)
        assert_array_equal(values(model, X), before)
    assert_array_equal(values(model.fit(X[-8:], y[-8:] > 0), X), before)


@each(ESTIMATORS)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_short_fits_add_up_to_a_whole_one(estimator):
    data = X, y == 1
    model = fresh(estimator, warm_start=True, max_iter=1 + clone(estimator).fit(*data).solution_.iterations // 2)
    assert any(model.fit(*data).solution_.status == "optimal" for _ in range(20))
