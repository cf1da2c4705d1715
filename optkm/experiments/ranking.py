"""Many models over many data sets, by their ranks.

The tests are those of *Statistical Comparisons of Classifiers over Multiple Data Sets*. Each function takes
`compare`'s rows, or a table of data sets by models.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from optkm.caller import warn
from optkm.experiments.scores import TooFewDatasetsWarning, is_tidy, merits, ranks_by_row, score_names
from optkm.inputs import require_number


@dataclass(frozen=True, eq=False)
class Friedman:
    """Friedman's χ², and Iman and Davenport's F as `statistic`, with its `pvalue` and its `critical` value."""

    mean_ranks: pd.Series
    n_datasets: int
    chi2: float
    chi2_pvalue: float
    statistic: float
    pvalue: float
    critical: float
    significant: bool

    def __repr__(self) -> str:
        k, verdict = len(self.mean_ranks), "the models differ" if self.significant else "no difference is shown"
        degrees = f"{k - 1}, {(k - 1) * (self.n_datasets - 1)}"
        return f"Friedman χ² = {self.chi2:.4g}, F({degrees}) = {self.statistic:.4g}, p = {self.pvalue:.3g}: {verdict}"


@dataclass(frozen=True, eq=False)
class Nemenyi:
    """Two models differ if their mean ranks are more than `critical_difference` apart. `pvalues` is by pair."""

    mean_ranks: pd.Series
    n_datasets: int
    q: float
    critical_difference: float
    pvalues: pd.DataFrame

    @property
    def different(self) -> list[tuple[Any, Any]]:
        """The pairs (better, worse) that differ."""
        ranked = list(self.mean_ranks.sort_values(kind="stable").items())
        return [(a, b) for a, low in ranked for b, high in ranked if high - low > self.critical_difference]

    @property
    def groups(self) -> list[list[Any]]:
        """The longest runs of models, from the best down, in which no two differ."""
        ranked = self.mean_ranks.sort_values(kind="stable")
        ends = [int((ranked - rank <= self.critical_difference).sum()) for rank in ranked]
        return [list(ranked.index[k:end]) for k, end in enumerate(ends) if k == 0 or end > ends[k - 1]]

    def __repr__(self) -> str:
        pairs = "; ".join(f"{better} beats {worse}" for better, worse in self.different)
        return f"Nemenyi CD = {self.critical_difference:.4g}: {pairs or 'no pair is shown to differ'}"


def ranks(results: Any, score: str | None = None, *, greater_is_better: bool | None = None) -> pd.DataFrame:
    """Each model's rank on each data set. 1 is best, ties are averaged, and models without a result come last."""
    return ranks_by_row(merits(results, score, greater_is_better))


def friedman(
    results: Any, score: str | None = None, *, alpha: float = 0.05, greater_is_better: bool | None = None
) -> Friedman:
    """Whether k models differ at all over N data sets, from their mean ranks R.

        χ² = 12N / (k(k + 1)) · (Σ R² - k(k + 1)² / 4),    F = (N - 1) χ² / (N(k - 1) - χ²)

    There is no correction for ties, as there is in SciPy's. The chance that all data sets agree is (k!)^(1 - N), so
    no p-value is less than that, although F is then infinite.
    """
    R, N, k = _mean_ranks(results, score, alpha, greater_is_better)
    if N < 2:
        raise ValueError("Friedman's test needs at least 2 data sets, and can never reject on 1; use paired_t")
    excess = 3 * float((np.rint(2 * N * R) ** 2).sum()) - 3 * N**2 * k * (k + 1) ** 2  # exact in integers
    chi2 = excess / (N * k * (k + 1))
    F = (N - 1) * chi2 / (N * (k - 1) - chi2) if chi2 < N * (k - 1) else math.inf
    if (least := math.exp((1 - N) * math.lgamma(k + 1))) > alpha:
        _too_few("Friedman's", N, k, alpha, f"its least p-value is {least:.3g}")
    law = stats.f(k - 1, (k - 1) * (N - 1))
    by_chi2, pvalue = (max(float(p), least) for p in (stats.chi2.sf(chi2, k - 1), law.sf(F)))
    return Friedman(R, N, chi2, by_chi2, F, pvalue, float(law.isf(alpha)), pvalue <= alpha)


def nemenyi(
    results: Any, score: str | None = None, *, alpha: float = 0.05, greater_is_better: bool | None = None
) -> Nemenyi:
    """Which pairs differ: CD = q √(k(k + 1) / 6N), where q √2 is the studentised range's quantile."""
    R, N, k = _mean_ranks(results, score, alpha, greater_is_better)
    law, error = stats.studentized_range(k, np.inf), math.sqrt(k * (k + 1) / (6 * N))
    q = float(law.ppf(1 - alpha)) / math.sqrt(2)
    if q * error >= k - 1:
        _too_few("Nemenyi's", N, k, alpha, f"it needs {math.floor(N * (q * error / (k - 1)) ** 2) + 1} data sets")
    gaps = abs(R.to_numpy()[:, None] - R.to_numpy())
    return Nemenyi(R, N, q, q * error, pd.DataFrame(law.sf(math.sqrt(2) * gaps / error), R.index, R.index))


def optimal_rates(
    results: Any, score: str | Sequence[str] | None = None, *, greater_is_better: bool | None = None
) -> pd.DataFrame:
    """For each model and each m, the share of (data set, score) cells in which it is among the best m.

    Column 1 is the optimal performance rate (OPR) of *Weighted p-norm distance t kernel SVM classification algorithm
    based on improved polarization*, and column m its cumulative form, COPR(m). Ties take the best rank. By default
    all scores count.
    """
    every: Sequence[Any] = (score_names(results) if is_tidy(results) else None) or [None]
    names = every if score is None else [score] if isinstance(score, str) else score
    cells = pd.concat([ranks_by_row(merits(results, name, greater_is_better), "min") for name in names])
    return pd.DataFrame({m: (cells <= m).mean() for m in range(1, cells.shape[1] + 1)}).rename_axis(columns="top")


def _mean_ranks(results: Any, score: str | None, alpha: float, greater: bool | None) -> tuple[pd.Series, int, int]:
    require_number("alpha", alpha, above=0, below=1)
    ranked = ranks(results, score, greater_is_better=greater)
    if ranked.shape[1] < 2:
        raise ValueError("a test needs at least 2 models, but there is only 1")
    return ranked.mean(), len(ranked), ranked.shape[1]


def _too_few(test: str, N: int, k: int, alpha: float, reason: str) -> None:
    message = f"with {k} models on {N} data set(s), {test} test can never reject at alpha={alpha:g}: {reason}"
    warn(message, TooFewDatasetsWarning)
