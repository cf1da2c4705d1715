"""Reading results: scores by fold and by data set, and the order among them."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from optkm.arrays import Array
from optkm.caller import warn
from optkm.inputs import require_choice

KEYS = ("dataset", "model", "repeat", "fold")
DETAILS = ("fit_time", "score_time", "n_train", "n_test", "status", "best_params", "error", "warnings")


class MissingResultsWarning(UserWarning):
    """A model lacks some folds of a data set, so it has no result there."""


class TooFewDatasetsWarning(UserWarning):
    """With so few data sets, a test could not reject whatever the scores were."""


def is_tidy(results: Any) -> bool:
    """Whether these are rows as `compare` returns them, and not a table of data sets by models."""
    return isinstance(results, pd.DataFrame) and {"dataset", "model"} <= set(results.columns)


def score_names(results: pd.DataFrame) -> list[str]:
    """The numeric columns that are not `compare`'s own, nor an index that came back from a CSV file."""
    numeric = results.select_dtypes("number").columns
    return [name for name in numeric if name not in (*KEYS, *DETAILS, "index", "Unnamed: 0")]


def direction(score: str | None, greater_is_better: bool | None) -> int:
    """The sign that makes a greater score the better. Unless told, only times are better when less."""
    return 1 if (score not in ("fit_time", "score_time") if greater_is_better is None else greater_is_better) else -1


def fold_scores(results: Any, score: str | None = None) -> pd.DataFrame:
    """A column for each model and a row for each (dataset, repeat, fold), in the order given. A failure is NaN."""
    if not is_tidy(results) or results.empty:
        raise ValueError("results must be rows as compare returns them, with the columns 'dataset' and 'model'")
    names = score_names(results)
    score = names[0] if score is None and names else score
    require_choice("score", score, [*names, *(name for name in DETAILS[:4] if name in results)])
    rows = results.assign(**{key: 0 for key in KEYS if key not in results})
    if (twice := rows.duplicated(list(KEYS))).any():
        raise ValueError(f"results has several rows for {rows.loc[twice, list(KEYS)].iloc[0].to_dict()}")
    index = ["dataset", "repeat", "fold"]
    wide = rows.pivot(index=index, columns="model", values=score).astype(float)
    order = pd.MultiIndex.from_frame(rows[index].drop_duplicates())
    return wide.reindex(index=order, columns=pd.Index(rows["model"].unique(), name="model"))


def means_by(folds: pd.DataFrame, *levels: str) -> pd.DataFrame:
    """Means within these levels of the index. One missing value makes its mean missing."""
    complete = folds.notna().groupby(list(levels), sort=False).all()
    return folds.groupby(list(levels), sort=False).mean().where(complete)


def mean_scores(results: Any, score: str | None = None) -> pd.DataFrame:
    """The table of data sets by models, from `compare`'s rows or from such a table. `score` defaults to the first.

    A model that lacks a fold has NaN, with a warning: the folds that it did finish may be the easy ones.
    """
    if is_tidy(results):
        means = means_by(fold_scores(results, score), "dataset")
    else:
        try:
            means = pd.DataFrame(results).astype(float)
        except (TypeError, ValueError) as error:
            raise ValueError(f"results must be compare's rows, or numbers by data set and model: {error}") from error
        if means.empty or not means.columns.is_unique:
            raise ValueError("a table of scores needs at least one data set, and a distinct name for each model")
    if np.isinf(means.to_numpy()).any():
        raise ValueError("scores must be finite, or NaN where there is no result")
    warn_of_missing(means)
    return means


def warn_of_missing(means: pd.DataFrame) -> None:
    if cells := [f"{means.columns[j]} on {means.index[i]}" for i, j in np.argwhere(means.isna().to_numpy())]:
        listed = ", ".join(cells[:5]) + (f" and {len(cells) - 5} more" if len(cells) > 5 else "")
        message = f"some folds failed or are missing, so there is no result for {listed}; that ranks last"
        warn(message, MissingResultsWarning)


def merits(results: Any, score: str | None, greater_is_better: bool | None) -> pd.DataFrame:
    """`mean_scores`, signed so that greater is better, without the data sets on which no model has a result."""
    means = mean_scores(results, score).dropna(how="all")
    if means.empty:
        raise ValueError("no model has a result on any data set; see the column 'error'")
    return direction(score, greater_is_better) * means


def rounding(*operands: Array) -> Array:
    """How far rounding may have moved each of some mean scores, or the differences between them."""
    size = np.nan_to_num(np.abs(operands), posinf=0).max(axis=0)
    return 1e-12 * size + 1e-15 * min(size.max(initial=0), 1)  # The second term is for means that cancel to zero.


def tied_ranks(values: Array, noise: Array, method: str = "average") -> Array:
    """Ranks from the least value up. Neighbours within their `noise` are tied, and NaNs share the last ranks."""
    order = np.argsort(values)
    ascending, noise = values[order], noise[order]
    tied = (np.diff(ascending) <= np.maximum(noise[1:], noise[:-1])) | np.isnan(ascending[:-1])
    levels = np.empty(len(values))
    levels[order] = np.cumsum(np.append(0, ~tied))[: len(values)]
    return rankdata(levels, method)


def ranks_by_row(merit: pd.DataFrame, method: str = "average") -> pd.DataFrame:
    """1 for the greatest value in each row."""
    rows = [tied_ranks(-row, rounding(row), method) for row in merit.to_numpy()]
    return pd.DataFrame(rows, index=merit.index, columns=merit.columns)
