"""One thing varied at a time, far from the cases of `estimators`, on made-up data."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from estimators import compare, ratios
from harness import Row, race, show, synthetic
from sklearn import svm
from sklearn.decomposition import KernelPCA
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV

import optkm
from optkm.kernels import RBF
from optkm.problems import SVMDual

_USUAL = {"model": "SVC", "n": 2000, "d": 20, "classes": 2}


def changes() -> Iterator[Row]:
    """Each is a change to the usual case."""
    yield from ({"n": n} for n in (50, 200, 700, 2000, 7000, 25_000))
    yield {"n": 100_000, "peers": ("f32",)}
    yield from ({"n": n, "d": d} for n in (100, 2000) for d in (2, 100, 700, 5000))
    yield from ({"n": n, "C": C} for n in (200, 4000) for C in (1e-3, 30, 1e4))
    yield from ({"n": n, "gamma": gamma} for n in (200, 4000) for gamma in (1e-4, 1e-2, 1, 100))
    for n in 100, 3000:
        yield from ({"n": n, "kernel": kernel} for kernel in ("linear", "poly", "precomputed"))
        yield {"n": n, "kernel": "sigmoid", "own": {"indefinite": "stationary"}}
    yield from ({"n": n, "classes": classes} for n in (150, 1000, 8000) for classes in (3, 10, 26))
    for model in "NuSVC", "SVR", "OneClassSVM":
        yield from ({"model": model, "n": n} for n in (50, 300, 5000))
        yield from (
            {"model": model, "n": 1000} | change for change in ({"d": 2}, {"d": 2000}, {"kernel": "poly", "coef0": 1})
        )


def measure(model: str, n: int, d: int, classes: int, **settings: object) -> tuple[Row, Row, Row]:
    """The fit, and predictions of all rows and of one."""
    X, y = synthetic(n, d + (model == "SVR"), classes)
    if model == "SVR":
        X, y = X[:, 1:].copy(), X[:, 0] + y
    if settings.get("kernel") == "precomputed":
        X, settings["peers"] = rbf_kernel(X), ("scikit-learn",)
    fit, models = compare(model, X, y, **settings)
    many, one = (race({key: partial(m.predict, Z[:rows]) for key, (m, Z) in models.items()}) for rows in (2000, 1))
    return fit, *({"our s": times["ours"]} | ratios(times, apart=True) for times in (many, one))


def regimes(_: Path) -> None:
    names, rows = [], []
    for change in changes():
        names.append(", ".join(f"{key}={value}" for key, value in change.items() if key not in ("peers", "own")))
        rows.append(measure(**_USUAL | change))
    for title, part in zip(
        ("fit", "predict, up to 2000 rows", "predict, one row"), zip(*rows, strict=True), strict=True
    ):
        show(f"Regimes: {title}", [{"case": name} | row for name, row in zip(names, part, strict=True)])


def _contests(X: np.ndarray, y: np.ndarray) -> Iterator[tuple[str, Callable[[], Any], Callable[[], Any]]]:
    """Each other feature that has a peer in scikit-learn: its name, our call, and the peer's."""
    gamma, grid = 1 / X.shape[1], {"C": [0.3, 1, 3, 10]}
    yield "solve(SVMDual)", lambda: optkm.solve(SVMDual(X, y)), partial(svm.SVC(gamma=gamma, cache_size=8000).fit, X, y)
    yield "RBF()(X)", partial(RBF(), X), partial(rbf_kernel, X)
    for ours, peer, method in (
        (optkm.LSSVC(gamma=gamma), KernelRidge(kernel="rbf"), "predict"),
        (optkm.KernelPCA(5, kernel="rbf"), KernelPCA(5, kernel="rbf"), "transform"),
        (optkm.SmoothSVC(), svm.LinearSVC(), "predict"),
    ):
        name = type(ours).__name__
        yield f"{name}.fit", partial(ours.fit, X, y), partial(peer.fit, X, y)
        yield f"{name}.{method}", *(partial(getattr(model, method), X) for model in (ours, peer))
        yield f"{name}.{method}, one row", *(partial(getattr(model, method), X[:1]) for model in (ours, peer))
    for name in "SVC", "SVR":
        peer = GridSearchCV(getattr(svm, name)(cache_size=2000), grid, n_jobs=2 if len(X) > 100 else None)
        ours = optkm.GridSearchCV(getattr(optkm, name)(), grid)
        yield f"GridSearchCV({name}).fit", partial(ours.fit, X, y), partial(peer.fit, X, y)


def features(_: Path) -> None:
    """Both sides keep their default tolerances."""
    rows = []
    for n, d in (50, 2), (50, 500), (400, 20), (1000, 1000), (5000, 5), (5000, 50):
        for name, ours, peer in _contests(*synthetic(n, d)):
            ours(), peer()
            times = race({"ours": ours, "scikit-learn": peer})
            rows.append({"work": name, "n": n, "d": d, "our s": times["ours"]} | ratios(times))
    show("Other features, from 50 x 2 to 5000 x 50", sorted(rows, key=lambda row: row["work"]))
