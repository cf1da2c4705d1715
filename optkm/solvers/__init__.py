"""Solvers, and the two ways to call them."""

from optkm.solvers.comparison import cross_check
from optkm.solvers.driver import solve
from optkm.solvers.protocol import Run, Solver, SolverError, Unsuitable
from optkm.solvers.report import Report
from optkm.solvers.solution import Progress, Solution, Status

__all__ = [
    "Progress",
    "Report",
    "Run",
    "Solution",
    "Solver",
    "SolverError",
    "Status",
    "Unsuitable",
    "cross_check",
    "solve",
]
