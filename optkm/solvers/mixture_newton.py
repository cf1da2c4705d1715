"""Newton's method on the weights of a mixture, over warm-started solves of its QPs.

J(ω), the negated sum of the QPs' minima, is convex. Its gradient is -½q, with q_s = Σ xᵀK_s x, and its Hessian follows
from how the free variables respond to ω. Steps are damped as by Levenberg and Marquardt.

Where the QPs have many solutions, J has kinks, and only some of those solutions close the gap. So once progress stalls,
a proximal term around the last x makes J smooth, and its centre moves whenever the smooth problem is nearly solved.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from optkm.arrays import Array, dot
from optkm.compiled.threads import parallel_map_in_turns
from optkm.forms import BoxQP, MixtureQP
from optkm.forms.mixture_qp import dual_norm, normalised
from optkm.solvers.newton import Hessian, NewtonSystem
from optkm.solvers.protocol import Run
from optkm.solvers.working_set import State, survey

Inner = Callable[[BoxQP, Array | None, Run], Iterator[Array]]

_FREE = 1500  # the most free variables of a QP that enter the Hessian; leaving some out only makes it smaller


class _Iterate(NamedTuple):
    weights: Array
    qps: Sequence[BoxQP]  # with the proximal term, if there is one
    xs: Sequence[Array]
    value: float  # J
    gap: float  # of the QPs without the proximal term


def newton_on_weights(
    form: MixtureQP, start: tuple[Array, Sequence[Array]] | None, run: Run, inner: Inner
) -> Iterator[tuple[Array, Sequence[Array]]]:
    """Yield points whose gap is within the tolerance, and at the end the best one."""
    tol, accuracy, damping, stiffness = run.tol, 1e-3, 0.1, 0.0
    centres: Sequence[Array] = ()

    def solve(weights: Array, starts: Sequence[Array] | None) -> _Iterate:
        plain = form.at(weights)
        qps = [_proximal(qp, x, stiffness) for qp, x in zip(plain, centres, strict=True)] if centres else plain

        def one(k: int) -> Array:
            part = Run(accuracy, max_time=run.time_left)
            qp, found = qps[k], list[tuple[float, int, Array]]()
            for x in inner(qp, None if starts is None else starts[k], part):
                found.append((_gap(qp, x), len(found), x))
                if found[-1][0] <= 2 * max(accuracy, run.tol / 50) * abs(qp.objective(x, qp.residual(x))) or part.limit:
                    break
            return min(found)[2]

        xs = parallel_map_in_turns(one, range(len(qps)))
        run.iterations += 1
        value = -sum(qp.objective(x, qp.residual(x)) for qp, x in zip(qps, xs, strict=True))
        return _Iterate(weights, qps, xs, value, sum(_gap(qp, x) for qp, x in zip(plain, xs, strict=True)))

    here = solve(normalised(np.ones(form.size) if start is None else start[0], form.norm), start and start[1])
    best, mark, stalls, solved_to = (np.inf, here), np.inf, 0, accuracy
    failures = 0  # iterates whose QPs rounding has left unsolved
    while stalls < 60 and failures < 8 and tol > 1e-16:
        products = form.products(here.xs)
        q = np.sum([np.einsum("si,i->s", rows, x) for rows, x in zip(products, here.xs, strict=True)], axis=0)
        regret, size = (dual_norm(q, form.norm) - here.weights @ q) / 2, abs(here.value) + 1e-300
        run.record(gap := min((regret + here.gap) / size, 1.0))
        best = (gap, here) if gap <= best[0] else best
        if run.limit or not here.value:
            break
        if gap <= 0.9 * tol:
            yield here.weights, here.xs
            tol /= 4
        mark, stalls = (gap, 0) if gap < 0.7 * mark else (mark, stalls + 1)
        failures = failures + 1 if here.gap > size / 2 and not centres else 0
        # The regret follows the error in x. That is about the QPs' gap at a kink, but its root if they are smooth.
        smooth = any(qp.curvature.any() for qp in here.qps)
        accuracy = min(accuracy, max(gap**2 / 100, 1e-15) if smooth else max(min(gap**2, gap / 100), tol / 50))
        noise = sum(qp.gram.rounding(x) * dot(abs(x), qp.gram.lengths) for qp, x in zip(here.qps, here.xs, strict=True))
        accuracy = max(accuracy, noise / size)
        if stalls and stalls % 8 == 0:
            stiffness = stiffness / 10 if stiffness else 1e-3
        if stiffness and (not centres or regret < here.gap):
            centres, damping = here.xs, min(damping, 1.0)
        if centres is here.xs or (not centres and 10 * regret < here.gap and accuracy < solved_to):
            here, solved_to = solve(here.weights, here.xs), accuracy
            continue
        curvature = sum(_curvature(*own) for own in zip(here.qps, here.xs, products, strict=True))
        for refused in range(12):
            weights, promised = _step(here.weights, q / 2, curvature + damping * np.diag(q + 1e-9 * q.max()), form.norm)
            trial = solve(weights, here.xs)
            gained = here.value - trial.value + ((accuracy if smooth else accuracy**2) + 1e-14) * size
            gained += here.gap if refused >= 2 else 0.0  # J may have been underestimated here, by up to this much.
            damping = max(damping * (0.1 if gained > 0.6 * promised else 1 if gained > 0.2 * promised else 8), 1e-9)
            if gained > 0 or run.limit:
                break
        here = trial if gained > 0 else here
    yield best[1].weights, best[1].xs


def _proximal(qp: BoxQP, centre: Array, stiffness: float) -> BoxQP:
    rho = stiffness * float(qp.gram.diagonal.mean() or 1.0)
    constant = qp.constant + rho * dot(centre, centre) / 2
    return replace(qp, linear=qp.linear + rho * centre, curvature=qp.curvature + rho, constant=constant)


def _gap(qp: BoxQP, x: Array) -> float:
    state = State(x, qp.residual(x), qp.low, qp.high, qp.curvature, qp.group)
    return survey(state, np.empty((len(qp.totals) + 1, 4)), 0.0)[1]


def _curvature(qp: BoxQP, x: Array, products: Array) -> Array:
    """One QP's part of J's Hessian: Fᵀ K⁻¹ F on the free variables, for moves that keep their sums."""
    free = np.flatnonzero((qp.low < x) & (x < qp.high))
    free = free[:: 1 + len(free) // _FREE]
    if not len(free):
        return np.zeros((len(products),) * 2)
    face, F = qp.take(free), products[:, free]
    hessian = Hessian(face.gram.toarray(), False, face.curvature, face.gram.diagonal + face.curvature)
    return F @ NewtonSystem(face, hessian, 1e-9 * (hessian.diagonal + hessian.diagonal.mean()) + 1e-100).responses(F.T)


def _step(weights: Array, pull: Array, curvature: Array, norm: float) -> tuple[Array, float]:
    """The weights that minimise J's quadratic model, whose gradient is -pull, and the decrease that it promises."""
    if norm > 1:  # The budget's own curvature keeps all weights positive, so it is the only constraint.
        weights = np.maximum(weights, 1e-100)
        normal = weights ** (norm - 1)
        curvature = curvature + np.diag((weights @ pull) * (norm - 1) * normal / weights)
    scale = np.sqrt(abs(curvature.diagonal())) + 1e-150
    eigenvalues, axes = np.linalg.eigh(curvature / scale / scale[:, None])
    roots = np.sqrt(np.maximum(eigenvalues, 1e-12))[:, None]
    R, inverse = roots * axes.T * scale, axes.T / roots / scale  # curvature = RᵀR, and inverse = R⁻ᵀ
    if norm > 1:
        a, b = inverse @ pull, inverse @ normal
        new = np.maximum(weights + (a - b * (a @ b) / (b @ b)) @ inverse, weights / 100)
    else:
        # On the simplex the model is a distance from a convex hull, which one more row turns into least squares.
        corners = R - (R @ weights + inverse @ (pull - weights @ pull))[:, None]
        corners /= np.linalg.norm(corners @ weights) or 1.0
        new = nnls(np.vstack([corners, np.ones(len(pull))]), np.eye(len(pull) + 1)[-1], maxiter=100 * len(pull))[0]
    new = normalised(new, norm)
    return new, float(pull @ (new - weights) - (new - weights) @ curvature @ (new - weights) / 2 * (norm == 1))
