"""Memory grows linearly in n, and whatever cannot do without an n x n matrix says so before it starts."""

from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from probes import curved, peak, values
from scipy import sparse
from sklearn.base import clone

import optkm
from optkm.kernels import RBF, Function, Linear, LowRank, Polynomial, Sigmoid
from optkm.kernels.gram import Gram
from optkm.problems import (
    MPM,
    EasyMKL,
    KernelRisk,
    KernelSpace,
    MultiKernelDual,
    NuSVMDual,
    PrincipalComponents,
    SmoothSVM,
    SVMDual,
)

pytestmark = pytest.mark.usefixtures("quiet_blas")

N = 6000
X, y = curved(N, noise=0.1)
MATRIX = 8 * N**2
NARROW = LowRank(RBF(0.2), 12)


@pytest.fixture
def scarce(monkeypatch):
    """A machine that has no room for the matrix."""
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=MATRIX / 2))


MODELS = [
    *(optkm.SVC(), optkm.NuSVC(), optkm.SVR(epsilon=0.4), optkm.OneClassSVM(nu=0.1), optkm.KernelPCA(2, kernel="rbf")),
    *(optkm.SVC(kernel=kernel) for kernel in ("linear", Polynomial(2), NARROW)),
    *(kind(kernel=NARROW) for kind in (optkm.LSSVC, optkm.SmoothSVC, optkm.MPMClassifier, optkm.KernelPCA)),
    optkm.KernelPCA(),
    optkm.SVC(kernel=NARROW, solver="interior_point"),
    optkm.MultiKernelSVC(kernels=[NARROW, Linear()]),
]


@pytest.mark.usefixtures("scarce")
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_fitting_and_predicting_hold_nothing_like_the_matrix(model):
    model = clone(model).set_params(cache_size=5)
    values(model.fit(X[:2000], y[:2000]), X[:100])
    assert peak(lambda: values(model.fit(X, y), X)) < MATRIX / 8
    assert model.solution_.status == "optimal"


@pytest.mark.parametrize("kernel", [RBF(), Linear(), NARROW], ids=repr)
def test_certifying_and_predicting_grow_linearly(kernel):
    def use(n):
        problem = SVMDual(X[:n], np.arange(n) % 2, kernel)
        problem.certify(np.ones(n))
        problem.decision_function(np.ones(n), X[:n])

    use(N // 4)
    assert peak(use, N) < 5 * peak(use, N // 4)  # where a square would give 16


REFUSED = {
    "matrix": (lambda: RBF()(X), "fewer rows"),
    "K": (lambda: KernelSpace(X).K, "LowRank"),
    "clip": (lambda: optkm.SVC(kernel="sigmoid", indefinite="clip").fit(X, y), "stationary"),
    "smooth": (lambda: optkm.SmoothSVC(kernel="rbf").fit(X, y), "basis.*LowRank"),
    "mpm": (lambda: optkm.MPMClassifier(kernel="rbf").fit(X, y), "LowRank"),
    "components": (lambda: optkm.KernelPCA(kernel="rbf").fit(X), "fewer components"),
    "inverse": (
        lambda: optkm.KernelPCA(2, kernel=NARROW, fit_inverse_transform=True).fit(X),
        "inverse_transform=False",
    ),
    "dense": (lambda: optkm.QSSVC().fit(sparse.eye_array(N), y), "keep them sparse"),
}


@pytest.mark.usefixtures("scarce")
@pytest.mark.parametrize(("call", "advice"), REFUSED.values(), ids=REFUSED)
def test_what_needs_the_matrix_names_the_alternative_before_taking_memory(call, advice):
    def refused():
        with pytest.raises(MemoryError, match=f"GB is free.*{advice}"):
            call()

    refused()
    assert peak(refused) < MATRIX / 16


@pytest.mark.usefixtures("scarce")
def test_clipping_is_refused_without_a_pass_over_the_matrix():
    pairs = []

    def sigmoid(A, B):
        pairs.append(len(A) * len(B))
        return Sigmoid()(A, B)

    with pytest.raises(MemoryError, match="clipping"):
        SVMDual(X, y, sigmoid, indefinite="clip")
    assert sum(pairs) < N**2 / 20
    assert SVMDual(X, y, Function(Linear().__call__, psd=True), indefinite="clip").convexity == "proved"


PROBLEMS = [
    SVMDual,
    NuSVMDual,
    KernelRisk,
    lambda X, y: EasyMKL(X, y, [RBF()]),
    lambda X, y: MultiKernelDual(X, y, [RBF()]),
]


@pytest.mark.usefixtures("scarce")
@pytest.mark.parametrize("declare", PROBLEMS, ids=["svm", "nu", "risk", "easy", "margin"])
def test_cvxpy_objects_at_once(declare):
    with pytest.raises(optkm.solvers.Unsuitable, match=r"GB is free.*native"):
        optkm.solve(problem := declare(X, y), "clarabel")
    with pytest.raises(ValueError, match="GB is free"):
        problem.to_cvxpy()


@pytest.mark.usefixtures("scarce")
def test_cross_check_skips_a_solver_that_has_no_room():
    class Dense:
        name = "dense"

        def objection(self, problem):
            return None

        def candidates(self, problem, run):
            yield problem.gram.toarray()[0]

    report = optkm.cross_check(SVMDual(X, y), ["native", "interior_point", "clarabel", Dense()], tol=1e-3)
    assert [entry.verdict for entry in report.entries] == ["agrees", "skipped", "skipped", "skipped"]
    assert all("GB is free" in entry.reason for entry in report.entries[1:])


@pytest.mark.usefixtures("scarce")
def test_a_narrow_factor_meets_no_objection():
    problems = (
        SVMDual(X, y, NARROW),
        EasyMKL(X, y, [NARROW]),
        SmoothSVM(X, y, "exact", kernel=NARROW),
        MPM(X, y, NARROW),
    )
    for problem in problems:
        assert problem.to_cvxpy().is_dcp()
    assert optkm.solve(PrincipalComponents(X, NARROW, 12)).convexity == "proved"


@pytest.mark.parametrize("weights", ["margin", "easymkl"])
def test_cache_size_reaches_the_problem_that_learns_the_weights(weights, monkeypatch):
    rooms, of = set(), Gram.of

    def noted(*arguments, **options):
        rooms.add((gram := of(*arguments, **options)).shared.megabytes)
        return gram

    monkeypatch.setattr(Gram, "of", noted)
    monkeypatch.setattr("optkm.estimators.learned_kernel._variance", lambda *_: 1.0)  # It is of a small sample.
    optkm.MultiKernelSVC(kernels=[RBF(), RBF(3.0)], weights=weights, cache_size=7).fit(X[:100], y[:100])
    assert rooms == {7}
