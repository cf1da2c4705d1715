"""One model, fitted and scored on one fold. This is what a worker runs."""

from collections.abc import Iterator
from numbers import Real
from time import perf_counter
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.metrics import check_scoring
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.metadata_routing import get_routing_for_object

from optkm.experiments.folds import Dataset, Fold
from optkm.experiments.isolation import isolated, seeded
from optkm.search.lending import final_step
from optkm.solvers import Status


def trial(model: Any, data: Dataset, fold: Fold, scorers: dict[str, Any]) -> dict[str, Any]:
    """The columns of one row, as values that JSON can hold. A failure is returned as `error`."""
    outcome: dict[str, Any] = {}
    with isolated(fold.seed) as messages:
        try:
            _fill(outcome, seeded(model, fold.seed), data, fold, scorers)
        except Exception as error:  # One model's failure must not end the experiment.
            outcome["error"] = f"{type(error).__name__}: {error}"
    return outcome | {"warnings": messages}


def _fill(outcome: dict[str, Any], model: Any, data: Dataset, fold: Fold, scorers: dict[str, Any]) -> None:
    train, test = data.take(fold.train), data.take(fold.test)
    if get_tags(model).input_tags.pairwise:
        if (shape := np.shape(data.X)) != (shape[0], shape[0]):
            raise ValueError(f"a precomputed kernel needs a square X, but its shape is {shape}")
        train, test = (part._replace(X=_columns(part.X, fold.train)) for part in (train, test))
    params = {} if train.groups is None else _group_params(model, train.groups)
    began = perf_counter()
    model.fit(train.X, train.y, **params)
    outcome["fit_time"] = perf_counter() - began
    outcome |= _evidence(model)
    began = perf_counter()
    scores = check_scoring(model, scorers)(model, test.X, test.y)
    outcome["score_time"] = perf_counter() - began
    for name, score in scores.items():
        if not (isinstance(score, Real) and np.isfinite(float(score))):
            raise ValueError(f"the score {name!r} must be one finite number, but it is {score!r}")
    outcome |= {name: float(score) for name, score in scores.items()}


def _group_params(model: Any, groups: Any) -> dict[str, Any]:
    """The argument of `fit` that takes the groups to a search, alone or at the end of a pipeline, that needs them."""
    prefix, final = final_step(model)
    if not get_routing_for_object(getattr(final, "cv", None)).consumes("split", ["groups"]):
        return {}
    return {"groups" if get_config()["enable_metadata_routing"] else f"{prefix}groups": groups}


def _columns(K: Any, columns: Any) -> Any:
    return _safe_indexing(np.asarray(K) if isinstance(K, list) else K, columns, axis=1)


def _evidence(model: Any) -> dict[str, Any]:
    """The worst status of any solver in a fitted model, and what its searches chose."""
    statuses = []
    chosen: dict[str, Any] = {}
    for part in _fitted_parts(model):
        for name in "solution_", "weights_solution_":
            if isinstance(status := getattr(getattr(part, name, None), "status", None), Status):
                statuses.append(status)
        chosen |= {name: _plain(value) for name, value in getattr(part, "best_params_", {}).items()}
    worst = Status.worst(statuses).value if statuses else None
    return {"status": worst, "best_params": chosen or None}


def _fitted_parts(model: Any) -> Iterator[Any]:
    yield model
    if isinstance(model, Pipeline):
        inner = [step for _, step in model.steps]
    else:
        inner = [getattr(model, name, None) for name in ("best_estimator_", "regressor_", "estimator_")]
        inner += members if isinstance(members := getattr(model, "estimators_", None), list) else []
        inner += [calibrated.estimator for calibrated in getattr(model, "calibrated_classifiers_", ())]
    for part in inner:
        if part is not None:
            yield from _fitted_parts(part)


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return value if value is None or type(value) in (bool, int, float, str) else repr(value)
