"""A search's score along one of its parameters."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from optkm.experiments.plots.canvas import Axes, axes, literal, stroke
from optkm.inputs import require_choice


def score_against_parameter(
    search: Any, parameter: str, *, score: str | None = None, by: str | None = None, ax: Axes | None = None
) -> Axes:
    """The mean test score ± its deviation over the folds, with the other parameters at their best for each value.

    Parameters
    ----------
    search : a fitted search, or its `cv_results_`
    parameter : its full name, or the end of it: "p" for "svc__kernel__p"
    score : one of a search's several scores; by default the one that it refits by, or else the first
    by : a second parameter, with a curve for each of its values
    """
    results = getattr(search, "cv_results_", search)
    if not (isinstance(results, Mapping) or hasattr(results, "columns")) or "params" not in results:
        raise ValueError(f"search must be a fitted search or its cv_results_, not this {type(search).__name__}")
    scores = [key.removeprefix("mean_test_") for key in results if key.startswith("mean_test_")]
    score = score or next((name for name in scores if name == getattr(search, "refit", None)), scores[0])
    require_choice("score", score, scores)
    mean, deviation = (np.asarray(results[f"{kind}_test_{score}"], float) for kind in ("mean", "std"))
    candidates = list(results["params"])
    parameter, by = _full_name(candidates, parameter), by and _full_name(candidates, by)

    values = {repr(chosen[parameter]): chosen[parameter] for chosen in candidates if parameter in chosen}
    numeric = all(isinstance(v, Real) and not isinstance(v, bool) and np.isfinite(float(v)) for v in values.values())
    places = {key: float(value) if numeric else k for k, (key, value) in enumerate(values.items())}
    curves: dict[str, dict[float, int]] = {}  # by label and place, the best candidate
    for k, chosen in enumerate(candidates):
        if parameter in chosen:
            curve = curves.setdefault(f"{by} = {chosen.get(by)}" if by else "", {})
            best = curve.setdefault(place := places[repr(chosen[parameter])], k)
            curve[place] = k if np.isnan(mean[best]) or mean[k] > mean[best] else best

    ax = axes(ax)
    for label, curve in curves.items():
        x, style = sorted(curve), stroke(len(ax.lines))
        middle, spread = mean[rows := [curve[place] for place in x]], deviation[rows]
        ax.plot(x, middle, marker="o", markersize=4, label=literal(label), **style)
        ax.fill_between(x, middle - spread, middle + spread, color=style["color"], alpha=0.12, linewidth=0)
    if not numeric:
        ax.set_xticks(range(len(values)), [literal(value) for value in values.values()])
    elif 0 < 100 * min(places.values()) <= max(places.values()):
        ax.set_xscale("log")
    ax.set(xlabel=literal(parameter), ylabel=f"mean test {literal(score)}")
    if by:
        ax.legend(fontsize="small")
    return ax


def _full_name(candidates: list[dict[str, Any]], name: str) -> str:
    names = sorted({key for chosen in candidates for key in chosen})
    found = [name] if name in names else [key for key in names if key.endswith(f"__{name}")]
    if len(found) != 1:
        raise ValueError(f"{name!r} must name exactly one of the search's parameters, which are {names}")
    return found[0]
