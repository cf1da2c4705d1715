"""Learned mixtures, ReliefF and kernel PCA against their peers. All times run from the data to the answer."""

from functools import partial
from pathlib import Path
from typing import Any

import cvxpy as cp
import numpy as np
import skrebate
from harness import load, race, show
from scipy.optimize import nnls
from scipy.spatial.distance import pdist, squareform
from scipy.special import softmax
from sklearn import decomposition, svm

import optkm
from optkm.estimators.learned_kernel import DEFAULT_BANK
from optkm.kernels import RBF, PNormT, Polynomial
from optkm.problems import MultiKernelDual, PrincipalComponents, SVMDual


def mkl_by_hand(X: np.ndarray, y: np.ndarray, kernels: list[Any]) -> dict[str, np.ndarray]:
    """The dual, with one cone for each kernel, whose multipliers are the weights."""
    beta, t = cp.Variable(len(y)), cp.Variable()
    factors = [np.linalg.cholesky(kernel(X) + 1e-10 * np.eye(len(y))) for kernel in kernels]
    cones, alpha = [cp.sum_squares(L.T @ beta) / 2 <= t for L in factors], cp.multiply(y, beta)
    cp.Problem(cp.Maximize(y @ beta - t), [*cones, alpha >= 0, alpha <= 1, cp.sum(beta) == 0]).solve(solver="CLARABEL")
    weights = np.ravel([cone.dual_value for cone in cones])
    return {"weights": weights / weights.sum(), "beta": y * SVMDual(X, y).repair(y * beta.value)["alpha"]}


def mkl(folder: Path) -> None:
    rows = []
    for name in "pima", "spambase", "magic":
        X, labels = load(folder, name, 500)
        y, d, answers = 2.0 * labels - 1, X.shape[1], []
        kernels = [
            *(RBF(2.0**k / d) for k in range(-3, 3)),
            PNormT(),
            PNormT(1),
            *(Polynomial(k).normalized() for k in (2, 3)),
        ]
        ours = partial(lambda *model: optkm.solve(MultiKernelDual(*model)), X, y, kernels)
        times = race(
            {"ours": ours, "peer": partial(lambda out, *model: out.append(mkl_by_hand(*model)), answers, X, y, kernels)}
        )
        gaps = {"our gap": ours().gap, "peer's gap": MultiKernelDual(X, y, kernels).certify(answers[0]).gap}
        rows.append(
            {"data": f"{name} 500 x {d}"}
            | gaps
            | {"our s": times["ours"], "vs Clarabel": times["peer"] / times["ours"]}
        )
    show("l1 MKL with 10 kernels", rows)


def script(X: np.ndarray, y: np.ndarray, method: str) -> np.ndarray:
    """The same weights and the fit, by SciPy and scikit-learn. Each distance is computed once."""
    distances = {p: squareform(pdist(X, "minkowski", p=p)) for p in (1, 1.5, 2)}
    K = np.array([(1 + distances[kernel.p]) ** -kernel.v for kernel in DEFAULT_BANK])
    Y = np.where(y[:, None] == y, 1.0, -1.0)
    if method == "polarization":
        scores = np.tensordot(K, np.where(Y > 0, 1 / (1 + distances[2]), -1))
        weights = softmax(4 * scores / np.ptp(scores))
    else:
        means = K.mean(axis=1, keepdims=True)
        centred = (K - means - means.transpose(0, 2, 1) + means.mean(axis=2, keepdims=True)).reshape(len(K), -1)
        L = np.linalg.cholesky(centred @ centred.T)
        weights = nnls(L.T, np.linalg.solve(L, centred @ Y.ravel()))[0]
        weights /= weights.sum()
    mixed = np.tensordot(weights, K, 1)
    svm.SVC(kernel="precomputed").fit(mixed / (mixed.diagonal().mean() - mixed.mean()), y)
    return weights


def mixtures(folder: Path) -> None:
    rows = []
    for name, n in ("pima", 500), ("qsar", None), ("abalone", None), ("magic", 5000):
        X, y = load(folder, name, n)
        for method, options in ("alignment", None), ("polarization", {"bounds": "fixed"}):
            model = optkm.MultiKernelSVC(kernels=DEFAULT_BANK, weights=method, weights_params=options)
            times = race({"ours": partial(model.fit, X, y), "peer": partial(script, X, y, method)})
            np.testing.assert_allclose(model.kernel_weights_, script(X, y, method), atol=1e-5)
            case = {"data": f"{name} {len(X)} x {X.shape[1]}", "weights": method}
            rows.append(case | {"our s": times["ours"], "vs script": times["peer"] / times["ours"]})
    show("MultiKernelSVC.fit with 12 t kernels", rows)


def relief(folder: Path) -> None:
    rows = []
    for name, n in ("magic", 800), ("spambase", 2000), ("magic", 5000):
        X, y = load(folder, name, n)
        ours, peer = optkm.ReliefF(), skrebate.ReliefF(n_neighbors=10, n_jobs=-1)
        times = race({"ours": partial(ours.fit, X, y), "peer": partial(peer.fit, X, y)})
        rows.append(
            {"data": f"{name} {n} x {X.shape[1]}", "our s": times["ours"], "vs skrebate": times["peer"] / times["ours"]}
        )
    show("ReliefF.fit", rows)


def pca(folder: Path) -> None:
    rows = []
    for name, n in ("magic", 2000), ("spambase", None), ("postcode", 3000), ("letter", 10_000):
        X = load(folder, name, n)[0]
        models = {s: decomposition.KernelPCA(10, kernel="rbf", eigen_solver=s) for s in ("arpack", "randomized")}
        models["ours"] = optkm.KernelPCA(10, kernel="rbf")
        times = race({key: partial(model.fit, X) for key, model in models.items()})
        best, exact = min("arpack", "randomized", key=times.get), models["ours"].solution_
        peer_gap = 1 - PrincipalComponents(X, RBF(), 10).certify(models[best].eigenvectors_).lower / exact.upper
        gaps = {"our gap": exact.gap, "peer's gap": peer_gap, "our s": times["ours"]}
        rows.append(
            {"data": f"{name} {len(X)} x {X.shape[1]}", "peer": best}
            | gaps
            | {"vs scikit-learn": times[best] / times["ours"]}
        )
    show("KernelPCA.fit with 10 components", rows)
