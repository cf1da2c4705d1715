"""What every estimator owes scikit-learn, and what a user's own gets from one method."""

import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import optkm
from optkm.kernels import RBF, DistanceKernel, Kernel
from optkm.losses import Loss, Pinball, Quantile
from optkm.problems import KernelRisk, MinimumError


class PinballSVC(optkm.Classifier):
    kernel: Kernel = RBF()
    C: float = 1.0
    tau: float = 0.3

    def formulate(self, data):
        loss = Pinball(self.tau)
        return KernelRisk(data.X, data.y, loss=loss, kernel=self.kernel, C=self.C, sample_weight=data.weight)


class LossRegressor(optkm.Regressor):
    loss: Loss = Quantile()
    C: float = 10.0

    def formulate(self, data):
        return KernelRisk(data.X, data.y, loss=self.loss, C=self.C, sample_weight=data.weight)


def expected_failures(estimator):
    infeasible = {"check_class_weight_classifiers": "with weights of 1000 and 0.0001, no useful nu is feasible"}
    return infeasible if isinstance(estimator, optkm.NuSVC) else {}


@parametrize_with_checks(
    [
        optkm.SVC(),
        optkm.SVC(kernel="linear", multiclass="ovr"),
        optkm.SVC(kernel="precomputed", indefinite="stationary"),
        optkm.NuSVC(),
        optkm.LSSVC(),
        optkm.SVR(),
        optkm.OneClassSVM(),
        optkm.MultiKernelSVC(),
        optkm.MultiKernelSVC(weights="polarization"),
        optkm.MultiKernelSVC(weights="margin"),
        optkm.MultiKernelSVC(weights="easymkl"),
        optkm.FuzzySVC(),
        optkm.FuzzySVC(weights="proportional"),
        optkm.KernelPCA(),
        optkm.KernelPCA(2, weights="uniform"),
        optkm.ReliefF(),
        optkm.MPMClassifier(),
        optkm.MPMClassifier(kernel="rbf"),
        optkm.QSMPMClassifier(),
        optkm.QSMPMClassifier(goal=MinimumError()),
        optkm.QSSVC(),
        optkm.SmoothSVC(),
        optkm.SmoothSVC(kernel="rbf"),
        PinballSVC(),
        LossRegressor(),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learns_checks(estimator, check):
    if "sample_weight_equivalence" in repr(check) and hasattr(
        estimator, "tol"
    ):  # It compares predictions to seven digits.
        estimator = clone(estimator).set_params(tol=1e-10)
        estimator.set_params(**{"nu": 0.2} if isinstance(estimator, optkm.NuSVC) else {})  # 0.5 is infeasible there.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Stopped by max_iter")  # One check sets a limit of its own.
        check(estimator)


@pytest.mark.parametrize("name", ["SVC", "NuSVC", "SVR", "OneClassSVM"])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear", "precomputed"])
@pytest.mark.parametrize("classes", [2, 3])
def test_changing_the_import_is_enough(wine, name, kernel, classes):
    X, y = wine[0][wine[1] < classes] + 0.5, wine[1][wine[1] < classes]
    weight = None if classes == 2 else 1 + np.arange(len(y)) % 3
    X = RBF()(X) if kernel == "precomputed" else X
    y = y + np.sin(np.arange(len(y))) if name == "SVR" else y
    theirs = getattr(svm, name)(kernel=kernel, gamma="scale" if weight is None else 0.1, tol=1e-9)
    ours = getattr(optkm, name)(**theirs.get_params())
    ours.fit(X, y, weight), theirs.fit(X, y, weight)
    method = "predict" if name == "SVR" else "decision_function"
    expected = getattr(theirs, method)(X * 0.9)
    assert_allclose(getattr(ours, method)(X * 0.9), expected, atol=2e-4 * abs(expected).max())
    assert set(vars(ours)) >= {key for key in vars(theirs) if key.endswith("_") and not key.startswith("_")}
    if kernel == "linear":  # The rank is low, so the support need not be unique.
        assert_allclose(ours.coef_, theirs.coef_, atol=2e-4 * abs(theirs.coef_).max())
        return
    for attribute in "support_", "n_support_", "support_vectors_":
        assert_array_equal(getattr(ours, attribute), getattr(theirs, attribute))
    for attribute in "dual_coef_", "intercept_":
        assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), atol=2e-3, strict=True)


def test_least_squares_classification_solves_its_linear_system(i2):
    model, K = optkm.LSSVC(kernel=i2.Kr, C=3).fit(i2.X, i2.y), i2.Kr(i2.X)
    system = np.block([[K + np.eye(100) / 3, np.ones((100, 1))], [np.ones(100), 0]])
    *beta, b = np.linalg.solve(system, np.r_[i2.y, 0])
    assert_allclose(model.decision_function(i2.X), K @ beta + b, atol=1e-10)
    assert model.solution_.iterations == 1


