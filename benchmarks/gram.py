"""The t kernel's Gram matrix against SciPy, and fits with other kernels than RBF."""

from functools import partial
from pathlib import Path

import numpy as np
from harness import load, race, show
from scipy.spatial.distance import pdist, squareform

import optkm
from optkm.kernels import RBF, Laplacian, PNormT


def by_scipy(X: np.ndarray, p: float) -> np.ndarray:
    return 1 / (1 + squareform(pdist(X, "minkowski", p=p)))


def gram(folder: Path) -> None:
    rows = []
    for name, n in ("sonar", None), ("pima", None), ("magic", 3000), ("spambase", 2000), ("postcode", 1000):
        X = load(folder, name, n)[0]
        for p in 1.5, 1.7:
            times = race({"ours": partial(PNormT(p), X), "peer": partial(by_scipy, X, p)})
            np.testing.assert_allclose(PNormT(p)(X), by_scipy(X, p), rtol=1e-13)
            case = {"data": f"{name} {len(X)} x {X.shape[1]}", "p": p}
            rows.append(case | {"our s": times["ours"], "vs pdist": times["peer"] / times["ours"]})
    show("The t kernel's Gram matrix, in float64", rows)

    X, y = load(folder, "magic")
    kernels = RBF(), Laplacian(), PNormT(), 0.5 * RBF() + 0.5 * PNormT(), PNormT(1.5), PNormT(1.7)
    times = race({repr(kernel): partial(optkm.SVC(kernel=kernel).fit, X, y) for kernel in kernels})
    show("SVC.fit on magic, by kernel", [{"kernel": kernel, "our s": seconds} for kernel, seconds in times.items()])
