import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.datasets import load_breast_cancer, load_wine

from optkm import ReliefF, solve, testing, weighting
from optkm.kernels import RBF, Function, Linear, PNormT, Polynomial
from optkm.problems import Alignment, FuzzySVM, Polarization

FOUR = [[0, 0], [1, 0], [0, 2], [3, 2]], [0, 0, 1, 1]


def test_check_values_of_the_criteria(i2, wine):
    t = PNormT(p=1)
    assert weighting.polarization(*FOUR, t) == pytest.approx(3.6)
    assert weighting.improved_local_polarization(*FOUR, t, p=1) == pytest.approx(2.725)
    assert weighting.local_polarization(*FOUR, t) == pytest.approx(2.492773)
    assert weighting.alignment(*FOUR, t) == pytest.approx(0.398223, abs=5e-7)
    assert weighting.centered_alignment(*FOUR, t) == pytest.approx(0.702425, abs=5e-7)
    bank = [i2.Kt, i2.Kr, i2.Kl]
    assert_allclose(weighting.centered_alignment(i2.X, i2.y, bank), [0.491998, 0.533653, 0.541009], atol=5e-7)
    assert_allclose(weighting.proportional_weights(i2.X, i2.y, bank), [0.314043, 0.340631, 0.345326], atol=5e-7)
    assert round(weighting.alignment(*wine, PNormT()), 2) == -0.11
    assert round(weighting.centered_alignment(*wine, PNormT()), 3) == 0.505
    scores = weighting.improved_local_polarization(*wine, [PNormT(), PNormT(v=0.8), Linear(), Polynomial(3, 1.0, 0.0)])
    assert_allclose(scores[:2], [-2541.62823, -3813.37056], rtol=1e-8)
    assert (round(scores[2]), round(scores[3], -4)) == (73739, 4.85e6)


@pytest.mark.parametrize("extra", [Linear().standardized(np.eye(3)), Function(RBF())])
def test_criteria_stream_over_blocks_and_count_weights_as_repetitions(extra):
    rng = np.random.default_rng(0)
    X, y, weight = rng.normal(size=(300, 3)), rng.choice(list("abc"), 300), rng.integers(3, size=300)
    bank, Z, labels = [PNormT(1.5), RBF(1e-6), Linear(), extra], X.repeat(weight, axis=0), y.repeat(weight)
    K, Y = np.array([kernel(Z) for kernel in bank]), np.where(labels[:, None] == labels, 1.0, -1.0)
    H = np.eye(len(Z)) - 1 / len(Z)

    def cosines(K, Y):
        return np.tensordot(K, Y) / np.linalg.norm(K, axis=(1, 2)) / np.linalg.norm(Y)

    local = np.tensordot(K, np.where(Y > 0, np.exp(-2 * cdist(Z, Z)), -1))
    assert_allclose(weighting.alignment(X, y, bank, weight), cosines(K, Y), rtol=1e-9)
    assert_allclose(weighting.centered_alignment(X, y, bank, weight), cosines(H @ K @ H, H @ Y @ H), rtol=1e-7)
    assert_allclose(weighting.local_polarization(X, y, bank, weight, tau=2), local, rtol=1e-9)


def test_standardizing_a_kernel_is_standardizing_its_features(wine):
    raw = load_wine().data
    for kernel in PNormT(1.5) + Polynomial().on([0, 4]).normalized(), Function(RBF()):
        assert_allclose(kernel.standardized(raw)(raw), kernel(wine[0]), atol=1e-12)
    assert_allclose(Linear().standardized(raw[:, :2]).on([0, 1])(raw), Linear()(wine[0][:, :2]), atol=1e-12)


def test_a_constant_kernel_has_no_alignment(i2):
    constant = [0.3 * Polynomial(degree=0), RBF(0.0)]
    assert weighting.centered_alignment(i2.X, i2.y, constant).tolist() == [0, 0]
    with pytest.warns(UserWarning, match="equal weights"):
        assert weighting.proportional_weights(i2.X, i2.y, constant).tolist() == [0.5, 0.5]


