import math
from io import StringIO
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from optkm.experiments import (
    MissingResultsWarning,
    TooFewDatasetsWarning,
    friedman,
    holm,
    mean_scores,
    nemenyi,
    optimal_rates,
    paired_t,
    ranks,
    t_test,
    wilcoxon_holm,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

RANK_SUMS = {
    **{"hard linear": 131.5, "hard poly": 135, "hard RBF": 85, "soft linear": 89, "soft poly": 69, "soft RBF": 86.5},
    **{"MPM linear": 84.5, "MPM poly": 79.5, "MPM RBF": 97, "QSSVM": 106.5, "soft QSSVM": 84.5, "QSMPM": 44},
}


def printed(value):
    return pytest.approx(value, abs=5e-7)


def tidy(**scores):
    """Rows from arrays whose axes are the data set, the model, the repeat and the fold."""
    shape = next(iter(scores.values())).shape
    rows = pd.DataFrame(product(*map(range, shape)), columns=["dataset", "model", "repeat", "fold"])
    rows["model"] = np.array(list("zyxwvu"))[rows["model"]]
    return rows.assign(**{name: values.ravel() for name, values in scores.items()}, n_train=80, n_test=20)


@pytest.fixture
def folds():
    return np.random.default_rng(0).uniform(0.7, 0.9, (9, 3, 10, 5))


@pytest.fixture(scope="module")
def published():
    """Ranks on 14 data sets with the QSMPM paper's sums: two rows with ties make them whole, and the rest fit them."""
    rows = [[1.5, 3, 4, 5, 6, 1.5, 7.5, 7.5, 9, 10, 11, 12], [1, 2, 3, 4, 5, 6, 7, 8, 9, 10.5, 10.5, 12]]
    rows, rng = np.array(rows + [list(range(1, 13))] * 12), np.random.default_rng(0)
    while (excess := rows.sum(axis=0) - list(RANK_SUMS.values())).any():
        row, (i, j) = rows[rng.integers(2, 14)], rng.integers(12, size=2)
        if (row[j] - row[i]) * (row[j] - row[i] + excess[i] - excess[j]) <= 0:  # A swap leaves Σ excess² no larger.
            row[[i, j]] = row[[j, i]]
    return pd.DataFrame(rows, columns=list(RANK_SUMS))


def test_friedman_and_nemenyi_have_their_check_values(published):
    test, post = friedman(published, greater_is_better=False), nemenyi(-published)
    assert (14 * test.mean_ranks).to_dict() == pytest.approx(RANK_SUMS)
    assert (test.chi2, test.statistic, test.critical) == printed((37.486264, 4.182523, 1.856171))
    assert test.pvalue == pytest.approx(2.311e-5, abs=5e-9)
    assert test.significant
    assert (post.q, post.critical_difference) == printed((3.268004, 4.453539))
    assert {b for a, b in post.different if a == "QSMPM"} == {"hard linear", "hard poly", "QSSVM"}
    assert {(a, b) for a, b in product(RANK_SUMS, repeat=2) if post.pvalues.loc[a, b] < 0.05} == {
        pair for a, b in post.different for pair in ((a, b), (b, a))
    }
    together = {pair for group in post.groups for pair in product(group, repeat=2)}
    assert together == {pair for pair in product(RANK_SUMS, repeat=2) if post.pvalues.loc[pair] >= 0.05}


def test_friedman_is_scipys_without_its_correction_for_ties(published, folds):
    means = folds.mean(axis=(2, 3))
    test = friedman(tidy(accuracy=folds))
    assert (test.chi2, test.chi2_pvalue) == pytest.approx(tuple(stats.friedmanchisquare(*means.T)))
    correction = 1 - 3 * 6 / (14 * 12 * 143)  # three tied pairs
    assert stats.friedmanchisquare(*published.T.to_numpy())[0] == pytest.approx(friedman(published).chi2 / correction)


def test_unanimous_data_sets_give_an_infinite_f_and_the_exact_p():
    test = friedman([[3, 2, 1]] * 7)
    assert (test.statistic, test.pvalue) == (math.inf, pytest.approx(6.0**-6))


def test_optimal_rates_have_their_check_values():
    theirs = {"accuracy": [1, 1, 2, 3, 1, 1], "recall": [1, 1, 3, 3, 2, 1], "kappa": [1, 1, 2, 3, 2, 1]}
    rows = tidy(**{name: -np.array([[r, 1.5, 2.5] for r in own])[..., None, None] for name, own in theirs.items()})
    assert list(optimal_rates(rows).loc["z"]) == pytest.approx([10 / 18, 14 / 18, 1])
    assert optimal_rates(rows, "accuracy").loc["z", 1] == pytest.approx(4 / 6)
    assert optimal_rates([[1, 1, 0]]).to_numpy().tolist() == [[1, 1, 1], [1, 1, 1], [0, 0, 1]]


def test_t_has_its_check_values():
    test = t_test([1, 2, 3, 4, 5])
    assert (test.statistic, test.pvalue) == printed((4.242641, 0.013236))
    assert t_test(range(10)).critical == printed(2.262157)
    assert t_test([1, 2, 3, 4, 5], test_to_train=0.25).statistic == pytest.approx(3 / math.sqrt(2.5 * (0.2 + 0.25)))


def test_paired_t_pairs_by_fold_in_any_order_of_rows(folds):
    rows = tidy(accuracy=folds).sample(frac=1, random_state=0)
    plain, corrected = (
        paired_t(rows, control="y", corrected=corrected).set_index(["dataset", "rival"]).loc[4, "x"]
        for corrected in (False, True)
    )
    theirs = stats.ttest_rel(folds[4, 1].mean(axis=1), folds[4, 2].mean(axis=1))
    assert (plain.statistic, plain.pvalue, plain.df) == pytest.approx((*theirs, 9))
    d = folds[4, 1] - folds[4, 2]
    assert (corrected.statistic, corrected.df) == pytest.approx((d.mean() / d.std(ddof=1) / math.sqrt(0.27), 49))
    assert set(paired_t(rows[rows["repeat"] == 0], corrected=False).df) == {4}


def test_wilcoxon_is_scipys_and_holm_steps_down(folds):
    assert holm([0.01, 0.04, 0.03, 0.005, 0.9]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.9])
    folds[:, 0] += 0.1
    means, tests = folds.mean(axis=(2, 3)), wilcoxon_holm(tidy(accuracy=folds))
    expected = [stats.wilcoxon(means[:, a], means[:, b]).pvalue for a, b in ((0, 1), (0, 2), (1, 2))]
    assert list(tests.pvalue) == pytest.approx(expected)
    assert (tests.wins[0], tests.holm_pvalue[0]) == (9, pytest.approx(3 * 2 / 2**9))
    assert list(tests.significant) == [True, True, False]


