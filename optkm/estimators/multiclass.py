"""Many classes as binary tasks, and the tasks' values as class scores. Signs and order are scikit-learn's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, combinations
from typing import Any

import numpy as np

from optkm.arrays import Array, Index
from optkm.compiled.jit import entry
from optkm.estimators.task import Task
from optkm.kernels.samples import Samples

STRATEGIES = ("ovo", "ovr")


@dataclass(frozen=True)
class BinaryTasks(Sequence[Task]):
    """The tasks of a strategy, each made when it is asked for. `members` lists the weighted rows of each class."""

    samples: Samples
    weight: Array
    members: list[Index]
    classes: Array
    strategy: str

    @cached_property
    def sides(self) -> list[tuple[int, int | None]]:
        """Each task's positive class, and its negative one. None stands for all other rows, in their given order."""
        count = len(self.members)
        if count == 2:
            return [(1, None)]
        return list(combinations(range(count), 2)) if self.strategy == "ovo" else [(c, None) for c in range(count)]

    @property
    def paired(self) -> bool:
        """Whether each task has only the rows of two classes. Otherwise each has all rows."""
        return self.sides[0][1] is not None

    @cached_property
    def sizes(self) -> list[int]:
        return [len(self.weight) if b is None else len(self.members[a]) + len(self.members[b]) for a, b in self.sides]

    def end_to_end(self) -> tuple[Index, Task]:
        """Where each task begins, and the data of all of them."""
        start = np.array([0, *accumulate(self.sizes)])
        if len(self) == 1:
            return start, self[0]
        if self.paired:
            parts = [self.members[side] for pair in self.sides for side in pair if side is not None]
            rows, y = np.concatenate(parts), np.tile([1.0, -1.0], len(self)).repeat(list(map(len, parts)))
        else:
            rows, y = np.tile(np.arange(len(self.weight)), len(self)), np.concatenate([task.y for task in self])
        return start, Task(self.samples.take(rows), y, self.weight[rows])

    def __len__(self) -> int:
        return len(self.sides)

    def __getitem__(self, number: Any) -> Any:
        positive, negative = self.sides[number]
        if negative is None:
            y = np.full(len(self.weight), -1.0)
            y[self.members[positive]] = 1
            return Task(self.samples, y, self.weight, f"{self.classes[positive]} vs the rest" if len(self) > 1 else "")
        rows = np.concatenate([self.members[positive], self.members[negative]])
        y = np.full(len(rows), -1.0)
        y[: len(self.members[positive])] = 1
        name = f"{self.classes[positive]} vs {self.classes[negative]}"
        return Task(self.samples.take(rows), y, self.weight[rows], name)


def best_class(scores: Array) -> Index:
    """The number of the class that wins, from a score for each class or the one score of two classes."""
    return (scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)


@entry
def votes(values: Array, n_classes: int) -> Array:
    """Each class's votes from the values of all pairs, plus its summed values, squeezed within ±1/3, for ties."""
    n = values.shape[1]
    scores, confidence = np.zeros((n_classes, n)), np.zeros((n_classes, n))
    pair = 0
    for a in range(n_classes):
        for b in range(a + 1, n_classes):
            for t in range(n):
                scores[a, t] += values[pair, t] >= 0
                confidence[a, t] += values[pair, t]
            for t in range(n):
                scores[b, t] += values[pair, t] < 0
                confidence[b, t] -= values[pair, t]
            pair += 1
    for a in range(n_classes):
        for t in range(n):
            scores[a, t] += confidence[a, t] / (3 * (abs(confidence[a, t]) + 1))
    return scores
