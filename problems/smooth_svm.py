"""The squared-hinge SVM on iris: exact, with the Padé smoothing, and with one that the library does not name."""

from sklearn.datasets import load_iris
from sklearn.preprocessing import scale

from optkm.kernels import Sigmoid
from optkm.losses import Rational
from optkm.problems import SmoothSVM

X, species = load_iris(return_X_y=True)
X, y = scale(X[50:]), species[50:]

exact = SmoothSVM(X, y, "exact")
pade = SmoothSVM(X, y, "pade33", k=2)
pade11 = SmoothSVM(X, y, Rational(3, p=[1], q=[6, 0, 2]), kernel=Sigmoid(0.2), basis=20)
