"""`fit` and `decision_function` against scikit-learn and oneDAL, with the RBF kernel."""

from functools import partial
from itertools import combinations
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from harness import Row, load, race, show
from sklearn import svm
from sklearnex import svm as onedal

import optkm
from optkm.estimators import Task

SETS = "sonar", "pima", "spambase", "postcode", "magic", "letter", "adult"
SIZES = ("pima", 500), ("qsar", None), ("abalone", None), ("spambase", None), ("magic", 10_000), ("adult", 20_000)


def true_gap(peer: Any, ours: Any, X: np.ndarray, y: np.ndarray) -> float:
    """The largest gap among a peer's binary tasks, after making its point feasible and giving it the best bias."""
    coefficients, gaps = np.zeros((len(peer.dual_coef_), len(X))), []
    coefficients[:, peer.support_] = peer.dual_coef_
    for a, b in combinations(range(len(coefficients) + 1), 2):
        rows = np.isin(y, (a, b)) if len(coefficients) > 1 else np.ones(len(X), bool)
        values = np.where(y == a, coefficients[b - 1], coefficients[a])[rows]
        problem = ours.formulate(Task(X[rows], y[rows], np.ones(len(values))))
        if isinstance(ours, optkm.NuSVC):
            values *= ours.nu * len(values) / abs(values).sum()
        gaps.append(problem.certify(problem.repair(values if isinstance(ours, optkm.SVR) else abs(values))).gap)
    return max(gaps)


def compare(name: str, X: np.ndarray, y: np.ndarray, **parameters: Any) -> tuple[Row, dict[str, tuple[Any, Any]]]:
    """Time the fits, with ours held to the least gap of any peer. Also return each model with its kind of X."""
    make = {"scikit-learn": (svm, X)}
    if hasattr(onedal, name):
        make |= {"f64": (onedal, X), "f32": (onedal, X.astype(np.float32))}
    models = {key: (getattr(module, name)(cache_size=8000, **parameters), Z) for key, (module, Z) in make.items()}
    ours, first = getattr(optkm, name)(**parameters).fit(X, y), {}
    for key, (model, Z) in models.items():
        began = perf_counter()
        model.fit(Z, y)
        first[key] = perf_counter() - began
    gap = min(true_gap(model, ours, X, y) for model, _ in models.values())
    models["ours"] = ours.set_params(tol=min(ours.tol, gap)), X
    times = first | race({key: partial(m.fit, Z, y) for key, (m, Z) in models.items() if first.get(key, 0) < 10})
    row = {"our gap": ours.solution_.gap, "peers' gap": gap, "our s": times["ours"]}
    row["vs scikit-learn"] = times["scikit-learn"] / times["ours"]
    return row | ({"vs oneDAL": min(times["f64"], times["f32"]) / times["ours"]} if "f64" in times else {}), models


def svc(folder: Path) -> None:
    fits, predictions = [], []
    for name in SETS:
        X, y = load(folder, name)
        for C in 1, 100:
            case = {"data": f"{name} {len(X)} x {X.shape[1]}", "C": C}
            row, models = compare("SVC", X, y, C=C)
            del models["scikit-learn"]
            times = race({key: partial(model.decision_function, Z[:10_000]) for key, (model, Z) in models.items()})
            ratios = {f"vs oneDAL {key}": times[key] / times["ours"] for key in ("f64", "f32")}
            fits.append(case | row)
            predictions.append(case | {"our s": times["ours"]} | ratios)
    show("SVC.fit", fits)
    show("SVC.decision_function, on up to 10,000 rows", predictions)


def others(folder: Path) -> None:
    for model, parameter, values in ("SVR", "C", (1, 10)), ("NuSVC", "nu", (0.4,)), ("OneClassSVM", "nu", (0.1, 0.5)):
        rows = []
        for name, size in SIZES:
            X, y = load(folder, name, size)
            if model == "SVR":  # It predicts the first feature from the others.
                X, y = np.ascontiguousarray(X[:, 1:]), X[:, 0].copy()
            for value in values:
                case = {"data": f"{name} {len(X)} x {X.shape[1]}", parameter: value}
                rows.append(case | compare(model, X, y, **{parameter: value})[0])
        show(f"{model}.fit", rows)
