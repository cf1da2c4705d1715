"""An `SVC` whose whole Gram matrix is stored, so that folds and values of C need no fits of their own."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from copy import copy
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from optkm.arrays import Array, Index, read_only, suits_float32
from optkm.compiled.memory import Room
from optkm.compiled.threads import out_of_turn
from optkm.estimators import SVC
from optkm.estimators.loan import FORGETFUL
from optkm.estimators.multiclass import best_class, votes
from optkm.inputs import require_choice, require_number
from optkm.kernels import Convexity, Precomputed
from optkm.kernels.definiteness import INDEFINITE, judge
from optkm.kernels.engine.weights import gather
from optkm.kernels.gram import Gram
from optkm.kernels.matrices import Matrices
from optkm.solvers.chain import solve_series
from optkm.solvers.stored import Matrix, Position


class Declined(ValueError):
    """Only ordinary fits can do this. They also name the fault, if there is one."""


def is_plain(model: Any) -> bool:
    """Whether the model is an `SVC` that asks for no more than its certified optimum."""
    return (
        type(model) is SVC
        and model.solver in ("auto", "native")
        and model.max_iter in (-1, None)
        and model.max_time is None
        and not model.verbose
        and model.device is None
        and not hasattr(model, "predict_proba")
    )


def learns_its_kernel(model: SVC) -> bool:
    named = isinstance(model.kernel, str) and model.kernel in ("rbf", "poly", "sigmoid", "laplacian")
    return (named and isinstance(model.gamma, str) and model.gamma == "scale") or getattr(model.kernel, "learns", False)


class StoredSVC(ClassifierMixin, BaseEstimator):
    """The tasks of a plain `SVC` on all rows. Its kernel is learned from the rows with a `weight` alone.

    To a scorer it is a fitted classifier, whose X are `reduced` values, with one column for each sample.
    """

    @classmethod
    def of(cls, model: SVC, matrices: Matrices, y: Any, weight: Array, room: Room) -> StoredSVC:
        self, model, X = cls(), copy(model), matrices.X
        require_number("tol", model.tol, above=0)
        model._check_settings()
        require_choice("indefinite", model.indefinite, INDEFINITE)
        if not matrices.fits(model.cache_size):
            raise Declined
        self.model, (self.tasks, self.codes) = model, model._divide(X, y, weight)
        self.classes_ = model.classes_
        if not np.array_equal(self.classes_.take(self.codes, mode="clip"), y):  # A class has no weight.
            raise Declined
        self.K, self.room = matrices.of(kernel := model.kernel_, room), room
        if not suits_float32(self.K.diagonal().max()):
            raise Declined
        if not kernel.is_psd(X.shape[1]):
            verdict = judge(Gram.of(Precomputed(), read_only(kernel.finite(self.K))), model.indefinite)
            if verdict.eigenvalue is not None or verdict.convexity == Convexity.UNKNOWN:
                raise Declined
        return self

    def cost(self, weight: Array) -> Array:
        """These sample weights times their class weights."""
        cost = weight * self.model._class_weights(self.classes_, self.codes, weight)[self.codes]
        if np.count_nonzero(np.bincount(self.codes, cost)) < len(self.classes_):
            raise Declined
        return cost

    def matrices(self, used: int | None = None) -> Iterator[tuple[Index, Array, Matrix]]:
        """Each task's rows, labels and matrix. Rows past the first `used` may be left out."""
        whole = None
        for task in self.tasks:
            rows, y = task.X.index, task.y
            if not self.tasks.paired:
                yield rows[:used], y[:used], (whole := whole or out_of_turn(Matrix.of, self.K[:used], self.room))
            else:
                places, part = np.arange(len(rows)), np.empty((len(rows), len(rows)))
                gather(read_only(self.K), rows, rows, part, places, places)
                yield rows, y, Matrix.of(part, self.room)

    def values(self, Cs: Array, weights: Sequence[Array], wanted: Sequence[Index]) -> list[Array]:
        """For each fold's weights and each C, the `reduced` values of the `wanted` rows. The Cs must not fall."""
        costs, found = [self.cost(weight) for weight in weights], [list[Any]() for _ in weights]
        used = 1 + max(cost.nonzero()[0][-1] for cost in costs)
        for rows, y, matrix in self.matrices(used):
            start = Position.zero(len(rows))
            for cost, columns, results in zip(costs, wanted, found, strict=True):
                series = solve_series(matrix, y, Cs[:, None] * cost[rows], start, self.model.tol)
                start = series.position(0) if self.model.tol <= FORGETFUL else start
                if self.tasks.paired:
                    results.append((series.beta, series.bias))
                else:
                    f = np.concatenate([series.f, out_of_turn(np.matmul, series.beta, matrix.K[:, used:])], axis=1)
                    results.append(f[:, columns] + series.bias[:, None])
        of_pairs = partial(out_of_turn, self._of_pairs)
        values = map(of_pairs, found, wanted) if self.tasks.paired else (np.stack(each, axis=1) for each in found)
        return [np.array([self.reduced(under_C) for under_C in self.model.kernel_.finite(fold)]) for fold in values]

    def _of_pairs(self, solutions: Sequence[tuple[Array, Array]], columns: Index) -> Array:
        """The values of each pair's β and bias at these rows, by C and then by pair."""
        blocks = [self.K[members].take(columns, axis=1) for members in self.tasks.members]
        out = np.empty((len(solutions[0][1]), len(solutions), len(columns)))
        for number, ((a, b), (beta, bias)) in enumerate(zip(self.tasks.sides, solutions, strict=True)):
            first, second = blocks[a], blocks[b]
            out[:, number] = beta[:, : len(first)] @ first + beta[:, len(first) :] @ second + bias[:, None]
        return out

    def reduced(self, values: Array) -> Array:
        """The tasks' values as `decision_function` has them, which with many classes is far fewer than the pairs."""
        voting = self.tasks.paired and self.model.decision_function_shape == "ovr"
        return votes(values, len(self.classes_)) if voting else values

    def decision_function(self, values: Array) -> Array:
        return values[0] if len(self.classes_) == 2 else values.T

    def winners(self, values: Array) -> Index:
        """The predicted classes' numbers."""
        by_pair = self.tasks.paired and self.model.decision_function_shape == "ovo"
        scores = votes(np.ascontiguousarray(values), len(self.classes_)) if by_pair else values
        return best_class(self.decision_function(scores))

    def predict(self, values: Array) -> Array:
        return self.classes_[self.winners(values)]
