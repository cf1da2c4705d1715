"""Fuzzy memberships, a pinball loss and kernels learned by margin, in one certified problem."""

from sklearn.datasets import load_wine
from sklearn.preprocessing import scale

from optkm.kernels import RBF, PNormT, Polynomial
from optkm.losses import Pinball
from optkm.problems import MultiKernelDual

X, cultivar = load_wine(return_X_y=True)
X, y = scale(X[::2]), cultivar[::2] == 1

kernels = [RBF(), PNormT(p=1.5), Polynomial(degree=2).normalized()]
problem = MultiKernelDual(X, y, kernels, C=3, loss=Pinball(0.2), membership="weighted_mahalanobis")
