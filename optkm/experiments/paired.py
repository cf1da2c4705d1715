"""Two models at a time: the t test within a data set, and Wilcoxon's test across data sets."""

import math
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from optkm.arrays import Array
from optkm.caller import warn
from optkm.experiments.scores import (
    TooFewDatasetsWarning,
    fold_scores,
    means_by,
    merits,
    rounding,
    tied_ranks,
    warn_of_missing,
)
from optkm.inputs import as_vector, require_number


class TTest(NamedTuple):
    """A two-sided test of "no difference". `difference` is the mean one, and `critical` the |t| that rejects."""

    difference: float
    statistic: float
    df: int
    pvalue: float
    critical: float
    significant: bool


def t_test(first: Any, second: Any = None, *, test_to_train: float = 0.0, alpha: float = 0.05) -> TTest:
    """t = mean(d) / (sd(d) √(1/J + test_to_train)) for the J differences d = first - second.

    A positive `test_to_train`, the ratio of the folds' sizes, is the correction of Nadeau and Bengio's *Inference for
    the Generalization Error*. Without `second`, `first` are the differences.
    """
    require_number("test_to_train", test_to_train, least=0)
    require_number("alpha", alpha, above=0, below=1)
    if (J := np.size(first)) < 2:
        raise ValueError(f"a t test needs at least 2 pairs of scores, but there are {J}")
    first = as_vector(first, J, "first", "pairs")
    second = np.zeros(J) if second is None else as_vector(second, J, "second", "pairs")
    d, noise = first - second, float(rounding(first, second).max())
    mean, sd = (float(value) if abs(value) > noise else 0.0 for value in (d.mean(), d.std(ddof=1)))
    t = mean / (sd * math.sqrt(1 / J + test_to_train)) if sd else math.copysign(math.inf, mean) if mean else 0.0
    pvalue = float(2 * stats.t.sf(abs(t), J - 1))
    return TTest(mean, t, J - 1, pvalue, float(stats.t.isf(alpha / 2, J - 1)), pvalue <= alpha)


def paired_t(
    results: Any, score: str | None = None, *, control: Any = None, corrected: bool = True, alpha: float = 0.05
) -> pd.DataFrame:
    """A `t_test` on each data set, for each pair of models or for `control` against each other one.

    The corrected test is over all folds. The plain one is over the repeats' means, or the folds of a single repeat.
    It rejects too often, because those share their data. A pair in which a model has no result gets NaN.
    """
    folds = fold_scores(results, score)
    if corrected and not {"n_train", "n_test"} <= set(results):
        raise ValueError("the corrected test needs the columns 'n_train' and 'n_test'; or pass corrected=False")
    pairs, rows = _pairs(folds.columns, control), []
    warn_of_missing(means_by(folds, "dataset"))
    for dataset, scores in folds.groupby("dataset", sort=False):
        own, ratio = results[results["dataset"] == dataset], 0.0
        if corrected:
            ratio = float(own["n_test"].sum() / own["n_train"].sum())
        elif len(scores.index.unique("repeat")) > 1:
            scores = means_by(scores, "repeat")
        for model, rival in pairs:
            test: dict[str, Any] = {"significant": False}
            if scores[[model, rival]].notna().all(axis=None):
                test = t_test(scores[model], scores[rival], test_to_train=ratio, alpha=alpha)._asdict()
            rows.append({"dataset": dataset, "model": model, "rival": rival} | test)
    return pd.DataFrame(rows, columns=["dataset", "model", "rival", *TTest._fields])


def holm(pvalues: Any) -> Array:
    """Holm's adjusted p-values: the i-th least of m is multiplied by m - i + 1, and the order is kept."""
    p = as_vector(pvalues, np.size(pvalues), "pvalues", "tests")
    if ((p < 0) | (p > 1)).any():
        raise ValueError(f"pvalues must be from 0 to 1, but they range from {p.min()} to {p.max()}")
    order, adjusted = np.argsort(p), np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(adjusted, 1)


def wilcoxon_holm(
    results: Any,
    score: str | None = None,
    *,
    control: Any = None,
    alpha: float = 0.05,
    greater_is_better: bool | None = None,
) -> pd.DataFrame:
    """Two-sided signed-rank tests over the data sets, for each pair of models or for `control` against each other one.

    Ties are dropped. Having no result is a loss by more than any other. `significant` is by the p-value after Holm.
    """
    require_number("alpha", alpha, above=0, below=1)
    means = merits(results, score, greater_is_better)
    pairs = _pairs(means.columns, control)
    if (least := len(pairs) * 2.0 ** (1 - len(means))) > alpha:
        warn(
            f"with {len(pairs)} pair(s) on {len(means)} data set(s), Wilcoxon's test can never reject at "
            f"alpha={alpha:g}: its least p-value is {min(least, 1):.3g}, and it needs "
            f"{1 + math.ceil(math.log2(len(pairs) / alpha))} data sets",
            TooFewDatasetsWarning,
        )
    tests = pd.DataFrame(
        [(a, b, *_signed_ranks(means[a].to_numpy(), means[b].to_numpy())) for a, b in pairs],
        columns=["model", "rival", "wins", "ties", "losses", "statistic", "pvalue"],
    )
    adjusted = holm(tests["pvalue"])
    return tests.assign(holm_pvalue=adjusted, significant=adjusted <= alpha)


def _signed_ranks(first: Array, second: Array) -> tuple[int, int, int, float, float]:
    d, noise = first - second, rounding(first, second)  # A NaN stands for a difference beyond all others.
    signs = np.where(np.isnan(d), 1.0 * np.isnan(second) - np.isnan(first), np.sign(d) * (abs(d) > noise))
    counts = int((signs > 0).sum()), int((signs == 0).sum()), int((signs < 0).sum())
    if not (kept := signs != 0).any():
        return *counts, 0.0, 1.0
    test = stats.wilcoxon(signs[kept] * tied_ranks(abs(d[kept]), noise[kept]))
    return *counts, float(test.statistic), float(test.pvalue)


def _pairs(models: pd.Index, control: Any) -> list[tuple[Any, Any]]:
    if len(models) < 2:
        raise ValueError("a test needs at least 2 models, but there is only 1")
    if control is None:
        return list(combinations(models, 2))
    if control not in list(models):
        raise ValueError(f"control must be one of the models {list(models)}, not {control!r}")
    return [(control, rival) for rival in models if rival != control]
