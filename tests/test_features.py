"""A kernel's explicit features, the solver that works on them, and their weights `coef` in a point."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from probes import assert_same_optimum, curved
from scipy import sparse
from sklearn.preprocessing import scale

import optkm
from optkm.forms import BoxQP
from optkm.inputs import dense
from optkm.kernels import RBF, Linear, Polynomial, Precomputed, Sigmoid
from optkm.kernels.pairs import explicit_features
from optkm.losses import EpsilonInsensitive, Hinge, Huber, Pinball, Squared, SquaredHinge
from optkm.problems import (
    MPM,
    Certificate,
    EasyMKL,
    KernelRisk,
    KernelSpace,
    Lowering,
    MultiKernelDual,
    NuSVMDual,
    OneClassDual,
    Problem,
    SVMDual,
)

pytestmark = pytest.mark.usefixtures("quiet_blas")

X, y = curved(60)
WEIGHT = np.arange(60) % 4
OF_DEGREE_ONE = [Linear(), Polynomial(0), Polynomial(1), 3 * Linear().normalized() + Linear().on([0, 2]) + 0 * RBF()]
OF_HIGHER_DEGREE = [
    Polynomial(2, coef0=0),
    Polynomial(4, 0.3, 2),
    Polynomial(2, gamma=0),
    Polynomial(3).normalized() * Linear().on([1, 3]),
    Polynomial(2).standardized(X),
]


@pytest.mark.parametrize("kernel", OF_DEGREE_ONE + OF_HIGHER_DEGREE, ids=repr)
def test_features_reproduce_the_kernel(kernel):
    A = X * (WEIGHT > 0)[:, None]
    F, K = explicit_features(kernel.formula, A), kernel(A)
    assert_allclose(F @ F.T, K, 0, 1e-14 * K.max())
    assert_allclose(explicit_features(kernel.formula, A[1:2]), F[1:2], 1e-14)


@pytest.mark.parametrize("kernel", OF_DEGREE_ONE, ids=repr)
def test_sparse_points_have_the_features_of_their_dense_copy(kernel):
    A = sparse.random_array((60, 90), density=0.02, format="csr", rng=0)
    assert_allclose(dense(explicit_features(kernel.formula, A)), explicit_features(kernel.formula, A.toarray()), 1e-14)


@pytest.mark.parametrize("kernel", [RBF(), Sigmoid(), Polynomial(2, coef0=-1), Polynomial(40), Linear() + RBF()])
def test_other_kernels_have_none(kernel):
    assert explicit_features(kernel.formula, X) is None


LOSSES = [Hinge(), SquaredHinge(), Pinball(0.3), Squared(), Huber(), EpsilonInsensitive(0.2)]
PROBLEMS = [
    *(
        KernelRisk(X, y if loss.on == "margin" else X[:, 0] ** 3 + 5, loss, Polynomial(2), 3, WEIGHT, bias)
        for loss in LOSSES
        for bias in ("free", "penalized", "none")
    ),
    SVMDual(X, y, Linear(), 10, WEIGHT),
    SVMDual(X, X[:, 0] > X[:, 1], Linear(), np.inf),
    NuSVMDual(X, y, Polynomial(2), 0.6, WEIGHT),
    NuSVMDual(X, np.arange(60) % 2, Linear(), 0.3),  # The classes overlap so much that w = 0.
    OneClassDual(X + 2, Linear()),
    EasyMKL(X, y, [Linear(), Polynomial(2)]),
    MultiKernelDual(X, y, [Linear(), Polynomial(2)], weights=[1, 2], bias="penalized"),
]


@pytest.mark.parametrize("problem", PROBLEMS, ids=lambda problem: type(problem).__name__)
def test_multipliers_agrees_with_clarabel(problem):
    assert_same_optimum(optkm.solve(problem, "multipliers"), optkm.solve(problem, "clarabel"), 1e-6)


@pytest.mark.parametrize("problem", [*PROBLEMS[:3], *PROBLEMS[15:21], PROBLEMS[22]], ids=lambda p: type(p).__name__)
def test_no_coef_bounds_the_optimum_falsely_or_certifies_another_function(problem):
    best = optkm.solve(problem, "multipliers", tol=1e-8)
    dual, coef = best[problem.variable], best["coef"]
    noise = np.random.default_rng(0).standard_normal(len(coef)) * abs(coef).max()
    for other in 0 * coef, -coef, coef + noise / 10, 1e9 * noise:
        certificate = problem.certify({problem.variable: dual, "coef": other})
        assert certificate.lower <= best.upper + best.roundoff + certificate.roundoff
        assert certificate.upper >= best.lower - best.roundoff - certificate.roundoff
        assert certificate.proven_gap > 1e-4
    assert problem.certify({problem.variable: 0 * dual, "coef": coef}).proven_gap > 0.5


def test_coef_that_cancels_does_not_pass_for_a_perfect_fit():
    problem = SVMDual(1e18 * X[:, [0, 0]], y, Linear())
    assert problem.certify({"alpha": np.zeros(60), "coef": [1, -1]}).proven_gap >= 1


def test_the_same_model_on_its_matrix_certifies_a_solution_without_its_coef():
    solution = optkm.solve(SVMDual(X, y, Linear()), "multipliers", tol=1e-9)
    assert SVMDual(X @ X.T, y, Precomputed()).certify(solution).proven_gap < 1e-8


def test_coef_needs_a_weight_for_each_feature():
    with pytest.raises(ValueError, match="4 explicit features"):
        SVMDual(X, y, Linear()).certify({"alpha": np.zeros(60), "coef": [1.0]})


class Ball(Problem):
    """The smallest ball around the points. Like any problem of a user's, it recovers a point from an array."""

    def __init__(self, X):
        self.gram, zero = KernelSpace(X, Linear()).gram, np.zeros(len(X))
        self.form = BoxQP(self.gram, self.gram.diagonal / 2, zero, zero, zero + 1, zero.astype(int), np.ones(1))

    def complete(self, point):
        return {"alpha": np.array(point["alpha"], dtype=float)}

    def bounds(self, point):
        alpha = point["alpha"]
        squares = self.gram.diagonal - 2 * (self.gram @ alpha) + alpha @ (self.gram @ alpha)
        return Certificate(alpha @ squares, alpha @ squares, squares.max(), 1e-13, self.form.violation(alpha))

    def lower(self):
        return Lowering(self.form, lambda x: {"alpha": x}, lambda point: point["alpha"])

    def statements(self):
        yield from ()


