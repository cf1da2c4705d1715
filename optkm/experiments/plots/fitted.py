"""What a fitted model has learned."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from optkm.experiments.plots.canvas import Axes, axes, literal, unwrapped
from optkm.inputs import require_count


def kernel_weights(model: Any, names: Sequence[str] | None = None, *, ax: Axes | None = None) -> Axes:
    """A bar for each kernel of a fitted mixture, which may be any step of a pipeline."""
    before, last = unwrapped(model)
    mixed = next((step for step in (last, *before) if hasattr(step, "kernel_weights_")), None)
    if mixed is None:
        raise ValueError(f"{type(last).__name__} has no kernel_weights_; fit a mixture, such as a MultiKernelSVC")
    weights = mixed.kernel_weights_
    if names is None:
        names = [repr(kernel).removesuffix(".standardized(...)") for kernel in mixed.kernels_]
    if len(names) != len(weights):
        raise ValueError(f"names must have one name for each of the {len(weights)} kernels, not {len(names)}")
    ax = axes(ax, (4.5 + 0.075 * max(len(str(name)) for name in names), 0.9 + 0.28 * len(weights)))
    bars = ax.barh(range(len(weights)), weights, tick_label=list(map(literal, names)))
    ax.bar_label(bars, fmt="{:.3g}", padding=3, fontsize="small")
    ax.margins(x=0.17)
    ax.set(xlabel="weight", ylim=(len(weights) - 0.4, -0.6))
    return ax


def interactions(model: Any, names: Sequence[str] | None = None, *, top: int = 15, ax: Axes | None = None) -> Axes:
    """The matrix A of a fitted quadratic surface, for standardised features, among the `top` most important ones.

    With more than two classes the entries are mean sizes, as in the model's `interactions()`.
    """
    require_count("top", top, least=1)
    _, last = unwrapped(model)
    if not hasattr(last, "interactions"):
        raise ValueError(f"{type(last).__name__} has no interactions; fit a QSMPMClassifier or a QSSVC")
    own = last._names()
    if names is not None and len(names) != len(own):
        raise ValueError(f"names must have one name for each of the {len(own)} features, not {len(names)}")
    kept, entries = np.sort(np.argsort(-last.feature_importances_, kind="stable")[:top]), last.interactions()
    A = np.array([[entries[own[min(i, j)], own[max(i, j)]] for j in kept] for i in kept])
    labels = [literal((own if names is None else list(names))[k]) for k in kept]
    side = max(2.5, 0.25 * len(kept)) + 0.075 * max(map(len, labels))
    ax, size, signed = axes(ax, (side + 1.5, side + 0.3)), abs(A).max() or 1.0, len(last.classes_) == 2
    image = ax.imshow(A, cmap="RdBu_r" if signed else "Reds", vmin=-size if signed else 0, vmax=size, aspect="auto")
    ax.set_xticks(range(len(kept)), labels, rotation=45, ha="right", rotation_mode="anchor")
    ax.set_yticks(range(len(kept)), labels)
    ax.figure.colorbar(image, cax=ax.inset_axes((1.04, 0, 0.05, 1)), label="$A_{ij}$" if signed else "mean $|A_{ij}|$")
    return ax
