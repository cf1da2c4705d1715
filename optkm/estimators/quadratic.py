"""What can be read off a fitted quadratic surface."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from optkm.arrays import Array
from optkm.estimators.classifier import Classifier
from optkm.features.functions import Surface
from optkm.features.shapes import kind_of


class QuadraticClassifier(Classifier):
    """A classifier whose tasks each give a surface ½ xᵀAx + bᵀx - c.

    With two classes an attribute is that of the one surface. With more it has a first axis that counts the tasks.
    """

    @property
    def _surfaces(self) -> Surface:
        check_is_fitted(self)
        return self._predictor

    def _by_task(self, values: Any) -> Any:
        return values[0] if len(values) == 1 else values

    @property
    def A_(self) -> Array:
        """The symmetric matrix A, in the units of X."""
        return self._by_task(self._surfaces.in_given_units()[0])

    @property
    def b_(self) -> Array:
        """The vector b, in the units of X."""
        return self._by_task(self._surfaces.in_given_units()[1])

    @property
    def c_(self) -> Any:
        """The number c, in the units of X."""
        return self._by_task(self._surfaces.in_given_units()[2])

    @property
    def surface_(self) -> Any:
        """The nearest kind of surface: "plane", "sphere", "ellipsoid", "paraboloid" or "hyperboloid"."""
        surfaces = self._surfaces
        return self._by_task(list(map(kind_of, surfaces.A, surfaces.b, surfaces.factor)))

    def _shares(self) -> tuple[Array, Array]:
        """|A| and |b| for standardised features, with a total of 1 in each task, averaged over the tasks."""
        A, b = abs(self._surfaces.A), abs(self._surfaces.b)
        total = A.sum(axis=(1, 2)) + b.sum(axis=1) + 1e-300
        return (A / total[:, None, None]).mean(axis=0), (b / total[:, None]).mean(axis=0)

    @property
    def feature_importances_(self) -> Array:
        """|b_i| + Σ_j |A_ij| for standardised features, as shares that add up to 1."""
        A, b = self._shares()
        return b + A.sum(axis=1)

    def _names(self) -> list[str]:
        return list(getattr(self, "feature_names_in_", [f"x{k}" for k in range(self.n_features_in_)]))

    def importances(self) -> dict[str, float]:
        """`feature_importances_` by name, largest first."""
        values, names = self.feature_importances_, self._names()
        return {names[k]: float(values[k]) for k in np.argsort(-values, kind="stable")}

    def interactions(self) -> dict[tuple[str, str], float]:
        """The entries A_ij for standardised features, by pair of names, largest in size first.

        A pair of equal names is a feature's square. With several tasks, the values are the mean sizes.
        """
        A, names = self._surfaces.A, self._names()
        first, second = np.triu_indices(len(names))
        values = (A[0] if len(A) == 1 else abs(A).mean(axis=0))[first, second]
        return {(names[first[k]], names[second[k]]): float(values[k]) for k in np.argsort(-abs(values), kind="stable")}
