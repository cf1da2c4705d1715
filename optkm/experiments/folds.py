"""Data sets, and the folds that all models share."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import RepeatedKFold, RepeatedStratifiedKFold, check_cv
from sklearn.utils import Bunch, _safe_indexing, indexable
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import _num_samples

from optkm.arrays import Index
from optkm.experiments.isolation import seeded
from optkm.inputs import require_count


class Dataset(NamedTuple):
    X: Any
    y: Any
    groups: Any = None

    def take(self, rows: Index) -> "Dataset":
        return Dataset(*(None if part is None else _safe_indexing(part, rows) for part in self))

    @property
    def has_classes(self) -> bool:
        return self.y is not None and type_of_target(self.y, "y") in ("binary", "multiclass")


class Fold(NamedTuple):
    """One split. `seed` is for whatever is random in the fits on it."""

    repeat: int
    number: int
    train: Index
    test: Index
    seed: int


def as_dataset(given: Any) -> Dataset:
    if not (isinstance(given, tuple | list) and len(given) in (2, 3)):
        advice = "; load it with return_X_y=True" * isinstance(given, Bunch)
        raise ValueError(f"it must be (X, y) or (X, y, groups), not this {type(given).__name__}{advice}")
    return Dataset(*indexable(*given))


class Splitting:
    """The way to split each data set: repeated folds, or else `cv`."""

    def __init__(self, n_splits: int, n_repeats: int, seed: int, cv: Any) -> None:
        require_count("n_splits", n_splits, least=2)
        require_count("n_repeats", n_repeats, least=1)
        require_count("seed", seed, least=0)
        if isinstance(cv, int):
            raise ValueError(f"cv must be a splitter or a list of (train, test) rows; for {cv} folds, pass n_splits")
        if cv is not None and (n_splits, n_repeats) != (5, 1):
            raise ValueError("cv takes the place of n_splits and n_repeats, so pass either it or them")
        self._settings = {"n_splits": n_splits, "n_repeats": n_repeats}
        self._seed, self._cv = int(seed), None if cv is None else check_cv(cv)

    def folds(self, data: Dataset, *, stratified: bool) -> list[Fold]:
        if self._cv is None and data.groups is not None:
            raise ValueError("its groups need a splitter that respects them, such as cv=StratifiedGroupKFold()")
        default = (RepeatedStratifiedKFold if stratified else RepeatedKFold)(**self._settings)
        splitter = seeded(default if self._cv is None else self._cv, self._seed)
        if not (splits := list(splitter.split(*data))):
            raise ValueError(f"{splitter!r} gives no folds")
        folds, rows = [], np.arange(_num_samples(data.X))
        for position, (train, test) in enumerate(splits):
            repeat, number = divmod(position, len(splits) // getattr(splitter, "n_repeats", 1))
            seed = int(np.random.default_rng([self._seed, repeat, number]).integers(2**31))
            folds.append(Fold(repeat, number, rows[np.asarray(train)], rows[np.asarray(test)], seed))
        return folds
