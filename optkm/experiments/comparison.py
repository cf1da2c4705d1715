"""Models against data sets, on the same folds."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from numbers import Real
from typing import Any, NamedTuple

import pandas as pd
from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn import config_context, get_config
from sklearn.base import clone, is_regressor
from tqdm.auto import tqdm

from optkm.caller import warn
from optkm.experiments.checkpoint import Checkpoint
from optkm.experiments.fingerprint import fingerprint
from optkm.experiments.folds import Dataset, Fold, Splitting, as_dataset
from optkm.experiments.scores import DETAILS, KEYS
from optkm.experiments.scoring import as_scorers
from optkm.experiments.trial import trial

_SHOWN = 5  # distinct messages in a summary


class FitWarning(UserWarning):
    """Some fits of a comparison failed, or gave warnings."""


class _Job(NamedTuple):
    dataset: Any
    model: Any
    fold: Fold


def compare(
    models: Mapping[Any, Any],
    datasets: Mapping[Any, Any],
    *,
    scoring: Any = None,
    n_splits: int = 5,
    n_repeats: int = 1,
    seed: int = 0,
    cv: Any = None,
    n_jobs: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Cross-validate each model on each data set, and return one row for each fit.

    Parameters
    ----------
    models : scikit-learn estimators or searches, by name. They are left as they are.
    datasets : (X, y) or (X, y, groups), by name
    scoring : "kappa", "macro_recall", a scikit-learn scorer or its name, or a list or dict of these. By default it
        is "accuracy", or "r2" for regression.
    n_splits, n_repeats : the folds. They are stratified, unless the targets are continuous or a model is a regressor.
    seed : decides the folds, and each `random_state` that is None
    cv : a splitter or a list of (train, test) rows, in place of `n_splits` and `n_repeats`
    n_jobs : as in joblib, whose `parallel_config` also applies
    checkpoint : a folder in which each fit is saved, and from which a later run takes those that are unchanged
    progress : show a bar

    The columns are dataset, model, repeat, fold, the scores, fit_time, score_time, n_train, n_test, status,
    best_params, error and warnings. Failures and warnings are summed up in one `FitWarning`.
    """
    splitting = Splitting(n_splits, n_repeats, seed, cv)
    models = {name: _unfitted(name, model) for name, model in _named("models", models).items()}
    regression = any(map(is_regressor, models.values()))
    data, jobs, stratified = {}, [], {}
    for name, given in _named("datasets", datasets).items():
        try:
            data[name] = as_dataset(given)
            stratified[name] = not regression and data[name].has_classes
            folds = splitting.folds(data[name], stratified=stratified[name])
        except (ValueError, TypeError, IndexError) as error:
            raise ValueError(f"the data set {name!r} cannot be split: {error}") from error
        jobs += [_Job(name, model, fold) for model in models for fold in folds]
    scorers = as_scorers(scoring if scoring is not None else "accuracy" if any(stratified.values()) else "r2")

    store = None if checkpoint is None else Checkpoint(checkpoint)
    code, keys = _keys(jobs, models, data, scorers) if store else (None, [])
    outcomes = {k: saved for k, key in enumerate(keys) if store and (saved := store.load(key))}
    calls = [
        delayed(_numbered)(k, models[job.model], *data[job.dataset], job.fold, scorers, get_config())
        for k, job in enumerate(jobs)
        if k not in outcomes
    ]
    with tqdm(total=len(jobs), initial=len(outcomes), unit="fit", disable=not progress) as bar:
        failed = 0
        for k, outcome in _as_they_finish(calls, n_jobs, code):
            outcomes[k] = outcome
            if "error" in outcome:
                bar.set_postfix(failed=(failed := failed + 1), refresh=False)
            elif store:
                store.save(keys[k], outcome)
            bar.update()

    ordered = [outcomes[k] for k in range(len(jobs))]
    if summary := _summary(jobs, ordered):
        warn(summary, FitWarning)
    frame = pd.DataFrame(list(map(_row, jobs, ordered)), columns=[*KEYS, *scorers, *DETAILS])
    return frame.astype(dict.fromkeys([*scorers, "fit_time", "score_time"], float) | {"error": object})


