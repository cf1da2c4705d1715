"""Data, timing and tables for the benchmarks."""

import gc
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


def load(folder: Path, name: str, rows: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Shuffled, standardised features and class numbers, from a CSV file whose last column is the label."""
    frame = pd.read_csv(folder / f"{name}.csv.gz").sample(frac=1, random_state=0)[:rows]
    return np.ascontiguousarray(scale(frame.iloc[:, :-1].to_numpy(float))), pd.factorize(frame.iloc[:, -1], sort=True)[
        0
    ]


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


def show(title: str, rows: Sequence[Row]) -> None:
    """Print rows as Markdown. A column whose name starts with "vs" holds ratios, and gets a summary."""
    ratios = [column for column in rows[0] if column.startswith("vs")]
    first = next(iter(rows[0]))
    summaries = [
        {first: label} | {column: summary([row[column] for row in rows]) for column in ratios}
        for label, summary in ([("geometric mean", gmean), ("least", min)] if ratios else [])
    ]
    formats = [".1f" if c in ratios else ".0e" if "gap" in c else ".3g" if c.endswith(" s") else "g" for c in rows[0]]
    print(f"\n### {title}\n\n{tabulate([*rows, *summaries], 'keys', 'github', floatfmt=formats)}", flush=True)


def synthetic(n: int, d: int, classes: int = 2) -> tuple[np.ndarray, np.ndarray]:
    """Standardised clusters, with 3% of the labels drawn at random."""
    informative, clusters = min(d, max(2, d // 2), 30), 1 if d == 2 else 2
    settings = {"n_redundant": 0, "n_classes": classes, "n_clusters_per_class": clusters, "flip_y": 0.03}
    X, y = make_classification(n, d, n_informative=informative, random_state=3, **settings)
    return scale(X), y
