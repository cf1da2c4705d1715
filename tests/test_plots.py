from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from matplotlib.figure import Figure
from sklearn.datasets import make_moons
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import optkm
from optkm.experiments import nemenyi, plots
from optkm.kernels import RBF, Linear, PNormT, Sigmoid

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

ODD = r"_a $\nosuchcommand$"  # As a formula it cannot be drawn, and as a label it would be hidden.
X, y = make_moons(60, noise=0.2, random_state=0)


@pytest.fixture
def ax():
    """Axes that pyplot does not know, which must be drawable afterwards."""
    axes = Figure().subplots()
    yield axes
    axes.figure.draw_without_rendering()
    assert not plt.get_fignums()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_the_diagram_has_a_bar_for_each_group_and_no_names_collide():
    scores = np.random.default_rng(0).normal(size=(14, 12)) + 0.3 * np.arange(12)
    scores = pd.DataFrame(scores, columns=[ODD, *(f"a model with a long name {k}" for k in range(11))])
    plt.switch_backend("agg")
    ax, test = plots.critical_difference(scores), nemenyi(scores)
    ax.figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in ax.texts]
    plt.close(ax.figure)
    bars = [line.get_xdata() for line in ax.lines if line.get_gid() == "group"]
    assert len(bars) == len(test.groups) > 1
    for (low, high), group in zip(bars, test.groups, strict=True):
        assert set(group) <= set(test.mean_ranks[test.mean_ranks.between(low, high)].index)
        assert high - low < test.critical_difference + 0.25
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert all(ax.figure.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_the_surface_rings_the_support_vectors_in_the_units_of_x(ax):
    frame, labels = pd.DataFrame(10 * X, columns=[ODD, "b"]), np.array([ODD, "other"])[y]
    model = make_pipeline(StandardScaler(), optkm.SVC()).fit(frame, labels)
    assert plots.decision_surface(model, frame, labels, resolution=100, ax=ax) is ax
    assert np.array_equal(ax.collections[-1].get_offsets(), 10 * X[model[-1].support_])
    boundary = pd.DataFrame(ax.collections[2].get_paths()[1].vertices, columns=frame.columns)
    assert abs(model.decision_function(boundary)).max() < 0.01
    assert len(legend(ax)) == 3


def test_the_surface_shows_memberships_and_takes_any_classifier(ax):
    model = optkm.FuzzySVC().fit(X, y)
    plots.decision_surface(model, X, y, resolution=20, ax=ax)
    assert np.array_equal(ax.collections[-1].get_sizes().argsort(), model.membership_[y == 1].argsort())
    three = np.arange(60) % 3
    neighbours = KNeighborsClassifier().fit(X, three)
    assert legend(plots.decision_surface(neighbours, X, three, resolution=20, ax=ax))[-3:] == ["0", "1", "2"]
    with pytest.raises(ValueError, match="needs a model with support_"):
        plots.decision_surface(neighbours, X, three, show="support")
    with pytest.raises(ValueError, match="needs 2 features"):
        plots.decision_surface(model, np.hstack([X, X]), y)


def test_the_sweep_takes_the_best_of_the_other_parameters(ax):
    search = GridSearchCV(optkm.SVC(kernel=PNormT()), {"C": [0.01, 100], "kernel__p": [2, 1, 1.5]}, cv=2).fit(X, y)
    means = search.cv_results_["mean_test_score"].reshape(2, 3)[:, [1, 2, 0]]
    plots.score_against_parameter(search, "p", ax=ax)
    assert ax.lines[0].get_xydata().tolist() == np.column_stack([[1, 1.5, 2], means.max(axis=0)]).tolist()
    plots.score_against_parameter(pd.DataFrame(search.cv_results_), "C", by="p", ax=ax)
    assert (ax.get_xscale(), list(ax.lines[1].get_ydata())) == ("log", list(means[:, 2]))
    with pytest.raises(ValueError, match="exactly one of the search's parameters"):
        plots.score_against_parameter(search, "gamma")


def test_the_sweep_takes_values_that_are_not_numbers(ax):
    results = {"params": [{"k": ODD}, {"k": 2}], "mean_test_kappa": [np.nan, 0.5], "std_test_kappa": [np.nan, 0]}
    assert len(plots.score_against_parameter(results, "k", ax=ax).get_xticklabels()) == 2


def test_kernel_weights(ax):
    model = make_pipeline(StandardScaler(), optkm.MultiKernelSVC(kernels=[RBF(), Linear()], weights=[0.7, 0.3]))
    plots.kernel_weights(model.fit(X, y), [ODD, "linear"], ax=ax)
    assert [bar.get_width() for bar in ax.patches] == [0.7, 0.3]
    with pytest.raises(ValueError, match="no kernel_weights_"):
        plots.kernel_weights(optkm.SVC().fit(X, y))


def test_the_spectrum_drops_rounding_and_marks_negative_eigenvalues(ax):
    plots.gram_spectrum({ODD: Linear(), "sigmoid": Sigmoid(1.0)}, X, ax=ax)
    assert ax.lines[0].get_ydata() == pytest.approx(np.linalg.svd(X)[1] ** 2)
    assert ax.collections[0].get_offsets()[0, 1] == pytest.approx(-np.linalg.eigvalsh(np.tanh(X @ X.T))[0])
    assert len(legend(ax)) == 3


def test_profiles_and_smoothings_are_their_formulas(ax):
    plots.kernel_profiles([RBF(0.5), PNormT(p=1)], n_features=4, ax=ax)
    plots.smoothing_functions("sigmoid", k=5, error=True, ax=ax)
    (t, rbf), (_, student), (x, excess) = (line.get_data() for line in ax.lines)
    assert rbf == pytest.approx(np.exp(-0.5 * t**2))
    assert student == pytest.approx(1 / (1 + 2 * abs(t)))
    assert excess == pytest.approx(np.log1p(np.exp(-5 * abs(x))) / 5)
    assert len(plots.smoothing_functions(ax=ax).lines) == 3 + 7 + 1


def test_interactions_find_a_planted_product(ax):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 4)), columns=["a", ODD, "c", "d"])
    model = optkm.QSMPMClassifier().fit(frame, frame[ODD] * frame["d"] > 0)
    A = plots.interactions(model, top=2, ax=ax).images[0].get_array()
    assert A[0, 1] == A[1, 0] == model.interactions()[ODD, "d"] > 3 * abs(A.diagonal()).max()
    assert ax.get_yticklabels()[1].get_text() == "d"


def test_each_solvers_curve_ends_at_its_certified_gap(ax):
    report = optkm.cross_check(optkm.problems.SVMDual(X, y, kernel=RBF()), ["native", "interior_point"])
    plots.gap_against_time(report, ax=ax)
    assert legend(ax) == ["native", "interior_point"]
    for line, solution in zip(ax.lines, report.solutions.values(), strict=True):
        assert line.get_ydata()[-1] == max(solution.gap, np.finfo(float).eps)
        assert line.get_markevery()[-1]
