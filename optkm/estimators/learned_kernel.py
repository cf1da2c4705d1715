"""An estimator whose kernel may be a learned mixture. The ways of learning one are all here."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from optkm.arrays import Array, dot, sample
from optkm.estimators.evidence import Solutions
from optkm.estimators.named_kernel import FLAT_PARAMETERS, NamedKernel
from optkm.inputs import as_codes, require_choice
from optkm.kernels import Kernel, PNormT, Standardized
from optkm.kernels.base import mixture
from optkm.kernels.given import as_kernels
from optkm.kernels.gram import Gram
from optkm.kernels.samples import Samples
from optkm.problems import Alignment, EasyMKL, MultiKernelDual, Polarization
from optkm.problems.mixing import checked_weights
from optkm.problems.resolution import recentred
from optkm.scaling import Scaling
from optkm.solvers import Solution, solve
from optkm.weighting.criteria import proportional_weights, shares

DEFAULT_BANK = tuple(PNormT(p, v) for p in (1, 1.5, 2) for v in (0.5, 1, 2, 4))

METHODS = ("alignment", "proportional", "polarization", "margin", "easymkl", "uniform")

_SETTINGS = ("solver", "tol", "max_iter")  # the weights_params that go to `solve`
_SAMPLE = 512  # rows that estimate a mixture's variance


class LearnedKernel(NamedKernel):
    """With `kernels` or `weights`, `kernel_` is a mixture. Otherwise it is `kernel`. See `MultiKernelSVC`."""

    indefinite: str = "raise"
    kernels: Sequence[Any] | None = None
    weights: Any = None
    weights_params: dict[str, Any] | None = None

    @property
    def _keeps_sparse(self) -> bool:
        return self.kernels is None and self.weights is None and super()._keeps_sparse

    def _default_method(self, y: Any) -> str:
        return "alignment"

    def _margin_model(self) -> dict[str, Any]:
        """The arguments of `MultiKernelDual` that make it this estimator's own model."""
        return {}

    def _prepare(self, X: Array, y: Any, weight: Array, cost: Array) -> None:
        if self.kernels is not None or self.weights is not None:
            return self._learn_mixture(X, y, weight, cost)
        if self.weights_params:
            raise ValueError("weights_params are for a mixture; pass kernels= or weights= too")
        for name in "kernels_", "kernel_weights_", "weights_solution_":
            self.__dict__.pop(name, None)
        super()._prepare(X, y, weight, cost)

    def _learn_mixture(self, X: Array, y: Any, weight: Array, cost: Array) -> None:
        for name in "kernel", *FLAT_PARAMETERS:
            if (value := getattr(self, name)) != getattr(type(self), name):
                raise ValueError(f"{name}={value!r} is for a single kernel; a mixture takes only kernels=")
        method = self._method(y)
        options = {name: value for name, value in (self.weights_params or {}).items() if name not in _SETTINGS}
        if self.kernels is not None:
            kernels = as_kernels(self.kernels, X, weight)
        else:
            kernels = _in_standard_units(DEFAULT_BANK, X, weight)
            if method == "polarization":
                options.setdefault("affinity", kernels[DEFAULT_BANK.index(PNormT())])
        # Polarization normalises the kernels, so it sees the origin.
        self.kernels_ = [kernel if method == "polarization" else recentred(kernel, X) for kernel in kernels]
        self.weights_solution_: Solution | Solutions | None = None
        if method is None:
            self.kernel_weights_ = checked_weights(self.weights, len(kernels))
        else:
            self.kernel_weights_ = getattr(self, f"_by_{method}")(X, y, cost, **options)
        self.kernel_ = mixture(self.kernels_, self.kernel_weights_)
        if method not in (None, "margin"):
            self.kernel_ = mixture(self.kernels_, self.kernel_weights_ / _variance(self.kernel_, X, cost))

    def _method(self, y: Any) -> str | None:
        """How the weights are learned, or None if they are given."""
        weights = self._default_method(y) if self.weights is None else self.weights
        method = weights if isinstance(weights, str) else None
        if method is not None:
            require_choice("weights", method, METHODS)
        if y is None and method not in (None, "uniform"):
            raise ValueError(f'weights={method!r} learns from class labels, but y is None; pass y, or use "uniform"')
        if self.weights_params and method in (None, "proportional", "uniform"):
            raise ValueError(f"weights={weights!r} takes no weights_params")
        return method

    def _own_samples(self, X: Array, weight: Array) -> Samples:
        """Points for a problem that shares nothing with the tasks, but keeps to `cache_size` as they do."""
        return Samples.of(X, weight, megabytes=self.cache_size)

    def _solved(self, problem: Any) -> Solution:
        settings: dict[str, Any] = {"tol": self.tol or 1e-4, "max_time": self.max_time, "verbose": self.verbose}
        settings |= {name: value for name, value in (self.weights_params or {}).items() if name in _SETTINGS}
        return solve(problem, **settings)

    def _weights_from(self, problem: Any) -> Array:
        self.weights_solution_ = solution = self._solved(problem)
        self.kernels_ = list(problem.kernels_at(solution))
        return solution["weights"]

    def _by_uniform(self, X: Array, y: Any, cost: Array) -> Array:
        return shares(np.ones(len(self.kernels_)))

    def _by_proportional(self, X: Array, y: Any, cost: Array) -> Array:
        return proportional_weights(X, y, self.kernels_, cost)

    def _by_alignment(self, X: Array, y: Any, cost: Array, **options: Any) -> Array:
        return self._weights_from(Alignment(X, y, self.kernels_, sample_weight=cost, **options))

    def _by_polarization(self, X: Array, y: Any, cost: Array, **options: Any) -> Array:
        return self._weights_from(Polarization(X, y, self.kernels_, sample_weight=cost, **options))

    def _by_margin(self, X: Array, y: Any, cost: Array, **options: Any) -> Array:
        if options.get("norm") == np.inf:
            return np.ones(len(self.kernels_))
        if self.kernels is None:  # The margin favours a kernel for its variance, so the default ones get the same.
            self.kernels_ = [1 / _variance(kernel, X, cost) * kernel for kernel in self.kernels_]
        samples, model = self._own_samples(X, cost), self._margin_model() | options
        return self._weights_from(MultiKernelDual(samples, y, self.kernels_, sample_weight=cost, **model))

    def _by_easymkl(self, X: Array, y: Any, cost: Array, **options: Any) -> Array:
        """Each pair of classes has a problem, and their distances add up."""
        X, codes, cost = X[cost > 0], as_codes(y, cost), cost[cost > 0]

        def solved(pair: tuple[int, int]) -> Solution:
            rows = (codes == pair[0]) | (codes == pair[1])
            samples = self._own_samples(X[rows], cost[rows])
            return self._solved(EasyMKL(samples, codes[rows], self.kernels_, sample_weight=cost[rows], **options))

        solutions = Solutions(map(solved, combinations(range(codes.max() + 1), 2)))
        self.weights_solution_ = solutions if len(solutions) > 1 else solutions[0]
        return shares(np.sum([solution["distances"] for solution in solutions], axis=0))


def _in_standard_units(kernels: Sequence[PNormT], X: Array, weight: Array) -> tuple[Kernel, ...]:
    """On standardised features, shrunk to distances of about ½. Long ones would make K nearly the identity."""
    standard = Scaling.standard(X, weight)
    count = max(int(np.count_nonzero(standard.factor)), 1)
    scalings = {k.p: Scaling(standard.centre, standard.factor / (2 * count ** (1 / k.p))) for k in kernels}
    return tuple(Standardized(kernel, scalings[kernel.p]) for kernel in kernels)


def _variance(kernel: Kernel, X: Array, weight: Array) -> float:
    """trace(K_c) / n, from a sample of the rows if there are many. It is 1 for a kernel that is constant."""
    rows = np.flatnonzero(weight)
    rows = rows[sample(len(rows), _SAMPLE)]
    gram, share = Gram.of(kernel, X[rows]), shares(weight[rows])
    variance = dot(share, gram.diagonal - gram.toarray() @ share)
    return variance if variance > 1e-12 * abs(gram.diagonal).max() else 1.0
