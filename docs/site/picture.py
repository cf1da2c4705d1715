"""Draws the README's picture: `python docs/site/picture.py`."""

import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import make_moons
from sklearn.exceptions import ConvergenceWarning

import optkm
from optkm.kernels import RBF
from optkm.losses import Hinge, Piecewise
from optkm.problems import KernelRisk

BLUE, ORANGE, GREY = "#1f6fb4", "#e07b1a", "0.55"


def picture() -> Figure:
    X, y = make_moons(300, noise=0.25, random_state=0)
    loss = Piecewise(knots=[-0.5, 0, 1], polynomials=[(-0.05, -0.1), (0,), (0, 0, 0.5), (-0.5, 1)])
    problem = KernelRisk(X, y, loss, RBF(1.0), C=1)
    figure, (declare, solve, certify) = plt.subplots(1, 3, figsize=(10.5, 3.2), layout="constrained")

    r = np.linspace(-2.5, 2, 451)
    declare.plot(r, Hinge()(r), "--", color=GREY, label="hinge")
    declare.plot(r, loss(r), color=BLUE, linewidth=2, label="your loss")
    declare.plot(loss.knots, loss(loss.knots), "o", color=BLUE, markersize=4)
    declare.set(title="Declare a loss", xlabel="r = 1 − y f(x)", ylabel="ℓ(r)")

    across, up = np.meshgrid(np.linspace(-1.8, 2.8, 200), np.linspace(-1.4, 1.9, 200))
    f = problem.decision_function(optkm.solve(problem), np.column_stack([across.ravel(), up.ravel()]))
    solve.contourf(across, up, f.reshape(up.shape), [-np.inf, 0, np.inf], colors=[BLUE, ORANGE], alpha=0.12)
    solve.contour(across, up, f.reshape(up.shape), [0], colors="black", linewidths=1.2)
    for label, colour, marker in (0, BLUE, "o"), (1, ORANGE, "^"):
        solve.scatter(*X[y == label].T, 10, colour, marker=marker, linewidths=0)
    solve.set(title="Solve its derived dual", xticks=[], yticks=[])

    limits = range(10, 125, 5)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        stopped = [optkm.solve(problem, "smo", max_iter=limit) for limit in limits]
    lower, upper = np.transpose([(solution.lower, solution.upper) for solution in stopped])
    optimum = optkm.solve(problem, "clarabel").objective
    certify.fill_between(limits, lower, upper, color="0.93")
    certify.plot(limits, upper, color=ORANGE, linewidth=2, label="upper bound (primal)")
    certify.axhline(optimum, linestyle=":", color="black", label="Clarabel's optimum")
    certify.plot(limits, lower, color=BLUE, linewidth=2, label="lower bound (dual)")
    certify.set(title="Certify any point", xlabel="SMO steps", ylabel="objective", ylim=(0, 3 * optimum))

    for ax in declare, certify:
        ax.legend(frameon=False)
        ax.spines[["top", "right"]].set_visible(False)
    return figure


if __name__ == "__main__":
    picture().savefig(Path(__file__).with_suffix(".png"), dpi=150)
