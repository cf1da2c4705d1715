"""QSMPM, QSSVM and the smooth SVMs against their peers. All times run from the data to the answer."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cvxpy as cp
import numpy as np
from harness import Row, load, race, show
from scipy.optimize import minimize
from sklearn.datasets import make_classification
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import LinearSVC

import optkm
from optkm.compiled.blas import single_blas
from optkm.losses import smoothing
from optkm.problems import QSMPM, QSSVM, SmoothSVM

RIDGE = 0.1


def contest(ours: Callable[[], Any], peers: dict[str, Callable[[], Any]]) -> Row:
    """Each peer also runs with one BLAS thread, because NumPy's and SciPy's thread pools can starve each other."""
    alone = {f"{name} alone": single_blas(call) for name, call in peers.items()}
    times = race({"ours": ours} | peers | alone)
    ratios = {f"vs {name}": min(times[name], times[f"{name} alone"]) / times["ours"] for name in peers}
    return {"our s": times["ours"]} | ratios


def lifted(X: np.ndarray) -> np.ndarray:
    first, second = np.triu_indices(X.shape[1])
    return np.hstack([X[:, first] * X[:, second] / np.where(first == second, 2, 1), X])


def qsmpm_by_hand(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    Z = lifted(X)
    w, ridge = cp.Variable(Z.shape[1]), RIDGE * np.diag(Z.var(axis=0))
    spread = sum(cp.norm(np.linalg.cholesky(np.cov(Z[y == c].T, bias=True) + ridge).T @ w) for c in (0, 1))
    cp.Problem(cp.Minimize(spread), [(Z[y == 1].mean(axis=0) - Z[y == 0].mean(axis=0)) @ w == 1]).solve("CLARABEL")
    return w.value


def qsmpm(folder: Path) -> None:
    rows = []
    for name in "pima", "magic", "heart", "diabetic_retinopathy", "turkiye", "qsar":
        X, y = load(folder, name)
        y = (2 * y > y.max()).astype(int)
        model, problem = optkm.QSMPMClassifier(ridge=RIDGE), QSMPM(X, y, RIDGE)
        times = contest(partial(model.fit, X, y), {"Clarabel": partial(qsmpm_by_hand, X, y)})
        case = {"data": f"{name} {len(X)} x {X.shape[1]}", "terms": problem.features.size}
        gaps = {"our gap": model.solution_.gap, "peer's gap": problem.certify(qsmpm_by_hand(X, y)).gap}
        rows.append(case | gaps | times)
    show("QSMPMClassifier.fit", rows)


def qssvm_as_written(X: np.ndarray, y: np.ndarray, C: float) -> float:
    """The primal as in its paper, with one gradient for each sample."""
    n, d = X.shape
    A, b, c, slack = (
        cp.Variable((d, d), symmetric=True),
        cp.Variable((1, d)),
        cp.Variable(),
        cp.Variable(n, nonneg=True),
    )
    f = (X[:, :, None] * X[:, None]).reshape(n, -1) @ cp.vec(A, order="C") / 2 + X @ b[0] + c
    objective = cp.Minimize(cp.sum_squares(X @ A + np.ones((n, 1)) @ b) + C * cp.sum(slack))
    problem = cp.Problem(objective, [cp.multiply(2 * y - 1, f) >= 1 - slack])
    return problem.solve("CLARABEL", tol_gap_rel=1e-6, tol_feas=1e-6)


def qssvm_by_hand(X: np.ndarray, y: np.ndarray, C: float) -> float:
    """The primal over the surface's terms, with the squared gradients as one small quadratic form."""
    (n, d), Z = X.shape, lifted(X)
    place, ones = np.zeros((d, d), int), np.column_stack([X, np.ones(n)])
    place[np.triu_indices(d)] = place.T[np.triu_indices(d)] = np.arange(Z.shape[1] - d)
    G, scatter = np.zeros((Z.shape[1],) * 2), ones.T @ ones
    for terms in np.column_stack([place, Z.shape[1] - d + np.arange(d)]):
        G[np.ix_(terms, terms)] += scatter
    w, c, slack = cp.Variable(len(G)), cp.Variable(), cp.Variable(n, nonneg=True)
    objective = cp.Minimize(cp.quad_form(w, cp.psd_wrap(G)) + C * cp.sum(slack))
    problem = cp.Problem(objective, [cp.multiply(2 * y - 1, Z @ w + c) >= 1 - slack])
    return problem.solve("CLARABEL", tol_gap_rel=1e-6, tol_feas=1e-6)


