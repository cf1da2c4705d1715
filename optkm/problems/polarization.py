"""Kernel weights and parameters that maximise the local polarization."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from optkm.arrays import Array, sample
from optkm.forms import WeightedScores
from optkm.forms.scores import Continuous, Listed, Peak
from optkm.inputs import require_choice, require_count, require_number
from optkm.kernels import Kernel, PNormT
from optkm.kernels.given import as_kernel, as_kernels
from optkm.problems.base import Lowering, Point, Statement
from optkm.problems.certificate import FEASIBLE, Certificate
from optkm.problems.formulation import Formulation
from optkm.problems.mixing import Mixing
from optkm.weighting.criteria import shares
from optkm.weighting.curves import polarizations
from optkm.weighting.labelled import Labelled

_STRENGTHS = {"entropic": 0.25, "quadratic": 1.0, "linear": 0.0}
_BOUNDS: dict[str, Any] = {"v": (0.1, 1.0), "gamma": None, "degree": (1, 3)}
_RELATIVE_GAMMA = np.array([0.1, 2.0])


class Polarization(Mixing):
    """max Σ ω_s L_s(θ_s) - R(ω) over weights ω on the simplex and each kernel's parameter θ_s within bounds.

    L_s is the local polarization of the normalised kernel s. Its variables are `weights` and `parameters`; a kernel
    with nothing to tune has the parameter 0. With `regularizer="linear"` it is the model of *Weighted p-norm distance t
    kernel SVM classification algorithm based on improved polarization*, which gives one kernel all the weight.

    Parameters
    ----------
    regularizer : "entropic", λ Σ ω log ω; "quadratic", ½ λ ‖ω‖²; or "linear", none
    strength : λ over the range of the kernels' best scores. By default it is ¼ if entropic and 1 if quadratic.
    bounds : ranges of "v", "gamma" and "degree", to replace the defaults: 0.1 to 1; 0.1 to 2 over the kernel's median
        distance; and 1 to 3. "fixed" keeps the kernels' own values, in place of a range or of all of them.
    affinity : A within a class. `PNormT(p)` is the improved criterion, `Laplacian(tau)` the original; None is 1.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        kernels: Any,
        regularizer: str = "entropic",
        strength: float | None = None,
        bounds: Mapping[str, Any] | str | None = None,
        affinity: Any = PNormT(),
        sample_weight: Any = None,
    ) -> None:
        require_choice("regularizer", regularizer, _STRENGTHS)
        require_number("strength", strength := _STRENGTHS[regularizer] if strength is None else strength, least=0)
        if strength and regularizer == "linear":
            raise ValueError('regularizer="linear" has no strength')
        data, ranges = Labelled.of(X, y, sample_weight), _checked(bounds)
        self.kernels, self.regularizer, self._n = as_kernels(kernels, X, sample_weight), regularizer, len(data.kept)
        self._tuned = [_tuned_parameter(kernel, ranges) for kernel in self.kernels]
        self._unit = [bool((kernel.diagonal(data.X) == 1).all() and name != "degree") for kernel, name in self._each()]
        scores = self._scores(data, ranges, affinity and as_kernel(affinity).fitted(X, sample_weight))
        self.peaks: list[Peak] = [score.peak for score in scores]
        """Each kernel's best parameter and score, with the intervals that prove it."""
        best = np.array([peak.value for peak in self.peaks])
        spread = np.ptp(best) if np.ptp(best) > 1e-9 * abs(best).max() else 0.0
        self._form = WeightedScores(scores, regularizer == "entropic", float(strength * spread))

    def _each(self) -> Iterator[tuple[Kernel, str | None]]:
        return zip(self.kernels, self._tuned, strict=True)

    def _kernel(self, number: int, theta: float) -> Kernel:
        kernel, name = self.kernels[number], self._tuned[number]
        kernel = kernel.replace(**{name: round(theta) if name == "degree" else float(theta)}) if name else kernel
        return kernel if self._unit[number] else kernel.normalized()

    def _scores(self, data: Labelled, ranges: dict[str, Any], affinity: Kernel | None) -> list[Listed | Continuous]:
        decays = [kernel.decay() if name in ("v", "gamma") else None for kernel, name in self._each()]
        ends = {d: ranges[d[0]] or tuple(_RELATIVE_GAMMA / _median(d[1], data)) for d in dict.fromkeys(decays) if d}
        lists = {
            number: np.arange(ranges[name][0], ranges[name][1] + 1.0) if name else np.zeros(1)
            for number, name in enumerate(self._tuned)
            if not decays[number]
        }
        listed = [self._kernel(number, theta) for number, thetas in lists.items() for theta in thetas]
        values, curves = polarizations(data, affinity, listed, [(d[1], end[1]) for d, end in ends.items()])
        continuous = {d: Continuous(curve, np.array(ends[d], float)) for d, curve in zip(ends, curves, strict=True)}
        parts = iter(np.split(values, np.cumsum([*map(len, lists.values())], dtype=int)))
        error = 1e-14 * data.weight.sum() ** 2
        return [continuous[d] if d else Listed(lists[number], next(parts), error) for number, d in enumerate(decays)]

    def __repr__(self) -> str:
        return f"Polarization(n={self._n}, {len(self.kernels)} kernels, regularizer={self.regularizer!r})"

    def formulation(self) -> Formulation:
        strength = self._form.strength
        penalty = f" - {strength:g} " + ("Σ ω_s log ω_s" if self._form.entropic else "· ½‖ω‖²") if strength else ""
        return Formulation([("primal", f"max  Σ ω_s L_s(θ_s){penalty}  subject to  ω ≥ 0,  Σ ω_s = 1")])

    def complete(self, point: Any) -> dict[str, Any]:
        given = isinstance(point, Mapping) and "parameters" in point
        theta = self._per_kernel(point, "parameters") if given else np.array([peak.parameter for peak in self.peaks])
        return {"weights": self._per_kernel(point, "weights"), "parameters": theta}

    def kernels_at(self, point: Point) -> list[Kernel]:
        return [self._kernel(number, theta) for number, theta in enumerate(point["parameters"])]

    def bounds(self, point: Point) -> Certificate:
        """The weights are not negative, so the optimum rises with each score, and the scores' bounds bound it."""
        form, weights, theta = self._form, point["weights"], point["parameters"]
        allowed = np.array([score.nearest(t) for score, t in zip(form.scores, theta, strict=True)])
        astray = abs(theta - allowed) / np.maximum(allowed, 1e-300)
        infeasibility = float(max(-weights.min(), abs(weights.sum() - 1), astray.max()))
        value, highest = form.objective(weights, form.values(allowed)), np.array([peak.bound for peak in self.peaks])
        upper, roundoff = form.objective(form.best_weights(highest), highest), max(score.error for score in form.scores)
        if infeasibility <= FEASIBLE and max(abs(value), abs(upper)) <= 10 * roundoff:
            return Certificate(0.0, 0.0, 0.0)
        return Certificate(value, value if infeasibility <= FEASIBLE else -math.inf, upper, roundoff, infeasibility)

    def on_bounds(self, point: Point) -> dict[int, str]:
        """The kernels whose parameter has ended on a bound, by position, each with "lower" or "upper"."""
        return {
            number: "lower" if theta == ends[0] else "upper"
            for number, (theta, score) in enumerate(zip(point["parameters"], self._form.scores, strict=True))
            if (ends := score.parameters)[0] < ends[-1] and theta in (ends[0], ends[-1])
        }

    def remarks(self, point: Point) -> str:
        ends = self.on_bounds(point).items()
        notes = [f"{self._tuned[k]} = {point['parameters'][k]:g} ({end}) in kernel {k}" for k, end in ends]
        return f"On a bound: {', '.join(notes)}." if notes else ""

    def lower(self) -> Lowering:
        return Lowering(self._form, _named, lambda point: (point["weights"], point["parameters"]))

    def statements(self) -> Iterator[Statement]:
        """The weights, for the best parameters of a grid. A grid point can never beat the certified bound."""
        import cvxpy as cp

        form, weights = self._form, cp.Variable(len(self.kernels), name="weights", nonneg=True)
        values = form.values(theta := np.array([score.on_a_grid() for score in form.scores]))
        penalty = -cp.sum(cp.entr(weights)) if form.entropic else cp.sum_squares(weights) / 2
        objective = cp.Maximize(values @ weights - (form.strength * penalty if form.strength else 0))
        problem = cp.Problem(objective, [cp.sum(weights) == 1])
        yield Statement(problem, lambda _: _named((shares(weights.value), theta)), abs(values).max() or 1.0)


