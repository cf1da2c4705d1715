"""Figures. Each function draws on `ax`, or on a new figure, and returns the axes. They need matplotlib."""

from optkm.experiments.plots.curves import gap_against_time, gram_spectrum, kernel_profiles, smoothing_functions
from optkm.experiments.plots.diagram import critical_difference
from optkm.experiments.plots.fitted import interactions, kernel_weights
from optkm.experiments.plots.surface import decision_surface
from optkm.experiments.plots.sweep import score_against_parameter

__all__ = [
    "critical_difference",
    "decision_surface",
    "gap_against_time",
    "gram_spectrum",
    "interactions",
    "kernel_profiles",
    "kernel_weights",
    "score_against_parameter",
    "smoothing_functions",
]
