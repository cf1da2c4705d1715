"""What a kernel is, and the ways to make one from others."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from numbers import Real
from operator import add, mul
from typing import Any, Self

import numpy as np

from optkm.arrays import Array
from optkm.inputs import as_points, as_weights, require_memory, require_number
from optkm.kernels.engine.sources import Source
from optkm.kernels.pairs import Pairs, Values, block_of, diagonal_of, source_of
from optkm.parameters import Parameterised, require_fields
from optkm.scaling import Scaling


class Kernel(Parameterised, ABC):
    """A symmetric function k(x, z), as a frozen value.

    `kernel(X, Z)` is its matrix. Kernels combine by `+`, by `*`, and by multiplication with a non-negative number.
    A new kernel is a frozen dataclass with a `formula`; most need only the `profile` of a `DistanceKernel`.
    """

    @abstractmethod
    def formula(self, pairs: Pairs) -> Values:
        """k(x, z), from what `pairs` tells about x and z, with NumPy's elementwise operations."""

    def is_psd(self, n_features: int | None = None) -> bool:
        """Whether a theorem says that every Gram matrix is positive semidefinite, in this or in any dimension.

        False does not mean indefinite. It means that a problem will measure the matrix.
        """
        return False

    def __call__(self, X: Any, Z: Any = None) -> Array:
        """The float64 matrix of k(X[i], Z[j]). Without Z, the Gram matrix of X."""
        symmetric = Z is None or Z is X
        X = as_points(X, keep_sparse=True)
        Z, kernel = (X, self.fitted(X)) if symmetric else (as_points(Z, "Z", keep_sparse=True), self)
        (n, d), m = X.shape, Z.shape[0]
        if d != Z.shape[1]:
            raise ValueError(f"X has {d} features but Z has {Z.shape[1]}")
        require_memory(8 * n * m, f"a {n} x {m} kernel matrix", "pass fewer rows at a time")
        return self.finite(block_of(kernel.source(X), n, Z, symmetric=symmetric))

    @property
    def learns(self) -> bool:
        """Whether it, or a part of it, has yet to learn something from the training points."""
        return False

    def fitted(self, X: Any, sample_weight: Any = None) -> Kernel:
        """The kernel after it has learned from these points. Problems and estimators call this themselves."""
        return self

    def diagonal(self, X: Array) -> Array:
        """k(x, x) for each row of a float64 matrix."""
        return self.finite(diagonal_of(self.formula, X))

    def source(self, X: Array) -> Source:
        """What computes this kernel between the rows of a float64 matrix and other points."""
        return source_of(self.formula, X)

    def finite(self, values: Array) -> Array:
        """Pass on values that came from this kernel, unless one is NaN or infinite."""
        if not np.isfinite(values).all():
            raise ValueError(
                f"the kernel {self!r} gives NaN or infinity on these points; "
                "if it overflows, scale the features or lower its degree or gamma"
            )
        return values

    def normalized(self) -> Kernel:
        """The kernel k(x, z) / √(k(x, x) k(z, z))."""
        return Normalized(self)

    def on(self, columns: Iterable[int]) -> Kernel:
        """This kernel on some features only, given by position or by a Boolean mask."""
        return Restricted(self, tuple(columns))

    def standardized(self, X: Any, sample_weight: Any = None) -> Kernel:
        """This kernel on features that are first standardised by the mean and the deviation that they have in X."""
        X = as_points(X)
        return Standardized(self, Scaling.standard(X, as_weights(sample_weight, len(X))))

    def decay(self) -> tuple[str, Kernel] | None:
        """If the normalised kernel is exp(-θ D(x, z)) for one of its parameters θ: that parameter's name, and D."""
        return None

    def __add__(self, other: Any) -> Kernel:
        if isinstance(other, Kernel):
            return Sum(Sum.parts_of(self) + Sum.parts_of(other))
        return self if isinstance(other, int) and other == 0 else NotImplemented  # `sum` starts from 0.

    def __mul__(self, other: Any) -> Kernel:
        if isinstance(other, Kernel):
            return Product(Product.parts_of(self) + Product.parts_of(other))
        return Scaled(self, float(other)) if isinstance(other, Real) else NotImplemented

    __radd__ = __add__
    __rmul__ = __mul__


def _require_part(part: Any) -> None:
    if not isinstance(part, Kernel):
        raise TypeError(f"only kernels can be combined, not {part!r}")
    require_fields(type(part))


@dataclass(frozen=True, repr=False)
class _Combination(Kernel):
    """Kernels joined by an operation that keeps them positive semidefinite. They are the parameters k1, k2, ..."""

    parts: tuple[Kernel, ...]

    def __post_init__(self) -> None:
        for part in self.parts:
            _require_part(part)

    @classmethod
    def parts_of(cls, kernel: Kernel) -> tuple[Kernel, ...]:
        return kernel.parts if isinstance(kernel, cls) else (kernel,)

    def is_psd(self, n_features: int | None = None) -> bool:
        return all(part.is_psd(n_features) for part in self.parts)

    @property
    def learns(self) -> bool:
        return any(part.learns for part in self.parts)

    def fitted(self, X: Any, sample_weight: Any = None) -> Kernel:
        return type(self)(tuple(part.fitted(X, sample_weight) for part in self.parts)) if self.learns else self

    def _fields(self) -> dict[str, Any]:
        return {f"k{number}": part for number, part in enumerate(self.parts, 1)}

    def _rebuilt(self, fields: dict[str, Any]) -> Self:
        return type(self)(tuple(fields.values()))


