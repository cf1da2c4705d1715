"""The dual of a pinball SVM, written in cvxpy. It compiles to a box QP, so the native solver takes it."""

import cvxpy as cp
import numpy as np
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale

from optkm.kernels import RBF
from optkm.problems import CvxpyProblem, KernelSpace

X, cultivar = load_wine(return_X_y=True)
space, y = KernelSpace(scale(X), RBF()), np.where(cultivar == 1, 1.0, -1.0)

alpha = cp.Variable(len(y), name="alpha")
beta = cp.multiply(y, alpha)
balance = cp.sum(beta) == 0
dual = cp.Problem(cp.Maximize(cp.sum(alpha) - space.quad_form(beta) / 2), [alpha >= -0.3, alpha <= 1, balance])
problem = CvxpyProblem(dual, space, beta=beta, b=balance)
