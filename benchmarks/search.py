"""The grid search and leave-one-out against scikit-learn's, on two processes."""

from functools import partial
from pathlib import Path

import numpy as np
from harness import load, race, show
from sklearn import model_selection, svm
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import optkm

SETS = ("sonar", None), ("pima", None), ("qsar", None), ("abalone", None), ("magic", 5000)


def search(folder: Path) -> None:
    for scaled in False, True:
        rows, prefix = [], "svc__" * scaled
        for name, size in SETS:
            X, y = load(folder, name, size)
            grid = {f"{prefix}C": 4.0 ** np.arange(-2, 5), f"{prefix}gamma": 4.0 ** np.arange(-2, 3) / X.shape[1]}
            models = optkm.SVC(), svm.SVC(cache_size=2000)
            models = [make_pipeline(StandardScaler(), model) if scaled else model for model in models]
            ours, peer = optkm.GridSearchCV(models[0], grid), model_selection.GridSearchCV(models[1], grid, n_jobs=2)
            times = race({"ours": partial(ours.fit, X, y), "peer": partial(peer.fit, X, y)})
            apart = abs(ours.cv_results_["mean_test_score"] - peer.cv_results_["mean_test_score"]).max()
            case = {"data": f"{name} {len(X)} x {X.shape[1]}", "scores differ by": round(apart, 4)}
            rows.append(case | {"our s": times["ours"], "vs scikit-learn": times["peer"] / times["ours"]})
        show(f"GridSearchCV, 7 x 5 candidates and 5 folds{', with a scaler' * scaled}", rows)


def loo(folder: Path) -> None:
    rows = []
    for name, C in ("magic", 1), ("spambase", 10), ("qsar", 100):
        X, y = load(folder, name, 1000)
        ours = partial(optkm.leave_one_out, optkm.SVC(C=C, gamma="auto"), X, y)
        folds, answers = model_selection.LeaveOneOut(), []
        peer = partial(model_selection.cross_val_predict, svm.SVC(C=C, gamma="auto"), X, y, cv=folds, n_jobs=2)
        times = race({"ours": ours, "peer": partial(lambda out, call: out.append(call()), answers, peer)})
        case = {"data": f"{name} 1000 x {X.shape[1]}", "C": C, "refits": ours().refits}
        case["predictions that differ"] = (ours().predictions != answers[0]).sum()
        rows.append(case | {"our s": times["ours"], "vs scikit-learn": times["peer"] / times["ours"]})
    show("leave_one_out", rows)
