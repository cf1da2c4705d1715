"""An SVM with a fairness bound: its scores may have only a small covariance with the patient's sex."""

import cvxpy as cp
import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.preprocessing import scale

from optkm.problems import CvxpyProblem, SVMDual

X, progress = load_diabetes(return_X_y=True)
X, y = scale(X[:150]), progress[:150] > np.median(progress)
sex = X[:, 1]

_svm = SVMDual(X, y, C=1)
model = _svm.to_cvxpy()
w, b = model.var_dict["w"], model.var_dict["b"]
fair = cp.abs(sex @ _svm.space.L @ w) / len(y) <= 0.01
problem = CvxpyProblem(cp.Problem(model.objective, [*model.constraints, fair]), _svm.space, w=w, b=b)
