import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import decomposition
from sklearn.datasets import load_iris, load_wine
from sklearn.preprocessing import scale

from optkm import KernelPCA, solve, testing
from optkm.kernels import RBF, PNormT
from optkm.problems import PrincipalComponents

pytestmark = pytest.mark.usefixtures("quiet_blas")


def test_check_values():
    X = scale(load_iris().data)
    model = KernelPCA(3, kernel=PNormT()).fit(X)
    assert_allclose(model.eigenvalues_, [17.359307, 8.125582, 5.161559], atol=5e-7)
    assert_allclose(abs(model.transform(np.zeros((1, 4)))), [[0.112742, 0.204207, 0.123371]], atol=5e-7)
    assert model.solution_.objective == pytest.approx(model.eigenvalues_.sum())
    assert KernelPCA(kernel=PNormT()).fit(X).solution_.objective == pytest.approx(98.948838)


@pytest.mark.parametrize("n", [100, 900])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "cosine", "precomputed"])
def test_changing_the_import_is_enough(noisy, n, kernel):
    X, Z = noisy[0][:n] * [1, 0.8, 0.6, 0.4, 0.2] + 1, noisy[0][-20:]
    X, Z = (RBF()(X), RBF()(Z, X)) if kernel == "precomputed" else (X, Z)
    theirs = decomposition.KernelPCA(4, kernel=kernel, eigen_solver="dense", fit_inverse_transform=len(X.T) == 5)
    ours = KernelPCA(**theirs.get_params())
    assert_allclose(ours.fit_transform(X), theirs.fit_transform(X), atol=1e-4)
    assert_allclose(scores := ours.transform(Z), theirs.transform(Z), atol=1e-4)
    assert set(vars(ours)) >= {key for key in vars(theirs) if key.endswith("_") and not key.startswith("_")}
    if theirs.fit_inverse_transform:
        assert_allclose(ours.inverse_transform(scores), theirs.inverse_transform(scores), atol=1e-4)


@pytest.mark.parametrize(("gamma", "n", "evidence"), [(0.1, 2100, "proved"), (8, 450, "measured"), (8, 2100, "tested")])
def test_the_certificate_says_how_it_knows_that_no_component_is_missing(noisy, gamma, n, evidence):
    X = noisy[0][:n]
    model = KernelPCA(5, kernel=RBF(gamma), cache_size=8).fit(X)
    expected = decomposition.KernelPCA(5, kernel="rbf", gamma=gamma, eigen_solver="dense").fit(X).eigenvalues_
    assert (model.solution_.status, model.solution_.convexity) == ("optimal", evidence)
    assert_allclose(model.eigenvalues_, expected, rtol=1e-9)


@pytest.mark.parametrize(("gamma", "n"), [(0.1, 300), (8, 300), (8, 2100)])
def test_exact_eigenvectors_that_are_not_the_leading_ones_are_not_certified(noisy, gamma, n):
    problem = PrincipalComponents(noisy[0][:n], RBF(gamma), 3)
    best = solve(problem, tol=1e-10)
    lesser = problem.certify(np.c_[best.vectors[:, 1:], best.spare[:, :1]])
    assert lesser.lower < 0.995 * best.objective < lesser.upper
    assert not problem.certify(1.1 * best.vectors).feasible


@settings(max_examples=settings().max_examples // 2)
@given(testing.points(), testing.kernels(), st.integers(1, 3))
def test_solvers_agree(X, kernel, count):
    testing.assert_valid_problem(PrincipalComponents(X, kernel, count))


def test_components_beyond_the_rank_are_zero(noisy):
    X = noisy[0][:800, :2]
    assert not KernelPCA(4).fit(X).transform(X)[:, 2:].any()
    assert KernelPCA().fit(X[:50]).transform(X).shape == KernelPCA(4, remove_zero_eig=True).fit_transform(X).shape


def test_a_mixture_is_learned_from_labels_if_there_are_any():
    X, y = load_wine(return_X_y=True)
    supervised, plain = KernelPCA(2, weights="alignment").fit(X, y), KernelPCA(2, kernels=[RBF(), PNormT()]).fit(X)
    expected = decomposition.KernelPCA(2, kernel="precomputed").fit_transform(supervised.kernel_(X))
    assert_allclose(supervised.transform(X), expected, atol=1e-6)
    assert plain.kernel_weights_.tolist() == [0.5, 0.5]
    with pytest.raises(ValueError, match="y is None"):
        KernelPCA(2, weights="alignment").fit(X)


def test_one_huge_eigenvalue_does_not_hide_errors_in_the_others():
    X = np.random.default_rng(0).normal(size=(1000, 200)) * np.r_[1e4, np.ones(199)]
    expected = decomposition.KernelPCA(5, eigen_solver="dense").fit_transform(X)
    size = abs(expected).max(axis=0)
    assert_allclose(KernelPCA(5).fit(X).transform(X) / size, expected / size, atol=1e-3)


def test_a_mixture_has_an_inverse_transform():
    X, y = load_wine(return_X_y=True)
    model = KernelPCA(4, weights="alignment", fit_inverse_transform=True, alpha=0.01).fit(X, y)
    assert np.std((model.inverse_transform(model.transform(X)) - X) / X.std(axis=0)) < 0.6
