"""With many features, distances come from a matrix product. They must be those of the differences."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from probes import assert_same_optimum, curved
from scipy.spatial.distance import cdist

import optkm
from optkm.kernels import RBF, Laplacian, Linear, Polynomial, Precomputed
from optkm.kernels.engine.wide import Wide
from optkm.kernels.gram import Gram
from optkm.problems import SVMDual
from optkm.weighting import centered_alignment

pytestmark = pytest.mark.usefixtures("quiet_blas")

X, y = curved(400, 220)  # more rows than one block has
ROWS = np.arange(len(X))[:, None]
HARD = {
    "plain": X,
    "offset": X + 1e7,
    "offset_of_one_feature": X + 1e9 * (np.arange(220) == 3),
    "two_far_clusters": X + 1e6 * (ROWS % 2),
    "outliers": np.where(ROWS % 97 == 0, 1e12 * X, X),
    "code_for_missing": np.where((ROWS % 3 > 0) & (np.arange(220) == 5), -1e15, X),
    "duplicates": X[ROWS[:, 0] // 2] + 1e-9 * X * (ROWS % 4 == 0),
}


@pytest.mark.parametrize("A", HARD.values(), ids=HARD)
def test_distances_are_those_of_the_differences(A):
    kernel, expected = Laplacian(0.05), np.exp(-0.05 * cdist(A, A))
    assert isinstance(kernel.source(A), Wide)
    K = kernel(A)
    assert_array_equal(K, K.T)
    assert_array_equal(K.diagonal(), 1)
    assert_allclose(K, expected, 0, 1e-12)  # A squared distance may cancel 8 bits before it is recomputed.
    assert_allclose(kernel(A[100:], A[:130]), expected[100:, :130], 0, 1e-12)


@pytest.mark.parametrize("name", ["offset", "two_far_clusters", "outliers", "code_for_missing", "duplicates"])
def test_the_optimum_and_the_predictions_are_those_of_the_exact_matrix(name):
    A, K = HARD[name], np.exp(-cdist(HARD[name], HARD[name], "sqeuclidean") / 220)
    model = optkm.SVC(gamma=1 / 220, tol=1e-8, cache_size=0.1).fit(A, y)
    assert_same_optimum(model.solution_, optkm.solve(SVMDual(K, y, Precomputed()), tol=1e-8), 1e-8)
    expected = K[:, model.support_] @ model.dual_coef_[0] + model.intercept_
    for fitted in model, pickle.loads(pickle.dumps(model)):
        assert_allclose(fitted.decision_function(A), expected, 0, 1e-10)
        assert_allclose(fitted.decision_function(A[:1]), expected[:1], 0, 1e-10)


def test_a_formula_may_read_several_spaces():
    kernel = RBF(0.01).standardized(X) * Polynomial(2).normalized() + Linear().on(range(0, 220, 2))
    P = (X @ X.T / 220 + 1) ** 2
    K = np.exp(-0.01 * cdist(X / X.std(axis=0), X / X.std(axis=0), "sqeuclidean"))
    K = K * P / np.sqrt(np.outer(P.diagonal(), P.diagonal())) + X[:, ::2] @ X[:, ::2].T
    assert isinstance(kernel.source(X), Wide)
    assert_allclose(kernel(X), K, 0, 1e-12)
    rows = np.random.default_rng(0).permutation(400)[:390]
    assert_allclose(Gram.of(kernel, X, megabytes=0.01).take(rows) @ X[rows, 0], K[rows][:, rows] @ X[rows, 0], 0, 1e-10)


def test_kernels_that_share_a_distance_keep_their_own_values():
    kernels = [RBF(0.003), Laplacian(), Linear()]
    assert_allclose(centered_alignment(X, y, kernels), [centered_alignment(X, y, k) for k in kernels], 1e-10)


def test_a_model_without_support_vectors_is_constant():
    assert np.ptp(optkm.SVR(epsilon=9).fit(X, y).predict(X)) == 0
