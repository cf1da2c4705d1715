"""Coordinates in which cvxpy's backends get a function f = L w + b. They keep few digits if L is badly scaled."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from optkm.arrays import Array
from optkm.features.axes import principal_axes

if TYPE_CHECKING:
    import cvxpy as cp


class Variables(NamedTuple):
    """f - b and w, and once they are solved for, the weights of the kernel's explicit features, if they are known."""

    values: cp.Expression
    w: cp.Expression
    coef: Callable[[], Array | None]


class Coordinates(NamedTuple):
    """A factor L, and the `coef` that a w stands for. `unit` is a guess at the length of the columns that matter."""

    L: Array
    coef: Callable[[Array], Array | None] = lambda _: None
    unit: float | None = None
    cap: float = np.inf  # on the costs. It changes nothing if no sample pays one, and huge costs defeat backends.

    def variables(self, size: float) -> Variables:
        """For a w of about this length. Given a `unit`, no variable moves f by more than 1, or w by more than that."""
        import cvxpy as cp

        v = cp.Variable(self.L.shape[1], name="w")
        if self.unit is None:
            return Variables(self.L @ v, v, lambda: self.coef(v.value))
        steps = 1 / np.maximum(_lengths(self.L), 1 / size)
        return Variables((self.L * steps) @ v, cp.multiply(steps, v), lambda: self.coef(steps * v.value))

    def principal(self, cost: float, *, centred: bool) -> Iterator[Coordinates]:
        """L in its principal axes, with units from its longest column to its shortest. A free bias allows centring."""
        L = self.L - np.median(self.L, axis=0) if centred else self.L
        lengths = _lengths(L := L @ (axes := principal_axes(L)[2]))
        longest = float(lengths.max()) or 1.0
        shortest = float(lengths.min(where=lengths > 1e-14 * longest, initial=longest))
        for unit in np.geomspace(longest, shortest, 1 + min(int(np.log10(longest / shortest)), 3)):
            yield (scaled := Coordinates(L, lambda w: self.coef(axes @ w), float(unit)))
            if cost * unit**2 > 1e6:
                yield scaled._replace(cap=1e4 / unit**2)


def _lengths(L: Array) -> Array:
    return np.sqrt((L * L).mean(axis=0))
