"""Sparse points give what their dense copy gives, and that copy is never made."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from probes import assert_same_optimum, peak, solutions, values
from scipy import sparse
from sklearn import model_selection
from sklearn.base import clone
from sklearn.metrics import hinge_loss, make_scorer
from sklearn.metrics.pairwise import linear_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

import optkm
from optkm.kernels import (
    RBF,
    DistanceKernel,
    Function,
    Laplacian,
    Linear,
    LowRank,
    PNormExponential,
    PNormT,
    Polynomial,
    Sigmoid,
)
from optkm.kernels.engine.sparse import Sparse
from optkm.problems import KernelRisk, SVMDual

pytestmark = pytest.mark.usefixtures("quiet_blas")


@dataclass(frozen=True)
class Untraced(DistanceKernel):
    completely_monotone = True

    def profile(self, distance):
        return np.exp2(-distance)


def counts(n, d, each=6):
    """Three classes of short documents. Some are empty, some are repeated, and one word is in most."""
    rng, y = np.random.default_rng(0), np.arange(n) % 3
    words = rng.integers(d, size=(n, each))
    words[:, 0], words[:, 1] = 0, 1 + (y + (rng.random(n) < 0.2)) % 3
    amounts = rng.integers(1, 4, words.shape) * (np.arange(n) % 17 > 0)[:, None]
    words[4::21], amounts[4::21] = words[1], amounts[1]
    X = sparse.csr_array((amounts.ravel() / 4, (np.arange(n).repeat(each), words.ravel())), (n, d))
    X.eliminate_zeros()
    return X, y


X, y = counts(210, 150)
DENSE = X.toarray()
KERNELS = [
    *(Linear(), Polynomial(2), Polynomial(1), Sigmoid(), RBF(0.3), Laplacian(), Linear().normalized()),
    *(PNormT(p) for p in (0.5, 1, 1.5, 3, np.inf)),
    PNormExponential(1, 0.5),
    RBF().on([5, 0, 0, -1]) * Polynomial(2).normalized() + 2 * Linear().on(range(70)),
    RBF().standardized(X),
    Untraced().on(range(100)) + Linear(),
    Function(linear_kernel),
    LowRank(RBF(0.3), 9).fitted(X) + Linear(),
]


@pytest.mark.parametrize("kernel", KERNELS, ids=range(len(KERNELS)))
def test_a_kernel_does_not_see_how_its_points_are_stored(kernel):
    K = kernel(DENSE)
    assert np.ptp(K) > 1e-3
    rounding = 1e-12 * abs(K).max()  # A squared distance may cancel 8 bits before it is recomputed.
    assert_allclose(kernel(X), K, 0, rounding)
    assert_allclose(kernel.diagonal(X), K.diagonal(), 0, rounding)
    for A, B in (X, X), (X, DENSE), (DENSE, X):
        assert_allclose(kernel(A[:50], B[40:]), K[:50, 40:], 0, rounding)


@pytest.mark.parametrize("p", [1, 2, 3])
def test_near_points_keep_the_digits_of_their_distance(p):
    A = sparse.csr_array(([1e8, 1e8, 1e8, 1e-3], ([0, 1, 2, 2], [7, 7, 7, 30])), (3, 100))
    kernel = PNormExponential(p, gamma=1e3)
    assert isinstance(kernel.source(A), Sparse)
    assert_allclose(kernel(A[:1], A), [[1, 1, np.exp(-1)]], 1e-14)


def test_more_columns_than_an_index_of_16_bits_can_count():
    A = counts(70_000, 150, 3)[0]
    assert_allclose(Linear()(X[:3], A), (X[:3] @ A.T).toarray(), 1e-15)


def disordered(A):
    """The same values, with each entry split in two, explicit zeros, and the columns of each row unsorted."""
    rows = [A[[i]] for i in range(A.shape[0])]
    data = np.concatenate([np.r_[row.data[::-1] / 2, 0, row.data / 2] for row in rows])
    columns = np.concatenate([np.r_[row.indices[::-1], 9, row.indices] for row in rows])
    return sparse.csr_array((data, columns, 2 * A.indptr + np.arange(len(A.indptr))), A.shape)


FORMATS = [
    *(getattr(sparse, f"{name}_array") for name in ("csc", "coo", "lil", "dok", "bsr")),
    sparse.csr_matrix,
    lambda A: A.astype(np.float32),
    lambda A: sparse.csr_array((A.data, A.indices.astype(np.int64), A.indptr.astype(np.int64)), A.shape),
    disordered,
]


@pytest.mark.parametrize("convert", FORMATS, ids=range(len(FORMATS)))
def test_any_format_gives_the_same_model_and_is_left_as_it_was(convert):
    given = convert(X)
    before = pickle.dumps(given)
    assert_allclose(values(optkm.SVC().fit(given, y), given), values(optkm.SVC().fit(X, y), X), 0, 1e-12)
    assert pickle.dumps(given) == before


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64])
def test_whole_numbers_do_not_wrap_around(dtype):
    A = (60 * X).astype(dtype)
    assert_allclose(Polynomial(2)(A), Polynomial(2)(A.toarray().astype(float)), 1e-14)


ESTIMATORS = [
    *(optkm.SVC(kernel=kernel) for kernel in ("rbf", "linear", "poly", "cosine", "laplacian", Untraced().normalized())),
    optkm.SVC(kernel=LowRank(RBF(0.3), 9) + Linear()),
    optkm.SVC(kernel=Function(linear_kernel), multiclass="ovr"),
    *(kind(kernel=kernel) for kind in (optkm.NuSVC, optkm.LSSVC, optkm.SVR) for kernel in ("rbf", "linear")),
    *(kind(kernel=k) for kind in (optkm.SmoothSVC, optkm.MPMClassifier) for k in (None, "rbf")),
    *(optkm.KernelPCA(2, kernel=kernel) for kernel in ("rbf", "linear")),
    optkm.OneClassSVM(),
    optkm.FuzzySVC(),
    optkm.MultiKernelSVC(kernels=[RBF(), Linear()], weights=[1, 2]),
]


@pytest.mark.parametrize("model", ESTIMATORS, ids=lambda model: type(model).__name__)
def test_an_estimator_reaches_the_same_optimum_and_predicts_from_either(model):
    # A gamma from the variance would differ in its last digits, and the optimum with it.
    named = model.kernel in ("rbf", "poly", "laplacian") and not getattr(model, "kernels", None)
    model = clone(model).set_params(tol=1e-8, **{"gamma": 0.5} if named else {})
    a, b = (clone(model).fit(points, y) for points in (X, DENSE))
    for ours, theirs in zip(solutions(a), solutions(b), strict=True):
        assert_same_optimum(ours, theirs, 1e-8)
    for fitted in a, b:
        fitted.decision_function_shape = "ovo" if getattr(model, "multiclass", "") == "ovo" else "ovr"
        expected = values(fitted, DENSE)
        assert_allclose(values(fitted, X), expected, 0, 1e-11 * abs(expected).max())
        assert_allclose(values(fitted, X[:1]), expected[:1], 0, 1e-11 * abs(expected).max())
    # ‖w - w*‖² is at most twice the gap, which is 1e-8 of an objective of up to 100.
    assert_allclose(values(a, X), expected, 0, 3e-3 * abs(expected).max())


def test_gamma_is_scaled_by_the_weighted_variance_of_all_entries():
    weight = np.arange(len(y)) % 4
    model = optkm.SVC().fit(X, y, weight)
    assert model.kernel_.gamma == pytest.approx(1 / (150 * DENSE.repeat(weight, axis=0).var()), rel=1e-12)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "laplacian"])
def test_no_entries_and_no_support_vectors(kernel):
    empty = sparse.csr_array(X.shape)
    assert np.ptp(optkm.SVC(kernel=kernel).fit(empty, y == 0).decision_function(X)) < 1e-12
    model = optkm.SVR(kernel=kernel, epsilon=9).fit(X, y)
    assert not len(model.support_)
    assert_array_equal(model.predict(X), model.predict(empty))


def test_a_fitted_model_describes_itself_and_survives_pickling():
    model = optkm.SVC(kernel="linear", probability=True, random_state=0).fit(X, y == 0)
    assert_allclose(model.dual_coef_ @ model.support_vectors_, model.coef_, 0, 1e-3)
    assert_allclose(X @ model.coef_[0] + model.intercept_, model.decision_function(X), 0, 1e-12)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("bias", ["free", "penalized", "none"])
def test_solvers_agree_on_sparse_features(bias):
    problem = KernelRisk(X[:60], y[:60] == 0, kernel=Linear().normalized(), bias=bias)
    report = optkm.cross_check(problem, ["native", "multipliers", "clarabel"])
    assert len(report.solutions) == 3
    report.assert_agree()


@pytest.mark.parametrize("final", [optkm.SVC(tol=1e-8), optkm.LSSVC()], ids=["stored", "lent"])
@pytest.mark.parametrize("piped", [False, True])
def test_a_search_scores_as_separate_fits_on_the_dense_copy_do(final, piped):
    model, prefix = (
        (make_pipeline(MaxAbsScaler(), final), f"{type(final).__name__.lower()}__") if piped else (final, "")
    )
    grid = {f"{prefix}C": [0.3, 3], f"{prefix}kernel": ["rbf", PNormT(1.5)]}
    hinge = make_scorer(hinge_loss, response_method="decision_function")
    ours, theirs = (
        kind(model, grid, cv=2, scoring=hinge, return_train_score=True, refit=False).fit(A, y == 0).cv_results_
        for kind, A in ((optkm.GridSearchCV, X), (model_selection.GridSearchCV, DENSE))
    )
    assert_allclose(ours["mean_test_score"], theirs["mean_test_score"], 0, 1e-3)  # the root of the gap


def test_leave_one_out_refits_only_for_support_vectors():
    a, b = (optkm.leave_one_out(optkm.SVC(gamma=0.3, C=3, tol=1e-9), A[:90], y[:90] == 0) for A in (X, DENSE))
    assert a.refits < 90
    assert_allclose(a.decision_values, b.decision_values, 0, 1e-3)  # the root of twice the gap


SPARING = [
    *(optkm.SVC(kernel=k) for k in ("rbf", "linear", "poly", "cosine", LowRank(RBF(0.3), 9), Untraced())),
    *(optkm.NuSVC(), optkm.LSSVC(kernel="linear"), optkm.SVR(), optkm.OneClassSVM(), optkm.KernelPCA(2)),
    *(optkm.SmoothSVC(), optkm.SmoothSVC(kernel="rbf")),
    optkm.GridSearchCV(optkm.SVC(), {"C": [1, 2]}, cv=2, error_score="raise"),
    optkm.GridSearchCV(make_pipeline(MaxAbsScaler(), optkm.SVC()), {"svc__C": [1, 2]}, cv=2, error_score="raise"),
]


@pytest.mark.parametrize("model", SPARING, ids=lambda model: type(model).__name__)
def test_no_dense_copy_is_made(model):
    A, labels = counts(240, 100_000)

    def use():
        assert np.isfinite(values(clone(model).fit(A, labels == 0), A)).all()

    use()
    assert peak(use) < 8 * np.prod(A.shape) / 4


@pytest.mark.parametrize("kernel", [RBF(), Linear()], ids=["equal_points", "equal_means"])
def test_hulls_are_seen_to_meet_without_a_dense_copy(kernel):
    A = counts(120, 100_000)[0]
    A = sparse.vstack([A, A] if kernel == RBF() else [2 * A[1:3], 4 * A[1:3], 3 * A[1:3], A[5:17]], "csr")
    problem = SVMDual(A, np.arange(A.shape[0]) < (120 if kernel == RBF() else 4), kernel, np.inf)
    solution = optkm.solve(problem)
    assert solution.status == "infeasible"
    assert peak(problem.certify, solution) < 8 * np.prod(A.shape) / 2
