"""A classifier's regions in the plane."""

from typing import Any

import numpy as np
import pandas as pd

from optkm.arrays import Array
from optkm.experiments.plots.canvas import Axes, axes, literal, unwrapped
from optkm.inputs import as_labels, as_points, as_vector, require_choice, require_count

_MARKERS = "os^Dv<>ph*"


def decision_surface(
    model: Any, X: Any, y: Any, *, show: str | None = "auto", resolution: int = 300, ax: Axes | None = None
) -> Axes:
    """The regions of a fitted classifier of two features, under its training samples X and y.

    `show` is "support" to ring the support vectors, "membership" to size each sample by its membership, or None.
    "auto" takes the memberships if the model has them, and else any support vectors.
    """
    _, last = unwrapped(model)
    points = as_points(X)
    labels = as_labels(y, len(points))
    if points.shape[1] != 2:
        raise ValueError(f"a decision surface needs 2 features, but X has {points.shape[1]}; fit on two, or on a PCA")
    require_count("resolution", resolution, least=2)
    if show == "auto":
        show = next((name for name in ("membership", "support") if hasattr(last, f"{name}_")), None)
    if show is not None:
        require_choice("show", show, ("auto", "support", "membership"))
        if not hasattr(last, f"{show}_"):
            raise ValueError(f"show={show!r} needs a model with {show}_, which {type(last).__name__} does not have")
    if show == "support" and last.support_.max(initial=0) >= len(points):
        raise ValueError("support vectors are rows of the training data, so pass that as X, or pass show=None")
    sizes = np.full(len(points), 26.0)
    if show == "membership":
        membership = as_vector(last.membership_, len(points), "the model's membership_", "rows of X")
        sizes = 6 + 64 * membership / membership.max()

    ax, classes = axes(ax, (6.0, 4.8)), np.unique(np.concatenate([np.unique(labels), model.classes_]))
    _regions(ax, model, points, classes, resolution, margins=hasattr(last, "support_"))
    for number, label in enumerate(classes):
        rows, marker = labels == label, _MARKERS[number % len(_MARKERS)]
        style = {"marker": marker, "edgecolors": "white", "linewidths": 0.4, "label": literal(label), "zorder": 3}
        ax.scatter(points[rows, 0], points[rows, 1], sizes[rows], color=f"C{number}", **style)  # type: ignore[arg-type]
    if show == "support":
        across, up = points[last.support_].T
        ax.scatter(across, up, 85, facecolors="none", edgecolors="black", linewidths=0.7, label="support vectors")
    first, second = getattr(X, "columns", ("x0", "x1"))
    ax.set(xlabel=literal(first), ylabel=literal(second))
    ax.legend(title="area: membership" if show == "membership" else None, fontsize="small", title_fontsize="small")
    return ax


def _regions(ax: Axes, model: Any, points: Array, classes: Array, resolution: int, *, margins: bool) -> None:
    pad = 0.08 * np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1)
    across, up = np.meshgrid(*np.linspace(points.min(axis=0) - pad, points.max(axis=0) + pad, resolution).T)
    grid: Any = np.column_stack([across.ravel(), up.ravel()])
    if hasattr(model, "feature_names_in_"):
        grid = pd.DataFrame(grid, columns=model.feature_names_in_)
    predicted = model.predict(grid).reshape(across.shape)
    for number, label in enumerate(classes):
        ax.contourf(across, up, predicted == label, [0.5, 1.5], colors=[f"C{number}"], alpha=0.18)
    if len(model.classes_) == 2 and hasattr(model, "decision_function"):
        values = model.decision_function(grid).reshape(across.shape)
        levels, dashes = ([-1, 0, 1], ["--", "-", "--"]) if margins else ([0], ["-"])
        ax.contour(across, up, values, levels, colors="0.2", linestyles=dashes, linewidths=0.9)
    else:
        for label in classes:
            ax.contour(across, up, predicted == label, [0.5], colors="0.2", linewidths=0.6)
