"""The class moments of a minimax probability machine, in coordinates that a solver can hold.

Each kind of features has the problem's own variable w, and gives `Moments` in coordinates v, with the way back to w.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from optkm.arrays import EPSILON, Array, Index, dot, read_only, sample
from optkm.compiled.squares import sum_of_squares
from optkm.features.functions import Plane, Surface
from optkm.features.lift import Lift, as_columns, lifted_size
from optkm.inputs import require_memory
from optkm.kernels import Convexity
from optkm.kernels.expansion import Expansion
from optkm.kernels.factor import dense_features, is_narrow, pivoted_factor, pivoted_features
from optkm.kernels.samples import Samples
from optkm.problems.resolution import is_faint, shows_every_direction, typical_sizes
from optkm.problems.space import KernelSpace
from optkm.scaling import Scaling

_NOISE = 1e-12  # the share of a feature's variance that may be rounding alone
_PIVOT = 1e-14  # the share of a point's squared length that a factor may leave out
_EQUAL = 1e-10  # standard deviations between two means that differ by rounding alone
_BYTES = 56  # for each entry of a covariance matrix: two of them, their sum's factor, and a diagonalisation


class Moments(NamedTuple):
    """δ = μ₊ - μ₋, and Σ₋ and Σ₊ with the ridge added."""

    delta: Array
    covariances: tuple[Array, Array]
    expand: Callable[[Array], Array]

    def ridged(self, ridge: Array | float) -> Moments:
        """Add to the diagonals, in place. Before that, means that differ by rounding alone are made equal."""
        if (self.delta**2 <= _EQUAL**2 * sum(covariance.diagonal() for covariance in self.covariances)).all():
            self.delta.fill(0.0)
        for covariance in self.covariances:
            covariance.reshape(-1)[:: len(covariance) + 1] += ridge
        return self

    def independent(self, ridge: float) -> Moments:
        """Without the coordinates that others determine to six digits. Fitting the rest would be fitting rounding."""
        delta, (negative, positive) = self.delta, self.covariances
        if not len(delta):
            return Moments(np.zeros(1), (np.ones((1, 1)), np.ones((1, 1))), lambda v: self.expand(v[:0]))
        if ridge > 1e3 * _NOISE * (negative.diagonal() + positive.diagonal() + delta**2).max():
            return self
        kept = np.sort(pivoted_factor(negative + positive + np.outer(delta, delta), _NOISE)[1])
        if len(kept) == len(delta):
            return self
        block, expand = np.ix_(kept, kept), self.expand
        covariances = negative[block], positive[block]
        fewer = Moments(delta[kept], covariances, lambda v: expand(np.bincount(kept, v, len(delta))))
        return fewer if len(kept) else fewer.independent(ridge)


def root_of(covariance: Array) -> Array:
    """A matrix F with FᵀF = Σ, and one row at least."""
    F = pivoted_factor(covariance.copy(), 8 * EPSILON)[0].T
    return F if len(F) else np.zeros((1, F.shape[1]))


class Classes(NamedTuple):
    """The two classes' positions among the kept samples, and each member's share of its class."""

    rows: tuple[Index, Index]
    shares: tuple[Array, Array]

    @classmethod
    def of(cls, y: Array, weight: Array) -> Classes:
        negative, positive = (y < 0).nonzero()[0], (y > 0).nonzero()[0]
        low, high = weight[negative], weight[positive]
        return cls((negative, positive), (low / low.sum(), high / high.sum()))

    def means_and_variances(self, values: Array) -> tuple[Array, Array]:
        """Each class's mean and variance of some values."""
        means, variances = np.empty((2, 2))
        for side, (rows, shares) in enumerate(zip(*self, strict=True)):
            means[side] = dot(shares, own := values[rows])
            variances[side] = dot(shares, (own - means[side]) ** 2)
        return means, variances

    def in_span(self, factor: Array, pivots: Index, expand: Callable[[Array], Array]) -> Moments:
        """The moments of the features in a pivoted factor of K. `expand` gives w from coefficients of the samples."""
        triangle = factor[pivots]
        if len(pivots) and np.ptp(factor[:, 0]) <= 8 * EPSILON * triangle[0, 0]:
            factor[:, 0] = 0  # Only this feature can be constant. The rounding of its means would pass for a signal.
        means = [shares @ factor[rows] for rows, shares in zip(*self, strict=True)]

        def covariance(side: int) -> Array:
            rows, root = self.rows[side], np.sqrt(self.shares[side])[:, None]
            return sum_of_squares(lambda a, b: (factor[rows[a:b]] - means[side]) * root[a:b], len(rows), len(pivots))

        def coefficients(v: Array, n: int = len(factor)) -> Array:
            return expand(np.bincount(pivots, lapack.dtrtrs(triangle, v, lower=True, trans=1)[0] if len(v) else v, n))

        return Moments(means[1] - means[0], (covariance(0), covariance(1)), coefficients)


