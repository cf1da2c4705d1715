"""*Weighted p-norm distance t kernel SVM classification algorithm based on improved polarization*."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from common import Study, at_most, show, show_frame, standardised
from sklearn.decomposition import PCA
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import Pipeline, make_pipeline

import optkm
from optkm.experiments import optimal_rates, paired_t, plots
from optkm.kernels import Kernel, Laplacian, Linear, PNormT

# As printed: p, the weights, the first kernel's v, the second kernel or its v, and the two p of the paired test.
PRINTED: dict[str, Any] = {
    "kidney": (1.5, (0.78, 0.22), 1.00, 0.80, (1.5, 2)),
    "dermatology": (1.5, (0.23, 0.77), 0.94, Laplacian(0.01), (1.5, 2)),
    "sonar": (2, (0.91, 0.29), 0.94, Laplacian(0.04), (1.5, 2)),
    "pima": (2, (0.78, 0.22), 0.91, 0.86, (3, 2)),
    "postcode": (1.5, (0.86, 0.14), 0.84, Linear(), (1.5, 3)),
    "breast": (2.5, (0.65, 0.35), 0.99, Linear(), (2.5, 3)),
}


def pair(name: str, p: float) -> list[Kernel]:
    v, second = PRINTED[name][2:4]
    return [PNormT(p, v), second if isinstance(second, Kernel) else PNormT(p, second)]


def printed(name: str, p: float) -> optkm.SVC:
    (first, second), weights = pair(name, p), PRINTED[name][1]
    return optkm.SVC(kernel=weights[0] * first + weights[1] * second, indefinite="stationary")


def prepared(name: str, model: Any) -> Pipeline:
    """The paper reduces Breast by PCA, to a size that it does not give. Postcode's pixels have one scale already."""
    return make_pipeline(model) if name == "postcode" else standardised(*[PCA(20)] * (name == "breast"), model)


def methods(study: Study, name: str) -> dict[str, Any]:
    """All at C = 1, but for the last. The learned mixtures keep to p ≤ 2, where the t kernel is definite."""
    slopes, offsets = study.by_effort(
        ([0.1], [-1]), ([0.01, 0.1, 1, 5], [-10, -4, -1]), ([0.01, 0.1, 1, 2, 3, 4, 5], range(-10, 0))
    )
    gaussian = study.by_effort([0.01, 0.1], np.geomspace(0.01, 4, 14), np.arange(1, 401) / 100)
    laplacian = study.by_effort([0.01, 0.1], np.geomspace(0.01, 1, 10), np.arange(0.01, 1, 0.05))
    pairs = {"kernels": [pair(name, p) for p in study.by_effort([2], [1, 1.5, 2], [1, 1.5, 2])]}
    return {
        "polynomial": study.tuned(optkm.SVC(kernel="poly", gamma="auto", coef0=1), {"degree": range(1, 6)}),
        "sigmoid": study.tuned(
            optkm.SVC(kernel="sigmoid", indefinite="stationary"), {"gamma": slopes, "coef0": offsets}
        ),
        "Gaussian": study.tuned(optkm.SVC(), {"gamma": gaussian}),
        "Laplacian": study.tuned(optkm.SVC(kernel=Laplacian()), {"kernel__gamma": laplacian}),
        "SimpleMKL": optkm.MultiKernelSVC(kernels=pair(name, 2), weights="margin"),
        "WpNt, printed": printed(name, PRINTED[name][0]),
        "WpNt, learned": study.tuned(optkm.MultiKernelSVC(weights="polarization"), pairs),
        "tuned RBF": study.tuned_rbf(),
    }


def main(study: Study) -> None:
    sets = {name: at_most(729 if name == "postcode" else 1000, data) for name, data in study.load(PRINTED).items()}
    scoring, results, tests, peaks = ["accuracy", "macro_recall", "kappa"], [], [], {}
    ps = study.by_effort([1, 3], [1, 1.5, 2, 2.5, 3, 4, 5, 7, 10, 15, 25, 50], np.arange(1, 50.5, 0.5))
    for (name, data), ax in zip(
        sets.items(), plt.subplots(2, 3, figsize=(13, 7), layout="constrained")[1].flat, strict=False
    ):
        models = {method: prepared(name, model) for method, model in methods(study, name).items()}
        results.append(study.compare(models, {name: data}, scoring=scoring, n_repeats=study.by_effort(1, 2, 10)))

        grid = {"svc": [printed(name, p) for p in ps]}
        folds = StratifiedKFold(5, shuffle=True, random_state=0)
        sweep = optkm.GridSearchCV(prepared(name, optkm.SVC()), grid, cv=folds, refit=False).fit(*data).cv_results_
        sweep |= {"param_p": np.array(ps, float), "params": [{"p": p} for p in ps]}
        plots.score_against_parameter(sweep, "p", ax=ax).set_title(name)
        means = 100 * sweep["mean_test_score"]
        peaks[name] = {"best p": ps[means.argmax()], "its accuracy": means.max(), "the worst p's": means.min()}

        rivals = {f"p = {p}": prepared(name, printed(name, p)) for p in PRINTED[name][4]}
        scores = study.compare(rivals, {name: data}, n_repeats=study.by_effort(2, 10, 10))
        test = paired_t(scores, corrected=False)[["dataset", "model", "rival", "difference", "pvalue"]]
        tests.append(test.assign(corrected=paired_t(scores).pvalue))

    for score in scoring:
        show(score, pd.concat(results), score, transpose=True)
    show_frame("Optimal performance rates", optimal_rates(pd.concat(results)).iloc[:, :2], ".2f")
    show_frame("The sweep over p, whose peak is a tuning score", pd.DataFrame(peaks).T)
    show_frame("Paired t tests", pd.concat(tests).set_index("dataset"), ".2g")
    study.save(ax, "t_kernel_sweep")


if __name__ == "__main__":
    main(Study(__doc__))
