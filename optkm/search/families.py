"""A grid's candidates, grouped by all their parameters but C."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

from sklearn.base import clone

from optkm.search.lending import final_step


class Family(NamedTuple):
    """Candidates that differ only in C, by rising C. `model` has their other parameters."""

    model: Any
    numbers: list[int]
    changes: list[dict[str, Any]]
    head: tuple[Any, ...]  # It is equal for families whose steps before the last are the same.

    @property
    def final(self) -> Any:
        return final_step(self.model)[1]

    @property
    def Cs(self) -> list[Any]:
        return [next(iter(change.values()), self.final.C) for change in self.changes]


def families(base: Any, candidates: Sequence[dict[str, Any]]) -> list[Family]:
    prefix, found = final_step(base)[0], dict[Any, list[int]]()
    name = f"{prefix}C"
    for number, candidate in enumerate(candidates):
        others = tuple((key, id(value)) for key, value in candidate.items() if key != name)
        found.setdefault((others, -1 if isinstance(candidate.get(name), Real) else number), []).append(number)
    out = []
    for (others, _), numbers in found.items():
        numbers = sorted(numbers, key=lambda k: candidates[k][name]) if len(numbers) > 1 else numbers
        model = clone(base).set_params(**clone({key: candidates[numbers[0]][key] for key, _ in others}, safe=False))
        changes = [{name: candidates[k][name]} if name in candidates[k] else {} for k in numbers]
        out.append(Family(model, numbers, changes, tuple(pair for pair in others if not pair[0].startswith(prefix))))
    return out
