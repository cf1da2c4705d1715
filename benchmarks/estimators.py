"""`fit` and `decision_function` against scikit-learn and oneDAL, with the RBF kernel."""

from collections.abc import Collection
from functools import partial
from itertools import combinations
from math import inf
from pathlib import Path
from typing import Any

import numpy as np
from harness import Row, load, race, show, timed
from sklearn import svm
from sklearnex import svm as onedal

import optkm
from optkm.estimators import Task
from optkm.inputs import as_points, dense
from optkm.kernels.samples import Samples

PEERS = "scikit-learn", "f64", "f32"
SETS = "sonar", "pima", "spambase", "postcode", "magic", "letter", "adult"
SIZES = ("pima", 500), ("qsar", None), ("abalone", None), ("spambase", None), ("magic", 10_000), ("adult", 20_000)


def true_gap(peer: Any, ours: Any, X: Any, y: np.ndarray) -> float:
    """The largest gap among a peer's binary tasks, after making its point feasible and giving it the best bias."""
    coefficients, gaps = np.zeros((peer.dual_coef_.shape[0], len(y))), []
    coefficients[:, peer.support_] = dense(peer.dual_coef_)
    samples = Samples.of(as_points(X, keep_sparse=True), np.ones(len(y)))
    for a, b in combinations(range(len(coefficients) + 1), 2):
        rows = np.flatnonzero(np.isin(y, (a, b))) if len(coefficients) > 1 else np.arange(len(y))
        values = np.where(y == a, coefficients[b - 1], coefficients[a])[rows]
        problem = ours.formulate(Task(samples.take(rows), y[rows], np.ones(len(values))))
        if isinstance(ours, optkm.NuSVC):
            values *= ours.nu * len(values) / abs(values).sum()
        gaps.append(problem.certify(problem.repair(values if isinstance(ours, optkm.SVR) else abs(values))).gap)
    return max(gaps)


def ratios(times: dict[str, float]) -> Row:
    """Each peer's time over ours. oneDAL counts with the faster of its precisions."""
    peers = {"scikit-learn": times.get("scikit-learn"), "oneDAL": min(times.get(key, inf) for key in ("f64", "f32"))}
    return {f"vs {peer}": seconds / times["ours"] for peer, seconds in peers.items() if seconds not in (None, inf)}


def compare(
    name: str, X: Any, y: np.ndarray, peers: Collection[str] = PEERS, own: Row | None = None, **parameters: Any
) -> tuple[Row, dict[str, tuple[Any, Any]]]:
    """Time the fits, with ours held to the least gap of any peer. Also return each model with its kind of X."""
    kinds = {key: (onedal, X.astype(dtype)) for key, dtype in (("f64", np.float64), ("f32", np.float32))}
    models = {
        key: (getattr(module, name)(cache_size=8000, **parameters), Z)
        for key, (module, Z) in ({"scikit-learn": (svm, X)} | kinds).items()
        if key in peers and hasattr(module, name)
    }
    ours = getattr(optkm, name)(**parameters, **own or {})
    first = {key: timed(partial(model.fit, Z, y)) for key, (model, Z) in (models | {"ours": (ours, X)}).items()}
    gap = min(true_gap(model, ours, X, y) for model, _ in models.values())
    if gap < ours.solution_.gap:  # Below 1e-10, the peer has hit the optimum, and gaps are rounding.
        first["ours"] = timed(partial(ours.set_params(tol=max(gap, 1e-10)).fit, X, y))
    models["ours"] = ours, X
    times = first | race({key: partial(m.fit, Z, y) for key, (m, Z) in models.items() if first[key] < 5})
    return {"our gap": ours.solution_.gap, "peers' gap": gap, "our s": times["ours"]} | ratios(times), models


def svc(folder: Path) -> None:
    fits, predictions = [], []
    for name in SETS:
        X, y = load(folder, name)
        for C in 1, 100:
            case = {"data": f"{name} {len(X)} x {X.shape[1]}", "C": C}
            row, models = compare("SVC", X, y, C=C)
            del models["scikit-learn"]
            times = race({key: partial(model.decision_function, Z[:10_000]) for key, (model, Z) in models.items()})
            each = {f"vs oneDAL {key}": times[key] / times["ours"] for key in ("f64", "f32")}
            fits.append(case | row)
            predictions.append(case | {"our s": times["ours"]} | each)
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
