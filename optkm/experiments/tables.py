"""Tables of mean ± sd."""

from typing import Any

import numpy as np
import pandas as pd

from optkm.experiments.markup import MARKUPS, Markup
from optkm.experiments.scores import direction, fold_scores, is_tidy, mean_scores, means_by, ranks_by_row
from optkm.inputs import require_choice, require_count


def table(
    results: Any,
    score: str | None = None,
    *,
    style: str = "text",
    over: str = "folds",
    digits: int | None = None,
    percent: bool = False,
    mean_rank: bool = False,
    transpose: bool = False,
    greater_is_better: bool | None = None,
) -> str:
    """Mean ± sd for each data set and model, with the best on each data set in bold, or starred in plain text.

    Parameters
    ----------
    results : `compare`'s rows, or a table of data sets by models, which has no deviations
    style : "text", "markdown", or "latex", which needs the package booktabs
    over : "folds" for the deviation of all folds' scores, or "repeats" for that of the repeats' means
    digits : decimals; by default 4, or 2 with `percent`
    mean_rank : add each model's mean rank
    transpose : give each model a row, and each data set a column
    """
    require_choice("style", style, MARKUPS)
    require_choice("over", over, ("folds", "repeats"))
    digits = (2 if percent else 4) if digits is None else digits
    require_count("digits", digits, least=0)
    markup, unit, means = MARKUPS[style], 100 if percent else 1, mean_scores(results, score)
    deviations = _deviations(results, score, over) if is_tidy(results) else means * np.nan
    merit = direction(score, greater_is_better) * means
    best = ranks_by_row(merit, "min").to_numpy() == 1

    rows = [["", *map(markup.name, means.columns)]]
    for name, *columns in zip(means.index, unit * means.to_numpy(), unit * deviations.to_numpy(), best, strict=True):
        rows.append([markup.name(name), *(_cell(markup, digits, *cell) for cell in zip(*columns, strict=True))])
    if mean_rank:
        R = ranks_by_row(merit.dropna(how="all")).mean()
        rows.append(["mean rank", *(_cell(markup, 2, rank, np.nan, rank == R.min()) for rank in R)])
    if transpose:
        rows = [list(column) for column in zip(*rows, strict=True)]
    rows[0][0] = "model" if transpose else "data set"
    return markup.layout(rows)


def _deviations(results: pd.DataFrame, score: str | None, over: str) -> pd.DataFrame:
    scores = fold_scores(results, score)
    if over == "repeats":
        scores = means_by(scores, "dataset", "repeat")
        if scores.index.get_level_values("dataset").is_unique:
            raise ValueError('over="repeats" needs at least 2 repeats; raise n_repeats, or use over="folds"')
    return scores.groupby("dataset", sort=False).std()


def _cell(markup: Markup, digits: int, mean: float, deviation: float, best: bool) -> str:
    if np.isnan(mean):
        return "failed"
    figures = markup.figures(" ± ".join(f"{value:z.{digits}f}" for value in (mean, deviation) if not np.isnan(value)))
    return markup.best.format(figures) if best else figures
