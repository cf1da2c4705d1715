"""Checks at the boundary: whatever users pass becomes a clean value here, or an error that names the cause."""

import sys
from collections.abc import Collection
from math import inf
from numbers import Integral, Real
from typing import Any

import numpy as np
import psutil
from scipy import sparse
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from optkm.arrays import Array, Index, read_only

_LARGEST = sys.float_info.max


def as_points(X: Any, name: str = "X", *, copy: bool = False, keep_sparse: bool = False) -> Any:
    """A finite, C-ordered float64 matrix, as a read-only view. A sparse one is made dense, or else a new CSR array."""
    if not is_clean(X):
        X = check_array(X, accept_sparse="csr", dtype=np.float64, order="C", input_name=name)
        if sparse.issparse(X) and keep_sparse:
            (X := sparse.csr_array(X, copy=True)).sum_duplicates()
            return X
        X = dense(X)
    return read_only(X.copy() if copy else X)


def dense(X: Any) -> Array:
    """A clean matrix as an array."""
    if isinstance(X, np.ndarray):
        return X
    rows, columns = X.shape
    what, advice = f"a dense copy of {rows} x {columns} sparse values", "select fewer features, or use a model and a"
    require_memory(8 * rows * columns, what, f"{advice} kernel that keep them sparse, such as SVC with RBF")
    return read_only(X.toarray(order="C"))


def is_mostly_zeros(X: Any) -> bool:
    """Whether X is sparse, and so much so that a dense copy would not be both small and faster."""
    return sparse.issparse(X) and X.shape[0] * X.shape[1] > 16 * X.nnz


def is_clean(X: Any) -> bool:
    """Whether X needs no conversion. Asking scikit-learn takes as long as predicting a few hundred rows."""
    plain = type(X) is np.ndarray and X.dtype == np.float64 and X.ndim == 2 and X.size > 0 and X.flags.c_contiguous
    return plain and bool(np.isfinite(X).all())


def as_vector(values: Any, n: int, name: str, each: str = "samples") -> Array:
    """A new float64 array of n finite numbers."""
    try:
        vector = np.array(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be numbers: {error}") from error
    if vector.shape != (n,):
        raise ValueError(f"{name} must have one value for each of the {n} {each}, but its shape is {vector.shape}")
    if not np.isfinite(vector).all():
        raise ValueError(f"{name} contains NaN or infinity, first at position {np.argmin(np.isfinite(vector))}")
    return vector


def as_labels(y: Any, n: int) -> Array:
    """n class labels, none of them missing, as a one-dimensional array of their own type."""
    if not (type(y) is np.ndarray and y.ndim == 1):
        y = column_or_1d(y, warn=True)
    if len(y) != n:
        raise ValueError(f"X and y have inconsistent numbers of samples: {n} and {len(y)}")
    if y.dtype == object and len(kinds := set(map(type, y))) > 1 and not all(issubclass(k, Real) for k in kinds):
        raise ValueError(f"y has missing or mixed labels, of the types {sorted(kind.__name__ for kind in kinds)}")
    if y.dtype == object and not isinstance(y[0], str):
        y = np.array(y.tolist())
    if y.dtype.kind == "f" and not np.isfinite(y).all():
        raise ValueError("Input y contains NaN or infinity, so some labels are missing")
    return y


def as_codes(y: Any, weight: Array) -> Index:
    """The labels of the samples with a positive weight, numbered from 0 in sorted order. There must be two classes."""
    y = as_labels(y, len(weight))[weight > 0]
    if y.dtype.kind not in "biuU":
        check_classification_targets(y)
    if len(classes := np.unique(y)) < 2:
        raise ValueError("at least two classes need a positive weight, but there is only 1 class")
    return classes.searchsorted(y)


def as_targets(y: Any, n: int, name: str = "y") -> Array:
    """n finite numbers to predict, as a new float64 array."""
    if not (type(y) is np.ndarray and y.ndim == 1):
        y = column_or_1d(y, warn=True)
    return as_vector(y, n, name)


def as_weights(sample_weight: Any, n: int) -> Array:
    """n non-negative weights, not all zero. None means ones."""
    if sample_weight is None:
        return np.ones(n)
    weight = as_vector(np.full(n, sample_weight) if np.isscalar(sample_weight) else sample_weight, n, "sample_weight")
    if weight.min() < 0:
        raise ValueError(f"sample_weight must not be negative, but it is {weight.min()} at position {weight.argmin()}")
    if not weight.any():
        raise ValueError("every sample weight is zero; at least one must be positive")
    return weight


def require_number(
    name: str, value: Any, *, above: float = -inf, least: float = -inf, below: float = inf, most: float = _LARGEST
) -> None:
    """Refuse anything but a real number within these bounds. It must be finite, unless `most` is infinite."""
    real = type(value) is float or isinstance(value, Real)
    if not (real and above < value and least <= value <= most and (value < below or below == inf)):
        bounds = {"above": above, "at least": least, "below": below, "at most": most}
        limits = " and ".join(f"{word} {bound:g}" for word, bound in bounds.items() if abs(bound) < _LARGEST)
        kind = "a number" if most == inf else "a finite number"
        raise ValueError(f"{name} must be {kind}{limits and ' that is ' + limits}, not {value!r}")


def require_count(name: str, value: Any, *, least: int) -> None:
    """Refuse anything but an integer that is no less than `least`."""
    if not (isinstance(value, Integral) and int(value) >= least):
        raise ValueError(f"{name} must be an integer of at least {least}, not {value!r}")


def require_flag(name: str, value: Any) -> None:
    """Refuse anything but a truth value. Python would take the word "no" for True."""
    if not (isinstance(value, (int, np.bool_, np.integer)) and value in (0, 1)):
        raise ValueError(f"{name} must be True or False, not {value!r}")


def require_choice(name: str, value: Any, choices: Collection[str]) -> None:
    """Refuse anything but one of these words."""
    if not (isinstance(value, str) and value in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def memory_objection(size: float, what: str, alternative: str) -> str | None:
    """Why `size` bytes for `what` cannot be had, or None if they can."""
    if size < 1e8 or size < (free := psutil.virtual_memory().available):
        return None
    return f"{what} needs about {size / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is free; {alternative}"


def require_memory(size: float, what: str, alternative: str) -> None:
    """Refuse at once what would run out of memory later."""
    if objection := memory_objection(size, what, alternative):
        raise MemoryError(objection)
