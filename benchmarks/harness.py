"""Data, timing and tables for the benchmarks."""

import gc
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from time import perf_counter, sleep
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.datasets import make_classification
from sklearn.preprocessing import scale
from tabulate import tabulate

Row = dict[str, Any]
TABLE: list[Row] = []


def load(folder: Path, name: str, rows: int | None = None, standardised: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """Shuffled features and class numbers, from a CSV file whose last column is the label."""
    frame = pd.read_csv(folder / f"{name}.csv.gz").sample(frac=1, random_state=0)[:rows]
    X, labels = frame.iloc[:, :-1].to_numpy(float), frame.iloc[:, -1]
    return np.ascontiguousarray(scale(X) if standardised else X), pd.factorize(labels, sort=True)[0]


def race(calls: dict[str, Callable[[], Any]]) -> dict[str, float]:
    """The best time of each call. They take turns, so that a slow spell of the machine hits all of them."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(3):
        for name, call in calls.items():
            if sum(times[name]) < 10:
                gc.collect()
                sleep(0.15)  # The threads of BLAS and TBB spin for a while after their last job.
                until = perf_counter() + 0.2
                while (began := perf_counter()) < until:
                    call()
                    times[name].append(perf_counter() - began)
    return {name: min(seconds) for name, seconds in times.items()}


def timed(call: Callable[[], Any]) -> float:
    """The seconds of one call."""
    began = perf_counter()
    call()
    return perf_counter() - began


def show(title: str, rows: Sequence[Row]) -> None:
    """Print the cases to stderr, and add each column of ratios, whose name starts with "vs" or "of", to the `TABLE`."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    formats = [".0e" if "gap" in column else ".3g" for column in columns]
    print(f"\n### {title}\n\n{tabulate(rows, 'keys', 'github', floatfmt=formats)}", file=sys.stderr, flush=True)
    for column in columns:
        if column.startswith(("vs ", "of ")):
            ratios = [row[column] for row in rows if column in row]
            summary = {"cases": len(ratios), "geometric mean": gmean(ratios), "least": min(ratios)}
            TABLE.append({"work": title, "ratio": column} | summary)


def synthetic(n: int, d: int, classes: int = 2) -> tuple[np.ndarray, np.ndarray]:
    """Standardised clusters, with 3% of the labels drawn at random."""
    informative, clusters = min(d, max(2, d // 2), 30), 1 if d == 2 else 2
    settings = {"n_redundant": 0, "n_classes": classes, "n_clusters_per_class": clusters, "flip_y": 0.03}
    X, y = make_classification(n, d, n_informative=informative, random_state=3, **settings)
    return scale(X), y