def test_rounding_is_a_tie_and_a_small_difference_is_not():
    noisy = np.array([[0.1 + 0.2, 0.3, 0.3 - 5e-17]] * 8)
    assert (ranks(noisy) == 2).all(axis=None)
    assert (friedman(noisy).statistic, friedman(noisy).pvalue, nemenyi(noisy).different) == (0, 1, [])
    assert wilcoxon_holm(noisy)[["ties", "pvalue"]].drop_duplicates().to_numpy().tolist() == [[8, 1]]
    assert t_test(noisy[:, 0], noisy[:, 1]).pvalue == 1
    assert t_test([0.4, 0.8, 0.9], [0.3, 0.7, 0.8]).statistic == math.inf
    assert ranks([[0.1 + 0.2 - 0.3, 0, 1]]).to_numpy().tolist() == [[2.5, 2.5, 1]]
    assert ranks([[-1e15, -0.3, -0.3 + 1e-9]]).to_numpy().tolist() == [[3, 2, 1]]
    tenths = np.array([[4, 3], [7, 8], [9, 8], [3, 1], [7, 9], [6, 1], [9, 2]])
    assert wilcoxon_holm(tenths / 10).pvalue[0] == stats.wilcoxon(*tenths.T).pvalue


@pytest.mark.parametrize("dropped", [False, True])
def test_a_model_that_lacks_a_fold_has_no_result_and_ranks_last(folds, dropped):
    folds[:, 0] += 0.1
    folds[0, 0, 3, 2] = folds[1, :2, 0, 0] = np.nan
    rows = tidy(accuracy=folds).dropna() if dropped else tidy(accuracy=folds)
    with pytest.warns(MissingResultsWarning, match="z on 0, z on 1, y on 1"):
        means, ranked, tests, by_t = (f(rows) for f in (mean_scores, ranks, wilcoxon_holm, paired_t))
    assert means.isna().sum().to_dict() == {"z": 2, "y": 1, "x": 0}
    assert (ranked.loc[0, "z"], list(ranked.loc[1])) == (3, [2.5, 2.5, 1])
    assert list(tests.loc[0, ["wins", "ties", "losses", "statistic"]]) == [7, 1, 1, 8]
    assert list(by_t.pvalue.isna()[:7]) == [True, True, False, True, True, True, False]


def test_a_data_set_without_any_result_does_not_count():
    with pytest.warns(MissingResultsWarning):
        assert list(optimal_rates([[1, 0], [np.nan, np.nan]])[1]) == [1, 0]


@pytest.mark.parametrize(("test", "k", "enough"), [(friedman, 2, 6), (nemenyi, 3, 3), (wilcoxon_holm, 3, 7)])
def test_the_warning_comes_just_where_the_best_case_cannot_reject(test, k, enough):
    def rejects(N):
        outcome = test(np.outer(np.arange(1, N + 1), np.arange(k)))
        return bool(outcome.different) if test is nemenyi else np.any(outcome.significant)

    assert rejects(enough)
    with pytest.warns(TooFewDatasetsWarning, match="can never reject"):
        assert not rejects(enough - 1)


def test_times_are_better_when_less_and_a_csv_file_keeps_the_default_score(folds):
    rows = tidy(accuracy=folds, fit_time=folds)
    assert (ranks(rows) + ranks(rows, "fit_time") == 4).all(axis=None)
    assert ranks(pd.read_csv(StringIO(rows.to_csv()))).equals(ranks(rows))


def test_mistakes_are_named(folds):
    rows = tidy(accuracy=folds)
    for call, message in [
        (lambda: ranks(rows, "kappa"), "score must be one of 'accuracy'"),
        (lambda: ranks(pd.concat([rows, rows])), "several rows"),
        (lambda: friedman([[1, 2, 3]]), "at least 2 data sets"),
        (lambda: nemenyi([[1], [2]]), "at least 2 models"),
        (lambda: paired_t(rows, control="a"), "control must be one of"),
        (lambda: paired_t([[1, 2]]), "as compare returns them"),
        (lambda: t_test([1, np.nan]), "NaN"),
        (lambda: ranks([["a", "b"]]), "numbers by data set"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
