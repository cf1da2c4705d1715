"""`solve` against cvxpy and Clarabel. Both times run from the data to the answer."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cvxpy as cp
import numpy as np
from harness import Row, load, race, show
from sklearn.metrics.pairwise import rbf_kernel

import optkm
from optkm import losses
from optkm.problems import KernelRisk, SVMDual


def by_hand(X: np.ndarray, y: np.ndarray, loss: losses.Loss, C: float) -> np.ndarray:
    """β from the dual, written as an expert would. Clarabel is several times faster on it than on the primal."""
    sign, terms = y if loss.on == "margin" else np.ones(len(y)), loss.pieces.terms()
    beta, parts = cp.Variable(len(y)), [cp.Variable(len(y)) for _ in terms[1:]]
    parts.append(cp.multiply(sign, beta) - sum(parts))
    gain, constraints = y @ beta - cp.quad_form(beta, cp.psd_wrap(rbf_kernel(X))) / 2, [cp.sum(beta) == 0]
    for term, part in zip(terms, parts, strict=True):
        gain -= term.centre * cp.sum(part) + (term.curvature / (2 * C) * cp.sum_squares(part) if term.curvature else 0)
        constraints += [part >= C * term.low] if term.low > -np.inf else []
        constraints += [part <= C * term.high] if term.high < np.inf else []
    cp.Problem(cp.Maximize(gain), constraints).solve(solver="CLARABEL", tol_gap_rel=1e-6, tol_feas=1e-6)
    return beta.value


def compare(declare: Callable[[], Any], *model: Any) -> Row:
    """Ours is held to a gap of 1e-6, or to the peer's if that is less."""
    peer = KernelRisk(*model[:3], C=model[3])
    gap = peer.certify(peer.repair(by_hand(*model))).gap

    def ours() -> optkm.Solution:
        return optkm.solve(declare(), tol=min(max(gap, 1e-11), 1e-6))

    times = race({"ours": ours, "peer": partial(by_hand, *model)})
    return {
        "our gap": ours().gap,
        "peer's gap": gap,
        "our s": times["ours"],
        "vs Clarabel": times["peer"] / times["ours"],
    }


def solve(folder: Path) -> None:
    rows = []
    for name, n in ("pima", 500), ("spambase", 1000), ("magic", 1000), ("adult", 2000):
        X, y = load(folder, name, n)
        for C in 1, 100:
            row = compare(partial(SVMDual, X, y, C=C), X, 2.0 * y - 1, losses.Hinge(), C)
            rows.append({"data": f"{name} {n} x {X.shape[1]}", "C": C} | row)
    show("solve(SVMDual)", rows)


def parts(folder: Path) -> None:
    X, y = load(folder, "magic", 1000)
    margin = losses.SquaredHinge(), losses.Pinball(0.3), losses.HuberizedHinge(0.5)
    residual = losses.Squared(), losses.Quantile(0.9), losses.EpsilonInsensitive(0.1), losses.Huber(0.5)
    rows = []
    for loss in *margin, *residual:
        data = (X, 2.0 * y - 1) if loss.on == "margin" else (X[:, 1:], X[:, 0])
        rows.append({"loss": repr(loss)} | compare(partial(KernelRisk, *data, loss), *data, loss, 1))
    show("solve(KernelRisk) on 1000 rows of magic, C = 1", rows)
