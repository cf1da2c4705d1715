"""Recognise a box QP in what cvxpy compiles a model to."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import linalg, sparse

from optkm.arrays import EPSILON, Array, Index
from optkm.forms.box_qp import BoxQP
from optkm.kernels import IndefiniteKernelError, Precomputed
from optkm.kernels.definiteness import judge
from optkm.kernels.gram import Gram

if TYPE_CHECKING:
    import cvxpy as cp


class NotBoxQP(Exception):
    """The message says what in the model is in the way."""


@dataclass(frozen=True)
class Recognised:
    """A model as a form. The form's x is `scale` times the model's variables, end to end in Fortran order."""

    form: BoxQP
    scale: Array
    directions: Array  # (group, equality): how the groups' multipliers follow from those of the model's equalities

    def multipliers(self, levels: Array) -> Array:
        sizes = abs(self.directions).max(axis=0, initial=1e-300)
        return np.linalg.lstsq(self.directions / sizes, levels)[0] / sizes


def recognise(model: cp.Problem) -> Recognised:
    """Eliminate cvxpy's own variables, read the inequalities as bounds, and scale the equalities into sums."""
    import cvxpy as cp

    if not model.is_qp() or model.is_mixed_integer():
        raise NotBoxQP("it is not a continuous quadratic program")
    if any(v.is_complex() or v.attributes["sparsity"] or (v.ndim > 1 and v.is_symmetric()) for v in model.variables()):
        raise NotBoxQP("it has a complex, sparse or symmetric variable")
    data, chain, inverse = model.get_problem_data(cp.OSQP)
    renamed, first = chain.compose_var_id_map(), data["param_prob"].var_id_to_col
    own = np.concatenate([first[renamed.get(v.id, [v.id])[0]] + np.arange(v.size) for v in model.variables()])
    low, high = _bounds(sparse.csr_array(data["F"]), data["G"], own)
    T, t, A, b = _eliminate(sparse.csr_array(data["A"]), data["b"], own)
    P, q = data["P"], data["q"]
    hessian, linear, constant = T.T @ (P @ T), -T.T @ (q + P @ t), inverse[-1]["offset"] + t @ (q + P @ t / 2)

    sizes = np.where(A.any(axis=1), abs(A).max(axis=1), 1.0)
    group, scale, directions, totals = _groups(A / sizes[:, None], b / sizes)
    hessian, (low, high) = hessian / scale / scale[:, None], np.sort([low * scale, high * scale], axis=0)
    low, high = _implied(low, high, group, totals)
    hessian, curvature = (hessian + hessian.T) / 2, 0.0
    if not np.isfinite([low, high]).all():  # Only curvature can bound the gap along an endless ray.
        least, size = linalg.eigvalsh(hessian, subset_by_index=(0, 0))[0], abs(hessian).sum(axis=0).max()
        if (curvature := least - 100 * EPSILON * size) <= 1e-12 * size:
            raise NotBoxQP("a variable has no bound and the objective is not strictly convex, so no gap can be proved")
        hessian[np.diag_indices_from(hessian)] -= curvature
    gram = Gram.of(Precomputed(), np.ascontiguousarray(hessian))
    try:
        judge(gram, "raise")
    except IndefiniteKernelError:
        raise ValueError("the model's quadratic form is indefinite; write it by KernelSpace.quad_form") from None
    form = BoxQP(gram, linear / scale, np.full(len(own), curvature), low, high, group, totals, True, float(constant))
    return Recognised(form, scale, directions * sizes)


def _bounds(F: Any, g: Array, own: Index) -> tuple[Array, Array]:
    """The bounds that F x ≤ g puts on the model's own variables."""
    F.eliminate_zeros()
    if (np.diff(F.indptr) != 1).any() or not np.isin(F.indices, own).all():
        raise NotBoxQP("it has an inequality, or a function such as pos or abs, that is not a bound on one variable")
    low, high, upper = np.full(F.shape[1], -np.inf), np.full(F.shape[1], np.inf), F.data > 0
    np.minimum.at(high, F.indices[upper], (g / F.data)[upper])
    np.maximum.at(low, F.indices[~upper], (g / F.data)[~upper])
    if (low > high).any():
        raise NotBoxQP("it is infeasible, as its bounds contradict each other")
    return low[own], high[own]


def _eliminate(A: Any, b: Array, own: Index) -> tuple[Array, Array, Array, Array]:
    """Write all variables as T x + t in the model's own. Also return the equalities that define no other variable."""
    others = np.setdiff1d(np.arange(A.shape[1]), own)
    row, column, value = sparse.find(A[:, others])
    if not len(others) == len(row) == len(set(row)) == len(set(column)):
        raise NotBoxQP("cvxpy adds variables to it that no equality defines")
    T, t, dense = np.zeros((A.shape[1], len(own))), np.zeros(A.shape[1]), A[:, own].toarray()
    T[own, np.arange(len(own))] = 1
    T[others[column]], t[others[column]] = -dense[row] / value[:, None], b[row] / value
    return T, t, np.delete(dense, row, axis=0), np.delete(b, row)


def _groups(A: Array, b: Array) -> tuple[Index, Array, Array, Array]:
    """Group the variables whose columns in A x = b are parallel. If those are independent, each group has one sum."""
    tied = np.flatnonzero(A.any(axis=0))
    scale = np.ones(A.shape[1])
    scale[tied] = [column[column != 0][0] for column in A.T[tied]]
    columns = A.T[tied] / scale[tied, None]
    _, examples, place = np.unique(columns.round(14) + 0.0, axis=0, return_index=True, return_inverse=True)
    directions, group = columns[examples], np.full(A.shape[1], len(examples))
    totals, _, rank, _ = np.linalg.lstsq(directions.T, b)
    if rank < len(directions):
        raise NotBoxQP("its equalities overlap, and the native solver takes one sum for each disjoint group")
    rounding = 1e-12 * (abs(totals) @ abs(directions) + abs(b)) + 1e-15 * abs(b).max(initial=0)
    if (abs(totals @ directions - b) > rounding).any():
        raise NotBoxQP("it is infeasible, as its equalities contradict each other")
    group[tied] = place
    return group, scale, directions, totals


def _implied(low: Array, high: Array, group: Index, totals: Array) -> tuple[Array, Array]:
    """Replace infinite bounds by those that the sums imply, as on a simplex."""
    for number, total in enumerate(totals):
        members = group == number
        above, below = total - low[members].sum(), high[members].sum() - total
        if min(above, below) < -1e-12 * abs(total):
            raise NotBoxQP("it is infeasible, as no point within its bounds meets its equalities")
        if np.isfinite(above):
            high = np.where(members & np.isinf(high), low + above, high)
        elif np.isfinite(below):
            low = np.where(members & np.isinf(low), high - below, low)
    return low, high
