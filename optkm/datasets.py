"""Artificial data."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from optkm.arrays import Array
from optkm.inputs import require_choice, require_count

SHAPES = ("line", "parabola", "circle", "ellipse", "hyperbola")


def make_surface(shape: str, n_per_class: int = 150, *, random_state: Any = None) -> tuple[Array, Array]:
    """Points in the plane, and labels +1 and then -1, which a curve of one of the `SHAPES` about separates.

    These are the five sets of *Kernel-Free Quadratic Surface Minimax Probability Machine for a Binary Classification
    Problem*. Its circle and its ellipse are replaced by rings, because as printed a line separates them.
    """
    require_choice("shape", shape, SHAPES)
    require_count("n_per_class", n_per_class, least=1)
    rng, n = check_random_state(random_state), n_per_class
    y = np.repeat([1, -1], n)
    if shape in ("line", "parabola"):
        across = rng.uniform(-3, 4, 2 * n)
        up = (-across if shape == "line" else across**2) / 2 + np.where(y > 0, 2, -3) + rng.standard_normal(2 * n)
    elif shape in ("circle", "ellipse"):
        radius, angle = rng.uniform(0, 1, 2 * n) + np.where(y > 0, 0, 1.3), rng.uniform(0, 2 * np.pi, 2 * n)
        across, up = radius * np.cos(angle) * (2 if shape == "ellipse" else 1), radius * np.sin(angle)
    else:
        branch = rng.choice([-1, 1], n) * rng.uniform(1, 4, n)
        height = rng.choice([-1, 1], n) * np.sqrt(np.maximum(branch**2 - 1 + rng.standard_normal(n), 0))
        across, up = np.append(branch, rng.uniform(-0.6, 0.6, n)), np.append(height, rng.uniform(-6, 6, n))
    return np.column_stack([across, up]), y
