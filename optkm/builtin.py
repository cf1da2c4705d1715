"""Each built-in model, declared on real data that scikit-learn bundles. This is what `optkm check` solves."""

import math

from sklearn import datasets
from sklearn.preprocessing import scale

from optkm.kernels import RBF, Linear, PNormT
from optkm.losses import EpsilonInsensitive, Pinball, Squared
from optkm.problems import (
    MPM,
    QSMPM,
    QSSVM,
    Alignment,
    Biased,
    EasyMKL,
    FuzzySVM,
    KernelRisk,
    MinimumError,
    MultiKernelDual,
    NuSVMDual,
    OneClassDual,
    Polarization,
    PrincipalComponents,
    Problem,
    SmoothSVM,
    SparseMPM,
    SVMDual,
)


def builtin_problems() -> dict[str, Problem]:
    """The problems, by a title that names the model and the data."""
    X, y = datasets.load_breast_cancer(return_X_y=True)
    cancer = scale(X), y
    X, y = datasets.load_wine(return_X_y=True)
    wine = scale(X), y == 1
    X, y = datasets.load_diabetes(return_X_y=True)
    diabetes = scale(X[:200]), scale(y[:200])
    X, y = datasets.load_iris(return_X_y=True)
    iris = scale(X[50:]), y[50:]
    few, bank = (wine[0][::2], wine[1][::2]), [PNormT(), RBF(), Linear().normalized()]
    return {
        "SVM on breast cancer": SVMDual(*cancer, RBF()),
        "Linear SVM on breast cancer": SVMDual(*cancer, Linear()),
        "SVM with a kernel mixture on wine": SVMDual(*wine, 0.5 * RBF(0.03) + 0.5 * PNormT(p=1.5), C=10),
        "Hard-margin SVM on wine": SVMDual(*wine, PNormT(), C=math.inf),
        "nu-SVM on wine": NuSVMDual(*wine, nu=0.3),
        "One-class SVM on wine": OneClassDual(wine[0], nu=0.2),
        "Least-squares SVM on wine": KernelRisk(*wine, Squared(on="margin")),
        "Pinball SVM with a penalised bias on wine": KernelRisk(*wine, Pinball(0.3), bias="penalized"),
        "Support vector regression on diabetes": KernelRisk(*diabetes, EpsilonInsensitive(0.1)),
        "Fuzzy SVM on wine": FuzzySVM(*wine),
        "Kernel polarization on wine": Polarization(*wine, bank),
        "Kernel alignment on wine": Alignment(*wine, bank),
        "SimpleMKL on half of wine": MultiKernelDual(*few, bank),
        "l2 MKL with a fuzzy pinball loss on half of wine": MultiKernelDual(
            *few, bank, norm=2, loss=Pinball(0.3), membership="euclidean"
        ),
        "EasyMKL on wine": EasyMKL(*wine, bank),
        "Kernel PCA on a quarter of wine": PrincipalComponents(wine[0][::4], PNormT(), 3),
        "Linear MPM on breast cancer": MPM(*cancer),
        "Kernel MPM on iris": MPM(*iris, RBF()),
        "QSMPM on wine": QSMPM(*wine),
        "Biased and robust QSMPM on iris": QSMPM(*iris, goal=Biased(0.8), mean_error=0.1, covariance_error=0.01),
        "Minimum-error QSMPM on iris": QSMPM(*iris, goal=MinimumError(0.7)),
        "Sparse QSMPM on iris": SparseMPM(*iris),
        "QSSVM on wine": QSSVM(*wine),
        "Hard-margin QSSVM on wine": QSSVM(*wine, C=math.inf),
        "Smooth SVM on breast cancer": SmoothSVM(*cancer),
        "Reduced kernel smooth SVM on iris": SmoothSVM(*iris, "t3", kernel=RBF(), basis=10),
    }
