"""*Kernel-Free Quadratic Surface Minimax Probability Machine for a Binary Classification Problem*."""

import math
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from common import Data, Study, at_most, show, standardised

import optkm
from optkm.datasets import SHAPES, make_surface
from optkm.experiments import friedman, nemenyi, plots

SMALL = "iris", "hepatitis", "wine", "heart", "heart_c", "haberman", "bupa", "pima"
LARGE = "qsar", "winequality_red", "wireless", "image_segmentation", "abalone", "turkiye"

# The paper does not say how it treats more than two classes. Its figures fit these labels against the rest.
ONE_SIDE = {
    "winequality_red": [6, 7, 8],
    "wireless": [1, 2],
    "image_segmentation": [1, 2, 3, 4, "brickface", "sky", "foliage", "cement"],
    "turkiye": range(1, 8),
}


def regrouped(name: str, data: Data) -> Data:
    return (data[0], np.array([label in ONE_SIDE[name] for label in data[1].tolist()])) if name in ONE_SIDE else data


def methods(study: Study) -> dict[str, Any]:
    """An infeasible hard margin is a failed fit, so it shares the last ranks."""
    powers = 2.0 ** np.array(study.by_effort([0, 3], range(-7, 8, 2), range(-7, 8)))
    Cs, gammas = {"C": powers}, {"gamma": 1 / (2 * powers**2)}
    kernels = {"linear": {"kernel": "linear"}, "poly": {"kernel": "poly", "degree": 2, "gamma": 1, "coef0": 1}}
    hard = {"C": math.inf, "max_time": study.by_effort(1, 1, 60)}
    return {
        **{f"hard SVM, {name}": optkm.SVC(**kernel, **hard) for name, kernel in kernels.items()},
        "hard SVM, RBF": study.tuned(optkm.SVC(**hard), gammas),
        **{f"soft SVM, {name}": study.tuned(optkm.SVC(**kernel), Cs) for name, kernel in kernels.items()},
        "soft SVM, RBF": study.tuned(optkm.SVC(), Cs | gammas),
        **{f"MPM, {name}": optkm.MPMClassifier(**kernel) for name, kernel in kernels.items()},
        "MPM, RBF": study.tuned(optkm.MPMClassifier(kernel="rbf"), gammas),
        "QSSVM": optkm.QSSVC(**hard),
        "soft QSSVM": study.tuned(optkm.QSSVC(), Cs),
        "QSMPM": optkm.QSMPMClassifier(),
    }


def main(study: Study) -> None:
    for shape, ax in zip(SHAPES, plt.subplots(1, 5, figsize=(20, 4), layout="constrained")[1], strict=True):
        X, y = make_surface(shape, random_state=0)
        model = optkm.QSMPMClassifier(ridge=0).fit(X, y)
        plots.decision_surface(model, X, y, ax=ax).set_title(f"{shape}: {model.surface_}, {model.score(X, y):.1%}")
    study.save(ax, "qsmpm_surfaces")

    sets = {name: regrouped(name, data) for name, data in study.load(SMALL + LARGE).items()}
    ridges = {"QSMPM": optkm.QSMPMClassifier(), "QSMPM, ridge=0": optkm.QSMPMClassifier(ridge=0)}
    models = {name: standardised(model) for name, model in (ridges | {"MPM": optkm.MPMClassifier(ridge=0)}).items()}
    show("QSMPM on all rows", study.compare(models, sets, n_splits=10, n_repeats=study.by_effort(1, 10, 10)))

    rows, folds, repeats = study.by_effort((60, 2, 1), (600, 5, 1), (10_000, 10, 10))
    models = {name: standardised(model) for name, model in methods(study).items()}
    sets = {name: at_most(rows, data) for name, data in sets.items()}
    results = study.compare(models, sets, n_splits=folds, n_repeats=repeats)
    show(f"Twelve methods on up to {rows} rows", results, mean_rank=True)
    if len(sets) > 1:
        print(f"\n{friedman(results)}\n{nemenyi(results)}")
        study.save(plots.critical_difference(results), "qsmpm_ranks")


if __name__ == "__main__":
    main(Study(__doc__))
