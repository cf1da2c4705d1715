"""Kernels that are a function of a distance."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from optkm.inputs import require_number
from optkm.kernels.base import Kernel
from optkm.kernels.pairs import Pairs, Values


class DistanceKernel(Kernel):
    """k(x, z) = profile(‖x - z‖_p ** q). A subclass gives the profile, and may set `p` and `q` or make them fields."""

    p: float = 2.0
    q: float = 1.0

    completely_monotone: ClassVar[bool] = False
    """Set it if the profile's derivatives alternate in sign on t > 0, as those of exp(-t) and 1 / (1 + t) do."""

    @abstractmethod
    def profile(self, distance: Values) -> Values:
        """The kernel's value at `distance` = ‖x - z‖_p ** q."""

    def formula(self, pairs: Pairs) -> Values:
        return self.profile(self._distance(pairs))

    def _distance(self, pairs: Pairs) -> Values:
        return pairs.distance(self.p, self.q)

    def __post_init__(self) -> None:
        require_number("p", self.p, above=0, most=math.inf)
        require_number("q", self.q, above=0)

    def is_psd(self, n_features: int | None = None) -> bool:
        # Schoenberg: a completely monotone function of a distance of negative type is positive definite.
        negative_type = (
            self.q <= self.p <= 2
            or (n_features == 2 and self.p > 2 and self.q <= 1)
            or (n_features == 1 and self.q <= 2)
        )
        return self.completely_monotone and negative_type


@dataclass(frozen=True)
class _Decay(DistanceKernel):
    """The distance itself, or log(1 + distance). It is no kernel, but it is computed like one."""

    p: float = 2.0
    q: float = 1.0
    logarithmic: bool = False

    def profile(self, distance: Values) -> Values:
        return np.log1p(distance) if self.logarithmic else distance


class _Exponential(DistanceKernel):
    """exp(-gamma t), where no gamma means n_features ** (-q / p), which suits standardised features."""

    gamma: float | None
    completely_monotone = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.gamma is not None:
            require_number("gamma", self.gamma, least=0)

    def _distance(self, pairs: Pairs) -> Values:
        gamma = pairs.n_features ** (-self.q / self.p) if self.gamma is None else self.gamma
        return gamma * super()._distance(pairs)

    def profile(self, distance: Values) -> Values:
        return np.exp(-distance)

    def decay(self) -> tuple[str, Kernel]:
        return "gamma", _Decay(self.p, self.q, logarithmic=False)


@dataclass(frozen=True)
class RBF(_Exponential):
    """k(x, z) = exp(-gamma ‖x - z‖²). By default gamma = 1 / n_features."""

    gamma: float | None = None
    q = 2.0


@dataclass(frozen=True)
class Laplacian(_Exponential):
    """k(x, z) = exp(-gamma ‖x - z‖₂). By default gamma = 1 / √n_features.

    scikit-learn's `laplacian_kernel` has the 1-norm instead, and is `PNormExponential(p=1)`.
    """

    gamma: float | None = None


@dataclass(frozen=True)
class PNormExponential(_Exponential):
    """k(x, z) = exp(-gamma ‖x - z‖_p ** q). By default gamma = n_features ** (-q / p)."""

    p: float = 2.0
    q: float = 1.0
    gamma: float | None = None


@dataclass(frozen=True)
class PNormT(DistanceKernel):
    """k(x, z) = (1 + ‖x - z‖_p ** q) ** -v.

    With q = 1 it is the t kernel of *Weighted p-norm distance t kernel SVM classification algorithm based on
    improved polarization*, at c = 1 (another c only rescales C). The paper uses p up to 50, but with three or more
    features the kernel is positive semidefinite only for 1 ≤ p ≤ 2.
    """

    p: float = 2.0
    v: float = 1.0
    q: float = 1.0
    completely_monotone = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("v", self.v, above=0)

    def profile(self, distance: Values) -> Values:
        if self.v in (0.5, 1, 2, 3, 4):  # A root or a few products are faster, and as accurate.
            return (1 + distance) ** -self.v
        return np.exp(-self.v * np.log1p(distance))

    def decay(self) -> tuple[str, Kernel]:
        return "v", _Decay(self.p, self.q, logarithmic=True)
