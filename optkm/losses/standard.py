"""The usual losses."""

from dataclasses import dataclass, field

from optkm.inputs import require_number
from optkm.losses.base import Definition, Loss


@dataclass(frozen=True)
class Hinge(Loss):
    """max(0, r)."""

    def definition(self) -> Definition:
        return [0], [(0,), (0, 1)]


@dataclass(frozen=True)
class SquaredHinge(Loss):
    """½ max(0, r)²."""

    def definition(self) -> Definition:
        return [0], [(0,), (0, 0, 0.5)]


@dataclass(frozen=True)
class HuberizedHinge(Loss):
    """max(0, r)² / (2 delta) up to r = delta, and r - delta / 2 from there."""

    delta: float = 0.5

    def definition(self) -> Definition:
        require_number("delta", self.delta, above=0)
        return [0, self.delta], [(0,), (0, 0, 0.5 / self.delta), (-self.delta / 2, 1)]


@dataclass(frozen=True)
class Pinball(Loss):
    """max(r, -tau r). With tau = 0 it is the hinge."""

    tau: float = 0.5

    def definition(self) -> Definition:
        require_number("tau", self.tau, least=-1)
        return [0], [(0, -self.tau), (0, 1)]


@dataclass(frozen=True)
class _OnResidual(Loss):
    on: str = field(default="residual", kw_only=True, repr=False)


@dataclass(frozen=True)
class Squared(_OnResidual):
    """½ r². For y = ±1 the residual and the margin give the same model."""

    def definition(self) -> Definition:
        return [], [(0, 0, 0.5)]


@dataclass(frozen=True)
class Quantile(_OnResidual):
    """max(q r, (q - 1) r), whose minimiser is the q-quantile."""

    q: float = 0.5

    def definition(self) -> Definition:
        require_number("q", self.q, above=0, below=1)
        return [0], [(0, self.q - 1), (0, self.q)]


@dataclass(frozen=True)
class EpsilonInsensitive(_OnResidual):
    """max(0, |r| - epsilon)."""

    epsilon: float = 0.1

    def definition(self) -> Definition:
        require_number("epsilon", e := self.epsilon, least=0)
        return ([-e, e], [(-e, -1), (0,), (-e, 1)]) if e else ([0], [(0, -1), (0, 1)])


@dataclass(frozen=True)
class Huber(_OnResidual):
    """½ r² within ±delta, and delta |r| - ½ delta² outside."""

    delta: float = 1.0

    def definition(self) -> Definition:
        require_number("delta", d := self.delta, above=0)
        return [-d, d], [(-d * d / 2, -d), (0, 0, 0.5), (-d * d / 2, d)]
