"""QSMPM, QSSVM and the smooth SVMs against their peers. All times run from the data to the answer."""

from functools import partial
from pathlib import Path

import cvxpy as cp
import numpy as np
from harness import load, race, show
from scipy.optimize import minimize
from sklearn.datasets import make_classification
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import LinearSVC

import optkm
from optkm.losses import smoothing
from optkm.problems import QSMPM, QSSVM, SmoothSVM

RIDGE = 0.1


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
    for name in "pima", "abalone", "magic", "heart", "diabetic_retinopathy", "qsar":
        X, y = load(folder, name)
        model, problem = optkm.QSMPMClassifier(ridge=RIDGE), QSMPM(X, y, RIDGE)
        times = race({"ours": partial(model.fit, X, y), "peer": partial(qsmpm_by_hand, X, y)})
        case = {"data": f"{name} {len(X)} x {X.shape[1]}", "terms": problem.features.size}
        gaps = {"our gap": model.solution_.gap, "peer's gap": problem.certify(qsmpm_by_hand(X, y)).gap}
        rows.append(case | gaps | {"our s": times["ours"], "vs Clarabel": times["peer"] / times["ours"]})
    show("QSMPMClassifier.fit", rows)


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
            times = race({"ours": ours, "peer": partial(qssvm_by_hand, X, y, C)})
            np.testing.assert_allclose(qssvm_by_hand(X, y, C), ours().objective, 1e-5)
            case = {"data": f"{name} {n} x {X.shape[1]}", "C": C, "our gap": ours().gap}
            rows.append(case | {"our s": times["ours"], "vs Clarabel": times["peer"] / times["ours"]})
    show("solve(QSSVM)", rows)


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
            times = race({"ours": partial(ours.fit, X, y), "peer": partial(by_lbfgsb, X, y, C, ours.tol)})
            case = {"data": f"{name} {len(X)} x {X.shape[1]}", "C": C, "our gap": ours.solution_.gap}
            rows.append(case | {"our s": times["ours"], "vs L-BFGS-B": times["peer"] / times["ours"]})
    show("SmoothSVC.fit, RBF", rows)