def qssvm(folder: Path) -> None:
    rows = []
    for name, n in ("pima", 500), ("diabetic_retinopathy", 1000), ("abalone", 2000), ("magic", 2000):
        X, y = load(folder, name, n)
        for C in 1, 100:
            ours = partial(lambda *model: optkm.solve(QSSVM(*model)), X, y, C)
            peers = {"as written": partial(qssvm_as_written, X, y, C), "condensed": partial(qssvm_by_hand, X, y, C)}
            np.testing.assert_allclose(qssvm_by_hand(X, y, C), ours().objective, 1e-5)
            case = {"data": f"{name} {n} x {X.shape[1]}", "C": C, "our gap": ours().gap}
            rows.append(case | contest(ours, peers))
    show("solve(QSSVM), against its primal in cvxpy and Clarabel", rows)


def smooth(folder: Path) -> None:
    sets = {name: load(folder, name) for name in ("spambase", "eeg_eye_state", "magic", "adult")}
    sets["magic, a part"] = load(folder, "magic", 4000)
    for n, d in (100_000, 50), (500_000, 20):
        sets[f"synthetic {n}"] = make_classification(n, d, n_informative=d // 2, flip_y=0.05, random_state=0)
    rows = []
    for name, (X, y) in sorted(sets.items(), key=lambda item: len(item[1][1])):
        ours, peer = optkm.SmoothSVC(), LinearSVC(dual=False, C=0.5)
        times = race({"ours": partial(ours.fit, X, y), "peer": partial(peer.fit, X, y)})
        gap = SmoothSVM(X, y, "exact").certify({"w": peer.coef_[0], "b": peer.intercept_[0]}).gap
        case = {"data": f"{name.split()[0].strip(',')} {len(X)} x {X.shape[1]}", "our gap": ours.solution_.gap}
        scores = {"peer's gap": gap, "accuracy": round(ours.score(X, y), 4), "peer's": round(peer.score(X, y), 4)}
        rows.append(case | scores | {"our s": times["ours"], "vs LinearSVC": times["peer"] / times["ours"]})
    show("SmoothSVC.fit, linear", rows)


def by_lbfgsb(X: np.ndarray, y: np.ndarray, C: float, tol: float) -> None:
    """SciPy on the same objective, stopped as soon as it has the same certified gap."""
    Z, f, last = (2 * y - 1)[:, None] * np.column_stack([rbf_kernel(X), np.ones(len(X))]), smoothing("pade33"), {}

    def objective(u: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope, _ = f.derivatives(1 - Z @ u, 10)
        last.update(value=(u @ u + C * value @ value) / 2, gradient=u - C * (value * slope) @ Z)
        return last["value"], last["gradient"]

    def stop(_: np.ndarray) -> None:
        if last["gradient"] @ last["gradient"] / 2 <= tol * last["value"]:
            raise StopIteration

    minimize(
        objective, np.zeros(Z.shape[1]), jac=True, method="L-BFGS-B", callback=stop, options={"ftol": 0, "gtol": 0}
    )


def kernel_smooth(folder: Path) -> None:
    rows = []
    for name, n in ("qsar", None), ("diabetic_retinopathy", None), ("banknote", None), ("magic", 2000):
        X, y = load(folder, name, n)
        for C in 1, 10:
            ours = optkm.SmoothSVC(kernel="rbf", gamma="auto", C=C)
            times = contest(partial(ours.fit, X, y), {"L-BFGS-B": partial(by_lbfgsb, X, y, C, ours.tol)})
            case = {"data": f"{name} {len(X)} x {X.shape[1]}", "C": C, "our gap": ours.solution_.gap}
            rows.append(case | times)
    show("SmoothSVC.fit, RBF", rows)