@pytest.mark.parametrize("solver", ["native", "multipliers"])
def test_a_problem_that_knows_nothing_of_features_is_solved_on_them(solver):
    problem = Ball(curved(5000)[0])
    assert_same_optimum(optkm.solve(problem, solver), optkm.solve(problem, "interior_point"), 1e-6)


@pytest.mark.parametrize("offset", [0, 1e3])
def test_unscaled_features_at_a_huge_cost(offset):
    A, labels = curved(2000, 8)
    A = A * np.logspace(-2, 4, 8) + offset
    model = optkm.SVC(kernel="linear", C=1e7, max_iter=100_000).fit(A, labels)
    assert model.solution_.status == "optimal"
    # The primal, from nothing but the predictions, is the certificate's upper bound.
    losses = np.maximum(0, 1 - (2 * labels - 1) * model.decision_function(A))
    assert (model.coef_**2).sum() / 2 + 1e7 * losses.sum() == pytest.approx(model.solution_.upper, rel=1e-9)
    # At this cost the norm is negligible, so the optimum is that of the same points in standard units.
    standard = optkm.solve(SVMDual(scale(A), labels, Linear(), 1e7), "interior_point", tol=1e-4)
    assert model.solution_.upper == pytest.approx(standard.upper, rel=2e-4)


@pytest.mark.parametrize("ridge", [0, "auto"])
def test_the_minimax_machine_finds_in_a_factor_what_it_finds_in_the_matrix(ridge):
    A, labels = curved(400)
    A, kernel = A * [0.1, 1, 10, 1] + 3, Polynomial(2)
    narrow, whole = (optkm.solve(MPM(B, labels, k, ridge)) for B, k in ((A, kernel), (kernel(A), Precomputed())))
    assert narrow.objective == pytest.approx(whole.objective, rel=1e-6)
