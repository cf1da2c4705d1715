"""Newton steps on the free variables of a box QP with one sum. They finish what pair steps would crawl through."""

import numpy as np

from optkm.arrays import Array, Index
from optkm.compiled.jit import brief, entry, inner
from optkm.solvers.working_set import State

_DAMPING = 1e-12  # of the diagonal. Along a direction without curvature, the step then runs into a bound.


@brief
def face_work(free: float, steps: float) -> float:
    """About the nanoseconds that `settle_face` takes. A large factor does not stay in cache."""
    return free**2 * (2 + free / 60 + steps / 6) * max(1.0, free / 400)


@brief
def face_steps(free: float, spent: float) -> int:
    """The steps that are due after pair steps have `spent` this much: none, until that is twice a factorisation."""
    return int(1 + 6 * spent / free**2 / max(1.0, free / 400)) if free > 1 and spent > 2 * face_work(free, 0.0) else 0


@inner
def _subtract(target: Array, factor: float, source: Array, start: int) -> None:
    for j in range(np.uintp(start), np.uintp(len(target))):
        target[j] -= factor * source[j]


@inner
def _factorise(R: Array) -> bool:
    """Overwrite the upper triangle of a matrix by its Cholesky factor, and say whether it has one."""
    for i in range(len(R)):
        row = R[i]
        for k in range(0, i - 3, 4):
            a, b, c, d = R[k, i], R[k + 1, i], R[k + 2, i], R[k + 3, i]
            for j in range(np.uintp(i), np.uintp(len(R))):
                row[j] -= a * R[k, j] + b * R[k + 1, j] + c * R[k + 2, j] + d * R[k + 3, j]
        for k in range(i - i % 4, i):
            _subtract(row, R[k, i], R[k], i)
        if not row[i] > 0:
            return False
        scale = 1 / np.sqrt(row[i])
        for j in range(np.uintp(i), np.uintp(len(R))):
            row[j] *= scale
    return True


@inner
def _hold(R: Array, k: int, a: Array, b: Array) -> None:
    """Take variable k out of the factor, and out of a = R⁻ᵀu and b = R⁻ᵀv, by plane rotations."""
    spare = R[k]
    for i in range(k + 1, len(R)):
        if spare[i]:
            row = R[i]
            inverse = 1 / np.sqrt(row[i] ** 2 + spare[i] ** 2)
            c, s = row[i] * inverse, spare[i] * inverse
            for j in range(np.uintp(i), np.uintp(len(R))):
                row[j], spare[j] = c * row[j] + s * spare[j], c * spare[j] - s * row[j]
            a[i], a[k] = c * a[i] + s * a[k], c * a[k] - s * a[i]
            b[i], b[k] = c * b[i] + s * b[k], c * b[k] - s * b[i]
    for i in range(len(R)):
        R[i, k] = spare[i] = 0.0
    R[k, k], a[k], b[k] = 1.0, 0.0, 0.0


@entry
def settle_face(K: Array, state: State, free: Index, most: int) -> int:
    """Minimise over these variables in place, holding each that reaches a bound, for at most so many steps.

    Return the number of steps. The residual is not updated.
    """
    x, m = state.x, len(free)
    R, a, b, direction = np.empty((m, m)), np.empty(m), np.ones(m), np.empty(m)
    for i in range(m):
        for j in range(i, m):
            R[i, j] = K[np.uintp(free[i]), np.uintp(free[j])]
        R[i, i] *= 1 + _DAMPING
        a[i] = state.residual[free[i]] - state.residual[free[0]]
    if not _factorise(R):
        return 0
    for i in range(m):
        a[i], b[i] = a[i] / R[i, i], b[i] / R[i, i]
        _subtract(a, a[i], R[i], i + 1)
        _subtract(b, b[i], R[i], i + 1)
    for steps in range(1, min(most, m - 1) + 1):
        along = length = 0.0
        for i in range(m):
            along, length = along + a[i] * b[i], length + b[i] * b[i]
        _subtract(a, along / length, b, 0)  # This keeps the sum.
        share, blocker = 1.0, -1
        for i in range(m - 1, -1, -1):
            total, t = a[i], free[i]
            for j in range(np.uintp(i + 1), np.uintp(m)):
                total -= R[i, j] * direction[j]
            direction[i] = move = total / R[i, i]
            room = (state.high[t] if move > 0 else state.low[t]) - x[t]
            if abs(room) < share * abs(move):
                share, blocker = room / move, i
        for i in range(m):
            t = free[i]
            x[t] = min(max(x[t] + share * direction[i], state.low[t]), state.high[t])
            a[i] *= 1 - share
        if blocker < 0:
            return steps
        t = free[blocker]
        x[t] = state.high[t] if direction[blocker] > 0 else state.low[t]
        _hold(R, blocker, a, b)
    return most
