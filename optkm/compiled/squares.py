"""BᵀB of a tall matrix that is never held, such as a covariance of lifted features or a Newton matrix."""

from collections.abc import Callable
from itertools import pairwise

from optkm.arrays import Array
from optkm.compiled.blas import single_blas
from optkm.compiled.threads import out_of_turn, parallel_map, stop_if_abandoned, thread_count

_BLOCK = 2**16  # values of B at a time, so that they stay in the L2 cache
_WORTH_THREADS = 2e7  # multiplications


def sum_of_squares(rows: Callable[[int, int], Array], height: int, width: int) -> Array:
    """BᵀB, where `rows(start, stop)` gives those rows of the height x width matrix B."""
    step = max(_BLOCK // max(width, 1), min(2 * width, 2048))

    def total(ends: tuple[int, int]) -> Array:
        out = (block := rows(ends[0], min(ends[0] + step, ends[1]))).T @ block
        for start in range(ends[0] + step, ends[1], step):
            stop_if_abandoned()
            out += (block := rows(start, min(start + step, ends[1]))).T @ block
        return out

    if height * width * (width + 64) < _WORTH_THREADS:
        return total((0, height))
    count = min(thread_count(), max(2, 2**25 // width**2))  # Each thread holds a sum of its own.
    with single_blas:
        first, *others = out_of_turn(parallel_map, total, list(pairwise(height * k // count for k in range(count + 1))))
    for other in others:
        first += other
    return first
