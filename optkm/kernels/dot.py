"""Kernels that are a function of the dot product."""

from dataclasses import dataclass

import numpy as np

from optkm.inputs import require_count, require_number
from optkm.kernels.base import Kernel
from optkm.kernels.pairs import Pairs, Values


@dataclass(frozen=True)
class Linear(Kernel):
    """k(x, z) = xᵀz."""

    def formula(self, pairs: Pairs) -> Values:
        return pairs.dot()

    def is_psd(self, n_features: int | None = None) -> bool:
        return True


class _Affine(Kernel):
    """A function of gamma xᵀz + coef0."""

    gamma: float | None
    coef0: float

    def __post_init__(self) -> None:
        require_number("coef0", self.coef0)
        if self.gamma is not None:
            require_number("gamma", self.gamma, least=0)

    def _argument(self, pairs: Pairs) -> Values:
        return (1 / pairs.n_features if self.gamma is None else self.gamma) * pairs.dot() + self.coef0


@dataclass(frozen=True)
class Polynomial(_Affine):
    """k(x, z) = (gamma xᵀz + coef0) ** degree. By default gamma = 1 / n_features."""

    degree: int = 3
    gamma: float | None = None
    coef0: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("degree", self.degree, least=0)

    def formula(self, pairs: Pairs) -> Values:
        return self._argument(pairs) ** self.degree

    def is_psd(self, n_features: int | None = None) -> bool:
        return self.coef0 >= 0


@dataclass(frozen=True)
class Sigmoid(_Affine):
    """k(x, z) = tanh(gamma xᵀz + coef0), which is indefinite on most data. By default gamma = 1 / n_features."""

    gamma: float | None = None
    coef0: float = 0.0

    def formula(self, pairs: Pairs) -> Values:
        return np.tanh(self._argument(pairs))
