"""Kernel weights for wine by three criteria, and the principal components of the best-aligned mixture."""

from sklearn.datasets import load_wine
from sklearn.preprocessing import scale

import optkm
from optkm.kernels import Laplacian, Linear, PNormT
from optkm.problems import Alignment, EasyMKL, FuzzySVM, Polarization, PrincipalComponents

X, y = load_wine(return_X_y=True)
X, kernels = scale(X), [PNormT(p=1.5), Laplacian(), Linear().normalized()]

alignment = Alignment(X, y, kernels)
polarization = {name: Polarization(X, y, kernels, name) for name in ("entropic", "quadratic", "linear")}
easy = EasyMKL(X, y == 1, kernels)

learned = alignment.mixture(optkm.solve(alignment))
fuzzy = FuzzySVM(X, y == 1, learned)
components = PrincipalComponents(X[::5], learned, n_components=2)
