"""One thing varied at a time, far from the cases of `estimators`, on made-up data."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from estimators import compare, ratios
from harness import Row, race, show, synthetic
from sklearn.metrics.pairwise import rbf_kernel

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
    return fit, *({"our s": times["ours"]} | ratios(times) for times in (many, one))


def regimes(_: Path) -> None:
    names, rows = [], []
    for change in changes():
        names.append(", ".join(f"{key}={value}" for key, value in change.items() if key not in ("peers", "own")))
        rows.append(measure(**_USUAL | change))
    for title, part in zip(
        ("fit", "predict, up to 2000 rows", "predict, one row"), zip(*rows, strict=True), strict=True
    ):
        show(f"Regimes: {title}", [{"case": name} | row for name, row in zip(names, part, strict=True)])
