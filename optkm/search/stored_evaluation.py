"""The scores of a grid's candidates on each fold, from stored Gram matrices."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import product
from numbers import Real
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import accuracy_score
from sklearn.metrics._scorer import _MultimetricScorer, _PassthroughScorer, _Scorer
from sklearn.model_selection._validation import _score
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.validation import _check_method_params, _num_samples

from optkm.arrays import Array, Index
from optkm.compiled.blas import single_blas
from optkm.compiled.memory import Room
from optkm.compiled.threads import parallel_map_in_turns
from optkm.inputs import as_labels, as_points, as_weights
from optkm.kernels.matrices import Matrices
from optkm.search.evaluation import Evaluation, Outcomes
from optkm.search.families import Family
from optkm.search.lending import final_step
from optkm.search.stored import StoredSVC, is_plain, learns_its_kernel


class _View(NamedTuple):
    """Points as the final step sees them, with some folds in terms of their rows."""

    matrices: Matrices
    original: Index  # each point's row of X
    folds: dict[int, tuple[Index, Index]]


def _is_flat_pipeline(model: Any, final: Any) -> bool:
    """Whether it is a plain pipeline that takes points, with this as its last step."""
    return type(model) is Pipeline and model[-1] is final and not get_tags(model).input_tags.pairwise


class StoredEvaluation(Evaluation):
    """An evaluation that needs no fits for a plain `SVC`."""

    def can_store(self, family: Family) -> bool:
        """Whether it is a plain `SVC`, alone or after transformers, with scorers that need only its predictions."""
        (prefix, final), model = final_step(family.model), family.model
        scorers = self.scorer._scorers.values() if isinstance(self.scorer, _MultimetricScorer) else [self.scorer]
        return (
            is_plain(final)
            and (model is final or _is_flat_pipeline(model, final))
            and all(type(scorer) in (_Scorer, _PassthroughScorer) for scorer in scorers)
            and all(isinstance(C, Real) and 0 < float(C) < np.inf for C in family.Cs)
            and set(self.fit_params) <= {f"{prefix}sample_weight"}
            # Landmarks are drawn by position, and a stored matrix has the rows once each, in their given order.
            and not (getattr(final.kernel, "learns", False) and any((np.diff(t) <= 0).any() for t, _ in self.splits))
            and isinstance(final.cache_size, Real)
            and 8 * _num_samples(self.X) ** 2 <= final.cache_size * 2**20
        )

    @single_blas
    def by_storing(self, some: Sequence[Family], whole: Matrices | None) -> Outcomes:
        """The outcomes that stored matrices can give. The others are left out."""
        out: Outcomes = {}
        solve = partial(self._solve, Room())
        # Grids tend to rise towards the candidates that take longest, and the threads end together if those come first.
        for units in self._units(some[::-1], whole):
            for (family, view), solved in zip(units, parallel_map_in_turns(solve, units), strict=True):
                out |= self._scored(family, view, *solved) if solved else {}
        return out

    def _units(self, some: Sequence[Family], whole: Matrices | None) -> Iterator[list[tuple[Family, _View]]]:
        """Batches of work. A family takes all folds at once if its matrix is the same for them."""
        everyone, folds = np.arange(_num_samples(self.X)), dict(enumerate(self.splits))
        steady: list[tuple[Family, _View]] = []
        by_head: dict[Any, list[Family]] = {}
        for family in some:
            if whole and not learns_its_kernel(family.final):
                steady.append((family, _View(whole, everyone, folds)))
            else:
                by_head.setdefault(family.head, []).append(family)
        if steady:
            yield steady
        shared = list(product(by_head.values(), folds))
        step = 2 if len(everyone) > 2000 else 8  # views whose points and distances are held at a time
        for first in range(0, len(shared), step):
            units: list[tuple[Family, _View]] = []
            for alike, fold in shared[first : first + step]:
                if whole:
                    view: _View | None = _View(whole, everyone, {fold: folds[fold]})
                else:
                    view = self._transformed(alike[0], fold, len(alike) > 1)
                units += [(family, view) for family in alike] if view else []
            yield units

    def _transformed(self, family: Family, fold: int, several: bool) -> _View | None:
        """The fold after the steps in front, which learn from its training rows alone."""
        if not isinstance(family.model, Pipeline):
            return None
        # A lone transformer is spared the pipeline's checks, which take longer than it does.
        lone = len(family.model) == 2 and hasattr(family.model[0], "fit_transform")
        head, (train, test) = clone(family.model[0] if lone else family.model[:-1]), self.splits[fold]
        clean = partial(as_points, keep_sparse=True)
        try:
            given = _safe_indexing(self.X, train)
            fitted = clean(head.fit_transform(given, _safe_indexing(self.y, train)))
            parts = [fitted, clean(head.transform(_safe_indexing(self.X, test)))]
            points = sparse.vstack(parts, "csr") if sparse.issparse(fitted) else np.concatenate(parts)
            if self.return_train_score:
                excess = abs(clean(head.transform(given)) - fitted) - 1e-9 * abs(fitted)
                if excess.max() > 1e-12:
                    return None
            matrices = Matrices(points, several)
        except Exception:  # An ordinary fit will report it as `error_score` says.
            return None
        places = np.arange(points.shape[0])
        return _View(matrices, np.concatenate([train, test]), {fold: (places[: len(train)], places[len(train) :])})

    @cached_property
    def _labels(self) -> Array:
        return as_labels(self.y, _num_samples(self.X))

    def _solve(self, room: Room, unit: tuple[Family, _View]) -> tuple[StoredSVC, list[Array], float] | None:
        (family, view), began = unit, perf_counter()
        try:
            given = as_weights(next(iter(self.fit_params.values()), None), len(self._labels))[view.original]
            folds = view.folds.values()
            weights = [given * np.bincount(train, minlength=len(given)) for train, _ in folds]
            wanted = [np.append(test, train) if self.return_train_score else test for train, test in folds]
            seen = weights[0] if len(weights) == 1 else given
            stored = StoredSVC.of(family.final, view.matrices, self._labels[view.original], seen, room)
            values = stored.values(np.array(family.Cs, float), weights, wanted)
        except Exception:  # An ordinary fit will report it as `error_score` says.
            return None
        del stored.K
        return stored, values, (perf_counter() - began) / (len(values) * len(family.numbers))

    def _scored(self, family: Family, view: _View, stored: StoredSVC, values: list[Array], seconds: float) -> Outcomes:
        out = {}
        for (fold, (train, test)), all_values in zip(view.folds.items(), values, strict=True):
            began = perf_counter()
            scores = {"test_scores": self._scores(stored, view, test, all_values[:, :, : len(test)])}
            times = {"fit_time": seconds, "score_time": (perf_counter() - began) / len(all_values), "fit_error": None}
            if self.return_train_score:
                scores["train_scores"] = self._scores(stored, view, train, all_values[:, :, len(test) :])
            for k, number in enumerate(family.numbers):
                out[number, fold] = times | {name: each[k] for name, each in scores.items()}
        return out

    def _scores(self, stored: StoredSVC, view: _View, places: Index, values: Array) -> Sequence[Any]:
        """The score under each C."""
        rows, scorer = view.original[places], self.scorer
        is_accuracy = isinstance(scorer, _PassthroughScorer) or (
            isinstance(scorer, _Scorer)
            and scorer._score_func is accuracy_score
            and scorer._sign == 1
            and not scorer._kwargs
        )
        if is_accuracy and not self.score_params:  # Checking its input would take the metric longer than the solves.
            winners = stored.winners(np.concatenate(values, axis=1)).reshape(len(values), -1)
            return (winners == stored.codes[places]).mean(axis=1).tolist()
        params = _check_method_params(self.X, self.score_params, rows)
        return [_score(stored, each, _safe_indexing(self.y, rows), scorer, params, self.error_score) for each in values]