def _require_room(order: int, megabytes: float, what: str, advice: Callable[[int], str]) -> None:
    if order > (most := math.isqrt(int(min(megabytes, 1e12) * 1e6 / _BYTES))):
        raise MemoryError(
            f"{what} needs about {_BYTES * order**2 / 1e6:.0f} MB, and max_memory is {megabytes:g}; {advice(most)}"
        )
    require_memory(_BYTES * order**2, what, "use fewer samples or features, or LowRank(kernel) for a kernel")


def _share(variance: float, kappa: float, ridge: float) -> float:
    """The share of κ that directions with this variance can be worth under a ridge."""
    hidden = variance * (1 + kappa**-2)
    return float(hidden / ridge) if hidden < ridge else 1.0


class Features(ABC):
    """The functions that a machine chooses from, by their coefficients w."""

    size: int
    each: str  # what w has one value for
    convexity = Convexity.PROVED

    @property
    def order(self) -> int:
        """A bound on the number of coordinates."""
        return self.size

    @abstractmethod
    def moments(self) -> Moments: ...

    @abstractmethod
    def doubt(self, kappa: float, rank: int) -> float:
        """The share by which the best κ of moments of this rank may be off, because rounding hides directions."""

    def rounding(self, w: Array, kappa: float) -> float:
        """The share by which cancellation in `values` may have moved the κ of a w with wᵀδ = 1."""
        return 0.0

    @abstractmethod
    def values(self, w: Array) -> tuple[Array, float, float]:
        """The function at the kept samples, less a constant; that constant; and the ridge's term wᵀRw."""

    @abstractmethod
    def function(self, w: Array, b: float) -> Any:
        """The function less b."""


