"""Curves of kernels, smoothings and solvers."""

from typing import Any

import numpy as np
from scipy.linalg import eigvalsh

from optkm.arrays import EPSILON
from optkm.experiments.plots.canvas import Axes, axes, by_name, literal, stroke
from optkm.inputs import as_points, require_count, require_number
from optkm.kernels.given import as_kernel
from optkm.losses import SMOOTHINGS, smoothing
from optkm.solvers import Solution
from optkm.solvers.report import Report


def gram_spectrum(kernels: Any, X: Any, *, ax: Axes | None = None) -> Axes:
    """The sizes of the eigenvalues of each kernel's Gram matrix on X, from the largest. Negative ones are crossed.

    `kernels` is one kernel, a list, or a dict by label. Eigenvalues that are only rounding are left out.
    """
    X = as_points(X)
    spectra = {name: eigvalsh(as_kernel(kernel)(X)) for name, kernel in by_name(kernels, "kernels").items()}
    ax = axes(ax)
    crosses: list[tuple[int, float]] = []
    for number, (name, values) in enumerate(spectra.items(), len(ax.lines)):
        values = values[np.argsort(-abs(values))]
        values = values[abs(values) > len(X) * EPSILON * abs(values[0])]
        places, negative = np.arange(1, len(values) + 1), values < 0
        ax.plot(places, abs(values), label=name, marker="." if len(values) < 30 else "", **stroke(number))
        crosses += zip(places[negative], -values[negative], strict=True)
    if crosses:
        across, up = np.transpose(crosses)
        ax.scatter(across, up, 14, "black", marker="x", linewidths=0.7, label="negative", zorder=3)
    ax.set(xlabel="position", ylabel="|eigenvalue|", yscale="log")
    ax.legend(fontsize="small")
    return ax


def kernel_profiles(kernels: Any, *, reach: float = 4.0, n_features: int = 1, ax: Axes | None = None) -> Axes:
    """k(0, z) as z moves up to `reach` either way along the diagonal. The p of a norm shows from 2 features up."""
    require_number("reach", reach, above=0)
    require_count("n_features", n_features, least=1)
    t = np.linspace(-reach, reach, 401)
    origin, Z = np.zeros((1, n_features)), np.outer(t, np.full(n_features, n_features**-0.5))
    profiles = {name: as_kernel(kernel)(origin, Z)[0] for name, kernel in by_name(kernels, "kernels").items()}
    ax = axes(ax)
    for name, values in profiles.items():
        ax.plot(t, values, label=name, **stroke(len(ax.lines)))
    ax.set(xlabel="signed distance from x to z", ylabel="k(x, z)")
    ax.legend(fontsize="small", loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    return ax


def smoothing_functions(
    smoothings: Any = None, *, k: float = 10.0, error: bool = False, ax: Axes | None = None
) -> Axes:
    """Smoothings f(x, k) around the kink of x₊, or with `error` their excess over it. By default, all of them."""
    require_number("k", k, above=0)
    x = np.linspace(-1.5 / k, 1.5 / k, 401)
    chosen = [name for name in SMOOTHINGS if name != "exact"] if smoothings is None else smoothings
    curves = {name: smoothing(one)(x, k) for name, one in by_name(chosen, "smoothings").items()}
    ax, plus = axes(ax), np.maximum(x, 0)
    for name, values in curves.items():
        ax.plot(x, values - plus if error else values, label=name, linewidth=1.2, **stroke(len(ax.lines)))
    if not error:
        ax.plot(x, plus, color="black", linewidth=0.8, label="max(x, 0)", zorder=1)
    ax.set(xlabel="x", ylabel=f"f(x, {k:g})" + (" − max(x, 0)" if error else ""))
    ax.legend(fontsize="small")
    return ax


def gap_against_time(report: Any, *, ax: Axes | None = None) -> Axes:
    """Each solver's relative gap as it ran. A dot is a certified gap; the rest of a line is the solver's estimate.

    `report` is from `cross_check`, or is a dict of solutions by label. A gap of zero is drawn at rounding level.
    """
    solutions = report.solutions if isinstance(report, Report) else report
    if not (isinstance(solutions, dict) and all(isinstance(one, Solution) for one in solutions.values())):
        raise ValueError(f"report must come from cross_check, or be a dict of solutions, not {type(report).__name__}")
    histories = {name: [step for step in one.history if np.isfinite(step.gap)] for name, one in solutions.items()}
    if not any(histories.values()):
        raise ValueError("no solver has a gap to draw: none solved the problem, or the problem has no dual")
    ax = axes(ax)
    for name, steps in histories.items():
        times, gaps = [step.time for step in steps], [max(step.gap, EPSILON) for step in steps]
        label = literal(name) + ("" if steps else " (no gap)")
        certified = [step.certified for step in steps]
        ax.plot(times, gaps, marker="o", markevery=certified or None, label=label, **stroke(len(ax.lines)))
    ax.set(xlabel="seconds", ylabel="relative gap", xscale="log", yscale="log")
    ax.legend(fontsize="small")
    return ax
