import math
import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from optkm import kernels as K
from optkm import testing
from optkm.kernels.engine.sources import Called, Tiled
from optkm.kernels.gram import Gram
from optkm.kernels.repeated import Repeated


def formula(kernel, X, Z):
    """Each kernel as a textbook gives it."""

    def distance(p):
        return np.linalg.norm(X[:, None] - Z, ord=p, axis=2)

    match kernel:
        case K.Linear():
            return X @ Z.T
        case K.Polynomial(degree, gamma, coef0):
            return (gamma * X @ Z.T + coef0) ** degree
        case K.Sigmoid(gamma, coef0):
            return np.tanh(gamma * X @ Z.T + coef0)
        case K.RBF(gamma):
            return np.exp(-gamma * distance(2) ** 2)
        case K.Laplacian(gamma):
            return np.exp(-gamma * distance(2))
        case K.PNormExponential(p, q, gamma):
            return np.exp(-gamma * distance(p) ** q)
        case K.PNormT(p, v, q):
            return (1 + distance(p) ** q) ** -v
        case K.Sum(parts):
            return sum(formula(part, X, Z) for part in parts)
        case K.Product(parts):
            return math.prod(formula(part, X, Z) for part in parts)
        case K.Scaled(inner, weight):
            return weight * formula(inner, X, Z)
        case K.Restricted(inner, columns):
            return formula(inner, X[:, columns], Z[:, columns])
        case K.Normalized(inner):
            lengths = np.sqrt(np.outer(formula(inner, X, X).diagonal(), formula(inner, Z, Z).diagonal()))
            return formula(inner, X, Z) / np.where(lengths > 0, lengths, np.inf)


@given(testing.kernels(psd=False), testing.points())
def test_a_kernel_equals_its_formula(kernel, X):
    for Z in X, X[::-1] + 0.25:
        expected = formula(kernel, X, Z)
        assert_allclose(kernel(X, Z), expected, rtol=0, atol=1e-12 * max(1, abs(expected).max()))


def test_kernels_are_symmetric_and_psd_wherever_they_claim_it():
    testing.check_kernel(testing.kernels(psd=False), psd=None, examples=500)


@given(testing.kernels())
def test_composition_keeps_a_proof_of_definiteness(kernel):
    assert kernel.is_psd()


@pytest.mark.parametrize(
    "kernel", [K.RBF(0.01), K.Laplacian(0.1), K.PNormT(1.5), K.PNormT(1.7, 0.8), K.Polynomial(2, 0.1).normalized()]
)
@pytest.mark.parametrize("shape", [(131, 1), (300, 7), (150, 260)])
def test_matrices_of_many_tiles(kernel, shape):
    X = np.random.default_rng(0).standard_normal(shape) * (np.arange(shape[1]) % 3 < 2)
    assert_allclose(kernel(X), formula(kernel, X, X), rtol=0, atol=1e-13)
    assert_allclose(kernel(X[:37], X), formula(kernel, X[:37], X), rtol=0, atol=1e-13)


def test_distances_survive_an_offset_and_outliers():
    X = np.random.default_rng(0).standard_normal((60, 3)) + 1e8
    X[:10] += 1e7
    assert_allclose(K.Laplacian(1.0)(X), np.exp(-cdist(X, X)), rtol=0, atol=1e-12)


def test_a_large_p_does_not_overflow():
    assert K.PNormT(p=50)([[0, 0], [1e10, 1e9]])[0, 1] == pytest.approx(1 / (1 + 1e10))


@pytest.mark.parametrize(
    ("p", "q", "features", "proved"),
    [
        *[(1, 1, 9, True), (2, 2, 9, True), (0.5, 0.5, 9, True), (7, 1, 2, True), (7, 2, 1, True)],
        *[(2.5, 1, 3, False), (0.5, 1, 2, False), (1.5, 2, 2, False), (7, 1.5, 2, False), (2, 3, 1, False)],
    ],
)
def test_where_the_p_norm_families_have_a_proof(p, q, features, proved):
    assert K.PNormT(p, q=q).is_psd(features) is proved
    assert K.PNormExponential(p, q).is_psd(features) is proved


@dataclass(frozen=True)
class Matern(K.DistanceKernel):
    length: float = 1.0

    def profile(self, distance):
        return (1 + distance / self.length) * np.exp(-distance / self.length)


@dataclass(frozen=True)
class Wave(K.DistanceKernel):
    def profile(self, distance):
        return np.sinc(distance)


def test_a_users_profile_is_compiled_if_it_can_be_and_right_either_way(i2):
    distance = cdist(i2.X, i2.X)
    assert isinstance((Matern(2.0) + K.RBF()).source(i2.X), Tiled)
    assert isinstance(Wave().source(i2.X), Called)
    assert_allclose(Matern(2.0)(i2.X), (1 + distance / 2) * np.exp(-distance / 2), atol=1e-13)
    assert_allclose((Wave() * K.Linear())(i2.X), np.sinc(distance) * (i2.X @ i2.X.T), atol=1e-12)


def test_any_container_gives_the_same_matrix():
    X = np.arange(12).reshape(4, 3) % 5
    for held in X.tolist(), pd.DataFrame(X), np.asfortranarray(X, np.float32), X.astype(np.uint8):
        assert_array_equal(K.RBF()(held), K.RBF()(X.astype(float)))


def test_terms_have_stable_parameter_names():
    kernel = 0.5 * K.RBF(1.0) + 0.5 * K.PNormT(1.5).on([0])
    changed = kernel.replace(k1__gamma=2.0, k2__weight=3.0, k2__v=4.0)
    assert changed == 0.5 * K.RBF(2.0) + 3.0 * K.PNormT(1.5, 4.0).on([0])
    assert pickle.loads(pickle.dumps(changed)) == changed


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: K.RBF(-1), "gamma must be"),
        (lambda: K.PNormT(p=0), "p must be"),
        (lambda: K.Polynomial(2.5), "degree must be an integer"),
        (lambda: -1 * K.RBF(), "weight must be"),
        (lambda: K.RBF().replace(sigma=1), "no parameter 'sigma'"),
        (lambda: K.RBF().on([5])(np.eye(2)), "names a column"),
        (lambda: K.RBF()(np.eye(2), np.eye(3)), "2 features but Z has 3"),
        (lambda: K.RBF()([[np.nan]]), "NaN"),
        (lambda: K.Polynomial(200, 1.0)([[1e3]]), "overflows"),
        (lambda: K.Function(lambda X, Z: X)(np.ones((3, 2))), "must return one row for each"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("kernel", [K.RBF(), K.Function(lambda X, Z: np.exp(-cdist(X, Z, "sqeuclidean") / 5))])
def test_views_and_products_of_a_gram_matrix_whose_rows_do_not_fit_its_cache(kernel):
    rng = np.random.default_rng(0)
    X, rows = rng.standard_normal((300, 5)), rng.permutation(300)[:200]
    view = Gram.of(kernel, X, [np.arange(100), np.arange(100, 300)], megabytes=0.05).take(rows)
    origin = rng.integers(200, size=500)
    for gram, expected in (view, kernel(X[rows])), (Repeated(view, origin), kernel(X[rows[origin]])):
        vector = rng.standard_normal(len(gram))
        assert_allclose(gram.toarray(), expected, atol=1e-14)
        assert_allclose(gram.take(np.arange(90)).toarray(), expected[:90, :90], atol=1e-14)
        for _ in range(3):  # After the first, these are updates.
            vector[rng.integers(len(gram), size=9)] *= 2
            assert_allclose(gram @ vector, expected @ vector, atol=1e-12)
