"""The functions f(x) = Σ β_i k(x_i, x) + b over some training points."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from optkm.arrays import Array, read_only, sample
from optkm.inputs import memory_objection, require_choice, require_memory
from optkm.kernels import RBF, Convexity
from optkm.kernels.definiteness import INDEFINITE, Clipped, judge
from optkm.kernels.expansion import Expansion
from optkm.kernels.factor import eigen_factor
from optkm.kernels.given import as_kernel
from optkm.kernels.samples import weighted_samples

if TYPE_CHECKING:
    import cvxpy as cp

CVXPY_BYTES = 250  # for each entry of the Gram matrix, with Clarabel's factorisation


class KernelSpace:
    """A kernel on training points, with its definiteness decided, and its Gram matrix in the forms that cvxpy needs.

    Samples without weight take no part. `kept` lists the others, and `gram` is their matrix, clipped if need be.

    Parameters
    ----------
    X : (n, d) array-like, or the (n, n) Gram matrix if the kernel is `Precomputed()`
    kernel : a kernel, or a function of two arrays of points
    sample_weight : (n,) non-negative numbers
    indefinite : what to do about an indefinite Gram matrix: "raise", "clip" or "stationary"
    """

    def __init__(self, X: Any, kernel: Any = RBF(), sample_weight: Any = None, indefinite: str = "raise") -> None:
        require_choice("indefinite", indefinite, INDEFINITE)
        kernel = as_kernel(kernel)
        self.samples, self.sample_weight, self.kept = weighted_samples(X, sample_weight, sparse=True)
        samples = self.samples.take(self.kept)
        if indefinite == "clip" and (objection := Clipped.objection(len(samples))):
            # Testing the whole matrix first would take long, and a part of it usually decides.
            part = samples.unjudged_gram(kernel).take(sample(len(samples), 500))
            if judge(part, indefinite).eigenvalue is not None:
                raise MemoryError(objection)
        self.gram, verdict = samples.gram(kernel, indefinite)
        self.kernel = self.gram.shared.kernel
        if self.gram.lengths.max() < 1e-140 and 0 < abs(self.gram.shared.X).max() < 1e-20:
            raise ValueError(f"the kernel {self.kernel!r} underflows on these points; scale the features")
        self.convexity, self._original, self._clipped = verdict.convexity, self.gram, None
        if verdict.eigenvalue is not None and indefinite == "clip":
            self._clipped = Clipped.of(self.gram)
            self.gram, self.convexity = self._clipped.gram, Convexity.CLIPPED

    def __len__(self) -> int:
        return len(self.kept)

    def expansion(self, beta: Array, b: float, coef: Array | None = None) -> Expansion:
        """The function with these coefficients, in terms of the kernel as it was given."""
        return Expansion.of(self._original, self._clipped.project(beta) if self._clipped else beta, b, coef)

    # For cvxpy.

    def cvxpy_objection(self) -> str | None:
        """Why cvxpy cannot have this Gram matrix, or None if it can."""
        if self.convexity == Convexity.UNKNOWN:
            return 'cvxpy takes only convex problems, and this Gram matrix may be indefinite; try indefinite="clip"'
        size, what = CVXPY_BYTES * len(self) * self._rank, f"the cvxpy model of {len(self)} samples"
        return memory_objection(size, what, 'use a built-in problem with solver="native", or LowRank(kernel)')

    @property
    def _rank(self) -> int:
        return min(len(self), width + 20) if (width := self.gram.shared.width) else len(self)

    @cached_property
    def K(self) -> Array:
        """The Gram matrix."""
        return read_only(self.gram.toarray())

    @cached_property
    def L(self) -> Array:
        """A factor with K = L Lᵀ and full column rank. A function's values are `L @ w`, and its norm is that of w."""
        if objection := self.cvxpy_objection():
            raise ValueError(objection)
        return read_only(eigen_factor(self.gram))

    def quad_form(self, beta: cp.Expression) -> cp.Expression:
        """βᵀKβ. cvxpy's own `quad_form` rejects valid Gram matrices, and its `psd_wrap` accepts invalid ones."""
        import cvxpy as cp

        if objection := self.cvxpy_objection():
            raise ValueError(objection)
        require_memory(CVXPY_BYTES * len(self) ** 2, f"a quadratic form in {len(self)} samples", "use L instead")
        return cp.quad_form(beta, (self.K + self.K.T) / 2, assume_PSD=True)

    def beta_of(self, w: Array) -> Array:
        """The coefficients of the function whose values are `L @ w`."""
        lengths = np.where(self.gram.lengths > 0, self.gram.lengths, 1.0)
        columns = self.L / lengths[:, None]  # These are orthogonal.
        return columns @ (w / np.maximum((columns**2).sum(axis=0), 1e-300)) / lengths