@pytest.mark.parametrize("problem", [Alignment, Polarization])
def test_criteria_hold_no_gram_matrix(noisy, problem):
    bank = [RBF(gamma) for gamma in np.geomspace(0.01, 1, 20)]
    problem(noisy[0][:200], noisy[1][:200], bank)
    tracemalloc.start()
    try:
        assert solve(problem(*noisy, bank)).status == "optimal"
        assert tracemalloc.get_traced_memory()[1] < 8 * len(noisy[0]) ** 2 / 4
    finally:
        tracemalloc.stop()


def test_check_values_of_relief():
    X, y = load_breast_cancer(return_X_y=True)
    tiny = ReliefF(n_neighbors=1).fit([[0, 0], [1, 3], [3, 1], [4, 4]], [0, 0, 1, 1])
    assert tiny.feature_importances_.tolist() == [0.4375, -0.4375]
    assert tiny.get_support().tolist() == [True, False]
    assert_allclose(ReliefF().fit(X[:200], y[:200]).feature_importances_[:3], [0.073209, 0.113235, 0.07568], atol=5e-7)
    X, y = load_wine(return_X_y=True, as_frame=True)
    selector = ReliefF(2).fit(X, y)
    assert_allclose(selector.feature_importances_[:3], [0.119237, 0.070846, 0.040612], atol=5e-7)
    assert set(selector.get_feature_names_out()) == set(X.columns[selector.feature_importances_.argsort()[-2:]])


@given(testing.classification_data(), st.integers(1, 4))
def test_relief_equals_its_definition_with_ties_and_small_classes(data, k):
    X, y = data[0], data[1] + (np.arange(len(data[1])) % 5 == 4)
    differences, expected = abs(X[:, None] - X) / np.where(np.ptp(X, axis=0), np.ptp(X, axis=0), 1), 0 * X[0]
    for i, own in enumerate(y):
        order = [j for j in differences[i].sum(axis=1).round(9).argsort(kind="stable") if j != i]
        for label in set(y[order]):
            share = -1 if label == own else np.mean(y == label) / np.mean(y != own)
            expected += share * differences[i, [j for j in order if y[j] == label][:k]].mean(axis=0) / len(y)
    assert_allclose(ReliefF(n_neighbors=k).fit(X, y).feature_importances_, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("kind", "feature_weights", "first", "optimum"),
    [
        ("euclidean", None, [0.280185, 0.476520, 0.337174], 10.8184179),
        ("mahalanobis", None, [0.180926, 0.470562, 0.388948], 10.2115005),
        ("weighted_mahalanobis", [0.1, 0.2, 0.3, 0.4], [0.599133, 0.647671, 0.623664], 11.4827638),
    ],
)
def test_check_values_of_the_memberships(i2, kind, feature_weights, first, optimum):
    values = weighting.memberships(i2.X, i2.y, kind, feature_weights=feature_weights)
    assert_allclose(values[:3], first, atol=5e-7)
    for membership in values, lambda X, y: values, *([] if feature_weights else [kind]):
        assert solve(FuzzySVM(i2.X, i2.y, i2.Kr, membership=membership)).objective == pytest.approx(optimum)


def test_the_traps_of_the_mahalanobis_distance(i2):
    def weighted(*weights):
        return weighting.memberships(i2.X, i2.y, feature_weights=weights)

    plain = weighting.memberships(i2.X, i2.y, "mahalanobis")
    assert_allclose(weighted(-5, 1, 2, 3), weighted(0, 10, 20, 30))
    assert_allclose(weighted(-1, 0, -2, 0), plain)
    assert_allclose(weighted(*ReliefF().fit(i2.X, i2.y).feature_importances_), weighting.memberships(i2.X, i2.y))
    singular = np.c_[i2.X * [1e6, 1, 1e-6, 1] + 5, i2.X[:, 0] - i2.X[:, 1], np.full(100, 0.1)]
    assert_allclose(weighting.memberships(singular, i2.y, "mahalanobis"), plain, atol=1e-7)
    assert plain.min() == pytest.approx(1 - 1 / 1.001)
    assert weighting.memberships(i2.X, np.r_[7, i2.y[1:]])[0] == 1


def test_with_more_features_than_samples_memberships_still_find_an_outlier():
    X = np.random.default_rng(0).normal(size=(20, 200))
    X[0] *= 3
    values = weighting.memberships(X, np.arange(20) % 2, "mahalanobis")
    assert values[0] < 0.01 < 0.4 < values[2::2].min()