def test_nu_bounds_the_share_of_outliers_and_of_support_vectors(noisy):
    model = optkm.OneClassSVM(nu=0.2).fit(X := noisy[0])
    assert 0.19 < np.mean(model.predict(X) < 0) <= 0.2 <= len(model.support_) / len(X)


def test_a_margin_of_zero_is_an_error(noisy):
    with pytest.raises(ValueError, match="margin is zero; raise nu"):
        optkm.NuSVC(kernel="linear", nu=0.05).fit(noisy[0][:300], noisy[1][:300])


def test_one_method_gives_a_tunable_multiclass_estimator(wine):
    X, y = wine[0], np.array(["a", "b", "c"])[wine[1]]
    search = GridSearchCV(PinballSVC(), {"tau": [0.0, 0.5], "kernel__gamma": [0.05, 50.0]}).fit(X, y)
    model = pickle.loads(pickle.dumps(search.best_estimator_))
    assert (model.kernel, model.solution_.status) == (RBF(0.05), "optimal")
    assert model.score(X, y) > 0.95
    assert clone(model).get_params() == model.get_params()


def test_a_loss_is_tunable_and_a_quantile_is_what_it_says(noisy):
    X, y = noisy[0][:1000, :2], noisy[0][:1000, 0] + noisy[0][:1000, 4]
    model = LossRegressor(C=1).set_params(loss__q=0.9).fit(X, y)
    assert np.mean(y <= model.predict(X)) == pytest.approx(0.9, abs=0.015)


def test_each_task_may_choose_its_own_kernel_and_rows(wine):
    class Adaptive(optkm.Classifier):
        def formulate(self, data):
            return KernelRisk(data.X[::2], data.y[::2], kernel=RBF(1 / np.sum(np.var(data.X * 1, axis=0))))

    X, y = wine
    values = Adaptive(tol=1e-9, decision_function_shape="ovo").fit(X, y).decision_function(X)
    pair = X[y > 0]
    alone = svm.SVC(gamma=1 / pair.var(axis=0).sum(), tol=1e-9).fit(pair[::2], y[y > 0][::2])
    assert_allclose(values[:, 2], -alone.decision_function(X), atol=1e-4)


def test_features_changed_inside_formulate_are_refused(wine):
    class Rescaling(optkm.Classifier):
        def formulate(self, data):
            return KernelRisk(data.X / 2, data.y)

    with pytest.raises(ValueError, match="Pipeline"):
        Rescaling().fit(*wine)


@pytest.mark.parametrize(
    "model",
    [
        optkm.SVC(max_iter=1),
        optkm.SVR(max_iter=1),
        optkm.KernelPCA(2, kernel="rbf", max_iter=1, tol=1e-12),
        optkm.MultiKernelSVC(weights="margin", weights_params={"max_iter": 1}),
        make_pipeline(optkm.SVC(max_iter=1)),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_warning_points_at_the_call_of_fit(model, cancer):
    with pytest.warns(ConvergenceWarning) as caught:
        model.fit(*cancer)
    assert {warning.filename for warning in caught} == {__file__}


@pytest.mark.parametrize(
    ("kind", "name"), [(optkm.SVC, "shrinking"), (optkm.SVR, "warm_start"), (optkm.KernelPCA, "remove_zero_eig")]
)
def test_a_flag_must_be_a_truth_value(kind, name, wine):
    kind(**{name: np.False_}).fit(*wine)
    with pytest.raises(ValueError, match=f"{name} must be True or False, not 'no'"):
        kind(**{name: "no"}).fit(*wine)


def test_a_part_that_lacks_the_dataclass_decorator_is_refused(wine):
    class Tilted(Loss):
        tau: float = 0.3

        def definition(self):
            return [0], [(0, -self.tau), (0, 1)]

    class Cauchy(DistanceKernel):
        q: float = 2.0  # This only sets what the base has.

        def profile(self, distance):
            return 1 / (1 + distance / getattr(self, "length", 1.0))

    class Stretched(Cauchy):
        length: float = 2.0

    with pytest.raises(TypeError, match=r"Tilted.tau is not a parameter.*@dataclass\(frozen=True\)"):
        Tilted()
    with pytest.raises(TypeError, match=r"Stretched\.length is not a parameter"):
        optkm.SVC(kernel=Stretched()).fit(*wine)
    assert optkm.SVC(kernel=Cauchy()).fit(*wine).solution_.status == "optimal"


def test_a_margin_loss_in_a_regressor_suggests_the_residual(wine):
    with pytest.raises(ValueError, match=r'two classes.*on="residual"'):
        LossRegressor(loss=Pinball(0.3)).fit(wine[0], wine[0][:, 0])
