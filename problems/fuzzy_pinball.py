"""A fuzzy pinball SVM: samples far from their class's centre count less, and correct ones still pull a little."""

import numpy as np
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale

from optkm.kernels import PNormT
from optkm.losses import Pinball
from optkm.problems import KernelRisk

X, cultivar = load_wine(return_X_y=True)
X, y = scale(X), cultivar == 1

membership = np.empty(len(y))
for members in y, ~y:
    distance = np.linalg.norm(X[members] - X[members].mean(axis=0), axis=1)
    membership[members] = 1 - distance / (1.01 * distance.max())

problem = KernelRisk(X, y, loss=Pinball(0.3), kernel=PNormT(p=1.5), C=10, sample_weight=membership)
