"""Regression with a loss of five pieces: free within ±0.1, then quadratic, then linear and steeper above than below."""

from sklearn.datasets import load_diabetes
from sklearn.preprocessing import scale

from optkm.losses import Piecewise
from optkm.problems import KernelRisk

X, y = load_diabetes(return_X_y=True)
loss = Piecewise(
    knots=[-0.6, -0.1, 0.1, 1.1],
    polynomials=[(-0.175, -0.5), (0.005, 0.1, 0.5), (0,), (0.005, -0.1, 0.5), (-0.6, 1)],
    on="residual",
)
problem = KernelRisk(scale(X[:150]), scale(y[:150]), loss=loss, C=3)
