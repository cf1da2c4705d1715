"""Multiple kernel learning by margin."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, combinations
from typing import Any

import numpy as np

from optkm.arrays import EPSILON, Array
from optkm.forms import MixtureQP
from optkm.forms.mixture_qp import dual_norm, normalised, p_norm
from optkm.inputs import as_codes, as_points, as_targets, as_vector, as_weights, memory_objection, require_number
from optkm.kernels import Convexity, Kernel, Scaled
from optkm.kernels.bank import Bank
from optkm.kernels.base import mixture
from optkm.kernels.given import as_kernels
from optkm.kernels.gram import MEGABYTES
from optkm.kernels.samples import Samples
from optkm.losses import Hinge, Loss
from optkm.problems.base import Lowering, Point, Statement
from optkm.problems.certificate import FEASIBLE, Certificate
from optkm.problems.formulation import Formulation
from optkm.problems.mixing import Mixing, checked_weights, definite
from optkm.problems.resolution import recentred
from optkm.problems.risk import KernelRisk
from optkm.problems.space import CVXPY_BYTES, KernelSpace
from optkm.weighting import memberships


@dataclass(frozen=True, repr=False)
class _Judged(Scaled):
    """A mixture of kernels whose Gram matrices have each been found positive semidefinite."""

    def is_psd(self, n_features: int | None = None) -> bool:
        return True


def _reproducing(factors: Sequence[Array], ws: Sequence[Any], weights: Array) -> Array:
    """The β of least norm with Σ ω_s K_s β = Σ L_s w_s."""
    roots = np.sqrt(weights)
    L = np.hstack([root * factor for root, factor in zip(roots, factors, strict=True)])
    return np.linalg.lstsq(L.T, np.concatenate([w.value / root for root, w in zip(roots, ws, strict=True)]), 1e-7)[0]


class MultiKernelDual(Mixing):
    """`KernelRisk` for the kernel Σ ω_s K_s, with the weights ω ≥ 0, ‖ω‖_norm ≤ 1, that make its optimum least.

        primal   min  ½ (Σ ‖w_s‖^r)^(2/r) + Σ U_i ℓ(r_i),   r = 2 norm / (norm + 1)
        dual     max  Σ U_i (t_i a_i - ℓ*(a_i)) - ½ ‖(βᵀK_s β)_s‖, in the dual norm

    With the hinge and `norm=1` it is SimpleMKL. Its variables are `weights`, `beta`, `b` and `dual`. That is the β
    which gives the lower bound: `beta` itself, unless a solver has a better one. To learn from more than two classes,
    the objective is summed over all pairs of them, which share the weights. `beta` then has the pairs' coefficients
    end to end, and `b` has one number for each pair.

    Parameters
    ----------
    kernels : a list. Each must be positive semidefinite on these data.
    weights : fixed weights, which are used as they are. By default they are learned.
    norm : from 1, which selects kernels, to `math.inf`, which adds them all
    membership : as in `optkm.weighting.memberships`; it multiplies the sample weights
    C, loss, sample_weight, bias : as for `KernelRisk`
    """

    _megabytes: float = MEGABYTES

    def __init__(
        self,
        X: Any,
        y: Any,
        kernels: Any,
        C: float = 1.0,
        weights: Any = None,
        norm: float = 1,
        loss: Loss = Hinge(),
        sample_weight: Any = None,
        membership: Any = None,
        bias: str = "free",
    ) -> None:
        require_number("norm", norm, least=1, most=math.inf)
        self.C, self.norm, self.loss, self.bias = C, float(norm), loss, bias
        self.kernels, self._X = as_kernels(kernels, X, sample_weight), as_points(X, copy=True)
        if isinstance(X, Samples):
            self._megabytes = X.table.megabytes
        if bias == "free":
            self.kernels = tuple(recentred(kernel, self._X) for kernel in self.kernels)
        self._weight = as_weights(sample_weight, len(self._X))
        if membership is not None:
            self._weight = self._weight * memberships(self._X, y, membership, sample_weight)
        self.weights = None if weights is None else checked_weights(weights, len(self.kernels))
        if self.weights is None and math.isinf(norm):
            self.weights = np.ones(len(self.kernels))
        self._tasks, self._bank = self._split(y), Bank(self.kernels, self._X)
        self.convexity = self._judge()
        self._last: tuple[bytes, list[KernelRisk]] = b"", []
        self._sizes = [len(part.y) for part in self._at(self._first_weights)]

    @property
    def _first_weights(self) -> Array:
        return normalised(np.ones(len(self.kernels)), self.norm) if self.weights is None else self.weights

    def _split(self, y: Any) -> list[tuple[Array, Array]]:
        """The rows and the targets of each task."""
        rows = np.arange(len(self._X))
        if getattr(self.loss, "on", "margin") == "residual":
            return [(rows, as_targets(y, len(rows)))]
        codes = np.full(len(rows), -1)
        codes[self._weight > 0] = as_codes(y, self._weight)
        if codes.max() == 1:
            return [(rows, codes == 1)]
        if self.weights is not None:
            raise ValueError("fixed weights and norm=inf take two classes; MultiKernelSVC takes more")
        pairs = ((rows[(codes == a) | (codes == b)], a) for a, b in combinations(range(codes.max() + 1), 2))
        return [(members, codes[members] == a) for members, a in pairs]

    def _samples(self) -> Samples:
        """A new table, so that its kernel values go when their mixture does."""
        return Samples.of(self._X, self._weight, megabytes=self._megabytes)

    def _judge(self) -> Convexity:
        samples, found = self._samples(), []
        for kernel, weight in zip(self.kernels, self._first_weights, strict=True):
            with definite(kernel):
                proved = not weight or kernel.is_psd(self._X.shape[1])
                found.append(Convexity.PROVED if proved else samples.gram(kernel)[1].convexity)
        return max(found, key=list(Convexity).index)

    def _at(self, weights: Array) -> list[KernelRisk]:
        """The tasks for these weights. The last are remembered, so that a certificate reuses the solver's products."""
        if (last := self._last)[0] != weights.tobytes():
            samples, kernel = self._samples(), _Judged(mixture(self.kernels, np.maximum(weights, 0)), 1)
            parts = [
                KernelRisk(samples.take(rows), y, self.loss, kernel, self.C, self._weight[rows], self.bias)
                for rows, y in self._tasks
            ]
            self._last = last = weights.tobytes(), parts
        return last[1]

    def __repr__(self) -> str:
        mix = f"norm={self.norm:g}" if self.weights is None else f"weights={self.weights.tolist()}"
        sizes = f"n={len(self._X)}, {len(self.kernels)} kernels"
        return f"MultiKernelDual({sizes}, C={self.C:g}, {mix}, loss={self.loss!r})"

    def formulation(self) -> Formulation:
        chosen = f"chosen to make this least,  ω ≥ 0,  Σ ω_s^{{{self.norm:g}}} ≤ 1"
        limit = chosen if self.weights is None else "given"
        return Formulation([*self._at(self._first_weights)[0].formulation().lines, ("", f"k = Σ ω_s k_s,  ω {limit}")])

    # Judging a point.

    def _parts(self, point: Point) -> Iterator[tuple[KernelRisk, Point]]:
        betas, biases = np.split(point["beta"], np.cumsum(self._sizes)[:-1]), np.ravel(point.get("b", []))
        for k, (part, beta) in enumerate(zip(self._at(point["weights"]), betas, strict=True)):
            yield part, {"beta": beta} | ({"b": biases[k]} if len(biases) else {})

    def _joined(self, weights: Array, points: Sequence[Point]) -> dict[str, Any]:
        joined = {"weights": weights, "beta": np.concatenate([point["beta"] for point in points])}
        return joined | ({"b": np.squeeze([point["b"] for point in points])[()]} if "b" in points[0] else {})

    def _checked(self, point: Any) -> dict[str, Any]:
        has_beta = isinstance(point, Mapping) and "beta" in point
        if not has_beta or ("b" in point and np.size(point["b"]) != len(self._sizes)):
            raise ValueError(f"a point of {self!r} needs 'beta', 'weights' if they are learned, and may have 'b'")
        weights = self._per_kernel(point, "weights") if self.weights is None else self.weights.copy()
        return {**point, "weights": weights, "beta": as_vector(point["beta"], sum(self._sizes), "beta")}

    def complete(self, point: Any) -> dict[str, Any]:
        point = self._checked(point)
        complete = self._joined(point["weights"], [part.complete(own) for part, own in self._parts(point)])
        return complete | {"dual": as_vector(point.get("dual", point["beta"]), sum(self._sizes), "dual")}

    def as_start(self, point: Any) -> dict[str, Any]:
        point = self._checked(point)
        point["beta"] = as_vector(point.get("dual", point["beta"]), sum(self._sizes), "dual")
        return self._joined(point["weights"], [part.as_start(own) for part, own in self._parts(point)])

    def bounds(self, point: Point) -> Certificate:
        """The tasks' bounds for the mixture. The best weights for this β would lower the dual by ½(‖q‖ - ωᵀq)."""
        weights, parts = point["weights"], list(self._parts({**point, "beta": point["dual"]}))
        certificates = [part.bounds(own) for part, own in parts]
        dual, lower, upper, roundoff = np.sum([(c.objective, c.lower, c.upper, c.roundoff) for c in certificates], 0)
        infeasibility = max(certificate.infeasibility for certificate in certificates)
        if not np.array_equal(point["beta"], point["dual"]):
            upper, more = np.sum([part.primal(own) for part, own in self._parts(point)], axis=0)
            roundoff += more
        if self.weights is None:
            betas = [(part.gram.index, own["beta"][part.kept]) for part, own in parts]
            q: Any = sum(self._bank.products(rows, beta) @ beta for rows, beta in betas)
            regret = (dual_norm(q, self.norm) - weights @ q) / 2
            astray = max(-weights.min(), p_norm(weights, self.norm) - 1)
            dual, lower, infeasibility = dual - regret, lower - regret, max(infeasibility, astray)
            # A kernel with next to no weight adds no rounding to the mixture, but its own q may be all rounding.
            loads = [self._lengths[:, rows] * beta for rows, beta in betas]
            noise = sum(8 * EPSILON * np.linalg.norm(load, axis=1) * abs(load).sum(axis=1) for load in loads)
            roundoff += max(roundoff, (dual_norm(q + noise, self.norm) - dual_norm(q, self.norm)) / 2)
            upper = upper if astray <= FEASIBLE else math.inf
        return Certificate(float(dual), float(lower), float(upper), float(roundoff), infeasibility, self.convexity)

    @cached_property
    def _lengths(self) -> Array:
        """√k(x, x), with a row for each kernel."""
        return np.sqrt(np.abs([kernel.diagonal(self._X) for kernel in self.kernels]))

    def remarks(self, point: Point) -> str:
        sizes = self._lengths.max(axis=1) ** 2
        if sizes.max() <= 1e8 * sizes.min(where=sizes > 0, initial=math.inf):
            return ""
        return f"Kernel {sizes.argmax()} has values up to {sizes.max():.0e}, which dwarf another's; use normalized()."

    def decision_function(self, point: Any, X: Any) -> Array:
        """f at each row of X. With more than two classes, each pair has a column, which is positive for its first."""
        values = [part.decision_function(own, X) for part, own in self._parts(self.complete(point))]
        return values[0] if len(values) == 1 else np.transpose(values)

    # The native route.

    def lower(self) -> Lowering:
        tasks = self._at(self._first_weights)
        if (fixed := self.weights) is not None:
            only = tasks[0].lower()
            return only._replace(recover=lambda x: self._joined(fixed, [only.recover(x)]))

        def products(xs: Sequence[Array]) -> list[Array]:
            folded = [(task.gram.index, x.reshape(-1, len(task.gram))) for task, x in zip(tasks, xs, strict=True)]
            return [np.tile(self._bank.products(index, terms.sum(axis=0)), len(terms)) for index, terms in folded]

        def recover(x: tuple[Array, Sequence[Array]]) -> Point:
            return self._joined(x[0], [task.lower().recover(own) for task, own in zip(tasks, x[1], strict=True)])

        def embed(point: Point) -> tuple[Array, Sequence[Array]]:
            return point["weights"], [task.lower().embed(own) for task, own in self._parts(point)]

        form = MixtureQP(len(self.kernels), self.norm, lambda w: [task.lower().form for task in self._at(w)], products)
        return Lowering(form, recover, embed)

    # The cvxpy route.

    def cvxpy_objection(self) -> str | None:
        size = CVXPY_BYTES * len(self.kernels) * sum(n * n for n in self._sizes)
        return memory_objection(size, f"the cvxpy model of {len(self.kernels)} kernels", 'use solver="native"')

    def _factors(self, task: KernelRisk, kernels: Sequence[Kernel]) -> list[Array]:
        return [KernelSpace(self._X[task.gram.index], _Judged(kernel, 1)).L for kernel in kernels]

    def statements(self) -> Iterator[Statement]:
        """The primal, with f = Σ L_s w_s + b, for which the best weights are in proportion to ‖w_s‖^(2 - r)."""
        import cvxpy as cp

        tasks, fixed = self._at(self._first_weights), self.weights
        factors = [self._factors(task, self.kernels if fixed is None else [task.kernel]) for task in tasks]
        ws = [[cp.Variable(L.shape[1]) for L in own] for own in factors]
        values = [sum(L @ w for L, w in zip(*own, strict=True)) for own in zip(factors, ws, strict=True)]
        risks, fits, limits = zip(*(task.in_cvxpy(f) for task, f in zip(tasks, values, strict=True)), strict=True)
        lengths = cp.hstack([cp.norm(cp.hstack(w)) for w in zip(*ws, strict=True)])
        r = 2 * self.norm / (self.norm + 1) if fixed is None else 1
        size = cp.sum(lengths) if r == 1 else cp.pnorm(lengths, r, approx=False)
        norm = cp.square(size) if fixed is None else cp.sum_squares(ws[0][0])
        constraints, scale = [*fits, *chain(*limits)], min(self.C * float(self._weight.mean()), 1.0)

        def read(dual: Any) -> Point:
            points = [task.repair(task.spread(dual(fit))) for task, fit in zip(tasks, fits, strict=True)]
            # The multipliers bound the optimum well, but predict with half the digits. So β is fitted to w instead.
            omega = normalised(np.maximum(lengths.value, 1e-30) ** (2 - r), self.norm if fixed is None else 1)
            betas = [task.spread(_reproducing(L, w, omega)) for task, L, w in zip(tasks, factors, ws, strict=True)]
            point = self._joined(omega if fixed is None else fixed, points)
            if self.bias != "none":
                point["b"] = [variable.value for fit in fits for variable in fit.variables() if variable.name() == "b"]
            return point | {"dual": point["beta"], "beta": np.concatenate(betas)}

        yield Statement(cp.Problem(cp.Minimize(norm / 2 + sum(risks)), constraints), read, scale)
        if fixed is None:  # The same norm as the least Σ ‖w_s‖² / ω_s. Backends often manage one if not the other.
            omega = cp.Variable(len(self.kernels), nonneg=True)
            norm = sum(cp.quad_over_lin(cp.hstack(w), omega[s]) for s, w in enumerate(zip(*ws, strict=True)))
            budget = (cp.sum(omega) if self.norm == 1 else cp.pnorm(omega, self.norm, approx=False)) <= 1
            yield Statement(cp.Problem(cp.Minimize(norm / 2 + sum(risks)), [*constraints, budget]), read, scale)