class Terms(Features):
    """The terms of a polynomial: for degree 1 the features as given, and for degree 2 the lift of standardised ones.

    The ridge is R = diag(ridge · variance + covariance_error). With more terms than samples, the solution lies in the
    samples' span once each term is scaled to a ridge of 1.
    """

    each = "terms"

    def __init__(
        self, samples: Samples, weight: Array, classes: Classes, degree: int, ridge: Any, error: float, megabytes: float
    ) -> None:
        (n, d), self.classes, self.degree = samples.shape, classes, degree
        self.size, self._X, self._rows = lifted_size(d, degree), read_only(samples.table.X), samples.index

        def advice(most: int) -> str:
            features = most if degree == 1 else (math.isqrt(9 + 8 * most) - 3) // 2
            return f"{features} features would fit, or {most} samples of up to {most} features"

        order = max(min(n, self.size), math.isqrt(2 * self.size))
        _require_room(order, megabytes, f"a machine with {self.size} terms on {n} samples", advice)
        self.scaling, self.lift = Scaling.standard(self._X, weight, self._rows), Lift.of(d, degree)
        if degree == 1:
            self.scaling = self.scaling.centring()
        self._points = [self._columns(rows) for rows in classes.rows]
        priors = np.array([weight[rows].sum() for rows in classes.rows]) / (total := float(weight.sum()))
        self._means, squares = np.stack(list(map(self.lift.totals, self._points, classes.shares)), axis=1)
        square, self._centre = priors @ squares, priors @ self._means
        if not np.isfinite(square).all():
            raise ValueError("the features' variances overflow; scale the features")
        variance = square - self._centre**2
        # The rounding of a far centre would make the square of a two-valued feature vary.
        shift = 4 * EPSILON * abs(self.scaling.centre * self.scaling.factor).max() if degree == 2 else 0.0
        self.variance = np.where(variance > (_NOISE + shift**2) * square, variance, 0.0)
        self.ridge = (self._automatic(d, total) if isinstance(ridge, str) else ridge) * self.variance + error

    @property
    def varying(self) -> Index:
        """The terms that are not constant. Only they have coordinates."""
        return self.variance.nonzero()[0]

    def _automatic(self, d: int, n: float) -> Array:
        """Each kind of term is shrunk by how many there are for each sample."""
        varying = self.variance > 0
        linear = self.lift.second == d
        return np.where(linear, np.count_nonzero(varying & linear), 3 * np.count_nonzero(varying)) / n

    def _columns(self, rows: Index | slice) -> Array:
        return as_columns(self._X, self._rows[rows], self.scaling.centre, self.scaling.factor)

    def moments(self) -> Moments:
        terms = self.varying
        ridged = bool(self.ridge[terms].all())
        scale = (self.ridge if ridged else self.variance)[terms] ** -0.5
        lift, means = self.lift.take(terms, scale), self._means[:, terms] * scale

        def expand(v: Array) -> Array:
            return np.bincount(terms, v * scale, self.size)

        if len(terms) > len(self._rows):
            points, centre = self._columns(slice(None)), self._centre[terms] * scale
            factor = pivoted_factor(lift.gram(points, centre), _PIVOT)

            def from_samples(beta: Array) -> Array:
                return expand(lift.totals(points, beta)[0] - beta.sum() * centre)

            moments = self.classes.in_span(*factor, from_samples)
        else:
            negative, positive = map(lift.covariance, self._points, means, self.classes.shares)
            moments = Moments(means[1] - means[0], (negative, positive), expand)
        return moments.ridged(ridged).independent(ridged)

    def doubt(self, kappa: float, rank: int) -> float:
        """Outliers can so dominate the variances that terms seem dependent which differ on the other samples."""
        if rank >= min(self.size, len(self._rows) - 1) or not kappa or rank >= len(terms := self.varying):
            return 0.0
        share = _share(_NOISE, kappa, (self.ridge[terms] / self.variance[terms]).min())
        return share if share > 1e-9 and self._rank_beside_outliers() > rank else 0.0

    def _rank_beside_outliers(self) -> int:
        """The plain rank of the terms when no sample counts more than another, or 0 if there are no outliers."""
        rows = self._rows[sample(len(self._rows), 200 + 2 * self.size)]
        centre = np.median(self._X[rows], axis=0)
        factor = np.sign(self.scaling.factor) / np.maximum(typical_sizes(self._X[rows] - centre), 1e-300)
        if (abs(self._X[self._rows] - centre) * factor).max() < 1e3 ** (1 / self.degree):
            return 0
        ones = np.ones(len(rows))
        Z = np.c_[self.lift(as_columns(self._X, rows, centre, factor), np.zeros(self.size), ones), ones]
        return int(np.linalg.matrix_rank(Z / abs(Z).max(axis=1, keepdims=True), rtol=1e-5)) - 1

    def factored(self) -> tuple[Array, list[Any]]:
        """δ, and matrices F₋ and F₊ with σ(v) = ‖F v‖, for the terms that vary, each scaled to a variance of 1."""
        terms = self.varying
        scale = self.variance[terms] ** -0.5
        lift, means, ridge = self.lift.take(terms, scale), self._means[:, terms] * scale, self.ridge[terms] * scale**2

        def root(points: Array, mean: Array, shares: Array) -> Any:
            if len(shares) >= len(terms):
                return root_of(lift.covariance(points, mean, shares) + np.diag(ridge))
            rows = sparse.csr_array(lift(points, mean, np.sqrt(shares)))
            return sparse.vstack([rows, sparse.diags_array(np.sqrt(ridge))], format="csr") if ridge.any() else rows

        roots = list(map(root, self._points, means, self.classes.shares)) if len(terms) else []
        return means[1] - means[0], roots

    def values(self, w: Array) -> tuple[Array, float, float]:
        if self.degree == 2:
            return self._surface(w, 0.0).at(self._X, self._rows)[0], 0.0, dot(w * self.ridge, w)
        values = np.empty(len(self._rows))
        for rows, points in zip(self.classes.rows, self._points, strict=True):
            values[rows] = w @ points[:-1]
        return values, dot(w, self.scaling.centre), dot(w * self.ridge, w)

    def function(self, w: Array, b: float) -> Plane | Surface:
        return Plane.of(w, -b) if self.degree == 1 else self._surface(w, b)

    def _surface(self, w: Array, b: float) -> Surface:
        return Surface.of(self.scaling, *self.lift.coefficients(w, len(self.scaling.centre)), b)


