"""Solvers, and the two ways to call them."""

from optkm.solvers.protocol import Run, Solver, SolverError
from optkm.solvers.solution import Progress, Solution, Status
from optkm.solvers.solve import solve
