"""What each method for a box QP would cost, which decides when one hands over to another.

Work is in nanoseconds, but it is counted and not timed, so that results are repeatable.
"""

from collections.abc import Iterator

import numpy as np

from optkm.forms import BoxQP

LONGEST_CALL = 3e8
"""The most work between two returns to Python. Compiled code is deaf to Ctrl-C."""

_LONGEST_STEP = 4e10  # floating-point operations; LAPACK is deaf to Ctrl-C


def least_smo_work(qp: BoxQP) -> float:
    """What SMO takes even if all goes well."""
    return 5 * len(qp) ** 1.5 * qp.gram.shared.source.cost


def long_smo_work(qp: BoxQP) -> float:
    """What SMO may take before it must show progress."""
    return 1e10 + 100 * len(qp) ** 2 * qp.gram.shared.source.cost


def multipliers_work(n: int, width: int) -> float:
    """What the method of multipliers takes on n variables with so many features."""
    return 30 * (1e5 + n * (15 + width / 5) + width**2 * (min(n, n / 8 + width) + width / 3) / 100)


def interior_point_work(qp: BoxQP, rank: int) -> float:
    """What the interior-point method takes with a factor of this rank."""
    n, steps = len(qp), 1 if qp.boundless else 25
    return steps * (5e5 + 300 * n + 5 * n * rank + _step_operations(n, rank) / 30)


def patience(n: int) -> float:
    """What a compiled solve of n variables may take: about as much as the general solver's Newton steps would."""
    return min(3e6 + n**3, 25 * LONGEST_CALL)


def affordable_ranks(n: int, megabytes: float) -> Iterator[int]:
    """The ranks at which to try a factor, cheapest first. The last, n, stands for the dense matrix."""
    ranks = [rank for rank in (16, 64, 256, 1024) if rank < n and (rank <= 64 or 4 * rank <= n)]
    megabytes = max(megabytes, 1)  # Saving less is not worth what SMO may take on an ill-conditioned problem.
    for rank in [*ranks, n]:
        if 24 * n * rank <= megabytes * 2**20 and (megabytes == np.inf or _step_operations(n, rank) <= _LONGEST_STEP):
            yield rank


def worth_factoring(qp: BoxQP, rank: int) -> bool:
    """Whether the search for a factor of this rank costs little beside one step on the dense matrix."""
    n = len(qp)
    return rank == n or 24 * n**2 > qp.gram.shared.megabytes * 2**20 or 4e4 * rank < _step_operations(n, n) / 200


def _step_operations(n: int, rank: int) -> float:
    return n**3 / 3 if rank == n else 2 * n * rank**2 + 12 * rank**3