def _named(x: tuple[Array, Array]) -> Point:
    return {"weights": x[0], "parameters": x[1]}


def _checked(bounds: Any) -> dict[str, Any]:
    """The range of each parameter that is to be tuned. None stands for one that follows the data."""
    if isinstance(bounds, str) and bounds == "fixed":
        return {}
    if not (bounds is None or (isinstance(bounds, Mapping) and set(bounds) <= set(_BOUNDS))):
        raise ValueError(f'bounds must be "fixed", or map some of {", ".join(_BOUNDS)} to ranges, not {bounds!r}')
    ranges: dict[str, Any] = {}
    for name, ends in (_BOUNDS | dict(bounds or {})).items():
        if np.shape(ends) == (2,):
            for end in ends if name == "degree" else ():
                require_count("each bound of degree", end, least=1)
            require_number(f"the lower bound of {name}", ends[0], above=0)
            require_number(f"the upper bound of {name}", ends[1], least=ends[0], most=1e9 * ends[0])
            ranges[name] = tuple(ends)
        elif ends is None and name == "gamma":
            ranges[name] = None
        elif not (isinstance(ends, str) and ends == "fixed"):
            raise ValueError(f'the bounds of {name} must be a pair (low, high) or "fixed", not {ends!r}')
    return ranges


def _tuned_parameter(kernel: Kernel, ranges: dict[str, Any]) -> str | None:
    decay = kernel.decay()
    name = decay[0] if decay else "degree" if "degree" in kernel.get_params(deep=False) else None
    return name if name in ranges else None


def _median(distance: Kernel, data: Labelled) -> float:
    """The median of the distances that are not zero, among up to 256 samples."""
    some = sample(len(data.X), 256)
    values, weight = distance(data.X[some]).ravel(), np.outer(data.weight[some], data.weight[some]).ravel()
    if not (apart := values > 0).any():
        return 1.0
    return float(np.quantile(values[apart], 0.5, weights=weight[apart], method="inverted_cdf"))
