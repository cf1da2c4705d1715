"""Kernel quantile regression: three quantiles of the progress of diabetes, in its own units."""

from sklearn.datasets import load_diabetes
from sklearn.preprocessing import scale

from optkm.kernels import RBF
from optkm.losses import Quantile
from optkm.problems import KernelRisk

X, y = load_diabetes(return_X_y=True)
X, y = scale(X[:200]), y[:200]

problems = {q: KernelRisk(X, y, loss=Quantile(q), kernel=RBF(0.05), C=50) for q in (0.1, 0.5, 0.9)}
