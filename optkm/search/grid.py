"""scikit-learn's grid search, with work shared between its fits."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from time import perf_counter
from typing import Any, Self

import numpy as np
from sklearn import get_config, model_selection
from sklearn.base import clone, is_classifier
from sklearn.metrics._scorer import _MultimetricScorer
from sklearn.model_selection._validation import _insert_error_scores, _warn_or_raise_about_fit_failures
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import _check_method_params, _num_samples

from optkm.estimators.base import Estimator
from optkm.resources import using
from optkm.search.evaluation import Outcomes
from optkm.search.families import families
from optkm.search.lending import final_step, matrices_of
from optkm.search.stored_evaluation import StoredEvaluation


class GridSearchCV(model_selection.GridSearchCV):
    """scikit-learn's `GridSearchCV`, with its parameters and its attributes.

    For optkm's estimators, alone or at the end of a pipeline, fits share kernel values and start from each other's
    solutions. A plain `SVC` whose Gram matrix fits in its `cache_size` needs no separate fits at all: it runs on
    `n_jobs` threads, or else on the estimator's, or else on all cores, and its fit times are averages. Other estimators
    are searched by scikit-learn.
    """

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Score each candidate on each fold, and refit the best. `groups` goes to the splitter, the rest to `fit`."""
        self._validate_params()
        candidates = list(model_selection.ParameterGrid(self.param_grid))
        offered = [self.estimator, *(value for candidate in candidates for value in candidate.values())]
        ours = any(isinstance(final_step(model)[1], Estimator) for model in offered)
        if not ours or get_config()["enable_metadata_routing"] or getattr(self, "_skl_callbacks", None):
            return super().fit(X, y, **params)

        (scorer, metric), (X, y) = self._get_scorers(), indexable(X, y)
        routed = self._get_routed_params_for_fit(_check_method_params(X, params))
        cv = model_selection.check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        rows, given = np.arange(_num_samples(X)), cv.split(X, y, **routed.splitter.split)
        splits = [(_safe_indexing(rows, train), _safe_indexing(rows, test)) for train, test in given]
        if not splits or not candidates:
            raise ValueError("No fits were performed. Was the CV iterator empty? Were there no candidates?")
        if self.verbose:
            count = len(splits) * len(candidates)
            print(f"Fitting {len(splits)} folds for each of {len(candidates)} candidates, totalling {count} fits")
        settings = scorer, routed.estimator.fit, routed.scorer.score, self.return_train_score, self.error_score
        with using(n_jobs=self.n_jobs):
            out = self._outcomes(StoredEvaluation(X, y, splits, *settings), candidates)

        _warn_or_raise_about_fit_failures(out, self.error_score)
        if callable(self.scoring):
            _insert_error_scores(out, self.error_score)
        self.multimetric_ = isinstance(out[0]["test_scores"], dict)
        if callable(self.scoring) and self.multimetric_:
            self._check_refit_for_multimetric(out[0]["test_scores"])
            metric = self.refit
        self.n_splits_, self.cv_results_ = len(splits), self._format_results(candidates, len(splits), out)
        self.scorer_ = scorer._scorers if isinstance(scorer, _MultimetricScorer) else scorer
        if self.refit or not self.multimetric_:
            self._choose(metric)
        if self.refit:
            with using(n_jobs=self.n_jobs):
                self._refit(X, y, routed.estimator.fit)
        return self

    def _outcomes(self, evaluation: StoredEvaluation, candidates: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
        """One for each candidate and fold, in scikit-learn's order."""
        found, folds = families(self.estimator, candidates), range(len(evaluation.splits))
        whole = matrices_of([family.model for family in found], evaluation.X)
        out: Outcomes = {}
        for n_jobs, some in groupby(filter(evaluation.can_store, found), lambda f: self.n_jobs or f.final.n_jobs):
            with using(n_jobs=n_jobs):
                out |= evaluation.by_storing(list(some), whole)
        left = [family for family in found if any((family.numbers[0], fold) not in out for fold in folds)]
        if left:
            # Without steps in front, a family shares its work across the folds. With them, a fold's families share.
            jobs = [([family], folds) for family in left] if whole else [(left, [fold]) for fold in folds]
            parallel = Parallel(self.n_jobs, pre_dispatch=self.pre_dispatch)
            for part in parallel(delayed(evaluation.by_fits)(*job, whole) for job in jobs):
                out |= part
        for (number, fold), outcome in sorted(out.items()) if self.verbose > 1 else ():
            print(f"[CV {fold + 1}/{len(folds)}] {candidates[number]}: {outcome['test_scores']}")
        return [out[number, fold] for number in range(len(candidates)) for fold in folds]

    def _choose(self, metric: str) -> None:
        self.best_index_ = self._select_best_index(self.refit, metric, self.cv_results_)
        self.best_params_ = self.cv_results_["params"][self.best_index_]
        if not callable(self.refit):
            self.best_score_ = self.cv_results_[f"mean_test_{metric}"][self.best_index_]

    def _refit(self, X: Any, y: Any, params: dict[str, Any]) -> None:
        best, began = clone(self.estimator).set_params(**clone(self.best_params_, safe=False)), perf_counter()
        best.fit(X, **params) if y is None else best.fit(X, y, **params)
        self.best_estimator_, self.refit_time_ = best, perf_counter() - began
        if hasattr(best, "feature_names_in_"):
            self.feature_names_in_ = best.feature_names_in_
