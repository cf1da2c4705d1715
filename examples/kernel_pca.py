"""Multi-kernel PCA followed by an SVM, against one kernel, plain PCA and no reduction."""

from common import Study, show, standardised
from sklearn.decomposition import PCA
from sklearn.pipeline import Pipeline

import optkm
from optkm.experiments import friedman

SETS = "iris", "wine", "sonar", "heart", "dermatology", "kidney", "bupa", "pima"


def main(study: Study) -> None:
    sets, sizes = study.load(SETS), study.by_effort([4], [4, 12, 32], [2, 4, 8, 16, 32, 64])
    grid = {"svm__C": study.by_effort([1], [0.25, 1, 4, 16, 64], [0.25, 1, 4, 16, 64])}
    reductions = {
        "PCA": (PCA(), [0.8, 0.95, 0.999]),  # shares of the variance
        "RBF PCA": (optkm.KernelPCA(kernel="rbf"), sizes),
        "uniform mixture": (optkm.KernelPCA(weights="uniform"), sizes),
        "aligned mixture": (optkm.KernelPCA(weights="alignment"), sizes),
    }
    models = {
        name: study.tuned(Pipeline([("pca", pca), ("svm", optkm.SVC())]), grid | {"pca__n_components": components})
        for name, (pca, components) in reductions.items()
    }
    models = {name: standardised(model) for name, model in (models | {"tuned RBF": study.tuned_rbf()}).items()}
    results = study.compare(models, sets, n_repeats=study.by_effort(1, 3, 10))
    show("Accuracy", results, mean_rank=True)
    if len(sets) > 1:
        print(f"\n{friedman(results)}")


if __name__ == "__main__":
    main(Study(__doc__))