class Sum(_Combination):
    """k₁(x, z) + k₂(x, z) + ..."""

    def formula(self, pairs: Pairs) -> Values:
        return reduce(add, (part.formula(pairs) for part in self.parts))

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.parts))


class Product(_Combination):
    """k₁(x, z) k₂(x, z) ..."""

    def formula(self, pairs: Pairs) -> Values:
        return reduce(mul, (part.formula(pairs) for part in self.parts))

    def __repr__(self) -> str:
        return " * ".join(map(_operand, self.parts))


@dataclass(frozen=True, repr=False)
class Wrapper(Kernel):
    """A kernel made from one other. It takes that kernel's parameters as its own, so wrapping renames nothing."""

    kernel: Kernel

    def __post_init__(self) -> None:
        _require_part(self.kernel)

    def is_psd(self, n_features: int | None = None) -> bool:
        return self.kernel.is_psd(n_features)

    @property
    def learns(self) -> bool:
        return self.kernel.learns

    def fitted(self, X: Any, sample_weight: Any = None) -> Kernel:
        if not self.kernel.learns:
            return self
        return dataclasses.replace(self, kernel=self.kernel.fitted(self._seen(X), sample_weight))

    def _seen(self, X: Any) -> Any:
        """The points as the inner kernel gets them."""
        return X

    def decay(self) -> tuple[str, Kernel] | None:
        return self.kernel.decay()

    def _fields(self) -> dict[str, Any]:
        return self.kernel._fields() | super()._fields()

    def _rebuilt(self, fields: dict[str, Any]) -> Self:
        own, before = super()._fields(), self._fields()
        inner = {name: value for name, value in fields.items() if name not in own and value is not before[name]}
        changes = {name: fields[name] for name in own}
        return dataclasses.replace(self, **changes | {"kernel": fields["kernel"].replace(**inner)})


@dataclass(frozen=True, repr=False)
class Scaled(Wrapper):
    """weight · k(x, z), with weight ≥ 0."""

    weight: float

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("a kernel's weight", self.weight, least=0)

    def formula(self, pairs: Pairs) -> Values:
        return self.weight * self.kernel.formula(pairs) if self.weight else 0.0

    def is_psd(self, n_features: int | None = None) -> bool:
        return self.weight == 0 or self.kernel.is_psd(n_features)

    def __repr__(self) -> str:
        return f"{self.weight!r} * {_operand(self.kernel)}"


class Normalized(Wrapper):
    """k(x, z) / √(k(x, x) k(z, z)), and 0 at a point where k(x, x) = 0."""

    def formula(self, pairs: Pairs) -> Values:
        values = self.kernel.formula(pairs)
        for diagonal in pairs.diagonals():
            own = self.kernel.formula(diagonal)
            values = values * np.where(abs(own) > 0, np.power(own, -0.5), 0.0)
        return values

    def __repr__(self) -> str:
        return f"{_operand(self.kernel, Scaled, Product)}.normalized()"


class _OnOtherPoints(Wrapper):
    """A wrapper that changes the points, and not the values."""

    def decay(self) -> tuple[str, Kernel] | None:
        inner = self.kernel.decay()
        return inner and (inner[0], dataclasses.replace(self, kernel=inner[1]))


@dataclass(frozen=True, repr=False)
class Restricted(_OnOtherPoints):
    """k(x[columns], z[columns])."""

    columns: tuple[int, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        given = np.asarray(self.columns)
        columns = np.flatnonzero(given) if given.dtype == bool else given
        if columns.ndim != 1 or not columns.size or columns.dtype.kind not in "iu":
            raise ValueError(f"columns must be at least one position, or a Boolean mask, not {self.columns!r}")
        object.__setattr__(self, "columns", tuple(columns.tolist()))

    def formula(self, pairs: Pairs) -> Values:
        if not all(-pairs.n_features <= column < pairs.n_features for column in self.columns):
            raise ValueError(f"{self!r} names a column that data with {pairs.n_features} features do not have")
        return self.kernel.formula(pairs.restrict(self.columns))

    def is_psd(self, n_features: int | None = None) -> bool:
        return self.kernel.is_psd(len(self.columns))

    def _seen(self, X: Any) -> Any:
        return as_points(X, keep_sparse=True)[:, list(self.columns)]

    def __repr__(self) -> str:
        return f"{_operand(self.kernel, Scaled, Product)}.on({list(self.columns)})"


@dataclass(frozen=True, repr=False)
class Standardized(_OnOtherPoints):
    """k(scaling(x), scaling(z))."""

    scaling: Scaling

    def formula(self, pairs: Pairs) -> Values:
        if pairs.n_features != len(self.scaling.centre):
            raise ValueError(f"{self!r} is for {len(self.scaling.centre)} features, not for {pairs.n_features}")
        return self.kernel.formula(pairs.rescale(self.scaling))

    def _seen(self, X: Any) -> Any:
        return self.scaling(as_points(X))

    def __repr__(self) -> str:
        return f"{_operand(self.kernel, Scaled, Product)}.standardized(...)"


def mixture(kernels: Iterable[Kernel], weights: Array) -> Kernel:
    """Σ weight · kernel, without the terms whose weight is zero."""
    terms = [Scaled(kernel, weight) for kernel, weight in zip(kernels, weights.tolist(), strict=True)]
    terms = [term for term in terms if term.weight] or terms[:1]
    return Sum(tuple(terms)) if len(terms) > 1 else terms[0]


def _operand(kernel: Kernel, *looser: type) -> str:
    return f"({kernel!r})" if isinstance(kernel, (Sum, *looser)) else repr(kernel)
