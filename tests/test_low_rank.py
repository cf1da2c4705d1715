"""`LowRank` is a kernel like any other, so each model on it must equal that model on its matrix."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from probes import assert_same_optimum, curved, solutions, values
from sklearn import model_selection
from sklearn.base import clone
from sklearn.metrics import hinge_loss, make_scorer

import optkm
from optkm.experiments.fingerprint import fingerprint
from optkm.kernels import RBF, Function, Linear, LowRank, PNormT, Polynomial, Precomputed, Sigmoid
from optkm.problems import MPM, EasyMKL, KernelRisk, MultiKernelDual, Polarization, SmoothSVM, SVMDual
from optkm.testing.properties import assert_valid_kernel

pytestmark = pytest.mark.usefixtures("quiet_blas")

X, y = curved(120)
NEW, WEIGHT = np.random.default_rng(1).standard_normal((20, 4)), np.arange(120) % 4
KERNEL = LowRank(RBF(0.2), 15)


@pytest.mark.parametrize("kernel", [RBF(0.2), PNormT(1), Polynomial(3)], ids=repr)
def test_it_is_the_nystrom_formula_and_rises_to_the_kernel(kernel):
    errors = []
    for rank in 5, 20, 120:
        Z = (low := LowRank(kernel, rank).fitted(X)).landmarks
        expected = kernel(NEW, Z) @ np.linalg.solve(kernel(Z), kernel(Z, X))
        assert_allclose(low(NEW, X), expected, 0, 1e-14 * np.linalg.cond(kernel(Z)) * abs(expected).max())
        assert_valid_kernel(low, X[:30])
        errors.append(np.linalg.eigvalsh(kernel(X) - low(X))[[0, -1]] / np.linalg.norm(kernel(X), 2))
    least, largest = np.transpose(errors)
    assert least.min() > -1e-11  # The error is a Schur complement.
    assert largest[0] > largest[1] > 1e-11 > largest[2]


def test_an_indefinite_kernel_becomes_definite():
    assert np.linalg.eigvalsh(Sigmoid(1)(X))[0] < -1
    assert_valid_kernel(LowRank(Sigmoid(1), 20).fitted(X), X)


@pytest.mark.parametrize(("kernel", "A"), [(RBF(), np.ones((9, 2))), (Linear(), np.zeros((9, 2))), (RBF(), X[:1])])
def test_degenerate_points_are_reproduced(kernel, A):
    assert_allclose(LowRank(kernel, 3)(A), kernel(A), 0, 1e-15)


def test_misuse_is_named():
    with pytest.raises(ValueError, match="no landmarks yet"):
        KERNEL(X, NEW)
    with pytest.raises(ValueError, match="for 4 features"):
        KERNEL.fitted(X)(X[:, :2])
    with pytest.raises(ValueError, match="precomputed"):
        LowRank(Precomputed())


MODELS = [
    *(optkm.SVC(), optkm.NuSVC(), optkm.LSSVC(), optkm.SVR(), optkm.OneClassSVM(), optkm.FuzzySVC()),
    *(optkm.SmoothSVC(), optkm.SmoothSVC(basis=9), optkm.SmoothSVC(basis=40), optkm.MPMClassifier()),
    optkm.KernelPCA(3),
]
WRAPPED = 2 * LowRank(PNormT(), 8).on([0, 1]).normalized() + Linear() + Polynomial(0)


@pytest.mark.parametrize(
    ("model", "kernel"),
    [
        *((model, KERNEL) for model in MODELS),
        *((MODELS[k], WRAPPED) for k in (0, 6, 9, 10)),
        (MODELS[0], KERNEL + RBF()),
    ],
    ids=lambda value: type(value).__name__,
)
def test_each_estimator_equals_itself_on_the_plain_values(model, kernel):
    weight = () if isinstance(model, optkm.KernelPCA) else (WEIGHT,)
    ours = clone(model).set_params(kernel=kernel, tol=1e-9).fit(X, y, *weight)
    theirs = clone(ours).set_params(kernel=Function(ours.kernel_.__call__, psd=True)).fit(X, y, *weight)
    for a, b in zip(solutions(ours), solutions(theirs), strict=True):
        assert_same_optimum(a, b, 1e-9)
    assert_allclose(values(ours, NEW), values(theirs, NEW), 0, 1e-3)  # the root of twice the gap
    assert_allclose(values(pickle.loads(pickle.dumps(ours)), NEW[:1]), values(ours, NEW)[:1], 0, 1e-12)


@pytest.mark.parametrize("weights", ["alignment", "proportional", "polarization", "margin", "easymkl"])
def test_a_mixture_learns_the_same_weights_as_from_the_plain_values(weights):
    ours = optkm.MultiKernelSVC(kernels=[KERNEL, Linear()], weights=weights, tol=1e-8).fit(X, y)
    theirs = clone(ours).set_params(kernels__0=Function(KERNEL.fitted(X).__call__, psd=True)).fit(X, y)
    assert_allclose(ours.kernel_weights_, theirs.kernel_weights_, 0, 1e-4)
    assert_allclose(values(ours, NEW), values(theirs, NEW), 0, 2e-3)


PROBLEMS = {
    "svm": lambda: SVMDual(X, y, KERNEL, sample_weight=WEIGHT),
    "risk": lambda: KernelRisk(X, y, kernel=KERNEL, bias="penalized"),
    "smooth": lambda: SmoothSVM(X, y, "exact", kernel=KERNEL, sample_weight=WEIGHT),
    "mpm": lambda: MPM(X, y, KERNEL, ridge=0),
    "easy": lambda: EasyMKL(X, y, [KERNEL, Linear()]),
    "margin": lambda: MultiKernelDual(X, y, [KERNEL, Linear()]),
    "affinity": lambda: Polarization(X, y, [RBF(), PNormT()], affinity=KERNEL, bounds="fixed"),
}


@pytest.mark.parametrize("declare", PROBLEMS.values(), ids=PROBLEMS)
def test_each_problem_takes_it_unfitted(declare):
    optkm.cross_check(declare()).assert_agree()


def test_the_smooth_svm_charges_for_weights_that_do_not_change_the_function():
    narrow = SmoothSVM(X, y, kernel=KERNEL, sample_weight=WEIGHT)
    full = SmoothSVM(X, y, kernel=Function(narrow.kernel.__call__), sample_weight=WEIGHT)
    point = {"w": np.random.default_rng(0).standard_normal(90), "b": 0.3}
    assert narrow.certify(point).upper == pytest.approx(full.certify(point).upper, rel=1e-12)
    assert narrow.certify(point).lower <= optkm.solve(full).upper


@pytest.mark.parametrize("count", [None, 20])
def test_all_components_are_as_many_as_the_rank(count):
    model = optkm.KernelPCA(count, kernel=KERNEL).fit(X)
    centring = np.eye(120) - 1 / 120
    expected = np.linalg.eigvalsh(centring @ model.kernel_(X) @ centring)[::-1][: count or 15]
    assert model.solution_.status == "optimal"
    assert_allclose(model.eigenvalues_, expected, 0, 1e-12)
    assert_allclose(model.transform(X), model.fit_transform(X), 0, 1e-11)


def test_landmarks_are_training_rows_that_have_a_weight():
    landmarks = optkm.SVC(kernel=KERNEL).fit(X, y, WEIGHT).kernel_.landmarks
    assert_array_equal(landmarks, KERNEL.fitted(X[WEIGHT > 0]).landmarks)
    assert_array_equal(landmarks, SVMDual(X, y, KERNEL, sample_weight=WEIGHT).kernel.landmarks)
    assert KERNEL.landmarks is None


@pytest.mark.parametrize(
    ("model", "cv"),
    [(optkm.SVC, 2), (optkm.SVC, model_selection.ShuffleSplit(2, random_state=0)), (optkm.LSSVC, 2)],
    ids=["stored", "shuffled", "lent"],
)
def test_a_search_draws_the_landmarks_of_separate_fits(model, cv):
    """A test row among the landmarks, or any other change in them, would move the scores by far more."""
    grid = {"C": [1, 5], "kernel__gamma": [0.1, 0.5], "kernel__rank": [4, 12]}
    hinge = make_scorer(hinge_loss, response_method="decision_function")
    ours, theirs = (
        kind(model(kernel=KERNEL, tol=1e-9), grid, cv=cv, scoring=hinge).fit(X, y).cv_results_["mean_test_score"]
        for kind in (optkm.GridSearchCV, model_selection.GridSearchCV)
    )
    assert len(np.unique(ours.round(4))) == 8
    assert_allclose(ours, theirs, 0, 1e-4)


def test_leave_one_out_leaves_its_sample_out_of_the_landmarks():
    model = optkm.SVC(kernel=LowRank(RBF(), 5), tol=1e-9)
    folds = model_selection.LeaveOneOut()
    expected = model_selection.cross_val_predict(model, X[:20], y[:20], cv=folds, method="decision_function")
    assert_allclose(optkm.leave_one_out(model, X[:20], y[:20]).decision_values, expected, 0, 1e-3)


def test_a_checkpoint_tells_kernels_apart_but_ignores_their_use():
    used, before = KERNEL.fitted(X), fingerprint(KERNEL.fitted(X))
    used(X)
    assert fingerprint(used) == before
    assert fingerprint(KERNEL) == fingerprint(LowRank(RBF(0.2), 15))
    others = KERNEL, used, KERNEL.fitted(NEW), KERNEL.replace(rank=9), KERNEL.replace(gamma=1)
    assert len(set(map(fingerprint, others))) == len(others)