def _named(what: str, things: Any) -> Mapping[Any, Any]:
    if not (isinstance(things, Mapping) and things):
        raise ValueError(f"{what} must be a dict from names to at least one of them, not this {type(things).__name__}")
    if odd := [name for name in things if not isinstance(name, str | Real) or name != name]:
        raise ValueError(f"the names of {what} must be strings or numbers, not {odd[0]!r}")
    return things


def _unfitted(name: Any, model: Any) -> Any:
    if isinstance(model, type) or not (hasattr(model, "fit") and hasattr(model, "__sklearn_tags__")):
        raise TypeError(f"the model {name!r} must be a scikit-learn estimator, such as SVC(), not {model!r}")
    return clone(model)


def _keys(
    jobs: list[_Job], models: Mapping[Any, Any], data: dict[Any, Dataset], scorers: dict[str, Any]
) -> tuple[str, list[str]]:
    """A fingerprint of all the code, and one of everything that each job's outcome depends on. Names do not count."""
    shared = fingerprint(version("optkm"), get_config(), scorers)
    of_model = {name: fingerprint(shared, model) for name, model in models.items()}
    of_data = {name: fingerprint(*dataset) for name, dataset in data.items()}
    keys = [fingerprint(of_model[job.model], of_data[job.dataset], *job.fold) for job in jobs]
    return fingerprint(*of_model.values()), keys


def _numbered(
    number: int, model: Any, X: Any, y: Any, groups: Any, fold: Fold, scorers: Any, config: dict[str, Any]
) -> tuple[int, Any]:
    """The arrays are arguments of their own, because only those does dask send to each worker just once."""
    with config_context(**config):  # scikit-learn's own `delayed` would undo `isolated` in other threads.
        return number, trial(model, Dataset(X, y, groups), fold, scorers)


def _as_they_finish(calls: list[Any], n_jobs: int | None, code: str | None) -> Iterator[tuple[int, dict[str, Any]]]:
    """With a fingerprint of the `code`, the outcomes are to be saved, so none may wait for the rest of a batch."""
    # joblib keeps its workers while their initializer stays the same. They must not outlive a reloaded module.
    saving = {} if code is None else {"batch_size": 1, "initializer": str, "initargs": (code,)}
    if not calls:
        return
    if get_active_backend()[0].supports_return_generator:
        yield from Parallel(n_jobs, return_as="generator_unordered", **saving)(calls)
        return
    size = effective_n_jobs(n_jobs) if saving else len(calls)
    with Parallel(n_jobs) as parallel:
        for start in range(0, len(calls), size):
            yield from parallel(calls[start : start + size])


def _row(job: _Job, outcome: dict[str, Any]) -> dict[str, Any]:
    fold = job.fold
    keys = dict(zip(KEYS, (job.dataset, job.model, fold.repeat, fold.number), strict=True))
    sizes = {"n_train": len(fold.train), "n_test": len(fold.test)}
    return keys | sizes | {"error": None} | outcome | {"warnings": "\n".join(outcome["warnings"]) or None}


def _summary(jobs: list[_Job], outcomes: list[dict[str, Any]]) -> str:
    """The commonest errors and warnings, with the models and the data sets that they came from."""
    lines = []
    errors = [[outcome["error"]] if "error" in outcome else [] for outcome in outcomes]
    warned = [outcome["warnings"] for outcome in outcomes]
    for verb, column, messages in ("failed", "error", errors), ("gave warnings", "warnings", warned):
        if affected := sum(map(bool, messages)):
            lines.append(f"{affected} of {len(jobs)} fits {verb}; the column {column!r} has them all.")
            counts = Counter(
                f"{job.model} on {job.dataset}: {text.splitlines()[0]}"
                for job, texts in zip(jobs, messages, strict=True)
                for text in texts
            )
            lines += [f"  {count} x {text}" for text, count in counts.most_common(_SHOWN)]
            lines += [f"  and {len(counts) - _SHOWN} more"] if len(counts) > _SHOWN else []
    return "\n".join(lines)
