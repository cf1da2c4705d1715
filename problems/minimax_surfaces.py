"""Quadratic surfaces on the five artificial sets: the published QSMPM, a biased one, and the soft QSSVM."""

from optkm.datasets import SHAPES, make_surface
from optkm.problems import QSMPM, QSSVM, Biased

published = {shape: QSMPM(*make_surface(shape, random_state=0), ridge=0) for shape in SHAPES}

X, y = make_surface("ellipse", random_state=0)
biased = QSMPM(X, y, goal=Biased(0.95, on="positive"))
soft = QSSVM(X, y, C=10)
