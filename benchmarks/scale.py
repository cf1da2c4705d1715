"""Linear kernels, sparse input, many rows, and the share of the machine's limit that the main loops reach."""

import warnings
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from estimators import compare
from harness import Row, load, race, show, synthetic, timed
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.svm import LinearSVC

import optkm
from optkm.kernels import RBF, Linear, LowRank
from optkm.kernels.gram import Gram
from optkm.problems import KernelRisk


def linear(folder: Path) -> None:
    """LIBLINEAR penalises its bias, so its gap is that of its own model. It may stop at its default `max_iter`."""
    rows, X, y = [], *synthetic(100_000, 50)
    cases = [("made up", X, y, C) for C in (0.01, 1, 100)] + [("adult", *load(folder, "adult"), 1)]
    for name, X, y, C in cases:
        peer, problem = LinearSVC(loss="hinge", C=C), KernelRisk(X, y, kernel=Linear(), C=C, bias="penalized")
        with warnings.catch_warnings(action="ignore"):
            w, b = peer.fit(X, y).coef_[0], peer.intercept_[0]
            primal = (w @ w + b * b) / 2 + C * np.maximum(1 - problem.y * (X @ w + b), 0).sum()
            gap = 1 - optkm.solve(problem, tol=1e-9).objective / primal
            ours = optkm.SVC(kernel="linear", C=C, tol=np.clip(gap, 1e-9, 1e-4))
            times = race({"ours": partial(ours.fit, X, y), "peer": partial(peer.fit, X, y)})
        case = {"data": f"{name} {len(X)} x {X.shape[1]}", "C": C, "our gap": ours.solution_.gap, "peer's gap": gap}
        rows.append(case | {"our s": times["ours"], "vs LIBLINEAR": times["peer"] / times["ours"]})
    show("SVC.fit, linear", rows)

    rows = []
    for name in "magic", "spambase", "adult":
        X, y = load(folder, name, 2000, standardised=False)
        seconds = race({"ours": partial((model := optkm.SVC(kernel="linear", C=1e7)).fit, X, y)})["ours"]
        rows.append({"data": name, "status": model.solution_.status, "our gap": model.solution_.gap, "our s": seconds})
    show("SVC.fit, linear, on 2000 unscaled rows with C = 1e7", rows)


def documents(n: int, d: int, length: int = 80) -> tuple[sparse.csr_matrix, np.ndarray]:
    """The tf-idf of words that follow Zipf's law, with other frequencies in each of two classes."""
    rng, zipf = np.random.default_rng(0), 1 / np.arange(20, d + 20)
    y, words = rng.integers(2, size=n), np.empty((n, length), int)
    for label in 0, 1:
        odds = zipf * rng.lognormal(0, 0.3, d)
        words[y == label] = rng.choice(d, (np.sum(y == label), length), p=odds / odds.sum())
    counts = sparse.csr_matrix((np.ones(words.size), (np.arange(n).repeat(length), words.ravel())), (n, d))
    return TfidfTransformer().fit_transform(counts), y


def sparse_input(_: Path) -> None:
    X, y = documents(20_000, 100_000)
    rows = [{"kernel": k} | compare("SVC", X, y, ["scikit-learn"], kernel=k)[0] for k in ("linear", "poly", "rbf")]
    show("SVC.fit, 20,000 x 100,000 sparse", rows)


def _alone(n: int, most: int, kernel: Any) -> Row:
    """A fit on n of `most` rows in a new process, whose peak memory is then the fit's, with Python and all the data."""
    model, (X, y) = optkm.SVC(kernel=kernel), synthetic(most + 5000, 20)
    model.fit(X[:5000], y[:5000])
    row = {"n": n, "our s": timed(partial(model.fit, X[:n], y[:n])), "our gap": model.solution_.gap}
    row |= {"support vectors": len(model.support_), "test accuracy": model.score(X[-5000:], y[-5000:])}
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    return row | {"peak GB": int(peak.split()[1]) * 1024e-9}


def large(_: Path) -> None:
    with get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for kernel, sizes in (RBF(), (20_000, 50_000, 100_000, 200_000)), (LowRank(RBF()), (100_000, 1_000_000)):
            show(f"SVC.fit, {kernel!r}, by n", [pool.apply(_alone, (n, sizes[-1], kernel)) for n in sizes])
    show("SVC.fit, RBF, 200,000 x 20", [compare("SVC", *synthetic(200_000, 20), ["f32"])[0]])


def limit(_: Path) -> None:
    """Only the 2 d operations of each distance count, and not those of the exponential."""
    for dtype in np.float32, np.float64:
        A, rows = np.ones((3000, 3000), dtype), []
        for d in 20, 100, 1000:
            gram, n = Gram.of(RBF(), synthetic(20_000, d)[0]), 2000
            ours = partial(gram.combine, np.arange(n), np.ones(n), dtype)
            times = race({"ours": ours, "BLAS": partial(np.matmul, A, A.copy())})
            rate, best = 2e-9 * d * n * len(gram) / times["ours"], 2e-9 * len(A) ** 3 / times["BLAS"]
            rows.append({"d": d, "GFLOP/s": rate, "BLAS GFLOP/s": best, f"of the BLAS rate, d = {d}": rate / best})
        show(f"RBF products in {dtype.__name__}", rows)
