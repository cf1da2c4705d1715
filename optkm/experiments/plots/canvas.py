"""What all figures share."""

from collections.abc import Mapping
from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

try:
    import matplotlib.pyplot as plt
    from matplotlib.axes import Axes
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("figures need matplotlib; run: pip install matplotlib", name=error.name) from error

__all__ = ["Axes", "axes", "by_name", "literal", "stroke", "unwrapped"]


def axes(ax: Axes | None, size: tuple[float, float] = (6.0, 4.0)) -> Axes:
    return plt.subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def literal(name: Any) -> str:
    """A name that matplotlib shows as it is. It would read $...$ as a formula, and hide a label that starts with _."""
    text = str(name).replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" + text if text.startswith("_") else text


def stroke(number: int) -> dict[str, Any]:
    """A colour and a dash, so that curves differ in print too, and beyond the ten colours."""
    return {"color": f"C{number}", "linestyle": ("-", "--", "-.", ":")[number % 4]}


def by_name(things: Any, what: str) -> dict[str, Any]:
    """One thing, a list or a dict, by label."""
    if not isinstance(things, Mapping):
        things = {thing: thing for thing in things} if isinstance(things, list | tuple) else {things: things}
    if not things:
        raise ValueError(f"{what} is empty, so there is nothing to draw")
    return {literal(getattr(name, "__name__", name)): thing for name, thing in things.items()}


def unwrapped(model: Any) -> tuple[list[Any], Any]:
    """The transformers and the last estimator of a fitted model, through searches and pipelines."""
    check_is_fitted(model)
    if hasattr(model, "best_estimator_"):
        return unwrapped(model.best_estimator_)
    if isinstance(model, Pipeline):
        before, last = unwrapped(model[-1])
        return [*(step for _, step in model.steps[:-1] if step not in (None, "passthrough")), *before], last
    return [], model