class KernelFeatures(Features):
    """The functions Σ w_i k(x_i, x) over the kept samples. The ridge is (ridge + covariance_error) times their norm."""

    each = "samples with a weight"

    def __init__(self, space: KernelSpace, classes: Classes, ridge: Any, error: float, megabytes: float) -> None:
        self.space, self.classes, self.size, self.convexity = space, classes, len(space), space.convexity
        what = f"a kernel machine on {self.size} samples"
        _require_room(self.order, megabytes, what, lambda most: f"{most} would fit, or LowRank(kernel) of that rank")
        if isinstance(ridge, str):  # As for the linear terms: the features' total variance over the number of samples.
            shares = (weight := space.sample_weight[space.kept]) / weight.sum()
            ridge = max(dot(shares, space.gram.diagonal - space.gram @ shares), 0.0) / weight.sum()
        self.ridge = float(ridge + error)

    @property
    def order(self) -> int:
        return self.space.gram.shared.width if is_narrow(self.space.gram) else self.size

    @property
    def _by_features(self) -> bool:
        """Whether to factor the kernel's features, which keeps twice the digits that K does."""
        return self.space.gram.factor is not None and 0 < self.space.gram.shared.width < self.size

    def moments(self) -> Moments:
        gram = self.space.gram
        factor = pivoted_features(gram, _PIVOT) if self._by_features else pivoted_factor(gram.toarray(), _PIVOT)
        return self.classes.in_span(*factor, lambda w: w).ridged(self.ridge).independent(self.ridge)

    def doubt(self, kappa: float, rank: int) -> float:
        """Such directions have at most the variance that a factor leaves out, and the ridge limits their use."""
        gram = self.space.gram
        if not kappa:
            return float(is_faint(gram))
        share = _share((2 * EPSILON if rank == self.size else _PIVOT) * gram.diagonal.max(), kappa, self.ridge)
        if share <= 1e-9:
            return share
        if shows_every_direction(gram):
            return 0.0
        if self._by_features and rank == np.count_nonzero(np.ptp(dense_features(gram), axis=0)):
            # Only constants are left out, and the features were not squared, so the faintest says what digits are left.
            factor = pivoted_features(gram, _PIVOT)[0]
            faintest = np.linalg.svdvals(factor - factor.mean(axis=0))[rank - 1] / len(factor) ** 0.5
            return min(share, float(8 * EPSILON * gram.lengths.max() / (faintest + 1e-300) * (1 + 1 / kappa)))
        return share

    def rounding(self, w: Array, kappa: float) -> float:
        gram = self.space.gram
        if (error := gram.rounding(w) * gram.lengths.max() / 4) > 0.25:
            return math.inf
        penalty = self.ridge * error * float(np.linalg.norm(w))
        if 0 < self.ridge < _NOISE * gram.diagonal.max():  # `independent` drops coordinates that would shorten w.
            penalty += self.values(w)[2]
        return float(2 * error * (1 + kappa) + 4 * kappa**2 * penalty)

    def values(self, w: Array) -> tuple[Array, float, float]:
        values = self.space.gram @ w
        return values, 0.0, self.ridge * max(dot(w, values), 0.0)

    def function(self, w: Array, b: float) -> Expansion:
        return self.space.expansion(w, -b)
