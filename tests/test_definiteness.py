import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag, hadamard
from sklearn import svm

import optkm
from optkm.kernels import RBF, IndefiniteKernelError, PNormT, Precomputed, Sigmoid
from optkm.problems import KernelSpace, SVMDual

pytestmark = pytest.mark.usefixtures("quiet_blas")


def grid(values, features):
    return np.array(list(itertools.product(values, repeat=features)), float)


EVEN = np.array([h for h in grid([1, -1], 3) if h.prod() > 0])
FIVE = [(0, 1, 1), (1, 2, 2), (1, 2, 0), (1, 0, 1), (2, 1, 1)]


@pytest.mark.parametrize(
    ("kernel", "X", "eigenvalue"),
    [
        (PNormT(math.inf), 0.1 * np.array(FIVE), -0.0154555),
        (PNormT(3), 0.01 * block_diag(EVEN, EVEN), -0.00234958),
        (PNormT(2.5), 0.1 * block_diag(hadamard(8)[:, 1:], hadamard(8)[:, 1:]), -0.0221583),
        (PNormT(math.inf), grid([0, 1, 2], 4), -0.471405),
        (PNormT(3), grid([0, 1, 2], 6), -0.585045),
        (PNormT(0.5), grid([0, 0.1], 2), -0.103896),
        (Sigmoid(1.0), [[1], [2]], -0.0908666),
    ],
)
def test_counterexamples_are_refused_with_their_eigenvalue_and_the_ways_on(kernel, X, eigenvalue):
    with pytest.raises(IndefiniteKernelError, match=r'"clip".*"stationary"') as refusal:
        SVMDual(X, np.arange(len(X)) % 2, kernel)
    assert refusal.value.eigenvalue == pytest.approx(eigenvalue, rel=5e-6)


def test_real_data_are_measured(cancer, wine):
    for p in 2.5, 3:
        assert KernelSpace(cancer[0], PNormT(p)).convexity == KernelSpace(wine[0], PNormT(p)).convexity == "measured"
    X, W = cancer[0], wine[0]
    cases = [(X, 5, 1, -0.222), (X, 3, 0.1, -0.0116), (W, 50, 1, -0.125), (W, 5, 0.1, -0.037)]
    for points, p, v, eigenvalue in [*cases, (X / 10, 2.5, 1, -0.0057), (X / 10, 3, 1, -0.187)]:
        with pytest.raises(IndefiniteKernelError) as refusal:
            KernelSpace(points, PNormT(p, v))
        assert round(refusal.value.eigenvalue, len(str(eigenvalue)) - 3) == eigenvalue


def test_a_large_matrix_is_tested_and_says_so(noisy):
    X, y = noisy[0][:2500], noisy[1][:2500]
    K = RBF()(X)
    solution = optkm.solve(SVMDual(K, y, Precomputed()), tol=1e-3)
    assert (solution.status, solution.convexity) == ("optimal", "tested")
    assert "only tested" in solution.message
    K[7, 1900] = K[1900, 7] = 3.0
    for matrix, kernel in (K, Precomputed()), (X, Sigmoid()), (X, PNormT(50)):
        with pytest.raises(IndefiniteKernelError, match="at most"):
            KernelSpace(matrix, kernel)


def test_rounding_to_float32_is_not_indefiniteness(i2):
    K = RBF(0.01)(i2.X).astype(np.float32)
    assert np.linalg.eigvalsh(K.astype(float))[0] < -1e-10 * len(K)
    assert optkm.SVC(kernel="precomputed").fit(K, i2.y).solution_.status == "optimal"


def test_a_precomputed_matrix_must_be_square_and_symmetric(i2):
    with pytest.raises(ValueError, match="must be square"):
        SVMDual(i2.X, i2.y, Precomputed())
    with pytest.raises(ValueError, match="must be symmetric"):
        SVMDual(np.triu(i2.Kr(i2.X)), i2.y, Precomputed())


def test_clipping_is_consistent_at_prediction(i2):
    kernel, Z = Sigmoid(0.5), i2.X[::7] + 0.1
    problem = SVMDual(i2.X, i2.y, kernel, indefinite="clip")
    solution = optkm.solve(problem, tol=1e-9)
    eigenvalues, U = np.linalg.eigh(kernel(i2.X))
    U, kept = U[:, eigenvalues > 0], eigenvalues[eigenvalues > 0]
    expected = svm.SVC(kernel="precomputed", tol=1e-9).fit(U * kept @ U.T, i2.y)
    assert (solution.status, solution.convexity) == ("optimal", "clipped")
    values = expected.decision_function(kernel(Z, i2.X) @ U @ U.T)
    assert_allclose(problem.decision_function(solution, Z), values, atol=1e-4)
    optkm.cross_check(problem).assert_agree()


def test_an_indefinite_problem_is_never_called_optimal(i2):
    problem = SVMDual(i2.X, i2.y, Sigmoid(0.5), indefinite="stationary")
    assert optkm.solve(problem).status == "stationary"
    assert "indefinite" in optkm.cross_check(problem).skipped["clarabel"]
    assert optkm.solve(SVMDual(i2.X, i2.y, PNormT(2.01), indefinite="stationary")).status == "optimal"
